"""The contract of a forecaster, which is anything that gives forecasts: a candidate, an average or a baseline.

A forecaster turns what was known at an origin into requests. A request holds all that its answer depends on, so it can
be hashed, cached and sent to a worker. The cache, the workers, the record and the audit need no more.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets.model import Model
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest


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
    @abstractmethod
    def falls_back(self) -> bool:
        """Whether there is too little to train on, so that a plain rule stands in for the model."""

    @abstractmethod
    def rows_key(self, rows: FeatureRows) -> tuple[object, ...]:
        """Return what the forecasts of these rows depend on, beside the fitted model."""

    @abstractmethod
    def fit(self) -> Model:
        """Fit the model."""

    def forecast(self, model: Model, horizon: int, rows: FeatureRows) -> np.ndarray:
        """Return a forecast for each row, in the columns of the target's kind."""
        return model.predict(rows)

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
        return digest(self.spec.key, self.horizon, *self.spec.rows_key(self.rows))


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
