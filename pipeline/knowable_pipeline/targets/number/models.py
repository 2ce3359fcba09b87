"""The fitted models that forecast a number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import override

from knowable_pipeline.study.candidates import Learns
from knowable_pipeline.targets.model import Estimator, Model, indented
from knowable_pipeline.targets.number.ranges import ErrorPredictors, Spreads
from knowable_pipeline.targets.number.scale import Scale
from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.errors import InputError

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

# The levels of a standard deviation either way, which measure the width of an estimator's own range.
WIDTH_LEVELS = [0.16, 0.84]


@dataclass(frozen=True)
class ConstantEstimator:
    """The estimator of a baseline. It gives one number, on the learnt scale."""

    value: float
    pipeline: None = None

    def call(self, method: str, rows: FeatureRows) -> np.ndarray:
        """Return its number for every row."""
        return np.full(len(rows), self.value)

    def describe(self) -> list[str]:
        """Say what its number is."""
        return [f"Always {self.value:g}."]


@dataclass(frozen=True)
class Regressor(Model):
    """A value and any quantiles, from estimators that were fitted on a `Scale`.

    There is one estimator, which gives a value or all the levels, or there is one for each level. With a `spread`, the
    quantiles come from earlier errors around the median.
    """

    estimators: list[Estimator]
    scale: Scale
    levels: np.ndarray
    # The place in `levels` that each of the kind's columns takes.
    columns: np.ndarray
    minimum: float
    spread: Spreads | None = None

    @property
    @override
    def is_plain_pipeline(self) -> bool:
        return len(self.columns) == 1 and self.scale.learns == Learns()

    @override
    def pipelines(self) -> "list[Pipeline | None]":
        return [estimator.pipeline for estimator in self.estimators]

    @property
    def median_estimator(self) -> Estimator:
        """The estimator that gives the point forecast."""
        return self.estimators[self.columns[0] % len(self.estimators)]

    @override
    def predict(self, rows: FeatureRows) -> np.ndarray:
        learnt = np.column_stack([estimator.call("predict", rows) for estimator in self.estimators])
        if self.spread:
            medians, predictors = self.error_predictors(rows, learnt)
            learnt = medians[:, None] + self.spread.offsets(predictors)
        if learnt.shape[1] != len(self.levels):
            raise InputError(
                f"its last step must predict a column for each of {len(self.levels)} levels, not {learnt.shape[1]}."
            )
        quantiles = self.scale.inverse_transform(rows, np.sort(learnt, axis=1))
        return np.maximum(quantiles[:, self.columns], self.minimum)

    def error_predictors(self, rows: FeatureRows, learnt: np.ndarray) -> tuple[np.ndarray, ErrorPredictors]:
        """Return the medians of an estimator's forecasts, and what they tell of their own errors."""
        medians = learnt[:, 0]
        widths = np.ones(len(learnt))
        if learnt.shape[1] > 1:
            low, medians, high = learnt[:, np.searchsorted(self.levels, [WIDTH_LEVELS[0], 0.5, WIDTH_LEVELS[1]])].T
            widths = high - low
        gaps = np.nan_to_num(self.scale.no_change(rows) - medians)
        return medians, ErrorPredictors(rows.entities, self.scale.newest(rows), widths, gaps)

    @override
    def describe(self) -> list[str]:
        heading = f"It learns {self.scale}"
        if len(self.estimators) > 1:
            heading += ", once for each quantile. For the median"
        elif self.spread:
            heading += ", and takes its ranges from its earlier errors"
        return [f"{heading}:", *indented(self.median_estimator.describe())]


@dataclass(frozen=True)
class FirstUsable(Model):
    """Several models, of which each row takes the first whose scale can use it. Each is fitted when first needed."""

    models: list[tuple[Scale, Callable[[], Model]]]

    @override
    def predict(self, rows: FeatureRows) -> np.ndarray:
        is_left = np.ones(len(rows), bool)
        places = []
        parts = []
        for scale, fit in self.models:
            is_taken = is_left & scale.can_use(rows)
            if is_taken.any():
                places.append(np.flatnonzero(is_taken))
                parts.append(fit().predict(rows.pick(is_taken)))
                is_left &= ~is_taken
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]

    @override
    def describe(self) -> list[str]:
        _, fit = self.models[0]
        return fit().describe()
