"""`Results`, a read-only view of a study's store, and the names of the tables in it."""

from collections.abc import Collection
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knowable_pipeline.audit.verdict import AuditIncomplete, Verdict
from knowable_pipeline.backtest.record import PROVENANCE, current_forecasts, empty_record
from knowable_pipeline.results import documents
from knowable_pipeline.study.procedure import Procedure, resolve_challengers, resolve_procedure
from knowable_pipeline.study.selection import Selection, apply_selection, target_meaning
from knowable_pipeline.study.study_file import AllBut, StudyFile
from knowable_pipeline.study.user_code import Code
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar.periods import Day, day_text
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Change


class TableName(StrEnum):
    """The names under which the stages store their tables."""

    FEATURES = "features"
    AGES = "ages"
    LABELS = "labels"
    DIAGNOSTICS = "diagnostics"
    FITS = "fits"
    HISTORY = "history"
    CHALLENGERS = "challengers"
    CUTOFF_KEYS = "cutoff_keys"
    AUDIT = "audit"
    SOURCES = "sources"
    SCORES = "scores"
    BENCHMARKS = "benchmarks"
    EPISODES = "episodes"
    FALSE_ALARMS = "false_alarms"
    SKIPPED = "skipped"
    LEAGUE = "league"
    LIVE_SCORES = "live_scores"


def validation_table_name(selection: Selection) -> str:
    """Return the name under which a selection's validation forecasts are stored."""
    return f"validation_{selection.number}"


def add_entity_column(table: pd.DataFrame) -> pd.DataFrame:
    """Add an empty `entity` column, in place, to a table that lacks one.

    A study of one entity stores and shows no such column, but in memory every table of rows has one.
    """
    if "entity" not in table:
        position = list(table.columns).index("horizon") + 1 if "horizon" in table else 1
        table.insert(position, "entity", "")
    return table


