"""What a store holds: the ledger of receipts, and the list of current files."""

from typing import Any

from pydantic import BaseModel

from knowable_vintages.calendar.periods import Frequency

FORMAT_VERSION = 3
# The name under which the result of a query is kept.
QUERY_NAME = "SQL result"


class Blob(BaseModel):
    """A Parquet file. `path` is relative to the store."""

    path: str
    sha256: str
    size: int
    # Given for a large file, which is then hashed again only if it has been touched.
    modified: int | None = None


class Receipt(BaseModel):
    """One state of one file, and when the archive saw it."""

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
    def public(self) -> str:
        """The earliest time at which the copy is known to have been public."""
        return self.committed or self.seen

    @property
    def is_query(self) -> bool:
        return self.file == QUERY_NAME

    @property
    def original(self) -> str:
        return original_name(self.sha256)

    def is_gone_by(self, later: "Receipt") -> bool:
        return self.gone_by is not None and self.gone_by <= later.ingest


def original_name(sha256: str) -> str:
    return f"originals/{sha256}.zst"


class Stamp(BaseModel):
    """What a file or URL looked like when last read, so that it need not be read again."""

    marks: dict[str, str]
    sha256: str


class Fetch(BaseModel):
    """A server's newest commit, and when it had no later one."""

    tip: str
    at: str


class Build(BaseModel):
    """The facts of one source: a pure function of these settings, this time zone and these receipts."""

    settings: dict[str, Any]
    timezone: str
    receipts: list[int]
    facts: Blob
    vintages: Blob
    # Rows of a change log that restate the value before them. A late file can make them matter.
    repeats: Blob | None = None
    frequencies: dict[str, Frequency]
    notes: list[str] = []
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

    def blobs(self) -> list[Blob]:
        return [blob for blob in (self.facts, self.vintages, self.repeats) if blob]


class Change(BaseModel):
    """Why a source's facts changed, and the earliest release day that it touched."""

    source: str
    at: str
    since: str
    # Each cause, such as a file's name, with the earliest release day that it can have touched.
    causes: dict[str, str]


class StoredTable(BaseModel):
    # Two copies where the table cannot be rebuilt.
    copies: list[Blob]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    commit: int = 0
    study_file: str | None = None
    receipts: list[Receipt] = []
    stamps: dict[str, dict[str, Stamp]] = {}
    # For each `git` source, its last fetch from a server, and what its clone or bundle looked like when last read.
    fetches: dict[str, Fetch] = {}
    repository_marks: dict[str, dict[str, str]] = {}
    # The size and time of each original when it was last found to match its hash.
    sound_originals: dict[str, str] = {}
    builds: dict[str, Build] = {}
    changes: list[Change] = []
    tables: dict[str, StoredTable] = {}
    documents: dict[str, Any] = {}

    def kept(self, source: str | None = None) -> list[Receipt]:
        """The receipts that are not forgotten, of one source or of all."""
        return [r for r in self.receipts if not r.forgotten_at and source in (None, r.source)]

    def held(self, source: str | None = None) -> list[Receipt]:
        """The kept receipts whose copies are read."""
        return [r for r in self.kept(source) if not r.is_waiting and r.replaced_by is None]

    def forgotten(self, source: str) -> list[Receipt]:
        return [r for r in self.receipts if r.forgotten_at and r.source == source]

    def blobs(self) -> list[Blob]:
        of_builds = [blob for build in self.builds.values() for blob in build.blobs()]
        return [*of_builds, *(blob for table in self.tables.values() for blob in table.copies)]

    def files(self) -> set[str]:
        return {blob.path for blob in self.blobs()} | {receipt.original for receipt in self.kept()}
