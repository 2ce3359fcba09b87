"""Validation in time order: each candidate is fitted at a fold's first origin and forecasts the fold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.trainer import Request
from knowable_pipeline.study.candidates import Recipe
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError


@dataclass(frozen=True)
class FoldFit:
    horizon: int
    recipe: Recipe
    fold: int
    # The rows that this fit forecasts, with their `scored_outcomes`.
    panel: Panel
    outcomes: np.ndarray

    @property
    def origin(self) -> int:
        return int(self.panel.origins[0])

    def request(self, inputs: Inputs, fitter: Fitter) -> Request:
        return fitter.request(self.recipe, inputs.training_set(self.origin, self.horizon, self.recipe), self.panel.rows)


def fold_fits(inputs: Inputs) -> Iterator[FoldFit]:
    """Yield every fit of validation. Candidates are compared on the rows that all of them can use."""
    procedure = inputs.procedure
    rows = inputs.features.during(procedure.fold_starts[0], procedure.freeze - 1)
    if not len(rows):
        return
    for horizon in procedure.horizons:
        usable = [inputs.kind.usable(recipe, rows.rows, horizon) for recipe in procedure.recipes.values()]
        shared = rows.pick(np.logical_and.reduce(usable))
        outcomes = scored_outcomes(inputs, shared, horizon) if len(shared) else np.zeros(0)
        parts = [
            (int(fold[0]), panel, outcomes[np.searchsorted(shared.origins, panel.origins[0]) :][: len(panel)])
            for fold in procedure.folds
            for panel in shared.stretches(fold, procedure.calendar.refit_every or len(fold))
        ]
        yield from (FoldFit(horizon, recipe, *part) for recipe in procedure.recipes.values() for part in parts)


def scored_outcomes(inputs: Inputs, rows: Panel, horizon: int) -> np.ndarray:
    """Labels as of the freeze. NaN where one was unsettled then, or already known at its own origin."""
    at_own_origin = [inputs.labels_of(rows.at(origin), horizon, origin) for origin in np.unique(rows.origins)]
    at_freeze = inputs.labels_of(rows, horizon, min(inputs.procedure.freeze, inputs.origins[-1]))
    return np.where(np.isnan(np.concatenate(at_own_origin)), at_freeze, np.nan)


def validation_inputs(inputs: Inputs, fitter: Fitter) -> str:
    """A hash of all that validation reads. Selections store it, so its form is part of the store's format."""
    parts = []
    for fit in fold_fits(inputs):
        parts += [fit.request(inputs, fitter).training.fingerprint, fit.panel.values, fit.outcomes.astype("float32")]
    return digest(*parts)


def validate(inputs: Inputs, fitter: Fitter) -> pd.DataFrame:
    """Every scored row: `horizon, candidate, fold, origin, entity`, the forecast, `outcome` and baselines' losses."""
    _refuse_empty_features(inputs)
    fits = list(fold_fits(inputs))
    _refuse_empty_folds(inputs, {(fit.horizon, fit.fold) for fit in fits if not np.isnan(fit.outcomes).all()})
    table = fold_forecasts(fits, inputs, fitter).dropna(subset="outcome", ignore_index=True)
    kind = inputs.kind
    fallback = table.pop("fallback")
    for name in kind.baseline_names:
        columns = [f"{name} {column}" for column in kind.columns]
        table = table.assign(**{f"{name}_loss": kind.losses_in(table, columns)}).drop(columns=columns)
    return table.assign(fallback=fallback).astype({"outcome": kind.outcome_type})


def fold_forecasts(fits: list[FoldFit], inputs: Inputs, fitter: Fitter) -> pd.DataFrame:
    """Return each row's forecast from these fits, each baseline's, and the `outcome` if it is scored."""
    texts = ["candidate", "fold", "origin", "entity"]
    if not fits:
        return pd.DataFrame(columns=["horizon", *texts], dtype="str")
    answers = fitter.predict((fit.request(inputs, fitter) for fit in fits), "Validating")
    parts = [_columns(inputs, fit, forecasts) for fit, forecasts in zip(fits, answers, strict=True)]
    table = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    return table.astype(dict.fromkeys(texts, "str"))


def _columns(inputs: Inputs, fit: FoldFit, forecasts: np.ndarray) -> dict[str, np.ndarray]:
    kind = inputs.kind
    cadence = inputs.procedure.cadence
    rows = fit.panel.rows
    training = inputs.training_set(fit.origin, fit.horizon, fit.recipe)
    columns = {
        "horizon": np.full(len(rows), fit.horizon),
        "candidate": np.full(len(rows), fit.recipe.name, object),
        "fold": cadence.names(np.full(len(rows), fit.fold)),
        "origin": cadence.names(rows.origins),
        "entity": inputs.facts.entities[fit.panel.entities],
        **dict(zip(kind.columns, forecasts.T, strict=True)),
        "outcome": fit.outcomes,
        "fallback": np.full(len(rows), kind.falls_back(training.newest(fit.recipe.window))),
    }
    for name in kind.baseline_names:
        baseline = kind.baseline(name, fit.recipe, training).predict(rows)
        columns |= {f"{name} {column}": values for column, values in zip(kind.columns, baseline.T, strict=True)}
    return columns


def _refuse_empty_features(inputs: Inputs) -> None:
    procedure = inputs.procedure
    if not len(inputs.origins):
        raise InputError(
            f"The archive has no release since `start` ({procedure.calendar.start}). Add data, or move it."
        )
    earlier = inputs.features.during(procedure.start, procedure.freeze)
    if not len(earlier) and (procedure.aids or procedure.entities):
        raise InputError(
            "No origin up to the freeze has a row. An entity has one where it is `eligible`, and a feature of its own "
            "series has a value no older than `max_age`. Check the series with `knowable as-of`."
        )
    for (name, feature), values in zip(procedure.features.items(), earlier.values.T, strict=False):
        if np.isnan(values).all() and not feature.is_matched:
            raise InputError(
                f"Feature {name!r} has no value at any origin up to the freeze. Check its series with `knowable "
                "as-of`. It may be older than `max_age`; a quarterly series has a value every third month only."
            )


def _refuse_empty_folds(inputs: Inputs, scored: set[tuple[int, int]]) -> None:
    for fold in inputs.procedure.fold_starts:
        name = inputs.procedure.cadence.name(fold)
        if fold > inputs.origins[-1]:
            raise InputError(f"The archive does not reach the fold from {name}. Add data, or move it.")
        for horizon in inputs.procedure.horizons:
            if (horizon, fold) not in scored:
                raise InputError(
                    f"The fold from {name} has no scored rows at horizon {horizon}: it has no features, or its labels "
                    "were unsettled at the freeze, or already known at their own origins. Change `folds`, `freeze` "
                    "or `horizons`. To forecast a number that is out but will be revised, set the target's `release`."
                )
