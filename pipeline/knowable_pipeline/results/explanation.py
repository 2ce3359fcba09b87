"""What `knowable explain` shows: why a forecast is what it is, and why it moved since the last one."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.forecasts import Plan, plan_forecasts
from knowable_pipeline.backtest.seen import SEEN
from knowable_pipeline.inputs.features import build_features, newest_values
from knowable_pipeline.inputs.hindsight_facts import backdate_revisions
from knowable_pipeline.inputs.histories import TARGET
from knowable_pipeline.inputs.lateness import Lateness
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models import trainer
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.tabular import training_set_of
from knowable_pipeline.results.effects import Change, release_effects
from knowable_pipeline.results.feature_facts import fact_table, feature_table
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.resolving import ColumnDefinition
from knowable_pipeline.study.selection import Selection
from knowable_vintages.calendar.periods import Step, day_text
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.queries.facts import Facts


@dataclass(frozen=True)
class Explanation:
    """All that lies behind one entity's forecasts at one origin."""

    origin: str
    as_of: str
    # Each feature's definition, value and age.
    features: pd.DataFrame
    # The facts that each feature was computed from.
    facts: pd.DataFrame
    # By horizon, the forecast and the training set behind it.
    training: pd.DataFrame
    # By horizon, the change since the last forecast of the same period, split by cause.
    change: pd.DataFrame
    # The same change, split by release, largest first.
    effects: pd.DataFrame
    # By horizon, what the model learnt, as lines of text.
    models: dict[int, list[str]]


def entity_position(facts: Facts, entity: str | None, lone_entity: str | None) -> int:
    """Return the position in `facts` of the entity that the user named. A study of one entity needs no name."""
    names = facts.entities.tolist() if facts.is_panel else [lone_entity or ""]
    if entity is None and facts.is_panel:
        raise InputError(f"This study has many entities. Name one with --entity. {suggest('', names[:21])}")
    if entity is not None and entity not in names:
        raise InputError(f"The study has no entity {entity!r}. {suggest(entity, filter(None, names[:10_000]))}")
    return 0 if entity is None else names.index(entity)


def explain(
    inputs: Inputs, selection: Selection, fitter: Fitter, origin: Step, entity: str | None, horizon: int | None = None
) -> Explanation:
    """Refit the models of one origin, and explain one entity's forecasts at one horizon or at all."""
    procedure = inputs.procedure
    cadence = procedure.cadence
    if horizon not in (None, *procedure.horizons):
        raise InputError(f"There is no horizon {horizon}. There are: {', '.join(map(str, procedure.horizons))}.")
    explainer = _Explainer(inputs, selection, fitter, entity_position(inputs.facts, entity, procedure.entity))
    features = inputs.features
    entity_rows = features.pick(features.entities == explainer.entity).at_origins(
        procedure.test_origins(inputs.origins)
    )
    plans = explainer.plans_at(origin, procedure.horizons if horizon is None else [horizon])
    if not plans:
        origins = procedure.forecast_cadence.spans(entity_rows.origins)
        stride = f", at every {procedure.calendar.stride} {cadence.every}s" if procedure.calendar.stride > 1 else ""
        raise InputError(f"There is no forecast at {cadence.name(origin)}. There are: {origins}{stride}.")
    explainer.prefit(list(plans.values()), entity_rows.origins)
    row = entity_rows.at(origin)
    stale = Lateness(inputs.facts, procedure.feature_series, cadence).late_series(row)[0]
    training_rows = []
    change_rows = []
    changes = []
    models = {}
    for plan in plans.values():
        forecast, models[plan.horizon] = explainer.refit(plan)
        training_rows.append(explainer.training_row(plan, forecast))
        if split := explainer.split_change(plan, forecast[0], entity_rows.origins):
            change, change_row = split
            changes.append(change)
            change_rows.append(change_row)
    training = pd.DataFrame(training_rows)
    columns = _what_is_read(inputs, [plan.recipe for plan in plans.values()], list(plans))
    row = newest_values(columns, inputs.facts, procedure, row.origins).reindex_like(row)
    return Explanation(
        origin=cadence.name(origin),
        as_of=day_text(cadence.as_of_day(origin)),
        features=feature_table(columns, row),
        facts=fact_table(inputs, columns, row),
        training=training.assign(stale=stale) if stale else training,
        change=pd.DataFrame(change_rows),
        effects=release_effects(changes, inputs, selection, fitter, explainer.entity),
        models=models,
    )


