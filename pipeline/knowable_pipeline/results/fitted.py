"""A forecast's training set and fitted estimator, for use outside Knowable."""

from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import Plan, plan_forecasts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.results.stored import without_lone_entity
from knowable_pipeline.study.candidates import Training
from knowable_pipeline.study.freeze import Selection
from knowable_pipeline.study.procedure import ELIGIBLE
from knowable_pipeline.study.resolving import with_categories
from knowable_vintages.errors import InputError


def _plan(inputs: Inputs, selection: Selection, fitter: Fitter, origin: int, horizon: int | None) -> Plan:
    horizons = inputs.procedure.horizons
    cadence = inputs.procedure.cadence
    if horizon not in horizons and (horizon is not None or len(horizons) > 1):
        raise InputError(f"Give `horizon=`, one of {', '.join(map(str, horizons))}.")
    for plan in plan_forecasts(inputs, selection, fitter, [origin]):
        if horizon in (None, plan.horizon):
            return plan
    made = cadence.spans(np.unique(inputs.features.origins[inputs.features.origins >= inputs.procedure.freeze]))
    raise InputError(f"There is no forecast at {cadence.name(origin)}. There are: {made}.")


def _columns(inputs: Inputs, plan: Plan) -> list[str]:
    """The features that the candidate sees, and any columns that its `learns` reads."""
    features = (name for leaf in plan.recipe.leaves for name in leaf.features or inputs.procedure.features)
    has_scale = any(leaf.learns.per or leaf.learns.change for leaf in plan.recipe.leaves)
    return [*dict.fromkeys(features), *(name for name in inputs.procedure.aids if has_scale and name != ELIGIBLE)]


def training_table(
    inputs: Inputs, selection: Selection, fitter: Fitter, origin: int, horizon: int | None
) -> pd.DataFrame:
    """Indexed by origin and any entity, and first by `training` for an average that trains in several ways."""
    plan = _plan(inputs, selection, fitter, origin, horizon)
    training = plan.request(inputs, fitter).training
    tables = {way: _rows(inputs, plan, way, training.of([way]).rows.origins) for way in plan.recipe.ways}
    table = pd.concat(tables, names=["training"]) if len(tables) > 1 else tables[plan.recipe.ways[0]]
    return with_categories(table, inputs.procedure.features)


def _rows(inputs: Inputs, plan: Plan, way: Training, origins: np.ndarray) -> pd.DataFrame:
    panel = inputs.training_rows(plan.fitted_at, way)
    labels = inputs.labels_of(panel, plan.horizon, plan.fitted_at)
    is_in_window = np.isin(panel.origins, origins)
    is_used = is_in_window & ~np.isnan(labels) & inputs.kind.trains_on(plan.recipe, panel.rows, plan.horizon)
    panel = panel.pick(is_used)
    keys = without_lone_entity(panel.keys(inputs.procedure.cadence, inputs.facts.entities))
    table = panel.rows.table(_columns(inputs, plan))
    table.insert(len(table.columns), "outcome", labels[is_used].astype(inputs.kind.outcome_type), allow_duplicates=True)
    return table.set_axis(keys.set_index(list(keys)).index)


def fitted_estimator(inputs: Inputs, selection: Selection, fitter: Fitter, origin: int, horizon: int | None) -> Any:
    from knowable_pipeline.models.sklearn_wrapper import as_estimator

    plan = _plan(inputs, selection, fitter, origin, horizon)
    model = fitter.model(plan.request(inputs, fitter))
    return as_estimator(model, inputs.kind, _columns(inputs, plan), inputs.facts.entities, plan.panel.rows)
