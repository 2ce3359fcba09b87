"""A read-only view of a study's store."""

from collections.abc import Collection
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from knowable_pipeline.audit.verdict import Verdict
from knowable_pipeline.backtest.record import current_forecasts, empty_record
from knowable_pipeline.study.freeze import Selection, under_selection, what_is_forecast
from knowable_pipeline.study.procedure import Procedure, procedure_of
from knowable_pipeline.study.study_file import AllBut, StudyFile
from knowable_pipeline.study.user_code import Code
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.store.folder import Store
from knowable_vintages.store.manifest import Change


class TableName(StrEnum):
    FEATURES = "features"
    AGES = "ages"
    LABELS = "labels"
    DIAGNOSTICS = "diagnostics"
    FITS = "fits"
    HISTORY = "history"
    AUDIT = "audit"
    SOURCES = "sources"
    SCORES = "scores"
    BENCHMARKS = "benchmarks"
    EPISODES = "episodes"
    FALSE_ALARMS = "false_alarms"
    SKIPPED = "skipped"


def validation_table(selection: Selection) -> str:
    return f"validation_{selection.number}"


def with_entity(table: pd.DataFrame) -> pd.DataFrame:
    """A study of one entity stores and shows no `entity` column. In memory, every table of rows has one."""
    if "entity" not in table:
        table.insert(table.columns.get_loc("horizon") + 1 if "horizon" in table else 1, "entity", "")
    return table


def without_lone_entity(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="entity") if "entity" in table and (table["entity"] == "").all() else table


def stored_selections(store: Store) -> list[Selection]:
    return [Selection.model_validate(stored) for stored in store.manifest().documents.get("selections", [])]


def last_sound_study(store: Store, selection: Selection, folder: Path) -> StudyFile:
    """The frozen study, with what is not frozen as it was when the study was last worked on."""
    return StudyFile.model_validate({**store.manifest().documents.get("study", selection.study), "folder": folder})


def _left_out(study: StudyFile) -> tuple[str, ...] | None:
    """The entities that a study leaves out of all that there are, or None if it names those that it takes."""
    if study.entity or isinstance(study.entities, list):
        return None
    return tuple(study.entities.but) if isinstance(study.entities, AllBut) else ()


class Results:
    """`study` follows the current selection or, as a `draft`, the study file. Make a new view after a change."""

    def __init__(self, store: Store, study_file: StudyFile, draft: bool = False) -> None:
        self.store = store
        self.selections = stored_selections(store)
        self.selection = self.selections[-1] if self.selections and not draft else None
        self.study = study_file
        if self.selection:
            last_sound = last_sound_study(store, self.selection, study_file.folder)
            self.study = under_selection(study_file, self.selection, last_sound)
        self.archive = Archive(
            store,
            dict(self.study.sources),
            self.study.folder,
            self.study.timezone,
            Code,
            is_draft=bool(self.study.candidates) and not self.selections,
            left_out=_left_out(self.study),
        )
        self.report_path = store.root / "report.html"
        self._states: dict[str, dict] = {}

    @cached_property
    def procedure(self) -> Procedure:
        return procedure_of(self.study, self.archive, self.selection.sources if self.selection else None)

    @property
    def kind(self) -> TargetKind:
        return kind_of(self.study)

    def numbered(self, number: int | None = None) -> Selection:
        """The selection with this number, or the current one."""
        if number is None and self.selection:
            return self.selection
        if number is None:
            raise InputError(f"{self.study.name} has no selection yet. Make one with `knowable run`.")
        if not 1 <= number <= len(self.selections):
            raise InputError(f"There is no selection {number}. The store holds {len(self.selections)}.")
        return self.selections[number - 1]

    def table(self, name: TableName) -> pd.DataFrame:
        return self.store.require(name)

    def rows(self, name: TableName) -> pd.DataFrame:
        return with_entity(self.table(name))

    def predictions(self, selection: Selection) -> pd.DataFrame:
        return with_entity(self.store.require(validation_table(selection)))

    def record(self, only_live: bool = False) -> pd.DataFrame:
        stored = self.store.load(TableName.HISTORY, rows=pc.field("reason") == "live" if only_live else None)
        return empty_record() if stored is None else with_entity(stored).assign(stale=stored.get("stale", ""))

    def verdict(self) -> Verdict | None:
        stored = self.store.manifest().documents.get("audit")
        return stored and Verdict.model_validate(stored)

    def forecasts(self, selection: Selection) -> pd.DataFrame:
        """Its standing forecasts, with their outcomes unless the target has changed since."""
        study = selection.frozen_study
        labels = with_entity(self.store.require(TableName.LABELS, rows=pc.field("origin") >= study.calendar.freeze))
        if self.numbered().number not in self.alike(selection):
            labels = labels[:0]
        record = self.record()
        origins = self.store.require(TableName.FEATURES, ["origin"]) if selection == self.selection else record
        last_origin = origins["origin"].max() if len(origins) else ""
        return current_forecasts(record, selection.number, self.alike(selection), last_origin, labels, kind_of(study))

    def alike(self, selection: Selection) -> list[int]:
        """The selections whose forecasts are of the same thing, this one among them."""
        return [other.number for other in self.selections if what_is_forecast(other) == what_is_forecast(selection)]

    def require_audit(self) -> None:
        if verdict := self.verdict():
            verdict.raise_unless_passed()

    def accepted(self) -> list[str]:
        """Return the hashes of the copies that the user has said are right."""
        return [receipt.sha256 for receipt in self.store.manifest().receipts if receipt.accepted]

    def notes(self, name: str) -> list:
        """A list that the store keeps: the `looks` at the test period, or the notices `sent`."""
        return self.store.manifest().documents.get(name, [])

    def causes_since(self, state: str, sources: Collection[str], day: int) -> list[str]:
        """What has changed the facts released by a day, since the archive was in the given state."""
        then = self._state(state)
        reaching = [c for c in self._changes[then["changes"] :] if c.source in sources and c.since <= day_text(day)]
        causes = [cause for change in reaching for cause, first in change.causes.items() if first <= day_text(day)]
        withheld = (found for found in then.get("rescaled", []) if found["day"] <= day)
        causes += [f"accepting {found['file']}" for found in withheld if found["sha256"] in self.accepted()]
        return list(dict.fromkeys(causes))

    @cached_property
    def _changes(self) -> list[Change]:
        return self.store.manifest().changes

    def _state(self, state: str) -> dict:
        if state not in self._states:
            self._states = self.store.manifest().documents["archive_states"]
        return self._states[state]
