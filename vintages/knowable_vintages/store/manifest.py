"""The models of `manifest.json`, which lists all that a store holds.

A *copy* is one state of one of a source's files. Its bytes are kept as an *original*, and its *receipt* says when it
was seen. A *build* is the set of Parquet files that was worked out from a source's copies.
"""

from pydantic import BaseModel, ConfigDict, Field, JsonValue, SerializerFunctionWrapHandler, model_serializer

from knowable_vintages.calendar.periods import Frequency

FORMAT_VERSION = 3
# The name under which the result of a query is kept.
QUERY_NAME = "SQL result"
# Values that change whenever a file's contents do: its size and times, or a server's `ETag` and `Last-Modified`.
Fingerprint = dict[str, str]


class StoredFile(BaseModel):
    """A Parquet file in the store. `path` is relative to the store's folder."""

    path: str
    sha256: str
    size: int
    # Given for a large file, which is then hashed again only if it has been touched.
    modified: int | None = None


class Receipt(BaseModel):
    """The record of one copy of a file, and of when the archive saw it."""

    number: int
    source: str
    file: str
    sha256: str
    seen: str
    # Receipts that came together share this number, and later ones have a higher one.
    ingest: int
    # Later days on which the source had nothing newer.
    seen_again: list[str] = []
    # The ingest that first found the file gone.
    gone_by: int | None = None
    forgotten_at: str | None = None
    # A download or a query's result that raised a question is kept, and is read once that is answered.
    is_waiting: bool = False
    # Before the freeze, the receipt of a mended copy that is read in place of this one.
    replaced_by: int | None = None
    # Whether the user has said that it is right, although it rescales a series or removes many events.
    accepted: bool = False
    # For a copy from a repository: its commit, git's name for its contents, and from when it counts as public.
    commit: str | None = None
    blob: str | None = None
    committed: str | None = None

    @property
    def public_since(self) -> str:
        """The earliest time at which the copy is known to have been public."""
        return self.committed or self.seen

    @property
    def is_query(self) -> bool:
        """Whether the copy is the result of an SQL query."""
        return self.file == QUERY_NAME

    @property
    def original(self) -> str:
        """The path of the kept copy, relative to the store's folder."""
        return original_name(self.sha256)

    def is_gone_by(self, later: "Receipt") -> bool:
        """Tell whether this file had left the source by the time that a later copy came."""
        return self.gone_by is not None and self.gone_by <= later.ingest


def original_name(sha256: str) -> str:
    """Return the path, relative to the store's folder, of the original that has this hash."""
    return f"originals/{sha256}.zst"


class FileStamp(BaseModel):
    """What a file or URL looked like when it was last read, so that it need not be read again."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    fingerprint: Fingerprint = Field(validation_alias="marks", serialization_alias="marks")
    sha256: str


class CloneState(BaseModel):
    """What a local clone or bundle looked like when it was last read. For a server, every field is None."""

    # A bundle's size and times.
    stat: str | None = None
    # The newest commit of the default branch.
    tip: str | None = None
    # A hash of the repository's address and the source's paths.
    place: str | None = None
    # The latest time that any commit up to the tip states, in seconds since 1970.
    latest_commit_time: str | None = None
    # The last day on which it was checked for new commits.
    looked: str | None = None

    @model_serializer(mode="wrap")
    def _omit_unknown(self, serialize: SerializerFunctionWrapHandler) -> dict[str, str]:
        return {key: value for key, value in serialize(self).items() if value is not None}


class Fetch(BaseModel):
    """The last fetch from a git server: the newest commit that it had, and when."""

    tip: str
    at: str


class Build(BaseModel):
    """The stored facts of one source, and what reading its files found.

    It is a pure function of these settings, this time zone and these receipts.
    """

    settings: dict[str, JsonValue]
    timezone: str
    receipts: list[int]
    facts: StoredFile
    vintages: StoredFile
    # Rows of a change log that restate the value before them. A late file can make them matter.
    repeats: StoredFile | None = None
    # Whether the repeats are those of snapshots, which only say what projections were issued again.
    has_snapshot_repeats: bool = False
    frequencies: dict[str, Frequency]
    # What reading found worth telling the user. Each is told once.
    notes: list[str] = []
    # The series whose old values a later copy of a table has changed.
    revised_tables: list[str] = []
    # For a table, the most days by which a row was still absent after its declared lag.
    late_days: dict[str, int] = {}
    # For a chronology, each episode's first month and the day that its start was announced.
    announcements: dict[str, str] = {}
    # For each series of texts, every category that any copy held. Its facts hold their codes.
    categories: dict[str, list[str]] = {}
    # The receipt of each copy that changes what an earlier one said, with that one's.
    rewrites: list[tuple[int, int]] = []
    # The entities that look like totals of the others.
    totals: list[str] = []
    # For attributes, the release day of the first copy, if a commit or the day seen dates it.
    first_copy: str | None = None
    # The series whose frequency only the spacing of their dates shows.
    inferred: list[str] = []
    # Whether its files hold unclear blanks, which withdraw nothing so far.
    has_doubts: bool = False
    # Why the next ingest must read the kept copies again. Until then these facts serve.
    outdated_by: str | None = None

    def files(self) -> list[StoredFile]:
        """Return the build's Parquet files."""
        return [file for file in (self.facts, self.vintages, self.repeats) if file]


class Change(BaseModel):
    """A change in a source's facts: its causes, and the earliest release day that it touched."""

    source: str
    at: str
    since: str
    # Each cause, such as a file's name, with the earliest release day that it can have touched.
    causes: dict[str, str]


class StoredTable(BaseModel):
    """One of the pipeline's tables, such as the features or the scores."""

    # Two copies where the table cannot be rebuilt.
    copies: list[StoredFile]


class Manifest(BaseModel):
    """The contents of a store at one commit."""

    format_version: int = FORMAT_VERSION
    commit: int = 0
    study_file: str | None = None
    receipts: list[Receipt] = []
    # By source and file.
    stamps: dict[str, dict[str, FileStamp]] = {}
    # For each `git` source, its last fetch from a server, and what its clone or bundle looked like when last read.
    fetches: dict[str, Fetch] = {}
    repository_marks: dict[str, CloneState] = {}
    # The size and time of each original when it was last found to match its hash.
    sound_originals: dict[str, str] = {}
    builds: dict[str, Build] = {}
    changes: list[Change] = []
    tables: dict[str, StoredTable] = {}
    # What the pipeline keeps here, such as selections. The archive does not read it.
    documents: dict[str, JsonValue] = {}

    def kept_receipts(self, source: str | None = None) -> list[Receipt]:
        """Return the receipts that are not forgotten, of one source or of all."""
        return [r for r in self.receipts if not r.forgotten_at and source in (None, r.source)]

    def active_receipts(self, source: str | None = None) -> list[Receipt]:
        """Return the receipts that give facts: those that are not forgotten, waiting or replaced."""
        return [r for r in self.kept_receipts(source) if not r.is_waiting and r.replaced_by is None]

    def forgotten_receipts(self, source: str) -> list[Receipt]:
        """Return a source's forgotten receipts."""
        return [r for r in self.receipts if r.forgotten_at and r.source == source]

    def parquet_files(self) -> list[StoredFile]:
        """Return the files of every source's facts and of every table."""
        facts = [file for build in self.builds.values() for file in build.files()]
        return facts + [file for table in self.tables.values() for file in table.copies]

    def files(self) -> set[str]:
        """Return the path of every file that belongs to the store, relative to its folder."""
        return {file.path for file in self.parquet_files()} | {receipt.original for receipt in self.kept_receipts()}
