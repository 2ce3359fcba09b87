"""How each stage's output is stored and read back."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.audit.verdict import Audit
from knowable_pipeline.backtest.record import DETAILS, KEY, TYPES
from knowable_pipeline.backtest.selection import Frozen
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.rescaling import Rescaling
from knowable_pipeline.results.stored import Results, TableName, validation_table, without_lone_entity
from knowable_pipeline.scoring.scorecard import Scorecard
from knowable_pipeline.study.freeze import Selection
from knowable_vintages.calendar import clock
from knowable_vintages.digest import digest
from knowable_vintages.queries.facts import Facts
from knowable_vintages.store.commits import write_whole

SCORE_TABLES = (TableName.SCORES, TableName.BENCHMARKS, TableName.EPISODES, TableName.FALSE_ALARMS, TableName.SKIPPED)


class Shelf(ABC):
    tables: tuple[TableName, ...] = ()
    # The stages whose outputs `save` and `load` also take.
    takes: tuple[str, ...] = ()

    def holds(self, results: Results) -> bool:
        return set(self.tables) <= set(results.store.manifest().tables)

    def wants(self, output: Any) -> bool:
        return True

    def contents(self, results: Results) -> Any:
        """For an output that lasts, whatever changes when it does."""
        raise NotImplementedError

    @abstractmethod
    def save(self, results: Results, output: Any, *taken: Any) -> None: ...

    @abstractmethod
    def load(self, results: Results, *taken: Any) -> Any: ...


class Features(Shelf):
    tables = (TableName.FEATURES, TableName.AGES)
    takes = ("as_of",)

    def save(self, results: Results, output: Panel, *taken: Facts) -> None:
        for name, cells in zip(self.tables, (output.values, output.ages.astype("float32")), strict=True):
            results.store.save(name, output.table(cells, results.procedure.cadence, taken[0].entities))

    def load(self, results: Results, *taken: Facts) -> Panel:
        values, ages = map(results.table, self.tables)
        return Panel.from_tables(values, ages, results.procedure.cadence, taken[0].entities)


class Labels(Shelf):
    tables = (TableName.LABELS,)

    def save(self, results: Results, output: pd.DataFrame, *taken: Any) -> None:
        results.store.save(TableName.LABELS, without_lone_entity(output))

    def load(self, results: Results, *taken: Any) -> pd.DataFrame:
        return results.rows(TableName.LABELS)


class Diagnostics(Shelf):
    tables = (TableName.DIAGNOSTICS,)

    def save(self, results: Results, output: pd.DataFrame, *taken: Any) -> None:
        results.store.save(TableName.DIAGNOSTICS, output)

    def load(self, results: Results, *taken: Any) -> pd.DataFrame:
        return results.table(TableName.DIAGNOSTICS)


class Selections(Shelf):
    def contents(self, results: Results) -> int:
        return results.selection.number if results.selection else 0

    def save(self, results: Results, output: Frozen, *taken: Any) -> None:
        store = results.store
        selection = output.selection
        store.save(validation_table(selection), without_lone_entity(output.predictions), irreplaceable=True)
        store.manifest().documents["study"] = selection.study
        store.manifest().documents.setdefault("selections", []).append(selection.model_dump(mode="json"))

    def load(self, results: Results, *taken: Any) -> Selection | None:
        return results.selection


class Record(Shelf):
    """It is given new rows, and gives back the whole record. A row with a `cause` is a restatement."""

    takes = ("rescaled",)

    def contents(self, results: Results) -> str | None:
        stored = results.store.manifest().tables.get(TableName.HISTORY)
        return stored.copies[0].sha256 if stored else None

    def wants(self, output: pd.DataFrame) -> bool:
        return not output.empty

    def save(self, results: Results, output: pd.DataFrame, *taken: Any) -> None:
        record = results.record()
        procedure = results.procedure
        live_origin = procedure.cadence.name(procedure.cadence.last_complete(clock.today(procedure.timezone)))
        was_made = output.set_index(KEY).index.isin(record[record["origin"] == live_origin].set_index(KEY).index)
        is_live = (output["origin"] == live_origin) & ~was_made
        new = output.assign(
            reason=np.select([is_live, output["cause"] != ""], ["live", "restated"], "backtest"),
            cause=output["cause"].mask(is_live, ""),
            recorded_at=clock.timestamp(procedure.timezone),
            archive=self._note_archive(results, taken[0]),
        )
        whole = pd.concat([record, new.astype(TYPES)], ignore_index=True)
        forecast_columns = [name for name in whole if name not in TYPES]
        table = without_lone_entity(whole[[*KEY, *forecast_columns, *DETAILS]])
        results.store.save(TableName.HISTORY, table, irreplaceable=True)

    def _note_archive(self, results: Results, rescaled: list[Rescaling]) -> str:
        """What `reproduce` needs to put the archive back as it is now."""
        manifest = results.store.manifest()
        sources = results.procedure.sources
        state = {
            "receipts": [receipt.number for name in sources for receipt in manifest.held(name)],
            "changes": len(manifest.changes),
            "sources": {name: results.archive.sources[name].how_read() for name in sources},
        }
        if rescaled:
            state["rescaled"] = list(map(asdict, rescaled))
        manifest.documents.setdefault("archive_states", {})[digest(state)] = state
        return digest(state)

    def load(self, results: Results, *taken: Any) -> pd.DataFrame:
        return results.record()


@dataclass(frozen=True)
class Document(Shelf):
    name: str

    def holds(self, results: Results) -> bool:
        return self.name in results.store.manifest().documents

    def save(self, results: Results, output: Any, *taken: Any) -> None:
        results.store.manifest().documents[self.name] = output

    def load(self, results: Results, *taken: Any) -> Any:
        return results.store.manifest().documents[self.name]


class Verdicts(Shelf):
    tables = (TableName.AUDIT, TableName.SOURCES)

    def wants(self, output: Audit) -> bool:
        """A partial audit can fail a study, but cannot pass it."""
        return not output.verdict.partial or output.verdict.status == "failed"

    def save(self, results: Results, output: Audit, *taken: Any) -> None:
        manifest = results.store.manifest()
        if not output.verdict.passed:
            results.report_path.unlink(missing_ok=True)
            manifest.tables = {name: stored for name, stored in manifest.tables.items() if name not in SCORE_TABLES}
        manifest.documents["audit"] = output.verdict.model_dump(mode="json")
        results.store.save(TableName.AUDIT, output.cutoffs)
        results.store.save(TableName.SOURCES, output.sources)

    def load(self, results: Results, *taken: Any) -> Audit:
        verdict = results.verdict()
        assert verdict
        return Audit(verdict, *map(results.table, self.tables))


class Scores(Shelf):
    tables = SCORE_TABLES

    def save(self, results: Results, output: Scorecard, *taken: Any) -> None:
        for name in self.tables:
            results.store.save(name, without_lone_entity(getattr(output, name)))

    def load(self, results: Results, *taken: Any) -> Scorecard:
        scores, benchmarks, *by_entity = self.tables
        return Scorecard(results.table(scores), results.table(benchmarks), *map(results.rows, by_entity))


class Page(Shelf):
    def holds(self, results: Results) -> bool:
        return results.report_path.exists()

    def save(self, results: Results, output: str, *taken: Any) -> None:
        write_whole(results.report_path, output.encode())

    def load(self, results: Results, *taken: Any) -> str:
        return results.report_path.read_text(encoding="utf-8")
