"""Forecasts origin by origin, each from a fit of the selected candidate on what was known by then."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.seen import seen_column
from knowable_pipeline.inputs.lateness import Lateness
from knowable_pipeline.inputs.panel import Panel, text_column
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.forecaster import Forecaster, OriginView, Request, answer_here
from knowable_pipeline.models.tabular import Baseline
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.selection import Selection
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar.periods import Day, Step
from knowable_vintages.digest import digest
from knowable_vintages.queries.facts import EVER, Facts


@dataclass(frozen=True)
class Plan:
    """One origin's forecasts at one horizon, ready to be fitted. It holds no training data, which may be large."""

    origin: Step
    horizon: int
    recipe: Recipe
    fitted_at: Step
    # With the columns of its horizon.
    panel: Panel
    # The rows that the candidate can forecast. The others get the baseline.
    is_usable: np.ndarray
    # The record's columns other than the forecast itself. Each has one value, or one for each row.
    details: dict[str, Any]
    request_key: str

    @property
    def key(self) -> tuple[str, int]:
        """The origin's name and the horizon, as in the record."""
        return self.details["origin"], self.horizon

    def request(self, inputs: Inputs, fitter: Fitter) -> Request:
        """Prepare the request for these forecasts again."""
        return next(_requests([self], inputs, fitter))

    def forecasts(self, answers: np.ndarray, kind: TargetKind) -> np.ndarray:
        """Return a forecast for each row, given the candidate's answers for those that it can use."""
        forecasts = np.column_stack([self.details[name] for name in kind.baseline_columns])
        has_answer = ~np.isnan(answers[:, 0])
        forecasts[np.flatnonzero(self.is_usable)[has_answer]] = answers[has_answer]
        return forecasts

    def has_failed(self, answers: np.ndarray) -> np.ndarray:
        """Mark the rows on which a model has failed, and that get the baseline for that reason."""
        failed = np.zeros(len(self.panel), bool)
        failed[self.is_usable] = np.isnan(answers[:, 0])
        return failed


def plan_forecasts(
    inputs: Inputs,
    selection: Selection | None,
    fitter: Fitter,
    only: Collection[Step] | None = None,
    ignores_stride: bool = False,
    horizons: Collection[int] | None = None,
) -> list[Plan]:
    """Plan the forecasts of every test origin that has a row, or `only` of some, by default at every horizon.

    With `ignores_stride`, those may be any origins from the freeze on.
    """
    if selection is None:
        return []
    procedure = inputs.procedure
    # Horizons that have the same candidate and baseline are prepared together.
    horizons_of: dict[tuple[str, str], list[int]] = {}
    for horizon in horizons or procedure.horizons:
        baseline = selection.baselines.get(horizon, inputs.kind.baseline_names[0])
        horizons_of.setdefault((selection.candidates[horizon], baseline), []).append(horizon)

    plans = []
    origins = inputs.origins[inputs.origins >= procedure.freeze]
    off_stride = list(only or ()) if ignores_stride else []
    to_forecast = inputs.features.at_origins(np.union1d(procedure.test_origins(origins), off_stride).astype(int))
    for sharing_a_fit in to_forecast.split_by_refit(origins, procedure.calendar.refit_every or 1):
        view = OriginView(inputs, Step(int(sharing_a_fit.origins[0])))
        panels = [
            sharing_a_fit.at(origin)
            for origin in np.unique(sharing_a_fit.origins).tolist()
            if only is None or origin in only
        ]
        planned: list[Plan] = []
        for (candidate, baseline), together in horizons_of.items():
            forecasters = fitter.forecasters[candidate], Baseline(procedure, procedure.recipes[candidate], baseline)
            wanted = [
                (horizon, panel.select(procedure.stored_names_at(horizon))) for horizon in together for panel in panels
            ]
            planned += _plan_one_fit(view, *forecasters, wanted)
        plans += sorted(planned, key=lambda plan: procedure.horizons.index(plan.horizon))
    return plans


