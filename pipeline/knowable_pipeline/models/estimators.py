"""Fit a recipe's steps as a scikit-learn pipeline."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from knowable_pipeline.models.boosters import BoosterInput, booster_of
from knowable_pipeline.models.descriptions import describe
from knowable_pipeline.models.steps import build_step
from knowable_pipeline.study.candidates import Recipe, weight_column
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.resolving import ColumnDefinition, decode_categories
from knowable_pipeline.study.user_code import python_file_in
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.errors import InputError

# The modules whose estimators forecast each row from that row alone.
_ROW_BY_ROW = ("sklearn.", "knowable_pipeline.models.quantile_models")


class UserStep(BaseEstimator):
    """Wraps a step whose `fit` may return nothing, or also takes the unlabelled rows."""

    def __init__(self, step: Any, unlabelled: Callable[[], Any]) -> None:
        self.step = step
        self.unlabelled = unlabelled

    def fit(self, table: Any, outcomes: np.ndarray, **weights: np.ndarray) -> Self:
        """Fit the step, with any sample weights, and hand it the unlabelled rows if it asks for them."""
        more = {"unlabelled": self.unlabelled()} if getattr(self.step, "learns_from_unlabelled", False) else {}
        self.step.fit(table, outcomes, **weights, **more)
        return self

    def fit_transform(self, table: Any, outcomes: np.ndarray) -> Any:
        """Fit the step and transform the same rows, in one call if the step has one."""
        if hasattr(self.step, "fit_transform") and not getattr(self.step, "learns_from_unlabelled", False):
            return self.step.fit_transform(table, outcomes)
        return self.fit(table, outcomes).transform(table)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "step":
            raise AttributeError(name)
        return getattr(self.step, name)


@dataclass(frozen=True)
class FeatureEncoder:
    """Turns feature rows into the table that a candidate sees, with the categories that its training set held."""

    features: dict[str, ColumnDefinition]
    categories: dict[str, pd.Index] = field(default_factory=dict)
    # The features that are given as 0 throughout.
    zeroed: tuple[str, ...] = ()

    @classmethod
    def fit(cls, features: dict[str, ColumnDefinition], rows: FeatureRows) -> "FeatureEncoder":
        """Learn the categories of each text feature from the training rows."""
        categorical = {name: feature for name, feature in features.items() if feature.categories}
        if not categorical:
            return cls(features)
        table = decode_categories(rows.table(list(categorical)), categorical)
        return cls(features, {name: table[name].cat.categories for name in categorical})

    def table(self, rows: FeatureRows) -> pd.DataFrame:
        """Return the rows as a table. A category that training lacked comes last, so the others keep their codes."""
        table = rows.table(list(self.features))
        for name in self.zeroed:
            table[name] = 0.0
        for name, known in self.categories.items():
            column = decode_categories(table[[name]], self.features)[name]
            table[name] = column.cat.set_categories(known.union(column.cat.categories, sort=False))
        return table


@dataclass(frozen=True)
class FittedPipeline:
    """A candidate's steps, fitted."""

    pipeline: Pipeline
    encoder: FeatureEncoder
    # What the last step is also given when it forecasts.
    predict_settings: Mapping[str, object]

    @property
    def steps(self) -> list[Any]:
        """The steps that the study names."""
        named = [step for _, step in self.pipeline.steps if not isinstance(step, BoosterInput)]
        return [step.step if isinstance(step, UserStep) else step for step in named]

    def call(self, method: str, rows: FeatureRows) -> np.ndarray:
        """Call a method of the pipeline, such as `predict`, on these rows."""
        # Someone else's step might look across the rows of a fold, so it is shown one origin at a time.
        parts = [rows] if _is_plain_sklearn(self.steps) else rows.by_origin()
        predict = partial(getattr(self.pipeline, method), **self.predict_settings)
        return np.concatenate([np.asarray(predict(self.encoder.table(part)), float) for part in parts])

    def describe(self) -> list[str]:
        """Return lines that say what it has learnt."""
        return describe(self.steps, list(self.encoder.features))


