"""Build a candidate's step from its class name and settings, with a seed."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from knowable_pipeline.models.boosters import booster_of
from knowable_pipeline.study.candidates import CLASS_NAME, SEED
from knowable_pipeline.study.user_code import Code
from knowable_vintages.errors import InputError, suggest


def build_step(code: Code, name: str, settings: Mapping[str, object]) -> Any:
    """Return a new instance of the class that `name` stands for, with these settings."""
    cls = code.find(name)
    if not inspect.isclass(cls):
        raise InputError(f"{name} is not a class.")
    parameters = inspect.signature(cls).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    given: dict[str, object] = {}
    for key, value in settings.items():
        if key not in parameters and not takes_any:
            raise InputError(f"{name} has no setting {key!r}. {suggest(key, parameters)}")
        wants_tuple = key in parameters and isinstance(parameters[key].default, tuple)
        given[key] = tuple(value) if wants_tuple and isinstance(value, list) else _resolve_setting(code, value)

    if booster := booster_of(name):
        given = booster.complete(given)
    if issubclass(cls, LogisticRegression) and "alpha" in parameters:
        given = _replace_c_by_alpha(given)

    # A splitter that does not shuffle refuses a seed.
    draws = not hasattr(cls, "split") or given.get("shuffle", getattr(parameters.get("shuffle"), "default", True))
    if "random_state" in parameters and given.get("random_state") is None and draws:
        given["random_state"] = SEED
    step = cls(**given)
    if isinstance(step, BaseEstimator) and getattr(step, "random_state", SEED) is None:
        step.set_params(random_state=SEED)
    return step


def _replace_c_by_alpha(settings: dict[str, object]) -> dict[str, object]:
    """Restate a logistic regression's `C` as scikit-learn 1.10 takes it, so that one study runs on every version."""
    strength = settings.get("C")
    if "alpha" in settings or not isinstance(strength, int | float) or strength <= 0:
        return settings
    return {key: value for key, value in settings.items() if key != "C"} | {"alpha": 1 / strength}


def _resolve_setting(code: Code, value: object) -> object:
    """Turn a setting into its value. It may name a class, with or without settings, or a function of scikit-learn."""
    if isinstance(value, list):
        items = [_resolve_setting(code, item) for item in value]
        is_named_step = len(items) > 1 and isinstance(items[0], str) and _is_step(items[1])
        return tuple(items) if is_named_step else items
    if isinstance(value, str) and re.fullmatch(r"[-+]?\.(inf|nan)", value.lower()):
        return float(value.replace(".", ""))  # kept as text until now, since a selection is stored as JSON
    if isinstance(value, dict) and len(value) == 1:
        ((name, settings),) = value.items()
        if CLASS_NAME.fullmatch(str(name)):
            return build_step(code, name, settings or {})
    if isinstance(value, dict):
        # Stored as JSON, the keys of class_weight: {0: 1, 1: 5} come back as text.
        return {int(key) if key in ("0", "1") else key: _resolve_setting(code, item) for key, item in value.items()}
    if isinstance(value, str) and (CLASS_NAME.fullmatch(value) or value.startswith("sklearn.")):
        found = code.find(value)
        return build_step(code, value, {}) if inspect.isclass(found) else found
    return value


def _is_step(value: object) -> bool:
    return hasattr(value, "fit") or (isinstance(value, str) and value in ("drop", "passthrough"))
