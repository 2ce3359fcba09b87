"""From a recipe's steps to a fitted scikit-learn pipeline."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from knowable_pipeline.models.readable_models import describe
from knowable_pipeline.study.candidates import CLASS_NAME, SEED, Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.resolving import Definition, with_categories
from knowable_pipeline.study.user_code import Code, file_of
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.errors import InputError, suggest

# The modules whose estimators forecast each row from that row alone.
_ROW_BY_ROW = ("sklearn.", "knowable_pipeline.models.quantile_models")


class OwnStep(BaseEstimator):
    """Stands in for a step whose `fit` may return nothing, or also takes the unlabelled rows."""

    def __init__(self, step: Any, unlabelled: Callable[[], Any]) -> None:
        self.step = step
        self.unlabelled = unlabelled

    def fit(self, table: Any, outcomes: np.ndarray) -> Self:
        more = {"unlabelled": self.unlabelled()} if getattr(self.step, "learns_from_unlabelled", False) else {}
        self.step.fit(table, outcomes, **more)
        return self

    def fit_transform(self, table: Any, outcomes: np.ndarray) -> Any:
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
class Shown:
    """The features that a candidate sees, with the categories that its training set held."""

    features: dict[str, Definition]
    categories: dict[str, pd.Index] = field(default_factory=dict)

    @classmethod
    def in_training(cls, features: dict[str, Definition], rows: FeatureRows) -> "Shown":
        of_text = {name: feature for name, feature in features.items() if feature.categories}
        table = with_categories(rows.table(list(of_text)), of_text) if of_text else {}
        return cls(features, {name: table[name].cat.categories for name in of_text})

    def table(self, rows: FeatureRows) -> pd.DataFrame:
        """A category that training lacked comes after the others, so that their codes stay the same."""
        table = rows.table(list(self.features))
        for name, known in self.categories.items():
            column = with_categories(table[[name]], self.features)[name]
            table[name] = column.cat.set_categories(known.union(column.cat.categories, sort=False))
        return table


@dataclass(frozen=True)
class Fitted:
    pipeline: Pipeline
    shown: Shown

    @property
    def steps(self) -> list[Any]:
        return [step.step if isinstance(step, OwnStep) else step for _, step in self.pipeline.steps]

    def call(self, method: str, rows: FeatureRows) -> np.ndarray:
        # Someone else's step might look across the rows of a fold, so it is shown one origin at a time.
        parts = [rows] if _is_plain_sklearn(self.steps) else rows.by_origin()
        return np.concatenate(
            [np.asarray(getattr(self.pipeline, method)(self.shown.table(part)), float) for part in parts]
        )

    def describe(self) -> list[str]:
        return describe(self.steps, list(self.shown.features))


def learn(procedure: Procedure, recipe: Recipe, training: TrainingSet) -> Fitted:
    """Every fit gets new, seeded steps."""
    code = procedure.code
    kind = kind_of(procedure)
    features = {name: procedure.features[name] for name in recipe.features or procedure.features}
    shown = Shown.in_training(features, training.rows)
    steps: list[tuple[str, Any]] = []
    for place, (name, settings) in enumerate(recipe.steps, 1):
        step = _instance(code, name, settings)
        if place == len(recipe.steps):
            kind.check_last_step(name, step, is_fitted=False)
        elif not hasattr(step, "transform"):
            raise InputError(f"{name} transforms nothing, so it can only be the last step.")
        if file_of(name) or not isinstance(step, BaseEstimator) or getattr(step, "learns_from_unlabelled", False):
            step = OwnStep(step, partial(_passed_through, steps[:], training.unlabelled, shown))
        steps.append((f"step{place}", step))
    fitted = Fitted(Pipeline(steps).fit(shown.table(training.rows), training.outcomes.copy()), shown)
    kind.check_last_step(recipe.steps[-1][0], fitted.steps[-1], is_fitted=True)
    return fitted


def _passed_through(steps: list[tuple[str, Any]], rows: FeatureRows, shown: Shown) -> Any:
    if not len(rows):
        return None
    return Pipeline(steps).transform(shown.table(rows)) if steps else shown.table(rows)


def _instance(code: Code, name: str, settings: dict[str, Any]) -> Any:
    cls = code.find(name)
    if not inspect.isclass(cls):
        raise InputError(f"{name} is not a class.")
    parameters = inspect.signature(cls).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    given = {}
    for key, value in settings.items():
        if key not in parameters and not takes_any:
            raise InputError(f"{name} has no setting {key!r}. {suggest(key, parameters)}")
        wants_tuple = key in parameters and isinstance(parameters[key].default, tuple)
        given[key] = tuple(value) if wants_tuple and isinstance(value, list) else _setting(code, value)
    # A splitter that does not shuffle refuses a seed.
    draws = not hasattr(cls, "split") or given.get("shuffle", getattr(parameters.get("shuffle"), "default", True))
    if "random_state" in parameters and given.get("random_state") is None and draws:
        given["random_state"] = SEED
    step = cls(**given)
    if isinstance(step, BaseEstimator) and getattr(step, "random_state", SEED) is None:
        step.set_params(random_state=SEED)
    return step


def _setting(code: Code, value: Any) -> Any:
    """A setting may itself name a class, with or without settings, or a function of scikit-learn."""
    if isinstance(value, list):
        items = [_setting(code, item) for item in value]
        is_named_step = len(items) > 1 and isinstance(items[0], str) and _is_step(items[1])
        return tuple(items) if is_named_step else items
    if isinstance(value, str) and re.fullmatch(r"[-+]?\.(inf|nan)", value.lower()):
        return float(value.replace(".", ""))  # kept as text until now, since a selection is stored as JSON
    if isinstance(value, dict) and len(value) == 1 and CLASS_NAME.fullmatch(str(name := next(iter(value)))):
        return _instance(code, name, value[name] or {})
    if isinstance(value, dict):
        # Stored as JSON, the keys of class_weight: {0: 1, 1: 5} come back as text.
        return {int(key) if key in ("0", "1") else key: _setting(code, item) for key, item in value.items()}
    if isinstance(value, str) and (CLASS_NAME.fullmatch(value) or value.startswith("sklearn.")):
        return _instance(code, value, {}) if inspect.isclass(found := code.find(value)) else found
    return value


def _is_step(value: Any) -> bool:
    return hasattr(value, "fit") or (isinstance(value, str) and value in ("drop", "passthrough"))


def _is_plain_sklearn(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain_sklearn, value))
    if isinstance(value, BaseEstimator):
        settings = list(value.get_params(deep=False).values())
        return type(value).__module__.startswith(_ROW_BY_ROW) and _is_plain_sklearn(settings)
    # Any function may look across the rows that it is given, even one of scikit-learn's.
    return not hasattr(value, "fit") and (not callable(value) or isinstance(value, type))
