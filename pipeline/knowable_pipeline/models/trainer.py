"""Fit a request's model and forecast with it, seeded, and report whatever goes wrong as a fault of the study."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from knowable_pipeline.models.forecaster import CachedAnswers, CombinedSpec, Request
from knowable_pipeline.study.candidates import SEED
from knowable_pipeline.targets.model import Model
from knowable_vintages.errors import InputError
from knowable_vintages.progress import stdout_to_stderr


def fit(request: Request) -> Model:
    """Fit the model that a request needs."""
    with _explaining_errors(request), _seeded(), stdout_to_stderr():
        return request.spec.fit()


def apply(model: Model, request: Request) -> np.ndarray:
    """Forecast a request's rows with a fitted model, and check the forecasts."""
    with _explaining_errors(request), _seeded(), stdout_to_stderr():
        forecasts = request.spec.forecast(model, request.horizon, request.rows)
        request.spec.check(forecasts)
        return forecasts


def fit_quietly(request: Request) -> Model:
    """Fit a model again to look inside it. Its warnings were given when it first made a forecast."""
    with warnings.catch_warnings(action="ignore"):
        return fit(request)


def describe(request: Request) -> list[str]:
    """Return lines of text that say what was learnt for a request."""
    spec = request.spec
    return spec.describe(request) if isinstance(spec, CombinedSpec) else fit_quietly(request).describe()


def combine(spec: CombinedSpec, request: Request, answers: CachedAnswers) -> tuple[np.ndarray, list[str]]:
    """Return a request's answer, put together from those of its parts, and what that warned of."""
    with warnings.catch_warnings(record=True, action="always") as caught, _explaining_errors(request):
        combined = spec.combine(request, answers)
    return combined, _describe_warnings(request, caught or [])


def answer(requests: list[Request], check_settings: bool) -> tuple[list[np.ndarray], list[str]]:
    """Return the forecasts for requests that share one fit, and what the model warned of."""
    import sklearn

    with (
        warnings.catch_warnings(record=True) as caught,
        sklearn.config_context(skip_parameter_validation=not check_settings),
    ):
        # A forest installs every warning filter afresh for each tree, so only one is left in place.
        warnings.resetwarnings()
        warnings.simplefilter("always")
        model = fit(requests[0])
        answers = [apply(model, request) for request in requests]
    return answers, _describe_warnings(requests[0], caught or [])


def _describe_warnings(request: Request, caught: list[warnings.WarningMessage]) -> list[str]:
    spec = request.spec
    return [
        f"{spec.procedure.role} {spec.recipe.name!r} warns: {_headline(str(warning.message))}" for warning in caught
    ]


def _headline(message: str) -> str:
    """Return a message's first line, and its second if the first only leads up to it."""
    first, *rest = [line.strip() for line in message.strip().splitlines()] or [""]
    return " ".join([first, *rest[:1]]) if first.endswith(":") else first


@contextmanager
def _seeded() -> Iterator[None]:
    """Seed the global generators, for a step that draws from them, and give the caller its own state back."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(SEED)
    np.random.seed(SEED)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _explaining_errors(request: Request) -> Iterator[None]:
    """Turn any error into one that names the candidate and the origin."""
    try:
        yield
    except Exception as error:
        spec = request.spec
        origin = spec.procedure.cadence.name(request.rows.origins[0])
        who = f"{spec.procedure.role} {spec.recipe.name!r}"
        if isinstance(error, InputError):
            raise InputError(f"{who}, at origin {origin}: {error}") from None
        problem = spec.explain_failure(error, request.rows)
        if problem is None:
            problem = f"{who} fails at origin {origin}: {spec.procedure.code.describe(error)}"
        raise InputError(problem) from None