def drop_lone_entity(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the `entity` column of a study that has only one entity."""
    return table.drop(columns="entity") if "entity" in table and (table["entity"] == "").all() else table


def origin_among(origins: Collection[str]) -> pc.Expression:
    """Return a filter for the rows of some origins. Its lower bound lets a reader skip most of a file."""
    origin = pc.field("origin")
    return (origin >= min(origins, default="")) & origin.isin(pa.array(list(origins), pa.string()))


def last_valid_study(store: Store, selection: Selection, folder: Path) -> StudyFile:
    """Return the frozen study, with what is not frozen as it was when the study was last worked on."""
    return StudyFile.model_validate({**(documents.LAST_VALID_STUDY.read(store) or selection.study), "folder": folder})


def _excluded_entities(study: StudyFile) -> tuple[str, ...] | None:
    """Return the entities that a study leaves out of all that there are, or None if it names those that it takes."""
    if study.entity or isinstance(study.entities, list):
        return None
    return tuple(study.entities.but) if isinstance(study.entities, AllBut) else ()


class Results:
    """A read-only view of a study's store. Make a new one after any change.

    `study` follows the current selection or, as a `draft`, the study file.
    """

    def __init__(self, store: Store, study_file: StudyFile, draft: bool = False) -> None:
        self.store = store
        self.selections = documents.SELECTIONS.read(store)
        self.selection = self.selections[-1] if self.selections and not draft else None
        self.study = study_file
        if self.selection:
            last_valid = last_valid_study(store, self.selection, study_file.folder)
            self.study = apply_selection(study_file, self.selection, last_valid)
        self.archive = Archive(
            store,
            dict(self.study.sources),
            self.study.folder,
            self.study.timezone,
            Code,
            is_draft=bool(self.study.candidates) and not self.selections,
            left_out=_excluded_entities(self.study),
        )
        self.report_path = store.root / "report.html"
        self._archive_states: dict[str, documents.ArchiveState] = {}

    @cached_property
    def procedure(self) -> Procedure:
        """The study, resolved against the archive's series."""
        return resolve_procedure(self.study, self.archive, self.selection)

    @cached_property
    def challenger_procedures(self) -> dict[str, Procedure | InputError]:
        """The study resolved once for each challenger, as its only candidate, or the error that prevents that."""
        return resolve_challengers(self.study, self.archive, self.procedure)

    @property
    def kind(self) -> TargetKind:
        """The kind of the study's target."""
        return kind_of(self.study)

    def require_selection(self, number: int | None = None) -> Selection:
        """Return the selection with this number, or the current one. Raise an error if there is none."""
        if number is None and self.selection:
            return self.selection
        self.study.require_candidates()
        if number is None:
            raise InputError(f"{self.study.name} has no selection yet. Make one with `knowable run`.")
        if not 1 <= number <= len(self.selections):
            raise InputError(f"There is no selection {number}. The store holds {len(self.selections)}.")
        return self.selections[number - 1]

    def table(self, name: TableName) -> pd.DataFrame:
        """Return a stored table, as it is stored."""
        return self.store.require(name)

    def rows(self, name: TableName) -> pd.DataFrame:
        """Return a stored table, with an `entity` column even for a study of one entity."""
        return add_entity_column(self.table(name))

    def validation_forecasts(self, selection: Selection) -> pd.DataFrame:
        """Return the validation forecasts behind a selection."""
        return add_entity_column(self.store.require(validation_table_name(selection)))

    def record(self, rows: pc.Expression | None = None) -> pd.DataFrame:
        """Return every forecast ever recorded, or those that fit a filter."""
        stored = self.store.load(TableName.HISTORY, rows=rows, categories=PROVENANCE)
        if stored is None:
            return empty_record()
        return add_entity_column(stored).assign(stale=stored.get("stale", ""))

    def recorded_origins(self) -> list[str]:
        """Return the origins that have any forecast, in order."""
        stored = self.store.load(TableName.HISTORY, ["origin"])
        return [] if stored is None else sorted(stored["origin"].unique())

    def challenger_record(self) -> pd.DataFrame:
        """Return every forecast that any challenger has made. It has the record's columns, and `challenger`."""
        stored = self.store.load(TableName.CHALLENGERS)
        return empty_record().assign(challenger=pd.Series(dtype="str")) if stored is None else add_entity_column(stored)

    def verdict(self) -> Verdict | None:
        """Return the verdict of the last audit, if there has been one."""
        return documents.VERDICT.read(self.store)

    def at_last_origin(self, selection: Selection) -> pd.DataFrame:
        """Return `forecasts` for the last origin that has any. It reads little of a large record."""
        for origin in reversed(self.recorded_origins()):
            if len(rows := self.forecasts(selection, [origin])):
                return rows
        return self.forecasts(selection)

    def forecasts(self, selection: Selection, at: Collection[str] | None = None) -> pd.DataFrame:
        """Return a selection's current forecasts, or those `at` some origins.

        They come with their outcomes, unless the target has changed since.
        """
        study = selection.frozen_study
        record = self.record(None if at is None else origin_among(at))
        is_wanted = origin_among(record["origin"].unique())
        labels = add_entity_column(self.store.require(TableName.LABELS, rows=is_wanted))
        if self.require_selection().number not in self.comparable_selections(selection):
            labels = labels[:0]
        is_later = pc.field("origin") >= min(record["origin"].unique(), default="")
        origins = (
            self.store.require(TableName.FEATURES, ["origin"], is_later) if selection == self.selection else record
        )
        last_origin = origins["origin"].max() if len(origins) else ""
        return current_forecasts(
            record, selection.number, self.comparable_selections(selection), last_origin, labels, kind_of(study)
        )

    def comparable_selections(self, selection: Selection) -> list[int]:
        """Return the numbers of the selections that forecast the same thing as this one, its own among them."""
        return [other.number for other in self.selections if target_meaning(other) == target_meaning(selection)]

    def require_audit(self) -> None:
        """Raise an error unless the study has passed its audit. A pass stands while the next audit is under way."""
        verdict = self.verdict()
        if verdict is not None:
            verdict.raise_unless_passed()
        if verdict and verdict.unaudited and TableName.SCORES not in self.store.manifest().tables:
            raise AuditIncomplete(verdict.unaudited)

    def accepted_hashes(self) -> list[str]:
        """Return the hashes of the copies that the user has said are right."""
        return [receipt.sha256 for receipt in self.store.manifest().receipts if receipt.accepted]

    def causes_since(self, state: str, sources: Collection[str], day: Day) -> list[str]:
        """List what has changed the facts released by a day, since the archive was in the given state."""
        then = self._archive_state(state)
        last_release = day_text(day)
        causes = []
        for change in self._changes[then.changes :]:
            if change.source in sources and change.since <= last_release:
                causes += [cause for cause, first in change.causes.items() if first <= last_release]
        for withheld in then.rescaled:
            if withheld.day <= day and withheld.sha256 in self.accepted_hashes():
                causes.append(f"accepting {withheld.file}")
        return list(dict.fromkeys(causes))

    @cached_property
    def _changes(self) -> list[Change]:
        return self.store.manifest().changes

    def _archive_state(self, state: str) -> documents.ArchiveState:
        """Return a state of the archive that forecasts were made from, by its hash."""
        if state not in self._archive_states:
            self._archive_states = documents.ARCHIVE_STATES.read(self.store)
        return self._archive_states[state]
