"""How each stage's output is stored and read back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd
from typing_extensions import override

from knowable_pipeline.audit.verdict import StudyAudit
from knowable_pipeline.inputs.grids import batches
from knowable_pipeline.inputs.panel import ROWS_AT_ONCE, Panel
from knowable_pipeline.results import documents
from knowable_pipeline.results.stored import Results, TableName, drop_lone_entity
from knowable_pipeline.scoring.scorecard import Scorecard
from knowable_pipeline.scoring.standings import Standings
from knowable_pipeline.stages.stage import Dependency, Outputs, Storage
from knowable_vintages.calendar.periods import Step
from knowable_vintages.queries.facts import Facts
from knowable_vintages.store.commits import write_atomically

T = TypeVar("T")
# A table that may not fit in memory. It gives its parts when it is called.
LazyTable = Callable[[], Iterable[pd.DataFrame]]
SCORECARD_TABLES = (
    TableName.SCORES,
    TableName.BENCHMARKS,
    TableName.EPISODES,
    TableName.FALSE_ALARMS,
    TableName.SKIPPED,
)
SCORE_TABLES = (*SCORECARD_TABLES, TableName.LEAGUE, TableName.LIVE_SCORES)


class TableStorage(Storage[T]):
    """Keeps an output in some of the store's tables."""

    tables: tuple[TableName, ...]

    @override
    def exists(self, results: Results) -> bool:
        return set(self.tables) <= set(results.store.manifest().tables)


@dataclass(frozen=True)
class FeatureStorage(TableStorage[Panel]):
    """Keeps the features in one table, and their ages in another."""

    # The facts name the entities that a panel numbers.
    facts: Dependency[Facts]
    tables = (TableName.FEATURES, TableName.AGES)

    @override
    def save(self, run: Outputs, output: Panel) -> None:
        cadence = run.results.procedure.cadence
        entities = run.output(self.facts).entities
        parts = [output.pick(rows) for rows in batches(max(len(output), 1), 1, ROWS_AT_ONCE)]
        store = run.results.store
        store.save(TableName.FEATURES, (part.table(part.values, cadence, entities) for part in parts))
        store.save(TableName.AGES, (part.table(part.ages.astype("float32"), cadence, entities) for part in parts))

    @override
    def load(self, run: Outputs) -> Panel:
        values, ages = map(run.results.table, self.tables)
        return Panel.from_tables(values, ages, run.results.procedure.cadence, run.output(self.facts).entities)


class LabelStorage(TableStorage[LazyTable]):
    """Keeps the table of labels, which has a row for each origin, entity and horizon."""

    tables = (TableName.LABELS,)

    @override
    def save(self, run: Outputs, output: LazyTable) -> None:
        lone_entity = [] if run.results.procedure.entities else ["entity"]
        run.results.store.save(TableName.LABELS, (part.drop(columns=lone_entity) for part in output()))

    @override
    def load(self, run: Outputs) -> LazyTable:
        return lambda: [run.results.rows(TableName.LABELS)]


class DiagnosticsStorage(TableStorage[pd.DataFrame]):
    """Keeps the findings of the diagnostics."""

    tables = (TableName.DIAGNOSTICS,)

    @override
    def save(self, run: Outputs, output: pd.DataFrame) -> None:
        run.results.store.save(TableName.DIAGNOSTICS, output)

    @override
    def load(self, run: Outputs) -> pd.DataFrame:
        return run.results.table(TableName.DIAGNOSTICS)


class CutoffKeyStorage(TableStorage[dict[Step, str]]):
    """Keeps the hash under which each cutoff's audit stands."""

    tables = (TableName.CUTOFF_KEYS,)

    @override
    def save(self, run: Outputs, output: dict[Step, str]) -> None:
        run.results.store.save(TableName.CUTOFF_KEYS, pd.DataFrame(list(output.items()), columns=["cutoff", "key"]))

    @override
    def load(self, run: Outputs) -> dict[Step, str]:
        return dict(run.results.table(TableName.CUTOFF_KEYS).itertuples(index=False, name=None))


class AuditStorage(TableStorage[StudyAudit]):
    """Keeps the audit's verdict and tables. A failed audit takes the scores and the report away."""

    tables = (TableName.AUDIT, TableName.SOURCES)

    @override
    def should_save(self, output: StudyAudit) -> bool:
        # An audit of chosen cutoffs has no rows for the others, so it is kept only if it fails the study.
        verdict = output.verdict
        return not verdict.partial or bool(verdict.unaudited) or verdict.status == "failed"

    @override
    def is_complete(self, output: StudyAudit) -> bool:
        return not (output.verdict.passed and output.verdict.unaudited)

    @override
    def save(self, run: Outputs, output: StudyAudit) -> None:
        store = run.results.store
        if not output.verdict.passed:
            run.results.report_path.unlink(missing_ok=True)
            manifest = store.manifest()
            manifest.tables = {name: stored for name, stored in manifest.tables.items() if name not in SCORE_TABLES}
        earlier = run.results.verdict()
        # A failure stands until every origin has passed.
        if self.is_complete(output) or earlier is None or earlier.passed:
            documents.VERDICT.write(store, output.verdict)
        store.save(TableName.AUDIT, output.cutoffs)
        store.save(TableName.SOURCES, output.sources)

    @override
    def load(self, run: Outputs) -> StudyAudit:
        verdict = run.results.verdict()
        assert verdict is not None
        return StudyAudit(verdict, *map(run.results.table, self.tables))


class ScoreStorage(TableStorage[Scorecard]):
    """Keeps each table of a scorecard."""

    tables = SCORECARD_TABLES

    @override
    def save(self, run: Outputs, output: Scorecard) -> None:
        parts = (output.scores, output.benchmarks, output.episodes, output.false_alarms, output.skipped)
        for name, table in zip(self.tables, parts, strict=True):
            run.results.store.save(name, drop_lone_entity(table))

    @override
    def load(self, run: Outputs) -> Scorecard:
        results = run.results
        scores, benchmarks, *by_entity = self.tables
        return Scorecard(results.table(scores), results.table(benchmarks), *map(results.rows, by_entity))


class LeagueStorage(TableStorage[Standings]):
    """Keeps the league, and the table of how the live forecasts have done."""

    tables = (TableName.LEAGUE, TableName.LIVE_SCORES)

    @override
    def save(self, run: Outputs, output: Standings) -> None:
        run.results.store.save(TableName.LEAGUE, output.league)
        run.results.store.save(TableName.LIVE_SCORES, output.live)

    @override
    def load(self, run: Outputs) -> Standings:
        return Standings(*map(run.results.table, self.tables))


@dataclass(frozen=True)
class DocumentStorage(Storage[T]):
    """Keeps a small output in the store's manifest."""

    document: documents.Document[T]

    @override
    def exists(self, results: Results) -> bool:
        return self.document.exists(results.store)

    @override
    def save(self, run: Outputs, output: T) -> None:
        self.document.write(run.results.store, output)

    @override
    def load(self, run: Outputs) -> T:
        return self.document.read(run.results.store)


class ReportStorage(Storage[dict[str, str]]):
    """Keeps the report, and the pages that it links to, as HTML files."""

    @override
    def exists(self, results: Results) -> bool:
        return results.report_path.exists()

    @override
    def save(self, run: Outputs, output: dict[str, str]) -> None:
        for path, page in output.items():
            write_atomically(run.results.store.root / path, page.encode())

    @override
    def load(self, run: Outputs) -> dict[str, str]:
        path = run.results.report_path
        return {path.name: path.read_text(encoding="utf-8")}
