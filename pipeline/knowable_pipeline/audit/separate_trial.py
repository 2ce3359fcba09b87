"""The second trial: run the study on an archive that ends at a cutoff, and compare every forecast dated by then.

It catches what an overlay cannot: a fault in loading, in the calendar, or in what is done with the inputs. A fit whose
request has the same hash comes from the cache, but for one at each cutoff. `"*"` features stay as they were frozen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from knowable_pipeline.audit.differences import compare_features, compare_forecasts, compare_labels
from knowable_pipeline.audit.leaks import Leak
from knowable_pipeline.audit.separate_archive import archive_until, independent_as_of_day
from knowable_pipeline.backtest.challengers import challenger_inputs
from knowable_pipeline.backtest.forecasts import forecast, plan_forecasts
from knowable_pipeline.backtest.pending_forecasts import CODE_CHANGE, PendingForecasts
from knowable_pipeline.backtest.provisional import forecast_on
from knowable_pipeline.backtest.record import KEY
from knowable_pipeline.backtest.validation import FoldFit, fold_fits, fold_forecasts
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.grids import batches
from knowable_pipeline.inputs.loading import load_study_facts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.scoring.benchmarks import (
    BenchmarkForecasts,
    BenchmarkSettings,
    benchmark_series,
    read_benchmarks,
)
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar.periods import Step, to_day
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts

# The stage of each leak that this trial finds ends in these words.
SEPARATE = ", in a separate archive"
_CELLS_COMPARED = 25_000_000
_DETAILS = ["train_rows", "fallback", "label_known"]
_Fit = TypeVar("_Fit")


def is_separate(leak: Leak) -> bool:
    """Tell whether a leak was found in a separate archive, and so by no overlay."""
    return leak.stage.endswith(SEPARATE)


@dataclass(frozen=True)
class SeparateTrial:
    """The study as it ran on the whole archive, to be compared with its runs on shorter ones."""

    honest: Inputs
    archive: Archive
    # None before the first selection, when there is only validation to compare.
    pending: PendingForecasts | None
    challengers: list[PendingForecasts]
    benchmarks: BenchmarkSettings
    benchmark_forecasts: list[BenchmarkForecasts]
    fitter: Fitter
    refits_all: bool

    @property
    def series(self) -> list[str]:
        """The series that the study, its challengers and its benchmarks read."""
        procedure = self.honest.procedure
        names = [*procedure.series, *(name for pending in self.challengers for name in pending.inputs.procedure.series)]
        return list(dict.fromkeys([*names, *benchmark_series(self.benchmarks, self.archive, procedure)]))

    def find_leaks(self, cutoff: Step, since: Step) -> list[Leak]:
        """Compare the forecasts dated after `since`, up to the cutoff. An earlier cutoff has covered the others."""
        with archive_until(self.archive, self.series, self._as_of_day(cutoff)) as separate:
            leaks = self._compare_stages(separate, cutoff, since)
        return [replace(leak, stage=leak.stage + SEPARATE) for leak in leaks]

    def find_provisional_leaks(self, sample: Facts, origin: Step) -> list[Leak]:
        """Compare the provisional forecast on the origin's first day, when most of its news is still to come."""
        if self.pending is None:
            return []
        procedure = self.honest.procedure
        selection = self.pending.selection
        day = self._as_of_day(origin, origins_back=1) + timedelta(days=1)
        with archive_until(self.archive, procedure.series, day) as separate:
            facts = self._load_facts(separate)
        facts = facts.for_entities(np.flatnonzero(pd.Index(facts.entities).isin(sample.entities)))
        if not len(facts.entities):
            return []
        try:
            honest = forecast_on(to_day(day), sample, procedure, selection, self.fitter)
        except InputError:  # a user would get no forecast on that day either
            return []
        rebuilt = forecast_on(to_day(day), facts, procedure, selection, self.fitter)
        columns = self.honest.kind.columns_with_baseline
        stage = f"provisional forecast{SEPARATE}"
        return list(compare_forecasts(stage, honest, rebuilt, KEY, columns, self._name(origin)))

    def _as_of_day(self, origin: Step, origins_back: int = 0) -> date:
        position = int(np.searchsorted(self.honest.origins, origin))
        return independent_as_of_day(self.honest.procedure.calendar, position - origins_back)

    def _name(self, origin: Step) -> str:
        return self.honest.procedure.cadence.name(origin)

    def _compare_stages(self, separate: Archive, cutoff: Step, since: Step) -> list[Leak]:
        """Return the leaks of the first stage that has any, since the later stages would only repeat them."""
        facts = self._load_facts(separate)
        if not len(facts.entities):
            return []
        if leaks := list(self._compare_features(facts, cutoff)):
            return leaks
        inputs = self._build_inputs(facts, cutoff)
        if leaks := list(compare_labels(self.honest, inputs, cutoff)):
            return leaks
        origins = inputs.origins[inputs.origins > since]
        return [
            *self._compare_validation(inputs, since, cutoff),
            *self._compare_scored_outcomes(inputs, cutoff),
            *self._compare_forecasts("forecast", self.pending, inputs, origins, cutoff),
            *self._compare_challengers(inputs, separate, origins, cutoff),
            *self._compare_benchmarks(inputs, separate, origins, cutoff),
        ]

    def _load_facts(self, separate: Archive, procedure: Procedure | None = None) -> Facts:
        """Load a separate archive's facts, holding back the same rescaled ones as the study does."""
        withheld = {name: series.withheld for name, series in self.honest.facts.series.items()}
        return load_study_facts(separate, procedure or self.honest.procedure, checked=False).withhold(withheld)

    def _compare_features(self, facts: Facts, cutoff: Step) -> Iterator[Leak]:
        procedure = self.honest.procedure
        origins = self.honest.origins[self.honest.origins <= cutoff]
        honest_codes = pd.Index(self.honest.facts.entities).get_indexer(pd.Index(facts.entities))
        for batch in batches(len(origins), len(facts.entities) * len(procedure.columns), _CELLS_COMPARED):
            honest = self.honest.features.during(origins[batch][0], origins[batch][-1])
            rebuilt = build_features(facts, procedure, origins[batch])
            rebuilt = replace(rebuilt, entities=honest_codes[rebuilt.entities])
            yield from compare_features(honest, rebuilt, procedure.cadence, cutoff)

    def _build_inputs(self, facts: Facts, cutoff: Step) -> Inputs:
        """Return the separate archive's inputs. Its rows have proved the same as the study's, which stand in."""
        procedure = self.honest.procedure
        origins = self.honest.origins[self.honest.origins <= cutoff]
        rows = self.honest.features.during(procedure.start, cutoff)
        codes = pd.Index(facts.entities).get_indexer(pd.Index(self.honest.facts.entities)).astype("int32")
        rows = replace(rows, entities=codes[rows.entities])
        return Inputs(procedure, facts, origins, rows)

    def _compare_validation(self, inputs: Inputs, since: Step, cutoff: Step) -> Iterator[Leak]:
        """Compare the candidates' and the baselines' forecasts in the folds."""
        procedure = inputs.procedure
        if since >= procedure.freeze - procedure.cadence.stride:
            return
        honest = fold_forecasts(_fold_fits_between(self.honest, self.fitter, since, cutoff), self.honest, self.fitter)
        fits = _fold_fits_between(inputs, self.fitter, since, cutoff)
        refitted = _pick_one(fits, cutoff) if cutoff < procedure.freeze else []
        # A model of histories is called again wherever it is checked, in case it keeps state from call to call.
        refitted += {fit.recipe.name: fit for fit in fits if fit.recipe.has_model}.values()
        uncached = [key for fit in refitted for key in fit.request(inputs, self.fitter).keys_to_refit()]
        rebuilt = fold_forecasts(fits, inputs, self.fitter.without(uncached))
        keys = ["candidate", "fold", *KEY]
        columns = [name for name in honest.columns if name not in (*keys, "outcome")]
        honest = honest[honest["origin"].le(self._name(cutoff))]
        yield from compare_forecasts("validation", honest, rebuilt, keys, columns, self._name(cutoff))

    def _compare_scored_outcomes(self, inputs: Inputs, cutoff: Step) -> Iterator[Leak]:
        """At the freeze, compare the outcomes by which the candidates were chosen."""
        if cutoff != inputs.procedure.freeze:
            return
        for honest, rebuilt in zip(fold_fits(self.honest, self.fitter), fold_fits(inputs, self.fitter), strict=False):
            if not np.array_equal(honest.outcomes, rebuilt.outcomes, equal_nan=True):
                yield Leak("validation", "outcome", self._name(cutoff), self._name(honest.origin))
                return

    def _compare_forecasts(
        self, stage: str, pending: PendingForecasts | None, inputs: Inputs, origins: np.ndarray, cutoff: Step
    ) -> Iterator[Leak]:
        """From the freeze on, compare one record's forecasts and their baselines."""
        if pending is None or cutoff < inputs.procedure.freeze:
            return
        fitter = pending.fitter
        plans = plan_forecasts(inputs, pending.selection, fitter, set(origins.tolist()))
        newest = [plan for plan in plans if plan.origin == plans[-1].origin]
        of_models = {plan.recipe.name: plan for plan in newest if plan.recipe.has_model}
        refitted = newest if self.refits_all else [*_pick_one(newest, cutoff), *of_models.values()]
        uncached = [key for plan in refitted for key in plan.request(inputs, fitter).keys_to_refit()]
        honest = _published_forecasts(pending, origins)
        rebuilt = forecast(plans, inputs, fitter.without(uncached), "Refitting")
        columns = [*inputs.kind.columns_with_baseline, *_DETAILS]
        yield from compare_forecasts(stage, honest, rebuilt, KEY, columns, self._name(cutoff))

    def _compare_challengers(
        self, inputs: Inputs, separate: Archive, origins: np.ndarray, cutoff: Step
    ) -> Iterator[Leak]:
        if not self.challengers or cutoff < inputs.procedure.freeze:
            return
        for pending in self.challengers:
            procedure = pending.inputs.procedure
            own_inputs = challenger_inputs(inputs, procedure, partial(self._load_facts, separate))
            yield from self._compare_forecasts(
                f"challenger {next(iter(procedure.recipes))}", pending, own_inputs, origins, cutoff
            )

    def _compare_benchmarks(
        self, inputs: Inputs, separate: Archive, origins: np.ndarray, cutoff: Step
    ) -> Iterator[Leak]:
        names = inputs.procedure.cadence.names(origins)
        all_rebuilt = read_benchmarks(self.benchmarks, separate, inputs.labels, origins, checked=False)
        for benchmark, rebuilt in zip(self.benchmark_forecasts, all_rebuilt, strict=True):
            rows = benchmark.forecasts
            # An entity that the study has no fact of yet has no row that a benchmark could stand beside.
            honest = rows[rows["origin"].isin(names) & rows["entity"].isin(inputs.facts.entities)]
            stage = f"benchmark {benchmark.name}"
            yield from compare_forecasts(stage, honest, rebuilt.forecasts, KEY, inputs.kind.columns, self._name(cutoff))


def _fold_fits_between(inputs: Inputs, fitter: Fitter, since: Step, cutoff: Step) -> list[FoldFit]:
    """Return the fits of validation that forecast any origin after `since`, up to the cutoff."""
    fits = fold_fits(inputs, fitter)
    return [fit for fit in fits if since < fit.panel.origins[-1] and fit.panel.origins[0] <= cutoff]


def _pick_one(fits: list[_Fit], cutoff: Step) -> list[_Fit]:
    """Pick the fit that is made afresh, past the cache. It differs from one cutoff to the next."""
    return [fits[cutoff % len(fits)]] if fits else []


def _published_forecasts(pending: PendingForecasts, origins: np.ndarray) -> pd.DataFrame:
    """Return the recorded forecasts. Where new data or an upgrade is about to restate one, its replacement counts."""
    due = {key for key, cause in pending.outstanding().items() if cause != CODE_CHANGE}
    plans = [plan for plan in pending.plans.values() if plan.origin in origins]
    recorded = pending.current_at([plan.key for plan in plans if plan.key not in due])
    new = forecast([plan for plan in plans if plan.key in due], pending.inputs, pending.fitter, "Forecasting")
    parts = [part for part in (recorded, new) if len(part)]
    return pd.concat(parts) if parts else new
