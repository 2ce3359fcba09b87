"""What the pipeline used at each cutoff, and which trial checks it there."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.audit.cutoffs import FitUsed, Used, labels_hash
from pipeline.audit.verdict import Scope
from pipeline.backtest.backlog import CODE_CHANGE, Backlog
from pipeline.backtest.forecasts import Plan, forecast
from pipeline.backtest.validation import fold_fits
from pipeline.inputs.training import Inputs
from pipeline.models.fitting import Fitter
from vintages.errors import InputError

REFIT_EVERY = 24
MOST_SEPARATE_TRIALS = 8
# A panel of more entities is overlaid on a sample of them.
LARGE_PANEL, SAMPLE = 200, 50


@dataclass(frozen=True)
class Usage:
    # The study's inputs, or those of a sample of its entities. Every cutoff is `overlaid` on these.
    inputs: Inputs
    overlaid: dict[int, Used]
    # For all the entities, at the cutoffs that are also checked in a separate archive.
    separately: dict[int, Used]

    def at(self, origin: int) -> list[Used]:
        return [trial[origin] for trial in (self.overlaid, self.separately) if origin in trial]


def usage_of(inputs: Inputs, backlog: Backlog | None, fitter: Fitter, scope: Scope) -> Usage:
    origins, procedure = inputs.origins.tolist(), inputs.procedure
    if not origins:
        raise InputError("There is no origin to audit yet.")
    if outside := sorted(set(scope.only) - set(origins)):
        name, spans = procedure.cadence.name(outside[0]), procedure.cadence.spans(origins)
        raise InputError(f"{name} is not an origin. They run from {spans}.")
    cutoffs, is_large = sorted(set(scope.only)) or origins, len(inputs.facts.entities) > LARGE_PANEL
    plans = list(backlog.plans.values()) if backlog else []
    forecast_origins = sorted({plan.origin for plan in plans})
    spread = {procedure.freeze, origins[-1], *forecast_origins[-1:]}
    if not is_large:
        # The step doubles as origins are added, so that most of these stay the same and their verdicts are reused.
        step = 2 ** int(np.ceil(np.log2(max(len(origins) / MOST_SEPARATE_TRIALS, 1))))
        spread.update(origins[step - 1 :: step])
    refitted = {*forecast_origins[:: len(origins) if is_large else REFIT_EVERY], *forecast_origins[-1:]}
    if scope.only or scope.refit_all:
        spread = refitted = set(cutoffs)
    spread &= set(cutoffs)
    checked = sorted(spread) if is_large else cutoffs
    whole = _used(inputs, fitter, checked, _forecast_fits(backlog, checked, refitted) if backlog else [])
    if not is_large:
        separately = {
            o: replace(whole[o], fits=[replace(fit, forecasts=None) for fit in whole[o].fits]) for o in spread
        }
        return Usage(inputs, whole, separately)
    sample = _sample(inputs)
    fits = ((plan.origin, _fit_on(sample, fitter, plan)) for plan in plans if plan.origin in cutoffs)
    return Usage(sample, _used(sample, fitter, cutoffs, fits), whole)


def _sample(inputs: Inputs) -> Inputs:
    """Of the entities that have rows. It is drawn by a hash of each name, so that a new entity hardly changes it."""
    with_rows = np.flatnonzero(np.bincount(inputs.features.entities)) if len(inputs.features) else np.arange(SAMPLE)
    places = with_rows[np.argsort(pd.util.hash_array(inputs.facts.entities[with_rows]))[:SAMPLE]]
    return Inputs.from_facts(inputs.facts.of_some(np.sort(places)), inputs.procedure, inputs.origins)


def _fit_on(sample: Inputs, fitter: Fitter, plan: Plan) -> FitUsed:
    fingerprint = plan.request(sample, fitter).training.fingerprint
    return FitUsed("forecast", plan.horizon, plan.recipe, plan.fitted_at, fingerprint)


def _used(
    inputs: Inputs, fitter: Fitter, cutoffs: list[int], forecast_fits: Iterable[tuple[int, FitUsed]]
) -> dict[int, Used]:
    fits = defaultdict(list)
    if any(cutoff < inputs.procedure.freeze for cutoff in cutoffs):
        for fit in (fit for fit in fold_fits(inputs) if fit.origin in cutoffs):
            fingerprint = fit.request(inputs, fitter).training.fingerprint
            fits[fit.origin].append(FitUsed("validation", fit.horizon, fit.recipe, fit.origin, fingerprint))
    for origin, used in forecast_fits:
        fits[origin].append(used)
    return {origin: Used(origin, labels_hash(inputs, origin), fits[origin]) for origin in cutoffs}


def _forecast_fits(backlog: Backlog, cutoffs: list[int], refitted: Collection[int]) -> Iterable[tuple[int, FitUsed]]:
    """A forecast that new data or an upgrade has overtaken is about to be restated, so its replacement is audited."""
    outstanding = backlog.outstanding()
    for plan in (plan for plan in backlog.plans.values() if plan.origin in cutoffs):
        cause = outstanding.get(plan.key)
        fingerprint = backlog.made[plan.key].training if cause == CODE_CHANGE else plan.details["training"]
        fit = FitUsed("forecast", plan.horizon, plan.recipe, plan.fitted_at, fingerprint)
        if plan.origin in refitted and plan.is_usable.any():
            if cause in (None, CODE_CHANGE):
                rows = backlog.standing_at([plan.key]).sort_values("entity")
            else:
                rows = forecast([plan], backlog.inputs, backlog.fitter, "Refitting")
            rows = rows[~rows["entity"].isin(backlog.inputs.facts.entities[plan.panel.entities[~plan.is_usable]])]
            fit = replace(fit, forecasts=rows[backlog.inputs.kind.columns].to_numpy())
        yield plan.origin, fit
