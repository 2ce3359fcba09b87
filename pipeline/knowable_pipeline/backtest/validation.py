"""Validation in time order: each candidate is fitted at a fold's first origin and forecasts the fold."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.seen import seen_column
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.forecaster import OriginView, Request, answer_here
from knowable_pipeline.models.tabular import Baseline
from knowable_pipeline.study.candidates import WEIGHT_PREFIX, Recipe
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError


@dataclass(frozen=True, eq=False)
class FoldFit:
    """One fit of a candidate in validation, at one horizon, with the rows that it forecasts."""

    horizon: int
    recipe: Recipe
    fold: Step
    panel: Panel
    # The rows' `scored_outcomes`.
    outcomes: np.ndarray

    @property
    def origin(self) -> Step:
        """The origin at which it is fitted."""
        return Step(int(self.panel.origins[0]))

    def request(self, inputs: Inputs, fitter: Fitter) -> Request:
        """Prepare the request for this fit's forecasts."""
        _, request = next(_requests([self], inputs, fitter))
        return request


def fold_fits(inputs: Inputs, fitter: Fitter, horizons: Collection[int] | None = None) -> Iterator[FoldFit]:
    """Yield the fits of validation, by default at every horizon. Candidates are compared on rows that all can use."""
    procedure = inputs.procedure
    origins = np.concatenate(procedure.folds)
    in_folds = inputs.features.at_origins(origins[procedure.is_forecast(origins)])
    if not len(in_folds):
        return
    for horizon in horizons or procedure.horizons:
        rows = in_folds.select(procedure.stored_names_at(horizon))
        usable = [forecaster.can_forecast(rows.rows, horizon) for forecaster in fitter.forecasters.values()]
        shared = rows.pick(np.logical_and.reduce(usable))
        outcomes = scored_outcomes(inputs, shared, horizon) if len(shared) else np.zeros(0)
        rows_by_fit = []
        for fold in procedure.folds:
            for panel in shared.split_by_refit(fold, procedure.calendar.refit_every or len(fold)):
                first = np.searchsorted(shared.origins, panel.origins[0])
                rows_by_fit.append((Step(int(fold[0])), panel, outcomes[first : first + len(panel)]))
        for recipe in procedure.recipes.values():
            yield from (FoldFit(horizon, recipe, *fields) for fields in rows_by_fit)


def _by_candidate_and_origin(fits: Iterable[FoldFit], inputs: Inputs) -> Iterator[tuple[OriginView, list[FoldFit]]]:
    """Group the fits that differ only in their horizon, each with the view that they are fitted on."""
    groups: dict[tuple[Step, str], list[FoldFit]] = {}
    for fit in fits:
        groups.setdefault((fit.origin, fit.recipe.name), []).append(fit)
    for (origin, _), group in groups.items():
        yield OriginView(inputs, origin), group


def _wanted(fits: list[FoldFit]) -> list[tuple[int, FeatureRows]]:
    return [(fit.horizon, fit.panel.rows) for fit in fits]


def _requests(fits: Iterable[FoldFit], inputs: Inputs, fitter: Fitter) -> Iterator[tuple[FoldFit, Request]]:
    for view, group in _by_candidate_and_origin(fits, inputs):
        yield from zip(group, fitter.forecasters[group[0].recipe.name].prepare(view, _wanted(group)), strict=True)


def scored_outcomes(inputs: Inputs, rows: Panel, horizon: int) -> np.ndarray:
    """Return the labels as of the freeze, with NaN where one was unsettled then or known at its own origin."""
    at_own_origin = [inputs.labels_of(rows.at(origin), horizon, origin) for origin in np.unique(rows.origins)]
    at_freeze = inputs.labels_of(rows, horizon, min(inputs.procedure.freeze, inputs.origins[-1]))
    return np.where(np.isnan(np.concatenate(at_own_origin)), at_freeze, np.nan)


def validation_inputs(inputs: Inputs, fitter: Fitter) -> str:
    """Hash all that validation reads. Selections store this, so its form is part of the store's format."""
    fits = list(fold_fits(inputs, fitter))
    training_hashes = {fit: request.spec.training_hash for fit, request in _requests(fits, inputs, fitter)}
    parts = []
    for fit in fits:
        parts += [training_hashes[fit], fit.panel.values, fit.outcomes.astype("float32")]
    return digest(*parts)


def validate(inputs: Inputs, fitter: Fitter, horizons: Collection[int] | None = None) -> pd.DataFrame:
    """Forecast the folds with every candidate, by default at every horizon.

    Each scored row has `horizon, candidate, fold, origin, entity`, the forecast, `outcome`, and each baseline's
    forecast and loss.
    """
    _refuse_empty_features(inputs)
    horizons = horizons or inputs.procedure.horizons
    fits = list(fold_fits(inputs, fitter, horizons))
    scored = {(fit.horizon, fit.fold) for fit in fits if not np.isnan(fit.outcomes).all()}
    _refuse_empty_folds(inputs, horizons, scored)
    table = fold_forecasts(fits, inputs, fitter).dropna(subset="outcome", ignore_index=True)
    kind = inputs.kind
    for name, has_fallen_back in table.groupby("candidate")["fallback"]:
        recipe = inputs.procedure.recipes[str(name)]
        if recipe.has_model and has_fallen_back.all():
            raise fitter.total_failure(recipe)
    losses = {f"{name}_loss": kind.losses_in(table, baseline_columns(name, kind)) for name in kind.baseline_names}
    return table.assign(**losses).astype({"outcome": kind.outcome_type})


def baseline_columns(baseline: str, kind: TargetKind) -> list[str]:
    """Return the columns of validation that hold a baseline's forecast, such as `mean value`."""
    return [f"{baseline} {column}" for column in kind.columns]


