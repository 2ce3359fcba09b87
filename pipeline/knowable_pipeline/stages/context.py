"""The context of a run: what its stages are given from outside the graph."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from knowable_pipeline.audit.verdict import AuditScope
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.results.health import source_warnings
from knowable_pipeline.results.readiness import Readiness, readiness
from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.scoring.benchmarks import BenchmarkSettings, resolve_benchmarks
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Step
from knowable_vintages.queries.as_of import last_release_by

FIRST_REASON = "the first selection"


@dataclass
class RunContext:
    """The store, the workers and the choices with which stages are run."""

    results: Results
    workers: Workers
    # Origins after this one are left out, unless they have been forecast before.
    through: Step | None = None
    # It is kept with any selection that the run makes.
    selection_reason: str = FIRST_REASON
    # Otherwise even the newest origin's first forecasts are recorded as backtests.
    may_go_live: bool = True
    audit_scope: AuditScope = AuditScope()
    # The partitions that partitioned stages are to make, or None for all.
    requested_horizons: Collection[int] | None = None
    requested_origins: Collection[Step] | None = None
    _answers_saved: int = 0

    @cached_property
    def benchmarks(self) -> BenchmarkSettings:
        """The study's benchmarks, each with its expression parsed."""
        return resolve_benchmarks(self.results.study, self.results.archive)

    @cached_property
    def readiness(self) -> Readiness:
        """Which origins the clock and the archive allow so far."""
        return readiness(self.results.procedure, self.results.archive, self.results.study.calendar.end)

    @cached_property
    def origins(self) -> np.ndarray:
        """The origins that this run covers, from `start` on."""
        origins = self.readiness.origins
        if self.through is None:
            return origins
        last = self.through
        if selection := self.results.selection:
            recorded = self.results.record(pc.field("selection") == selection.number)["origin"].unique()
            last = max([last, *self.results.procedure.cadence.steps_named(recorded)])
        return origins[origins <= last]

    @property
    def test_origins(self) -> list[Step]:
        """The origins that this run forecasts and scores: those on the stride, from the freeze on."""
        return self.results.procedure.test_origins(self.origins).tolist()

    @cached_property
    def label_day(self) -> Day:
        """The day as of which labels are read: that of their newest release, which changes less often than today."""
        archive = self.results.archive
        series = self.results.procedure.target_series
        today = clock.today(self.results.study.timezone)
        if all(archive.catalog()[name].frequency == "timeless" for name in series):
            return today
        day = last_release_by(archive, today, series)
        return today if day is None else day

    @cached_property
    def source_warnings(self) -> list[str]:
        """What is amiss with the sources."""
        return source_warnings(self.results)

    @cached_property
    def fitter(self) -> Fitter:
        """The fitter that all stages share. It starts with the answers of earlier runs."""
        stored = self.results.store.load(TableName.FITS)
        cache = {} if stored is None else dict(stored.itertuples(index=False, name=None))
        self._answers_saved = len(cache)
        return Fitter(self.results.procedure, self.workers, cache)

    def save_fits(self) -> None:
        """Store the fitter's answers, if it has any new ones."""
        if "fitter" not in vars(self) or len(self.fitter.cache) == self._answers_saved:
            return
        cache = self.fitter.cache
        self.results.store.save(TableName.FITS, pd.DataFrame({"key": list(cache), "answers": list(cache.values())}))
        self._answers_saved = len(cache)
