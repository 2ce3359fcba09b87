"""The fitted models that forecast an event."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy
from typing_extensions import override

from knowable_pipeline.targets.model import Estimator, Model, indented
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


def fit_calibration_curve(method: str, raw: np.ndarray, outcomes: np.ndarray) -> "BaseEstimator":
    """Fit a calibration curve, `isotonic` or `sigmoid`, to raw probabilities."""
    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    if method == "isotonic":
        return IsotonicRegression(out_of_bounds="clip").fit(raw, outcomes)
    # Platt's targets, as in scikit-learn, keep the curve finite with no penalty. A row counts partly as each class.
    events = outcomes.sum()
    targets = np.where(outcomes == 1, (events + 1) / (events + 2), 1 / (len(outcomes) - events + 2))
    both = np.vstack([log_odds(raw)] * 2)
    classes = np.repeat([1, 0], len(raw))
    curve = LogisticRegression(tol=1e-8, max_iter=1000)
    no_penalty = {"alpha": 0} if "alpha" in curve.get_params() else {"C": np.inf}  # scikit-learn 1.10 renamed it
    return curve.set_params(**no_penalty).fit(both, classes, np.append(targets, 1 - targets))
