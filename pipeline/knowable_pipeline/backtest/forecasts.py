"""Forecasts origin by origin, each from a fit of the selected candidate on what was known by then."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.lateness import Lateness
from knowable_pipeline.inputs.panel import Panel, texts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.trainer import Request
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.freeze import Selection
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.digest import digest
from knowable_vintages.queries.facts import EVER


@dataclass(frozen=True)
class Plan:
    """One origin's forecasts at one horizon, ready to be fitted. It holds no training set, which may be large."""

    origin: int
    horizon: int
    recipe: Recipe
    fitted_at: int
    panel: Panel
    # The rows that the candidate can forecast. The others get the baseline.
    is_usable: np.ndarray
    # All of their record but the forecasts themselves: for each column one value, or one for each row.
    details: dict[str, Any]
    answer_key: str

    @property
    def key(self) -> tuple[str, int]:
        return self.details["origin"], self.horizon

    def request(self, inputs: Inputs, fitter: Fitter) -> Request:
        training = inputs.training_set(self.fitted_at, self.horizon, self.recipe)
        return fitter.request(self.recipe, training, self.panel.rows.pick(self.is_usable))

    def forecasts(self, answers: np.ndarray, kind: TargetKind) -> np.ndarray:
        """Return a forecast for each row, given the candidate's answers for those that it can use."""
        forecasts = np.column_stack([self.details[name] for name in kind.baseline_columns])
        forecasts[self.is_usable] = answers
        return forecasts


def plan_forecasts(
    inputs: Inputs, selection: Selection | None, fitter: Fitter, only: Collection[int] | None = None
) -> list[Plan]:
    """For every origin from the freeze on that has a row, or `only` for some."""
    if selection is None:
        return []
    procedure = inputs.procedure
    plans = []
    origins = inputs.origins[inputs.origins >= procedure.freeze]
    for stretch in inputs.features.stretches(origins, procedure.calendar.refit_every or 1):
        wanted = [origin for origin in np.unique(stretch.origins).tolist() if only is None or origin in only]
        if not wanted:
            continue
        for horizon in procedure.horizons:
            plans += _plans(inputs, selection, fitter, stretch, wanted, horizon)
    return plans


def _plans(
    inputs: Inputs, selection: Selection, fitter: Fitter, stretch: Panel, origins: list[int], horizon: int
) -> list[Plan]:
    kind = inputs.kind
    facts = inputs.facts
    fitted_at = int(stretch.origins[0])
    recipe = inputs.procedure.recipes[selection.candidates[horizon]]
    training = inputs.training_set(fitted_at, horizon, recipe)
    plans = []
    baseline = kind.baseline(selection.baselines.get(horizon, kind.baseline_names[0]), recipe, training)
    for origin in origins:
        panel = stretch.at(origin)
        is_usable = kind.usable(recipe, panel.rows, horizon)
        request = fitter.request(recipe, training, panel.rows.pick(is_usable))
        details = {
            "origin": inputs.procedure.cadence.name(origin),
            "horizon": horizon,
            "candidate": recipe.name,
            **dict(zip(kind.baseline_columns, baseline.predict(panel.rows).T, strict=True)),
            "train_rows": len(request.training),
            "fallback": bool(kind.falls_back(request.training)) if is_usable.all() else ~is_usable,
            "label_known": ~np.isnan(inputs.labels_of(panel, horizon, origin)),
            "ages": _ages_as_text(panel, list(inputs.procedure.features)),
            "training": request.training.fingerprint,
        }
        # The record stores this hash, so its form is part of the store's format.
        if facts.is_panel:
            details["inputs"] = digest(
                *map(_hashable, (*details.values(), facts.entities[panel.entities])), panel.values
            )
        else:
            details["inputs"] = digest(
                {key: np.squeeze(value).tolist() for key, value in details.items()}, panel.values
            )
        plans.append(Plan(origin, horizon, recipe, fitted_at, panel, is_usable, details, fitter.key(request)))
    return plans


def _hashable(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value


def _ages_as_text(panel: Panel, features: list[str]) -> np.ndarray:
    cells = np.nan_to_num(panel.ages[:, : len(features)], nan=-1).astype("int16", order="C")
    places, distinct = pd.factorize(cells.view(f"V{2 * len(features)}").ravel().astype(object))
    ages = ([None if age < 0 else age for age in np.frombuffer(row, "int16").tolist()] for row in distinct)
    return np.array([json.dumps(dict(zip(features, row, strict=True))) for row in ages], object)[places]


def forecast(
    plans: Sequence[Plan], inputs: Inputs, fitter: Fitter, description: str, today: int = EVER
) -> pd.DataFrame:
    """A row for each planned forecast. Give `today` if an as-of day is still to come."""
    fitter.predict((plan.request(inputs, fitter) for plan in plans if plan.answer_key not in fitter.cache), description)
    if not plans:
        return pd.DataFrame(columns=["origin", "horizon", "entity", *inputs.kind.columns])
    lateness = Lateness(inputs.facts, inputs.procedure.feature_series, inputs.procedure.cadence, today)
    sizes = [len(plan.panel) for plan in plans]
    columns: dict[str, Any] = {
        "entity": texts(inputs.facts.entities, np.concatenate([plan.panel.entities for plan in plans])),
        "stale": np.concatenate([lateness.of(plan.panel) for plan in plans]),
    }
    for name in plans[0].details:
        values = [plan.details[name] for plan in plans]
        if any(map(np.ndim, values)):
            columns[name] = np.concatenate(list(map(np.broadcast_to, values, sizes)))
        else:
            columns[name] = pd.Series(values).repeat(sizes).array
    answers = np.concatenate([plan.forecasts(fitter.held(plan.answer_key), inputs.kind) for plan in plans])
    return pd.DataFrame(columns | dict(zip(inputs.kind.columns, answers.T, strict=True)))
