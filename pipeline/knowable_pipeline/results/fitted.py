"""A forecast's training set and fitted estimator, for use outside Knowable."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import Plan, plan_forecasts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models import trainer
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.tabular import training_set_of
from knowable_pipeline.results.stored import drop_lone_entity
from knowable_pipeline.study.candidates import WEIGHT_PREFIX, TrainingMode
from knowable_pipeline.study.procedure import ELIGIBLE
from knowable_pipeline.study.resolving import decode_categories
from knowable_pipeline.study.selection import Selection
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import InputError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def _find_plan(inputs: Inputs, selection: Selection, fitter: Fitter, origin: Step, horizon: int | None) -> Plan:
    """Return the plan of one forecast. A study with a single horizon need not name it."""
    horizons = inputs.procedure.horizons
    cadence = inputs.procedure.cadence
    if horizon not in horizons and (horizon is not None or len(horizons) > 1):
        raise InputError(f"Give `horizon=`, one of {', '.join(map(str, horizons))}.")
    for plan in plan_forecasts(inputs, selection, fitter, [origin], horizons=None if horizon is None else [horizon]):
        return plan
    origins = inputs.procedure.forecast_cadence.spans(inputs.procedure.test_origins(np.unique(inputs.features.origins)))
    raise InputError(f"There is no forecast at {cadence.name(origin)}. There are: {origins}.")


def _model_columns(inputs: Inputs, plan: Plan) -> list[str]:
    """Return the features that the candidate sees, and any columns that its `learns` reads."""
    leaves = plan.recipe.leaves
    columns = list(dict.fromkeys(name for leaf in leaves for name in leaf.features or inputs.procedure.features))
    if any(leaf.learns.per or leaf.learns.change for leaf in leaves):
        columns += [
            name for name in inputs.procedure.auxiliary_columns if not name.startswith((ELIGIBLE, WEIGHT_PREFIX))
        ]
    return columns


def training_table(
    inputs: Inputs, selection: Selection, fitter: Fitter, origin: Step, horizon: int | None
) -> pd.DataFrame:
    """Return the features and outcomes that a forecast was trained on.

    The index is the origin and any entity. For an average that trains in several modes, `training` comes first.
    For a model of histories, or an average that has one, it is the `history` that the first such model was handed.
    """
    plan = _find_plan(inputs, selection, fitter, origin, horizon)
    for leaf in plan.recipe.leaves:
        if leaf.is_model:
            return inputs.histories(origin, leaf).table(inputs.procedure.cadence)
    training = training_set_of(plan.request(inputs, fitter))
    tables = {
        mode: _training_rows(inputs, plan, mode, training.for_modes([mode]).rows.origins)
        for mode in plan.recipe.training_modes
    }
    table = pd.concat(tables, names=["training"]) if len(tables) > 1 else tables[plan.recipe.training_modes[0]]
    return decode_categories(table, inputs.procedure.features)


def _training_rows(inputs: Inputs, plan: Plan, mode: TrainingMode, origins: np.ndarray) -> pd.DataFrame:
    panel = inputs.training_rows(plan.fitted_at, plan.horizon, mode)
    labels = inputs.labels_of(panel, plan.horizon, plan.fitted_at)
    is_in_window = np.isin(panel.origins, origins)
    is_used = is_in_window & ~np.isnan(labels) & inputs.kind.trains_on(plan.recipe, panel.rows, plan.horizon)
    panel = panel.pick(is_used)
    keys = drop_lone_entity(panel.keys(inputs.procedure.cadence, inputs.facts.entities))
    table = panel.rows.table(_model_columns(inputs, plan))
    table.insert(len(table.columns), "outcome", labels[is_used].astype(inputs.kind.outcome_type), allow_duplicates=True)
    return table.set_axis(keys.set_index(list(keys)).index)


def fitted_estimator(
    inputs: Inputs, selection: Selection, fitter: Fitter, origin: Step, horizon: int | None
) -> "BaseEstimator":
    """Refit the model behind a forecast, and return it as a scikit-learn estimator."""
    from knowable_pipeline.models.sklearn_wrapper import as_estimator

    plan = _find_plan(inputs, selection, fitter, origin, horizon)
    model = trainer.fit_quietly(plan.request(inputs, fitter))
    return as_estimator(model, inputs.kind, _model_columns(inputs, plan), inputs.facts.entities, plan.panel.rows)