def learn(procedure: Procedure, recipe: Recipe, training: TrainingSet) -> FittedPipeline:
    """Build new steps from a recipe, and fit them."""
    code = procedure.code
    kind = kind_of(procedure)
    features = {name: procedure.features[name] for name in recipe.features or procedure.features}
    encoder = FeatureEncoder.fit(features, training.rows)
    if ".HistGradientBoosting" in recipe.steps[0][0]:  # it takes missing values, but fails on a column of nothing else
        numeric = [name for name in features if name not in encoder.categories]
        encoder = replace(encoder, zeroed=tuple(name for name in numeric if np.isnan(training.rows.column(name)).all()))
    steps: list[tuple[str, Any]] = []
    for place, (name, settings) in enumerate(recipe.steps, 1):
        booster = booster_of(name)
        if booster and place == 1 and encoder.categories:
            settings = booster.category_settings(list(encoder.categories)) | settings
        if adapter := _booster_input(replace(recipe, steps=((name, settings),)), encoder):
            steps.append((f"input{place}", adapter))
            settings = {key: adapter.rename_in(value, features) for key, value in settings.items()}
        step = build_step(code, name, settings)
        if place == len(recipe.steps):
            kind.check_last_step(name, step, is_fitted=False)
        elif not hasattr(step, "transform"):
            raise InputError(f"{name} transforms nothing, so it can only be the last step.")
        takes_unlabelled = getattr(step, "learns_from_unlabelled", False)
        if python_file_in(name) or not isinstance(step, BaseEstimator) or takes_unlabelled:
            step = UserStep(step, partial(_transform_rows, steps[:], training.unlabelled, encoder))
        steps.append((f"step{place}", step))
    weights = _sample_weights(recipe, training.rows, *steps[-1])
    pipeline = Pipeline(steps).fit(encoder.table(training.rows), training.outcomes.copy(), **weights)
    fitted = FittedPipeline(pipeline, encoder, booster.predict_settings if booster else {})
    kind.check_last_step(recipe.steps[-1][0], fitted.steps[-1], is_fitted=True)
    return fitted


def _sample_weights(recipe: Recipe, rows: FeatureRows, step_name: str, step: Any) -> dict[str, np.ndarray]:
    """Return the keyword that gives the last step its weights. Any step can do without weights that are all 1."""
    weights = rows.column(weight_column(recipe.weight)).copy() if recipe.weight else np.ones(0)
    if (weights == 1).all():
        return {}
    try:
        inspect.signature((step.step if isinstance(step, UserStep) else step).fit).bind_partial(sample_weight=weights)
    except TypeError:
        raise InputError(
            f"its last step, {recipe.steps[-1][0]}, takes no `sample_weight`. "
            "Use a `weight` of 0s and 1s, or another step."
        ) from None
    return {f"{step_name}__sample_weight": weights}


def _booster_input(one_step: Recipe, encoder: FeatureEncoder) -> BoosterInput | None:
    """Return the step to put before one that is or holds a booster, if that would refuse the features as they are."""
    boosters = list(filter(None, map(booster_of, one_step.class_names())))
    characters = "".join(booster.refused_characters for booster in boosters)
    fills_categories = bool(encoder.categories) and not all(booster.takes_missing_categories for booster in boosters)
    if fills_categories or any(character in name for name in encoder.features for character in characters):
        return BoosterInput(characters, fills_categories)
    return None


def _transform_rows(steps: list[tuple[str, Any]], rows: FeatureRows, encoder: FeatureEncoder) -> Any:
    """Pass rows through the steps that have been fitted so far."""
    if not len(rows):
        return None
    return Pipeline(steps).transform(encoder.table(rows)) if steps else encoder.table(rows)


def _is_plain_sklearn(value: object) -> bool:
    """Tell whether steps, and all in their settings, are known to forecast each row from that row alone."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain_sklearn, value))
    if isinstance(value, BaseEstimator):
        settings = list(value.get_params(deep=False).values())
        return type(value).__module__.startswith(_ROW_BY_ROW) and _is_plain_sklearn(settings)
    # Any function may look across the rows that it is given, even one of scikit-learn's.
    return not hasattr(value, "fit") and (not callable(value) or isinstance(value, type))