def _plan_one_fit(
    view: OriginView, candidate: Forecaster, baseline: Forecaster, wanted: list[tuple[int, Panel]]
) -> Iterator[Plan]:
    """Plan each wanted horizon and panel, for a candidate that is fitted at the view's origin."""
    inputs = view.inputs
    usable = [candidate.can_forecast(panel.rows, horizon) for horizon, panel in wanted]
    requests = candidate.prepare(
        view, [(horizon, panel.rows.pick(rows)) for (horizon, panel), rows in zip(wanted, usable, strict=True)]
    )
    baselines = answer_here(baseline.prepare(view, [(horizon, panel.rows) for horizon, panel in wanted]))
    for (horizon, panel), is_usable, request, baseline_forecasts in zip(
        wanted, usable, requests, baselines, strict=True
    ):
        origin = Step(int(panel.origins[0]))
        spec = request.spec
        details = {
            "origin": inputs.procedure.cadence.name(origin),
            "horizon": horizon,
            "candidate": spec.recipe.name,
            **dict(zip(inputs.kind.baseline_columns, baseline_forecasts.T, strict=True)),
            "train_rows": spec.train_rows,
            "fallback": spec.falls_back if is_usable.all() else ~is_usable,
            "label_known": ~np.isnan(inputs.labels_of(panel, horizon, origin)),
            "ages": _ages_as_text(panel, list(inputs.procedure.features)),
            "training": spec.training_hash,
            **seen_column(inputs, spec.recipe, panel.origins, horizon),
        }
        details["inputs"] = _inputs_hash(details, panel, inputs.facts)
        yield Plan(origin, horizon, spec.recipe, view.origin, panel, is_usable, details, request.key)


def _inputs_hash(details: dict[str, Any], panel: Panel, facts: Facts) -> str:
    """Hash all that a plan's forecasts rest on. The record stores this, so its form is part of the store's format."""
    if not facts.is_panel:
        return digest({key: np.squeeze(value).tolist() for key, value in details.items()}, panel.values)
    parts = [*details.values(), facts.entities[panel.entities]]
    plain = [part.tolist() if isinstance(part, np.ndarray) and part.dtype == object else part for part in parts]
    return digest(*plain, panel.values)


def _requests(plans: Iterable[Plan], inputs: Inputs, fitter: Fitter) -> Iterator[Request]:
    def fit_of(plan: Plan) -> tuple[Step, str]:
        return plan.fitted_at, plan.recipe.name

    in_order = sorted(plans, key=lambda plan: (fit_of(plan), plan.horizon))
    for (fitted_at, candidate), group in groupby(in_order, key=fit_of):
        wanted = [(plan.horizon, plan.panel.rows.pick(plan.is_usable)) for plan in group]
        yield from fitter.forecasters[candidate].prepare(OriginView(inputs, fitted_at), wanted)


def _ages_as_text(panel: Panel, features: list[str]) -> np.ndarray:
    """Write each row's feature ages as JSON. Few rows differ, so each distinct one is written once."""
    cells = np.nan_to_num(panel.ages[:, : len(features)], nan=-1).astype("int16", order="C")
    places, distinct = pd.factorize(cells.view(f"V{2 * len(features)}").ravel().astype(object))
    ages = ([None if age < 0 else age for age in np.frombuffer(row, "int16").tolist()] for row in distinct)
    return np.array([json.dumps(dict(zip(features, row, strict=True))) for row in ages], object)[places]


def forecast(
    plans: Sequence[Plan], inputs: Inputs, fitter: Fitter, description: str, today: Day = EVER
) -> pd.DataFrame:
    """Return a row for each planned forecast. Lateness is judged on each as-of day, or `today` if sooner."""
    unanswered = [plan for plan in plans if plan.request_key not in fitter.cache]
    fitter.predict(_requests(unanswered, inputs, fitter), description)
    if not plans:
        return pd.DataFrame(columns=["origin", "horizon", "entity", *inputs.kind.columns])
    lateness = Lateness(inputs.facts, inputs.procedure.feature_series, inputs.procedure.cadence, today)
    sizes = [len(plan.panel) for plan in plans]
    columns: dict[str, Any] = {
        "entity": text_column(inputs.facts.entities, np.concatenate([plan.panel.entities for plan in plans])),
        "stale": np.concatenate([lateness.late_series(plan.panel) for plan in plans]),
    }
    for name in plans[0].details:
        values = [plan.details[name] for plan in plans]
        if any(map(np.ndim, values)):
            columns[name] = np.concatenate(list(map(np.broadcast_to, values, sizes)))
        else:
            columns[name] = pd.Series(values).repeat(sizes).array
    cached = fitter.cached
    answers = np.concatenate([plan.forecasts(cached(plan.request_key), inputs.kind) for plan in plans])
    has_failed = np.concatenate([plan.has_failed(cached(plan.request_key)) for plan in plans])
    columns["fallback"] = np.asarray(columns["fallback"], bool) | has_failed
    return pd.DataFrame(columns | dict(zip(inputs.kind.columns, answers.T, strict=True)))
