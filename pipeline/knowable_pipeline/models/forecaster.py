"""The contract of a forecaster, which is anything that gives forecasts: a candidate, an average or a baseline.

A forecaster turns what was known at an origin into requests. A request holds all that its answer depends on, so it can
be hashed, cached and sent to a worker. The cache, the workers, the record and the audit need no more.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from typing_extensions import override

from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.user_code import normalise_source
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.model import Model
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError


class OriginView:
    """What was known at the origin at which forecasters are fitted."""

    def __init__(self, inputs: Inputs, origin: Step) -> None:
        self.inputs = inputs
        self.origin = origin
        # Both are keyed by the horizon and the training modes.
        self._last_set: tuple[tuple, TrainingSet] | None = None
        self._hashes: dict[tuple, str] = {}

    def training_set(self, horizon: int, recipe: Recipe) -> TrainingSet:
        """Return the earlier rows whose labels were known. The last set is kept, since baselines ask for it too."""
        key = horizon, *recipe.training_modes
        if self._last_set is None or self._last_set[0] != key:
            self._last_set = key, self.inputs.training_set(self.origin, horizon, recipe)
        return self._last_set[1]

    def hash_training_set(self, horizon: int, recipe: Recipe) -> str:
        """Hash all of a training set. It is done once for all the candidates that share it."""
        key = horizon, *recipe.training_modes
        if key not in self._hashes:
            training = self.training_set(horizon, recipe)
            parts = training.fingerprint, training.rows.entities, training.label_delays, training.minimum
            self._hashes[key] = digest(*parts)
        return self._hashes[key]


@dataclass(frozen=True, eq=False)
class FitSpec(ABC):
    """All that one fit depends on. Requests for several origins or horizons may share one."""

    procedure: Procedure
    recipe: Recipe

    @property
    @abstractmethod
    def key(self) -> str:
        """A hash of all that decides the fitted model."""

    @property
    @abstractmethod
    def training_hash(self) -> str:
        """A hash of the training data alone. The record and selections store it."""

    @property
    @abstractmethod
    def train_rows(self) -> int:
        """How many rows it is trained on."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The size of the training data."""

    @property
    def falls_back(self) -> bool:
        """Whether there is too little to train on, so that a plain rule stands in for the model."""
        return False

    @abstractmethod
    def rows_key(self, rows: FeatureRows) -> tuple[object, ...]:
        """Return what the forecasts of these rows depend on, beside the fitted model."""

    @abstractmethod
    def fit(self) -> Model:
        """Fit the model."""

    def forecast(self, model: Model, horizon: int, rows: FeatureRows) -> np.ndarray:
        """Return a forecast for each row, in the columns of the target's kind."""
        return model.predict(rows)

    def check(self, forecasts: np.ndarray) -> None:
        """Check that the forecasts are valid."""
        kind_of(self.procedure).check_forecasts(forecasts)

    def explain_failure(self, error: Exception, rows: FeatureRows) -> str | None:
        """Say what in the study made a library fail, and how to mend it, if that can be told."""
        return None


@dataclass(frozen=True, eq=False)
class Request:
    """A request for the forecasts of some rows at one horizon."""

    spec: FitSpec
    horizon: int
    rows: FeatureRows

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the answer."""
        return request_key(self.spec.key, self.horizon, *self.spec.rows_key(self.rows))

    def keys_to_refit(self) -> list[str]:
        """Return the keys to take out of a cache, so that the newest of these forecasts are made afresh."""
        return [self.key, *(self.spec.newest_parts(self) if isinstance(self.spec, CombinedSpec) else [])]


def request_key(spec_key: str, horizon: int, *rows_key: object) -> str:
    """Return the key of a request."""
    return digest(spec_key, horizon, *rows_key)


def hash_method(procedure: Procedure, recipe: Recipe) -> str:
    """Hash all that decides a fit beside its data: the recipe, the user's code, the columns and the libraries."""
    code = {file: normalise_source(text) for file, text in procedure.code.files.items()}
    columns = list(procedure.features), list(procedure.auxiliary_columns), kind_of(procedure).columns
    return digest(recipe.identity(), code, columns, procedure.versions)


@dataclass(frozen=True)
class CachedAnswers:
    """The answers that have been given so far, by their requests' keys."""

    flattened: Mapping[str, np.ndarray]
    column_count: int

    def __contains__(self, key: str) -> bool:
        return key in self.flattened

    def __call__(self, key: str) -> np.ndarray:
        """Return an answer, with a row for each forecast."""
        return self.flattened[key].reshape(-1, self.column_count)


class CombinedSpec(FitSpec):
    """Forecasts that are put together from the answers to other requests. A row of NaN is one that has failed."""

    @abstractmethod
    def parts(self, request: Request, answers: CachedAnswers) -> dict[str, Callable[[], Request]]:
        """Return, by key, a way to prepare each request that it needs. Their answers may show that it needs more."""

    @abstractmethod
    def newest_parts(self, request: Request) -> list[str]:
        """Return the keys of the parts behind its newest forecasts."""

    @abstractmethod
    def combine(self, request: Request, answers: CachedAnswers) -> np.ndarray:
        """Return the answer to a request, from those to its parts."""

    @abstractmethod
    def describe(self, request: Request) -> list[str]:
        """Return lines of text that say what makes the forecasts."""

    @override
    def fit(self) -> Model:
        raise InputError("it has a model of histories, which is called afresh at each origin and keeps no fit.")


class Forecaster(ABC):
    """Prepares the requests for one candidate or baseline."""

    @abstractmethod
    def can_forecast(self, rows: FeatureRows, horizon: int) -> np.ndarray:
        """Mark the rows that it can forecast."""

    @abstractmethod
    def hash_reads(self, view: OriginView, horizon: int) -> str:
        """Hash all that it may read from a view for one horizon. The audit sees that later facts never move this."""

    @abstractmethod
    def prepare(self, view: OriginView, wanted: Sequence[tuple[int, FeatureRows]]) -> Iterator[Request]:
        """Yield a request for each wanted horizon and its rows, in order. It decides which of them share a fit."""


def answer_here(requests: Iterable[Request]) -> Iterator[np.ndarray]:
    """Answer requests in this process, with no cache. This suits those that cost less to answer than to hash."""
    fitted: tuple[FitSpec, Model] | None = None
    for request in requests:
        if fitted is None or fitted[0] is not request.spec:
            fitted = request.spec, request.spec.fit()
        yield request.spec.forecast(fitted[1], request.horizon, request.rows)
