"""One fit and its forecasts, seeded, with whatever goes wrong told as a fault of the study."""

import random
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from knowable_pipeline.study.candidates import SEED, Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import Model
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.errors import InputError
from knowable_vintages.progress import chatter_to_stderr


@dataclass(frozen=True)
class Request:
    """Fit this candidate on this training set, and forecast these rows."""

    recipe: Recipe
    training: TrainingSet
    rows: FeatureRows


def fit(procedure: Procedure, request: Request) -> Model:
    from knowable_pipeline.models.estimators import learn  # scikit-learn is slow to load, and many commands fit nothing

    with _explaining(procedure, request), _seeded(), chatter_to_stderr():
        return kind_of(procedure).fit(request.recipe, request.training, partial(learn, procedure))


def apply(procedure: Procedure, model: Model, request: Request) -> np.ndarray:
    with _explaining(procedure, request), _seeded(), chatter_to_stderr():
        forecasts = model.predict(request.rows)
        kind_of(procedure).check_forecasts(forecasts)
        return forecasts


def answer(procedure: Procedure, requests: list[Request], check_settings: bool) -> tuple[list[np.ndarray], list[str]]:
    """The forecasts for requests that share one fit, and what the steps warned of."""
    import sklearn

    with (
        warnings.catch_warnings(record=True) as caught,
        sklearn.config_context(skip_parameter_validation=not check_settings),
    ):
        # A forest installs every warning filter afresh for each tree, so only one is left in place.
        warnings.resetwarnings()
        warnings.simplefilter("always")
        model = fit(procedure, requests[0])
        answers = [apply(procedure, model, request) for request in requests]
    first_lines = (str(warning.message).strip().partition("\n")[0] for warning in caught or ())
    return answers, [f"Candidate {requests[0].recipe.name!r} warns: {line}" for line in first_lines]


@contextmanager
def _seeded() -> Iterator[None]:
    """For a step that draws from the global generators. The caller gets its own state back."""
    states = random.getstate(), np.random.get_state()
    random.seed(SEED)
    np.random.seed(SEED)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@contextmanager
def _explaining(procedure: Procedure, request: Request) -> Iterator[None]:
    name = request.recipe.name
    cadence = procedure.cadence
    try:
        yield
    except InputError as error:
        raise InputError(f"Candidate {name!r}, at origin {cadence.name(request.rows.origins[0])}: {error}") from None
    except Exception as error:
        for rows in (request.training.rows, request.rows):
            names = list(request.recipe.features or procedure.features)
            missing = np.argwhere(rows.table(names).isna())
            if len(missing) and "nan" in str(error).lower():
                row, column = missing[0]
                raise InputError(
                    f"Feature {names[column]!r} is missing at origin {cadence.name(rows.origins[row])}, and "
                    f"candidate {name!r} cannot take missing values. Make sklearn.impute.SimpleImputer its first "
                    "step, or change `start` or `max_age`."
                ) from None
        where = cadence.name(request.rows.origins[0])
        for feature in request.recipe.features or procedure.features:
            if procedure.features[feature].categories and re.search("convert|non-numeric", str(error)):
                raise InputError(
                    f"Feature {feature!r} is text, and candidate {name!r} takes only numbers. Encode it with a "
                    "sklearn.compose.ColumnTransformer, or leave it out with the candidate's `features`."
                ) from None
        raise InputError(f"Candidate {name!r} fails at origin {where}: {procedure.code.describe(error)}") from None
