"""The fitted models that forecast an event."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy
from typing_extensions import override

from knowable_pipeline.targets.kind import Estimator, Model, indented
from knowable_pipeline.targets.training_set import FeatureRows

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline


@dataclass(frozen=True)
class ConstantRate(Model):
    """The same probability for every row: the baseline, and the fallback where training holds one class only."""

    probability: float

    @override
    def predict(self, rows: FeatureRows) -> np.ndarray:
        return np.full((len(rows), 1), self.probability)

    @override
    def describe(self) -> list[str]:
        return ["The training set holds one class only, so the forecast is its smoothed rate."]


@dataclass(frozen=True)
class Classifier(Model):
    """A classifier's probability of the class 1."""

    estimator: Estimator
    is_plain_pipeline = True

    @override
    def pipelines(self) -> "list[Pipeline | None]":
        return [self.estimator.pipeline]

    @override
    def predict(self, rows: FeatureRows) -> np.ndarray:
        classes = list(getattr(self.estimator.pipeline, "classes_", (0, 1)))
        return self.estimator.call("predict_proba", rows)[:, [classes.index(1)]]

    @override
    def describe(self) -> list[str]:
        return self.estimator.describe()


@dataclass(frozen=True)
class CalibratedModel(Model):
    """Another model's probabilities, passed through a calibration curve."""

    model: Model
    # A logistic regression on the log odds, or an isotonic regression on the probability.
    curve: "BaseEstimator"

    @override
    def pipelines(self) -> "list[Pipeline | None]":
        return self.model.pipelines()

    @override
    def predict(self, rows: FeatureRows) -> np.ndarray:
        raw = self.model.predict(rows)
        if hasattr(self.curve, "predict_proba"):
            return self.curve.predict_proba(log_odds(raw))[:, 1:]
        return self.curve.predict(raw)[:, None]

    @override
    def describe(self) -> list[str]:
        return [
            f"Calibrated by {type(self.curve).__name__} on earlier rows, from:",
            *indented(self.model.describe()),
        ]


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Return the log odds of probabilities, kept finite at 0 and 1."""
    return scipy.special.logit(np.clip(probabilities, 1e-6, 1 - 1e-6))
