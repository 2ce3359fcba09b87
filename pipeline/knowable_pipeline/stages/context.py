"""What stages are given from outside. Whatever can make an output stale has a key; the rest are tools."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from knowable_pipeline.audit.verdict import Scope
from knowable_pipeline.backtest.pending_forecasts import Causes
from knowable_pipeline.backtest.selection import Frozen
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.results.health import source_warnings
from knowable_pipeline.results.readiness import Readiness, readiness
from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.scoring.benchmarks import Benchmarks
from knowable_pipeline.study.freeze import Selection, storable
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.resolving import Resolver
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import to_date, to_day
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query

FIRST_REASON = "the first selection"
_SAME_FACTS: Any = {
    "outdated_by": True,
    "receipts": True,
    "facts": {"modified"},
    "vintages": {"modified"},
    "repeats": True,
}


@dataclass
class RunContext:
    results: Results
    workers: Workers
    # Origins after this one are left out, unless they have been forecast before.
    through: int | None = None
    reason: str = FIRST_REASON
    scope: Scope = Scope()
    # The origins that the forecasts stage is to make, or None for all.
    asked: Collection[str] | None = None

    @property
    def study(self) -> StudyFile:
        return self.results.study

    @property
    def procedure(self) -> Procedure:
        return self.results.procedure

    @property
    def archive(self) -> Archive:
        return self.results.archive

    @property
    def benchmarks(self) -> Benchmarks:
        resolver = Resolver(self.study, self.archive)
        return {name: (keys, resolver.tree(keys.text)) for name, keys in self.study.benchmarks.items()}

    @property
    def alike(self) -> dict[int, Selection]:
        return {number: self.results.numbered(number) for number in self.results.alike(self.results.numbered())}

    @property
    def accepted(self) -> list[str]:
        return self.results.accepted()

    @property
    def live_origin(self) -> int:
        return self.readiness.last_complete

    @property
    def may_equal_target(self) -> list[str]:
        return self.study.audit.may_equal_target

    @property
    def causes(self) -> Causes:
        return self.results.causes_since

    @property
    def next_number(self) -> int:
        return len(self.results.selections) + 1

    @property
    def frozen(self) -> Frozen | None:
        selection = self.results.selection
        return Frozen(selection, self.results.predictions(selection)) if selection else None

    @cached_property
    def readiness(self) -> Readiness:
        return readiness(self.procedure, self.archive, self.study.calendar.end)

    @cached_property
    def origins(self) -> np.ndarray:
        origins = self.readiness.origins
        selection = self.results.selection
        if self.through is None:
            return origins
        recorded = self.results.record().query("selection == @selection.number")["origin"] if selection else []
        return origins[origins <= max([self.through, *self.procedure.cadence.steps_named(set(recorded))])]

    @cached_property
    def label_day(self) -> int:
        """Labels are as of today. The day of their newest release gives the same, and changes less often."""
        sql = "SELECT max(released) FROM stored_vintages WHERE released <= ?"
        today = clock.today(self.study.timezone)
        if all(self.archive.catalog()[name].frequency == "timeless" for name in self.procedure.target_series):
            return today
        ((day,),) = query(
            self.archive, self.procedure.target_series, lambda db: db.execute(sql, [to_date(today)]).fetchall()
        )
        return to_day(day) if day else today

    @cached_property
    def source_warnings(self) -> list[str]:
        return source_warnings(self.results)

    @cached_property
    def fitter(self) -> Fitter:
        stored = self.results.store.load(TableName.FITS)
        return Fitter(self.procedure, self.workers, {} if stored is None else dict(stored.to_numpy().tolist()))


def _facts_key(archive: Archive, series: list[str]) -> list[Any]:
    builds = archive.builds()
    return [builds[source].model_dump(exclude=_SAME_FACTS) for source in archive.sources_of(series)]


def _benchmarks_key(givens: RunContext) -> Any:
    series = [name for _, tree in givens.benchmarks.values() for name in tree.series]
    return givens.benchmarks, _facts_key(givens.archive, series)


def _report_key(givens: RunContext) -> Any:
    names = [name for name in givens.archive.categories() if name == givens.study.entity_names]
    return storable(givens.study), givens.results.notes("looks"), _facts_key(givens.archive, names)


KEYS: dict[str, Callable[[RunContext], Any]] = {
    "procedure": lambda givens: givens.procedure.fingerprint,
    "archive": lambda givens: _facts_key(givens.archive, givens.procedure.series),
    "benchmarks": _benchmarks_key,
    "origins": lambda givens: givens.origins,
    "label_day": lambda givens: givens.label_day,
    "may_equal_target": lambda givens: givens.may_equal_target,
    "source_warnings": lambda givens: givens.source_warnings,
    "accepted": lambda givens: givens.accepted,
    "results": _report_key,
    "live_origin": lambda givens: givens.live_origin,
}
# These follow from what has a key, or say how the work is done and not what it gives.
UNKEYED = {"earlier", "fitter", "scope", "asked", "causes", "alike", "frozen", "study", "next_number", "reason"}
