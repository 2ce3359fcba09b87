"""The JSON documents that a study keeps in its store's manifest, each with its type."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, JsonValue, TypeAdapter

from knowable_pipeline.audit.verdict import Verdict
from knowable_pipeline.inputs.rescaling import Rescaling
from knowable_pipeline.study.selection import PartialSelection, Selection
from knowable_vintages.store.folder import Store

T = TypeVar("T")


@dataclass(frozen=True)
class Document(Generic[T]):
    """One entry of the manifest's `documents`."""

    name: str
    adapter: TypeAdapter[T]
    # Makes the value of a document that has never been written.
    default: Callable[[], T]

    def exists(self, store: Store) -> bool:
        """Tell whether the document has been written."""
        return self.name in store.manifest().documents

    def read(self, store: Store) -> T:
        """Return the stored value, or the default."""
        documents = store.manifest().documents
        return self.adapter.validate_python(documents[self.name]) if self.name in documents else self.default()

    def write(self, store: Store, value: T) -> None:
        """Replace the stored value."""
        with store.edit() as manifest:
            manifest.documents[self.name] = self.adapter.dump_python(value, mode="json")


class ArchiveState(BaseModel):
    """What the archive held when a forecast was recorded. `reproduce` puts it back from this."""

    receipts: list[int]
    # How many entries the manifest's list of changes had.
    changes: int
    # The keys with which each source was read.
    sources: dict[str, dict[str, JsonValue]]
    # The values that were held back because they seemed to be in other units.
    rescaled: list[Rescaling] = []
    # The release that has since mended a rule by which these sources were read.
    outdated_by: str | None = None


class Look(BaseModel):
    """A look at test data: a validation that reached into a test period, or the backtest of a later challenger."""

    freeze: str
    # A hash of what was tried.
    procedure: str
    challenger: str = ""


class Try(BaseModel):
    """The record of one version of a study that was validated: what was edited, and its best candidates' score."""

    made_at: str
    # A hash of what was validated.
    procedure: str
    changes: list[str]
    best: list[str]
    metric: str
    score: float | None


SELECTIONS = Document("selections", TypeAdapter(list[Selection]), list)
PARTIAL_SELECTION = Document[PartialSelection | None](
    "partial_selection", TypeAdapter(PartialSelection | None), lambda: None
)
# The study file when it last gave the frozen procedure. Runs fall back on it while the file does not load.
LAST_VALID_STUDY = Document("study", TypeAdapter(dict[str, JsonValue]), dict)
# By the hash that the record's `archive` column holds.
ARCHIVE_STATES = Document("archive_states", TypeAdapter(dict[str, ArchiveState]), dict)
VERDICT = Document[Verdict | None]("audit", TypeAdapter(Verdict | None), lambda: None)
# The key under which each stage's output was stored.
STAGE_KEYS = Document("stages", TypeAdapter(dict[str, str]), dict)
# The origins still to be forecast. Each has the cause of its restatement, which is empty for a first forecast.
PENDING_ORIGINS = Document("outstanding", TypeAdapter(dict[str, str]), dict)
TRIES = Document("tries", TypeAdapter(list[Try]), list)
# What a selection would have frozen of the newest try. The next one's changes are counted from it.
LAST_TRIED = Document("last_tried", TypeAdapter(dict[str, JsonValue]), dict)
LOOKS = Document("looks", TypeAdapter(list[Look]), list)
SENT_NOTIFICATIONS = Document("sent", TypeAdapter(list[str]), list)
# For each hub that is read from a repository, its tasks as JSON text. The ingest writes them.
HUB_TASKS = Document("hub_tasks", TypeAdapter(dict[str, str]), dict)