def fold_forecasts(fits: list[FoldFit], inputs: Inputs, fitter: Fitter) -> pd.DataFrame:
    """Return each row's forecast from these fits, each baseline's, and the `outcome` if it is scored."""
    texts = ["candidate", "fold", "origin", "entity"]
    if not fits:
        return pd.DataFrame(columns=["horizon", *texts], dtype="str")
    falls_back: dict[FoldFit, bool] = {}

    def requests() -> Iterator[Request]:
        for fit, request in _requests(fits, inputs, fitter):
            falls_back[fit] = request.spec.falls_back
            yield request

    answers = fitter.predict(requests(), "Validating")
    forecasts = dict(zip(falls_back, answers, strict=True))
    baselines = _baseline_columns(fits, inputs)
    parts = [_columns(inputs, fit, forecasts[fit], falls_back[fit]) | baselines[fit] for fit in fits]
    table = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    # Where a model has failed, the last of the baselines stands in, since none has been chosen yet.
    kind = inputs.kind
    has_failed = table[kind.point].isna()
    table.loc[has_failed, kind.columns] = table.loc[
        has_failed, baseline_columns(kind.baseline_names[-1], kind)
    ].to_numpy()
    table["fallback"] |= has_failed
    return table.astype(dict.fromkeys(texts, "str"))


def _columns(inputs: Inputs, fit: FoldFit, forecasts: np.ndarray, falls_back: bool) -> dict[str, np.ndarray]:
    cadence = inputs.procedure.cadence
    count = len(fit.panel)
    columns = {
        "horizon": np.full(count, fit.horizon),
        "candidate": np.full(count, fit.recipe.name, object),
        "fold": cadence.names(np.full(count, fit.fold)),
        "origin": cadence.names(fit.panel.origins),
        "entity": inputs.facts.entities[fit.panel.entities],
        **dict(zip(inputs.kind.columns, forecasts.T, strict=True)),
        "outcome": fit.outcomes,
        "fallback": np.full(count, falls_back),
        **seen_column(inputs, fit.recipe, fit.panel.origins, fit.horizon),
    }
    if "scale" in inputs.kind.outcome_columns:
        by_origin = fit.panel.rows.by_origin()
        columns["scale"] = np.concatenate(
            [inputs.labels.scales(fit.horizon, rows.origins[0])[rows.entities] for rows in by_origin]
        )
    return columns


def _baseline_columns(fits: list[FoldFit], inputs: Inputs) -> dict[FoldFit, dict[str, np.ndarray]]:
    """Return every baseline's forecasts of each fit's rows, in columns such as `mean value`."""
    kind = inputs.kind
    names = [column for baseline in kind.baseline_names for column in baseline_columns(baseline, kind)]
    columns = {}
    for view, group in _by_candidate_and_origin(fits, inputs):
        baselines = [Baseline(inputs.procedure, group[0].recipe, name) for name in kind.baseline_names]
        answers = [answer_here(baseline.prepare(view, _wanted(group))) for baseline in baselines]
        for fit, *forecasts in zip(group, *answers, strict=True):
            columns[fit] = dict(zip(names, np.hstack(forecasts).T, strict=True))
    return columns


def _refuse_empty_features(inputs: Inputs) -> None:
    procedure = inputs.procedure
    if not len(inputs.origins):
        raise InputError(
            f"The archive has no release since `start` ({procedure.calendar.start}). Add data, or move it."
        )
    earlier = inputs.features.during(procedure.start, procedure.freeze)
    if not len(earlier) and (procedure.auxiliary_columns or procedure.entities):
        raise InputError(
            "No origin up to the freeze has a row. An entity has one where it is `eligible`, and a feature of its own "
            "series has a value no older than `max_age`. Check the series with `knowable as-of`."
        )
    has_value = dict(zip(earlier.names, ~np.isnan(earlier.values).all(axis=0), strict=True))
    for name, column in (procedure.features | procedure.auxiliary_columns).items():
        if name.startswith(WEIGHT_PREFIX) and not any(
            (earlier.rows.column(stored) > 0).any() for stored in procedure.stored_names(name)
        ):
            raise InputError(f"The `weight` {column.text} is above 0 at no origin up to the freeze. Change it.")
        if column.is_matched or any(has_value[stored] for stored in procedure.stored_names(name)):
            continue
        if column.is_at_target:
            raise InputError(
                f"{column.text} has no value at any origin up to the freeze, since the period that is forecast was "
                "never known by then. For a plan, such as prices that are set in advance, give its source "
                "`known_ahead: 28 days` in place of `release_lag`. Otherwise read an earlier period, with `lag`."
            )
        if name in procedure.features:
            raise InputError(
                f"Feature {name!r} has no value at any origin up to the freeze. Check its series with `knowable "
                "as-of`. It may be older than `max_age`; a quarterly series has a value every third month only."
            )


def _refuse_empty_folds(inputs: Inputs, horizons: Collection[int], scored: set[tuple[int, Step]]) -> None:
    for fold in inputs.procedure.fold_starts:
        name = inputs.procedure.cadence.name(fold)
        if fold > inputs.origins[-1]:
            raise InputError(f"The archive does not reach the fold from {name}. Add data, or move it.")
        for horizon in horizons:
            if (horizon, fold) not in scored:
                raise InputError(
                    f"The fold from {name} has no scored rows at horizon {horizon}: it has no features, or its labels "
                    "were unsettled at the freeze, or already known at their own origins. Change `folds`, `freeze` "
                    "or `horizons`. To forecast a number that is out but will be revised, set the target's `release`."
                )
