"""Why a forecast is what it is, and why it moved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import Plan, plan_forecasts
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.hindsight_facts import with_later_values
from knowable_pipeline.inputs.lateness import Lateness
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.freeze import Selection
from knowable_vintages.calendar.periods import day_text, period_end
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.queries.as_of import whole_views
from knowable_vintages.queries.facts import Facts


@dataclass(frozen=True)
class Explanation:
    origin: str
    as_of: str
    features: pd.DataFrame
    facts: pd.DataFrame
    training: pd.DataFrame
    change: pd.DataFrame
    models: dict[int, list[str]]


def entity_place(facts: Facts, entity: str | None, lone: str | None) -> int:
    names = facts.entities.tolist() if facts.is_panel else [lone or ""]
    if entity is None and facts.is_panel:
        raise InputError(f"This study has many entities. Name one with --entity. {suggest('', names[:21])}")
    if entity is not None and entity not in names:
        raise InputError(f"The study has no entity {entity!r}. {suggest(entity, filter(None, names[:10_000]))}")
    return 0 if entity is None else names.index(entity)


def explain(inputs: Inputs, selection: Selection, fitter: Fitter, origin: int, entity: str | None) -> Explanation:
    procedure = inputs.procedure
    cadence = inputs.procedure.cadence
    place = entity_place(inputs.facts, entity, procedure.entity)
    own = inputs.features.pick((inputs.features.entities == place) & (inputs.features.origins >= procedure.freeze))
    now = _plans_with(place, inputs, selection, fitter, origin)
    if not now:
        raise InputError(f"There is no forecast at {cadence.name(origin)}. There are: {cadence.spans(own.origins)}.")
    row = own.at(origin)
    training = []
    change = []
    models = {}
    stale = Lateness(inputs.facts, procedure.feature_series, cadence).of(row)[0]
    for horizon, plan in now.items():
        if place in _usable_rows(plan).entities:
            request = plan.request(inputs, fitter)
            model = fitter.model(request)
            forecast = fitter.apply(model, request)[_usable_rows(plan).entities == place][0]
            models[horizon] = model.describe()
        else:
            baselines = (plan.details[name][plan.panel.entities == place] for name in inputs.kind.baseline_columns)
            forecast = np.concatenate(list(baselines))
            models[horizon] = [f"A fallback: {inputs.kind.fallback_reason}."]
        training.append(_training_row(inputs, fitter, plan, forecast) | ({"stale": stale} if stale else {}))
        earlier = (pair for pair in inputs.labels.periods.earlier_forecasts(origin, horizon) if pair[0] in own.origins)
        if last := next(earlier, None):
            then = _plans_with(place, inputs, selection, fitter, last[0])
            if all(place in _usable_rows(one).entities for one in (plan, then[last[1]])):
                change.append(_change_row(inputs, fitter, then[last[1]], then[horizon], plan, place, forecast[0]))
    features = {
        "feature": row.names,
        "definition": [column.text for column in procedure.columns.values()],
        "value": [
            column.categories.get(value, value)
            for column, value in zip(procedure.columns.values(), row.values[0], strict=True)
        ],
        "age": pd.array(row.ages[0].astype(float), "Int64"),
    }
    facts = pd.concat(_facts_behind(inputs, row), ignore_index=True).astype({"period": "str", "released": "str"})
    tables = pd.DataFrame(features), facts, pd.DataFrame(training), pd.DataFrame(change)
    return Explanation(cadence.name(origin), day_text(cadence.as_of_day(origin)), *tables, models)


def _plans_with(entity: int, inputs: Inputs, selection: Selection, fitter: Fitter, origin: int) -> dict[int, Plan]:
    """Return an origin's plans by horizon, if the entity has a row there."""
    plans = plan_forecasts(inputs, selection, fitter, [origin])
    return {plan.horizon: plan for plan in plans if entity in plan.panel.entities}


def _usable_rows(plan: Plan) -> Panel:
    return plan.panel.pick(plan.is_usable)


def _training_row(inputs: Inputs, fitter: Fitter, plan: Plan, forecast: np.ndarray) -> dict[str, Any]:
    kind = inputs.kind
    cadence = inputs.procedure.cadence
    training = plan.request(inputs, fitter).training
    used = training.rows.origins
    numbers = dict(zip(kind.columns, forecast, strict=True))
    unsettled = inputs.training_set(plan.fitted_at, plan.horizon, plan.recipe).unlabelled.origins
    return {
        "horizon": plan.horizon,
        "candidate": plan.recipe.name,
        **{name: numbers[name] for name in kind.brief_columns},
        "rows": len(used),
        **({"events": int(kind.happened(training.outcomes).sum())} if kind.has_events else {}),
        "first": cadence.name(used[0]) if len(used) else None,
        "last": cadence.name(used[-1]) if len(used) else None,
        "left_out_as_unsettled": cadence.spans(np.setdiff1d(unsettled, used)),
    }


def _change_row(
    inputs: Inputs, fitter: Fitter, before: Plan, older_fit: Plan, now: Plan, entity: int, forecast: float
) -> dict[str, Any]:
    """Split the change since the last forecast of the same period, `before`, into three steps.

    They end at that forecast on its row as since revised, at the `older_fit` for this horizon on the new row, and now.
    """
    procedure = inputs.procedure
    request = before.request(inputs, fitter)
    later_facts = with_later_values(inputs.facts, procedure.cadence.as_of_day(now.origin))
    own = _usable_rows(before)
    revised = build_features(later_facts, procedure, np.array([before.origin])).for_keys_of(own)
    revised = replace(revised, values=np.where(np.isnan(revised.values), own.values, revised.values))
    steps = [(request, own), (request, revised), (older_fit.request(inputs, fitter), _usable_rows(now))]
    path = []
    model = fitter.model(request)
    for fitted, panel in steps:
        if fitted.training.horizon != before.horizon:
            model = fitter.model(fitted)
        path.append(fitter.apply(model, replace(fitted, rows=panel.rows))[panel.entities == entity][0, 0])
    return {
        "horizon": now.horizon,
        "last_origin": procedure.cadence.name(before.origin),
        f"{procedure.cadence.every}_before": path[0],
        **dict(zip(("revisions", "new_data", "refitting"), np.diff([*path, forecast]), strict=True)),
        "change": forecast - path[0],
        inputs.kind.point: forecast,
    }


def _facts_behind(inputs: Inputs, row: Panel) -> Iterator[pd.DataFrame]:
    """The entity's own. For a Python feature, which may read anything in its view, each series' newest fact."""
    cadence = inputs.procedure.cadence
    origin = row.origins[0]
    facts = inputs.facts.alone(row.entities[0])
    for (name, column), age in zip(inputs.procedure.features.items(), row.ages[0], strict=False):
        for series in column.series:
            (view,) = whole_views(facts, [series], cadence.as_of_day(row.origins))
            frequency = facts.series[series].frequency
            backs = origin - cadence.step_of(period_end(view["period"].to_numpy("M8[D]").astype("int64"), frequency))
            if column.tree and not np.isnan(age) and facts.dated([series]) and not cadence.is_filled_by(frequency):
                view = view[np.isin(backs - age, [back for read, back in column.tree.reads() if read == series])]
            else:
                view = view.tail(1)
            yield view.assign(feature=name, value=view.get("text", view["value"]))[
                ["feature", "series", "period", "value", "released"]
            ]
