"""From a recipe and a training set to a fitted model."""

import inspect
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from pipeline.candidates import CLASS_NAME, Recipe
from pipeline.inputs import TrainingSet
from pipeline.user_code import Code
from vintages.errors import InputError, suggest

SEED = 0
CALIBRATION_BLOCKS = 5


class Model(Protocol):
    def predict(self, rows: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Constant:
    probability: float

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), self.probability)


@dataclass(frozen=True)
class Chain:
    steps: list[Any]
    names: list[str]

    def predict(self, rows: np.ndarray) -> np.ndarray:
        # Someone else's step might look across the rows of a fold, so it is shown one month at a time.
        if len(rows) > 1 and not all(map(_is_plain_sklearn, self.steps)):
            return np.concatenate([self.predict(row[None]) for row in rows])
        table = _through(self.steps[:-1], pd.DataFrame(rows, columns=self.names))
        classes = list(getattr(self.steps[-1], "classes_", (0, 1)))
        return np.asarray(self.steps[-1].predict_proba(table), float)[:, classes.index(1)]


@dataclass(frozen=True)
class Average:
    members: dict[str, Model]

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return np.sum([member.predict(rows) for member in self.members.values()], axis=0) / len(self.members)


@dataclass(frozen=True)
class Calibrated:
    model: Model
    curve: Any

    def predict(self, rows: np.ndarray) -> np.ndarray:
        raw = self.model.predict(rows)
        if isinstance(self.curve, IsotonicRegression):
            return self.curve.predict(raw)
        return self.curve.predict_proba(_log_odds(raw))[:, 1]


@dataclass(frozen=True)
class Builder:
    """Makes new, seeded steps for every fit."""

    code: Code
    names: list[str]

    def learns_from_unlabelled(self, recipe: Recipe) -> bool:
        classes = (self.code.find(name) for name, _ in recipe.steps)
        own = any(getattr(cls, "learns_from_unlabelled", False) for cls in classes)
        return own or any(map(self.learns_from_unlabelled, recipe.members))

    def fit(self, recipe: Recipe, training: TrainingSet) -> Model:
        training = within_window(recipe, training)
        if training.has_one_class:
            return Constant(training.smoothed_rate)
        if recipe.calibrate:
            return self._calibrated(recipe, training)
        if recipe.members:
            return Average({member.name: self.fit(member, training) for member in recipe.members})
        steps = self.steps(recipe)
        table, unlabelled = (pd.DataFrame(rows, columns=self.names) for rows in (training.rows, training.unlabelled))
        for place, step in enumerate(steps):
            is_last = step is steps[-1]
            if getattr(step, "learns_from_unlabelled", False):
                spare = _through(steps[:place], unlabelled) if len(unlabelled) else None
                step.fit(table, training.outcomes, unlabelled=spare)
            elif not is_last and hasattr(step, "fit_transform"):
                table = step.fit_transform(table, training.outcomes)
                continue
            else:
                step.fit(table, training.outcomes)
            table = table if is_last else step.transform(table)
        return Chain(steps, self.names)

    def _calibrated(self, recipe: Recipe, training: TrainingSet) -> Model:
        """The curve is fitted to forecasts of each later block, made from the rows before that block."""
        plain, count = replace(recipe, calibrate=None), len(training.outcomes)
        bounds = np.linspace(0, count, CALIBRATION_BLOCKS + 1).astype(int)
        forecasts, outcomes = [np.zeros(0)], [np.zeros(0)]
        for first, stop in zip(bounds[1:], bounds[2:], strict=False):
            ended = np.searchsorted(training.origins, training.origins[first] - max(training.horizon, 0))
            earlier = replace(training.pick(slice(ended)), unlabelled=training.unlabelled[:0])
            if stop > first and not earlier.has_one_class:
                forecasts.append(self.fit(plain, earlier).predict(training.rows[first:stop]))
                outcomes.append(training.outcomes[first:stop])
        model, raw, seen = self.fit(plain, training), np.concatenate(forecasts), np.concatenate(outcomes)
        if len(np.unique(seen)) < 2:
            return model
        if recipe.calibrate == "isotonic":
            return Calibrated(model, IsotonicRegression(out_of_bounds="clip").fit(raw, seen))
        return Calibrated(model, LogisticRegression().fit(_log_odds(raw), seen))

    def steps(self, recipe: Recipe) -> list[Any]:
        steps = [self._instance(name, settings) for name, settings in recipe.steps]
        for (name, _), step in zip(recipe.steps, steps, strict=True):
            if step is steps[-1] and not hasattr(step, "predict_proba"):
                raise InputError(
                    f"its last step, {name}, gives no probabilities. End with a classifier that has predict_proba."
                )
            if step is not steps[-1] and not hasattr(step, "transform"):
                raise InputError(f"{name} transforms nothing, so it can only be the last step.")
        return steps

    def _instance(self, name: str, settings: dict[str, Any]) -> Any:
        cls = self.code.find(name)
        if not inspect.isclass(cls):
            raise InputError(f"{name} is not a class.")
        parameters = inspect.signature(cls).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        given = {}
        for key, value in settings.items():
            if key not in parameters and not takes_any:
                raise InputError(f"{name} has no setting {key!r}. {suggest(key, parameters)}")
            wants_tuple = key in parameters and isinstance(parameters[key].default, tuple)
            given[key] = tuple(value) if wants_tuple and isinstance(value, list) else self._value(value)
        if "random_state" in parameters and given.get("random_state") is None:
            given["random_state"] = SEED
        step = cls(**given)
        if isinstance(step, BaseEstimator) and getattr(step, "random_state", SEED) is None:
            step.set_params(random_state=SEED)
        return step

    def _value(self, value: Any) -> Any:
        """A setting may itself name a class, with or without settings, or a function of scikit-learn."""
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, dict) and len(value) == 1 and CLASS_NAME.fullmatch(str(name := next(iter(value)))):
            return self._instance(name, value[name] or {})
        if isinstance(value, dict):
            # Stored as JSON, the keys of class_weight: {0: 1, 1: 5} come back as text.
            return {int(key) if key in ("0", "1") else key: self._value(item) for key, item in value.items()}
        if isinstance(value, str) and (CLASS_NAME.fullmatch(value) or value.startswith("sklearn.")):
            return self._instance(value, {}) if inspect.isclass(found := self.code.find(value)) else found
        return value


def within_window(recipe: Recipe, training: TrainingSet) -> TrainingSet:
    return training.pick(slice(-recipe.window, None)) if recipe.window else training


def _through(steps: list[Any], table: Any) -> Any:
    for step in steps:
        table = step.transform(table)
    return table


def _is_plain_sklearn(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain_sklearn, value))
    if isinstance(value, BaseEstimator):
        return type(value).__module__.startswith("sklearn.") and all(
            map(_is_plain_sklearn, value.get_params(deep=False).values())
        )
    return not hasattr(value, "fit") and (not callable(value) or str(value.__module__).startswith(("sklearn", "numpy")))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, 1e-6, 1 - 1e-6))[:, None]
