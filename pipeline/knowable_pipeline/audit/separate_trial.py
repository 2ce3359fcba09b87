"""The second trial: run the study on an archive that ends at a cutoff, and compare every forecast dated by then."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pandas as pd

from knowable_pipeline.audit.leaks import Leak
from knowable_pipeline.audit.overlay_trial import ROWS, label_differences, largest, row_differences
from knowable_pipeline.audit.separate_archive import archive_until, as_of_day
from knowable_pipeline.backtest.forecasts import forecast, plan_forecasts
from knowable_pipeline.backtest.pending_forecasts import CODE_CHANGE, TOLERANCE, PendingForecasts
from knowable_pipeline.backtest.provisional import forecast_on
from knowable_pipeline.backtest.record import KEY
from knowable_pipeline.backtest.validation import FoldFit, fold_fits, fold_forecasts
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.labels import build_labels
from knowable_pipeline.inputs.loading import facts_of
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.inputs.windows import batches
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.scoring.benchmarks import Benchmarks, Outside, benchmark_series, outside_forecasts
from knowable_vintages.calendar.periods import to_day
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts

SEPARATE = ", in a separate archive"
_DETAILS = ["train_rows", "fallback", "label_known"]


@dataclass(frozen=True)
class SeparateTrial:
    """The study as it ran on the whole archive. Without a selection there is no `backlog`, and only validation."""

    honest: Inputs
    archive: Archive
    backlog: PendingForecasts | None
    benchmarks: Benchmarks
    outside: list[Outside]
    fitter: Fitter
    refits_all: bool

    @property
    def series(self) -> list[str]:
        procedure = self.honest.procedure
        return list(dict.fromkeys([*procedure.series, *benchmark_series(self.benchmarks, self.archive, procedure)]))

    def leaks(self, cutoff: int, since: int) -> list[Leak]:
        """Compare the forecasts dated after `since`, up to the cutoff. An earlier cutoff has covered the others."""
        with archive_until(self.archive, self.series, as_of_day(self.honest.procedure.calendar, cutoff)) as cut:
            return [replace(leak, stage=leak.stage + SEPARATE) for leak in self._leaks_in(cut, cutoff, since)]

    def provisional_leaks(self, sample: Facts, origin: int) -> list[Leak]:
        """Compare the provisional forecast on the origin's first day, when most of its news is still to come."""
        procedure = self.honest.procedure
        selection = self.backlog and self.backlog.selection
        if not selection:
            return []
        day = as_of_day(procedure.calendar, origin - procedure.cadence.stride) + timedelta(days=1)
        with archive_until(self.archive, procedure.series, day) as cut:
            facts = self._facts_in(cut)
        facts = facts.of_some(np.flatnonzero(pd.Index(facts.entities).isin(sample.entities)))
        if not len(facts.entities):
            return []
        try:
            ours = forecast_on(to_day(day), sample, procedure, selection, self.fitter)
        except InputError:  # a user would get no forecast on that day either
            return []
        theirs = forecast_on(to_day(day), facts, procedure, selection, self.fitter)
        columns = [*self.honest.kind.columns, *self.honest.kind.baseline_columns]
        return list(self._differences(f"provisional forecast{SEPARATE}", ours, theirs, KEY, columns, origin))

    def _leaks_in(self, cut: Archive, cutoff: int, since: int) -> list[Leak]:
        """Return the leaks of the first stage that has any, since the later stages would only repeat them."""
        facts = self._facts_in(cut)
        if not len(facts.entities):
            return []
        if leaks := list(self._in_rows(facts, cutoff)):
            return leaks
        other = self._inputs_from(facts, cutoff)
        if leaks := list(label_differences(self.honest, other, cutoff)):
            return leaks
        origins = other.origins[other.origins > since]
        return [
            *self._in_validation(other, since, cutoff),
            *self._in_scored_outcomes(other, cutoff),
            *self._in_forecasts(other, origins, cutoff),
            *self._in_benchmarks(other, cut, origins, cutoff),
        ]

    def _facts_in(self, cut: Archive) -> Facts:
        withheld = {name: series.withheld for name, series in self.honest.facts.series.items()}
        return facts_of(cut, self.honest.procedure, checked=False).withholding(withheld)

    def _in_rows(self, facts: Facts, cutoff: int) -> Iterator[Leak]:
        honest = self.honest
        origins = self.honest.origins[self.honest.origins <= cutoff]
        procedure = honest.procedure
        places = pd.Index(honest.facts.entities).get_indexer(facts.entities)
        for batch in batches(len(origins), len(facts.entities) * len(procedure.columns)):
            some = origins[batch]
            theirs = build_features(facts, procedure, some)
            theirs = replace(theirs, entities=places[theirs.entities])
            yield from row_differences(honest.features.during(some[0], some[-1]), theirs, procedure.cadence, cutoff)

    def _inputs_from(self, facts: Facts, cutoff: int) -> Inputs:
        """Return the separate archive's inputs. Its rows have proved the same as ours, so ours stand in for them."""
        honest = self.honest
        procedure = self.honest.procedure
        rows = honest.features.during(procedure.start, cutoff)
        codes = pd.Index(facts.entities).get_indexer(honest.facts.entities).astype("int32")
        rows = replace(rows, entities=codes[rows.entities])
        return Inputs(procedure, facts, honest.origins[honest.origins <= cutoff], rows, build_labels(facts, procedure))

    def _in_validation(self, other: Inputs, since: int, cutoff: int) -> Iterator[Leak]:
        """Compare the candidates' forecasts and the baselines'."""
        procedure = other.procedure
        if since >= procedure.freeze - procedure.cadence.stride:
            return

        def fits_of(inputs: Inputs) -> list[FoldFit]:
            return [
                fit for fit in fold_fits(inputs) if since < fit.panel.origins[-1] and fit.panel.origins[0] <= cutoff
            ]

        ours = fold_forecasts(fits_of(self.honest), self.honest, self.fitter)
        fits = fits_of(other)
        refitted = _one_of(fits, cutoff) if cutoff < procedure.freeze else []
        afresh = [self.fitter.key(fit.request(other, self.fitter)) for fit in refitted]
        theirs = fold_forecasts(fits, other, self.fitter.without(afresh))
        keys = ["candidate", "fold", *KEY]
        columns = [name for name in ours if name not in (*keys, "outcome")]
        ours = ours[ours["origin"] <= procedure.cadence.name(cutoff)]
        yield from self._differences("validation", ours, theirs, keys, columns, cutoff)

    def _in_scored_outcomes(self, other: Inputs, cutoff: int) -> Iterator[Leak]:
        """At the freeze, compare the outcomes by which the candidates were chosen."""
        if cutoff != other.procedure.freeze:
            return
        name = other.procedure.cadence.name
        for ours, theirs in zip(fold_fits(self.honest), fold_fits(other), strict=False):
            if not np.array_equal(ours.outcomes, theirs.outcomes, equal_nan=True):
                yield Leak("validation", "outcome", name(cutoff), name(ours.origin))
                return

    def _in_forecasts(self, other: Inputs, origins: np.ndarray, cutoff: int) -> Iterator[Leak]:
        if not self.backlog or cutoff < other.procedure.freeze:
            return
        plans = plan_forecasts(other, self.backlog.selection, self.fitter, set(origins.tolist()))
        newest = [plan for plan in plans if plan.origin == plans[-1].origin]
        afresh = [plan.answer_key for plan in (newest if self.refits_all else _one_of(newest, cutoff))]
        ours = _published(self.backlog, origins)
        theirs = forecast(plans, other, self.fitter.without(afresh), "Refitting")
        columns = [*other.kind.columns, *other.kind.baseline_columns, *_DETAILS]
        yield from self._differences("forecast", ours, theirs, KEY, columns, cutoff)

    def _in_benchmarks(self, other: Inputs, cut: Archive, origins: np.ndarray, cutoff: int) -> Iterator[Leak]:
        names = other.procedure.cadence.names(origins)
        rebuilt = outside_forecasts(self.benchmarks, cut, other.labels, origins, checked=False)
        for whole, theirs in zip(self.outside, rebuilt, strict=True):
            # An entity that the study has no fact of yet has no row that a benchmark could stand beside.
            ours = whole.forecasts[
                whole.forecasts["origin"].isin(names) & whole.forecasts["entity"].isin(other.facts.entities)
            ]
            yield from self._differences(
                f"benchmark {whole.name}", ours, theirs.forecasts, KEY, other.kind.columns, cutoff
            )

    def _differences(
        self, stage: str, ours: pd.DataFrame, theirs: pd.DataFrame, keys: list[str], columns: list[str], at: int
    ) -> Iterator[Leak]:
        """Yield a leak if the tables have other rows, and one for the first of these columns that differs."""
        cutoff = self.honest.procedure.cadence.name(at)
        ours, theirs = (table.reindex(columns=[*keys, *columns]).set_index(keys) for table in (ours, theirs))
        if len(alone := ours.index.symmetric_difference(theirs.index)):
            yield Leak(stage, ROWS, cutoff, alone.get_level_values("origin").min())
        ours, theirs = ours.align(theirs, "inner", axis=0)
        for column in columns:
            held, rebuilt = (table[column].to_numpy(float) for table in (ours, theirs))
            if (differs := ~np.isclose(held, rebuilt, TOLERANCE, TOLERANCE, equal_nan=True)).any():
                yield Leak(
                    stage, column, cutoff, ours.index.get_level_values("origin")[differs].min(), largest(held - rebuilt)
                )
                return


def _one_of(fits: list, cutoff: int) -> list:
    """Pick the fit that is made afresh, past the cache. It differs from one cutoff to the next."""
    return [fits[cutoff % len(fits)]] if fits else []


def _published(backlog: PendingForecasts, origins: np.ndarray) -> pd.DataFrame:
    """Return the standing forecasts. Where new data or an upgrade is about to restate one, its replacement counts."""
    due = {key for key, cause in backlog.outstanding().items() if cause != CODE_CHANGE}
    plans = [plan for plan in backlog.plans.values() if plan.origin in origins]
    standing = backlog.standing_at([plan.key for plan in plans if plan.key not in due])
    new = forecast([plan for plan in plans if plan.key in due], backlog.inputs, backlog.fitter, "Forecasting")
    return pd.concat([part for part in (standing, new) if len(part)] or [new])
