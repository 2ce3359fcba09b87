"""The ledgers, which keep what cannot be made again: the selections, and the records of forecasts."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar

import pandas as pd
from typing_extensions import override

from knowable_pipeline.backtest.challengers import ChallengerRows
from knowable_pipeline.backtest.record import extend_record
from knowable_pipeline.backtest.selection import ValidatedSelection
from knowable_pipeline.inputs.rescaling import Rescaling
from knowable_pipeline.results import documents
from knowable_pipeline.results.stored import Results, TableName, drop_lone_entity, validation_table_name
from knowable_pipeline.results.tries import record_try
from knowable_pipeline.stages.stage import Dependency, Ledger, Outputs
from knowable_pipeline.study.selection import PartialSelection, Selection
from knowable_vintages.calendar import clock
from knowable_vintages.digest import digest

New = TypeVar("New")


class SelectionLedger(Ledger[ValidatedSelection | PartialSelection, Selection | None]):
    """Keeps every selection with its validation forecasts. Stages take the newest."""

    @override
    def version(self, results: Results) -> int:
        return results.selection.number if results.selection else 0

    @override
    def append(self, run: Outputs, new: ValidatedSelection | PartialSelection) -> None:
        store = run.results.store
        if isinstance(new, PartialSelection):
            documents.PARTIAL_SELECTION.write(store, new)
            return
        store.manifest().documents.pop(documents.PARTIAL_SELECTION.name, None)
        store.save(validation_table_name(new.selection), drop_lone_entity(new.predictions), irreplaceable=True)
        record_try(store, run.results.study, new.selection.sources, new.predictions)
        documents.LAST_VALID_STUDY.write(store, new.selection.study)
        documents.SELECTIONS.write(store, [*documents.SELECTIONS.read(store), new.selection])

    @override
    def load(self, results: Results) -> Selection | None:
        return results.selection


@dataclass(frozen=True)
class _RecordLedger(Ledger[New, pd.DataFrame]):
    """Keeps a record of forecasts. It is given new rows, of which those with a `cause` are restatements."""

    table: ClassVar[TableName]
    rescalings: Dependency[list[Rescaling]]
    live_origin: Dependency[str | None]

    @override
    def version(self, results: Results) -> str | None:
        stored = results.store.manifest().tables.get(self.table)
        return stored.copies[0].sha256 if stored else None

    def _extend(self, run: Outputs, record: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        now = clock.timestamp(run.results.procedure.timezone)
        new = new.assign(recorded_at=now, archive=self._save_archive_state(run))
        return extend_record(record, new, run.output(self.live_origin))

    def _save_archive_state(self, run: Outputs) -> str:
        """Note what the archive holds now, and return the hash that the note is kept under."""
        results = run.results
        manifest = results.store.manifest()
        sources = results.procedure.sources
        state = documents.ArchiveState(
            receipts=[receipt.number for name in sources for receipt in manifest.active_receipts(name)],
            changes=len(manifest.changes),
            sources={name: results.archive.sources[name].how_read() for name in sources},
            rescaled=run.output(self.rescalings),
        )
        key = digest(state.model_dump(exclude_defaults=True))
        documents.ARCHIVE_STATES.write(results.store, documents.ARCHIVE_STATES.read(results.store) | {key: state})
        return key


class ForecastLedger(_RecordLedger[pd.DataFrame]):
    """Keeps the record of the official forecasts."""

    table = TableName.HISTORY

    @override
    def append(self, run: Outputs, new: pd.DataFrame) -> None:
        if len(new):
            record = self._extend(run, run.results.record(), new)
            run.results.store.save(self.table, drop_lone_entity(record), irreplaceable=True)

    @override
    def load(self, results: Results) -> pd.DataFrame:
        return results.record()


class ChallengerLedger(_RecordLedger[ChallengerRows]):
    """Keeps the challengers' record. It is given each one's new rows, and counts a later one's backtest as a look."""

    table = TableName.CHALLENGERS

    @override
    def append(self, run: Outputs, new: ChallengerRows) -> None:
        if not new.tables:
            return
        results = run.results
        record = results.challenger_record()
        looks = documents.LOOKS.read(results.store)
        parts = [record] if len(record) else []
        for rows in new.tables:
            name = rows["challenger"].iloc[0]
            own = record[record["challenger"] == name]
            added = self._extend(run, own, rows).iloc[len(own) :]
            parts.append(added)
            look = documents.Look(
                freeze=results.study.calendar.freeze, procedure=rows["definition"].iloc[0], challenger=name
            )
            if (added["added_later"] & (added["reason"] != "live")).any() and look not in looks:
                looks.append(look)
        documents.LOOKS.write(results.store, looks)
        results.store.save(self.table, drop_lone_entity(pd.concat(parts, ignore_index=True)), irreplaceable=True)

    @override
    def load(self, results: Results) -> pd.DataFrame:
        return results.challenger_record()