@dataclass(frozen=True)
class _Explainer:
    """The refitting that it takes to explain one entity's forecasts."""

    inputs: Inputs
    selection: Selection
    fitter: Fitter
    # Its position in `Facts.entities`.
    entity: int
    _plans: dict[tuple[Step, int], Plan] = field(default_factory=dict, init=False)

    def plans_at(self, origin: Step, horizons: Collection[int]) -> dict[int, Plan]:
        """Return an origin's plans by horizon, if the entity has a row there."""
        if missing := [horizon for horizon in horizons if (origin, horizon) not in self._plans]:
            planned = plan_forecasts(self.inputs, self.selection, self.fitter, [origin], horizons=missing)
            self._plans.update({(origin, plan.horizon): plan for plan in planned})
        plans = [self._plans[origin, horizon] for horizon in horizons if (origin, horizon) in self._plans]
        return {plan.horizon: plan for plan in plans if self.entity in plan.panel.entities}

    def prefit(self, plans: list[Plan], origins: np.ndarray) -> None:
        """Fit together the models that explaining these plans will ask for one by one."""
        needed = [one for plan in plans for one in (plan, *self._earlier_plans(plan, origins))]
        with_fits = [plan for plan in needed if not plan.recipe.has_model and not self._falls_back(plan)]
        self.fitter.models([plan.request(self.inputs, self.fitter) for plan in with_fits])

    def _earlier_plans(self, plan: Plan, origins: np.ndarray) -> list[Plan]:
        """Return the two plans that a change is measured from, or none if the period was not forecast before.

        Both are of the last of `origins` that forecast it: the plan of the same period, and that of the same horizon.
        """
        for origin, horizon in self.inputs.labels.periods.earlier_forecasts(plan.origin, plan.horizon):
            if origin in origins:
                plans = self.plans_at(origin, sorted({horizon, plan.horizon}))
                return [plans[horizon], plans[plan.horizon]]
        return []

    def refit(self, plan: Plan) -> tuple[np.ndarray, list[str]]:
        """Return the entity's forecast, and a description of the model that makes it."""
        kind = self.inputs.kind
        if self._falls_back(plan):
            baseline = [plan.details[name][plan.panel.entities == self.entity] for name in kind.baseline_columns]
            return np.concatenate(baseline), [f"A fallback: {kind.fallback_reason(plan.recipe.name)}."]
        request = plan.request(self.inputs, self.fitter)
        is_entity = _usable_rows(plan).entities == self.entity
        if plan.recipe.has_model:
            return self._answers(plan)[is_entity][0], trainer.describe(request)
        (model,) = self.fitter.models([request])
        return trainer.apply(model, request)[is_entity][0], model.describe()

    def training_row(self, plan: Plan, forecast: np.ndarray) -> dict[str, object]:
        """Describe a forecast and the training set behind it."""
        kind = self.inputs.kind
        cadence = self.inputs.procedure.cadence
        row: dict[str, object] = {"horizon": plan.horizon, "candidate": plan.recipe.name}
        row |= {name: forecast[kind.columns.index(name)] for name in kind.brief_columns}
        if plan.recipe.has_model:
            row["rows"] = plan.details["train_rows"]
            return row | ({SEEN: bool(plan.details[SEEN][0])} if SEEN in plan.details else {})
        training = training_set_of(plan.request(self.inputs, self.fitter))
        used = training.rows.origins
        unsettled = self.inputs.training_set(plan.fitted_at, plan.horizon, plan.recipe).unlabelled.origins
        row["rows"] = len(used)
        if kind.has_events:
            row["events"] = int(kind.happened(training.outcomes).sum())
        row["first"] = cadence.name(used[0]) if len(used) else None
        row["last"] = cadence.name(used[-1]) if len(used) else None
        row["left_out_as_unsettled"] = cadence.spans(np.setdiff1d(unsettled, used))
        return row

    def split_change(self, plan: Plan, forecast: float, origins: np.ndarray) -> tuple[Change, dict[str, object]] | None:
        """Split the change since the last forecast of the same period into revisions, new data and refitting.

        It looks for that forecast among `origins`. Where there is none, or either is a fallback, it returns None.
        """
        cadence = self.inputs.procedure.cadence
        if not (earlier := self._earlier_plans(plan, origins)):
            return None
        last_plan, older_fit = earlier
        last_origin = last_plan.origin
        if self._falls_back(plan) or self._falls_back(last_plan):
            return None
        if plan.recipe.has_model or last_plan.recipe.has_model:
            before, revised = self._forecasts_before_and_after_revisions(last_plan, plan.origin)
            with_new_data = forecast  # a model of histories has no fit apart from its data
        else:
            before, revised, with_new_data = self._forecasts_leading_to(plan, last_plan, older_fit)
        return Change(plan.horizon, last_origin, plan.origin, before, forecast), {
            "horizon": plan.horizon,
            "last_origin": cadence.name(last_origin),
            f"{cadence.every}_before": before,
            "revisions": revised - before,
            "new_data": with_new_data - revised,
            "refitting": forecast - with_new_data,
            "change": forecast - before,
            self.inputs.kind.point: forecast,
        }

    def _forecasts_leading_to(self, plan: Plan, last_plan: Plan, older_fit: Plan) -> list[float]:
        """Return three point forecasts that lead from the last forecast of a period towards the one in `plan`.

        They are the last forecast, the same on its row as since revised, and that of `older_fit` on the new row.
        `older_fit` is the last origin's plan for the horizon of `plan`.
        """
        procedure = self.inputs.procedure
        last_rows = _usable_rows(last_plan)
        later_facts = backdate_revisions(self.inputs.facts, procedure.cadence.as_of_day(plan.origin))
        revised = build_features(later_facts, procedure, np.array([last_plan.origin]))
        revised = revised.select(procedure.stored_names_at(last_plan.horizon)).reindex_like(last_rows)
        revised = replace(revised, values=np.where(np.isnan(revised.values), last_rows.values, revised.values))

        last_request = last_plan.request(self.inputs, self.fitter)
        older_request = older_fit.request(self.inputs, self.fitter)
        last_model, older_model = self.fitter.models([last_request, older_request])
        steps = [
            (last_model, last_request, last_rows),
            (last_model, last_request, revised),
            (older_model, older_request, _usable_rows(plan)),
        ]
        return [
            trainer.apply(model, replace(request, rows=panel.rows))[panel.entities == self.entity][0, 0]
            for model, request, panel in steps
        ]

    def _forecasts_before_and_after_revisions(self, last_plan: Plan, origin: Step) -> tuple[float, float]:
        """Return an earlier point forecast, and what it would have been with its data as revised by an origin."""
        procedure = self.inputs.procedure
        facts = backdate_revisions(self.inputs.facts, procedure.cadence.as_of_day(origin))
        inputs = Inputs.from_facts(facts, procedure, procedure.origins(procedure.start, last_plan.origin))
        revised = replace(self, inputs=inputs)
        before = self._point(last_plan)
        revised_plan = revised.plans_at(last_plan.origin, [last_plan.horizon]).get(last_plan.horizon)
        return before, revised._point(revised_plan) if revised_plan else before

    def _point(self, plan: Plan) -> float:
        forecasts = plan.forecasts(self._answers(plan), self.inputs.kind)
        return forecasts[plan.panel.entities == self.entity][0, 0]

    def _answers(self, plan: Plan) -> np.ndarray:
        return self.fitter.predict([plan.request(self.inputs, self.fitter)], "Explaining")[0]

    def _falls_back(self, plan: Plan) -> bool:
        """Tell whether the entity gets the baseline, because the candidate cannot use its row or fails on it."""
        if self.entity not in _usable_rows(plan).entities:
            return True
        return plan.recipe.has_model and self.entity in plan.panel.entities[plan.has_failed(self._answers(plan))]


def _usable_rows(plan: Plan) -> Panel:
    return plan.panel.pick(plan.is_usable)


def _what_is_read(inputs: Inputs, recipes: list[Recipe], horizons: list[int]) -> dict[str, ColumnDefinition]:
    """Return the columns that some candidates read at some horizons.

    For a model of histories, those are the newest values of the series that it is handed, and the `at_target` features.
    """
    procedure = inputs.procedure
    leaves = [leaf for recipe in recipes for leaf in recipe.leaves]
    if all(leaf.is_model for leaf in leaves):
        columns = {name: column for name, column in procedure.feature_columns.items() if column.is_at_target}
    else:
        columns = dict(procedure.columns)
    if any(leaf.is_model for leaf in leaves):
        trees = {TARGET: procedure.outcomes[procedure.horizons[0]]}
        trees |= {name: procedure.model_series[name] for leaf in leaves for name in leaf.series}
        columns |= {f"{name}, in the history": ColumnDefinition.from_tree(tree) for name, tree in trees.items()}
    return {name: column for name, column in columns.items() if column.horizon in (None, *horizons)}
