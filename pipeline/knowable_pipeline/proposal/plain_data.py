"""Turn Python objects into what a study file can hold. An estimator becomes its class and its settings."""

import inspect
import sys
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.proposal.study_text import Keys
from knowable_pipeline.study.candidates import is_univariate_model
from knowable_vintages.errors import InputError


def plain_data(value: Any) -> Any:
    """Turn arrays, ranges, dates and the like into the lists, numbers and text that a study file can hold."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {plain_data(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index):
        return list(map(plain_data, value))
    if isinstance(value, date | pd.Period | Path):
        return str(value).removesuffix(" 00:00:00")
    return value


def with_plain_candidates(keys: Keys) -> Keys:
    """Return a study's keys with its candidates, and any challengers that are new, in a study file's form."""
    names = [key for key in ("candidates", "challengers") if keys.get(key) and not _are_names(key, keys[key])]
    return keys | {key: _as_candidates(keys[key]) for key in names}


def _are_names(key: str, given: object) -> bool:
    listed = given if isinstance(given, list) else [given]
    return key == "challengers" and all(isinstance(name, str) for name in listed)


def _as_candidates(given: object) -> Keys:
    """Return candidates in a study file's form, from a mapping or a list of them, or from one."""
    if not isinstance(given, dict):
        listed = given if isinstance(given, list) else [given]
        names = [_short_name(one) for one in listed]
        numbered = [name if names.count(name) == 1 else f"{name}_{place}" for place, name in enumerate(names, 1)]
        given = dict(zip(numbered, listed, strict=True))
    candidates = {}
    for name, candidate in given.items():
        try:
            candidates[name] = _as_candidate(candidate)
        except InputError as error:
            raise InputError(f"Candidate {name!r}: {error}") from None
    return candidates


def _short_name(candidate: object) -> str:
    if isinstance(candidate, str):
        return candidate.rpartition(".")[2]
    last = _steps_of(candidate)[-1]
    return getattr(last, "__name__", type(last).__name__)


def _steps_of(candidate: Any) -> list[Any]:
    if hasattr(candidate, "named_steps"):
        return [step for _, step in candidate.steps if step not in (None, "passthrough")]
    return candidate if isinstance(candidate, list) else [candidate]


def _as_candidate(candidate: Any) -> Keys:
    if isinstance(candidate, dict):
        keys = candidate | {"steps": _steps_of(candidate["steps"])} if "steps" in candidate else candidate
        return _as_setting(keys)
    is_model = hasattr(candidate, "forecast") or (isinstance(candidate, str) and is_univariate_model(candidate))
    return {"model": _as_setting(candidate)} if is_model else {"steps": _as_setting(_steps_of(candidate))}


def _as_setting(value: Any) -> Any:
    """Write a value as plain data, with each object in it as its class and the settings that are not its defaults."""
    value = plain_data(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, dict):
        return {key: _as_setting(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_setting, value))
    if inspect.isclass(value) or (inspect.isroutine(value) and str(value.__module__).startswith("sklearn.")):
        return _public_name(value)
    if callable(value) and not any(hasattr(value, method) for method in ("get_params", "fit", "forecast")):
        raise InputError(
            "a lambda or a function cannot be frozen with the study. Pass an estimator object, such as Ridge(), or "
            "save the study and name the function there as FILE.py:NAME."
        )
    name = _public_name(type(value))
    settings = _as_setting(_changed_settings(value))
    return {name: settings} if settings else name


def _changed_settings(estimator: Any) -> Keys:
    """Return the settings of an object that differ from its class's defaults."""
    parameters = inspect.signature(type(estimator)).parameters
    if hasattr(estimator, "get_params"):
        settings = estimator.get_params(deep=False)
    else:
        settings = {name: getattr(estimator, name) for name in parameters if hasattr(estimator, name)}
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    # By their text, so that NaN equals NaN.
    return {name: value for name, value in settings.items() if repr(value) != repr(defaults.get(name))}


def _public_name(thing: Any) -> str:
    """Return the shortest name under which a class or a function can be imported."""
    name = thing.__name__
    parts = thing.__module__.split(".")
    if parts[0] == "knowable_pipeline":
        return f"knowable.{name}"
    if parts[0] != "__main__":
        for module in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
            if getattr(sys.modules.get(module), name, None) is thing:
                return f"{module}.{name}"
    raise InputError(
        f"{name} cannot be imported by its name, so it cannot be frozen with the study. Put it in a module."
    )
