"""An event: the outcome is 0 or 1, and the forecast is its probability."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy

from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.targets import event_charts
from knowable_pipeline.targets.event_scores import LEAST_EPISODES, count_episodes, probability_scores
from knowable_pipeline.targets.kind import Average, Estimator, Learner, Model, TargetKind, indented
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.errors import InputError

CALIBRATION_BLOCKS = 5


@dataclass(frozen=True)
class Constant(Model):
    probability: float

    def predict(self, rows: FeatureRows) -> np.ndarray:
        return np.full((len(rows), 1), self.probability)

    def describe(self) -> list[str]:
        return ["The training set holds one class only, so the forecast is its smoothed rate."]


@dataclass(frozen=True)
class Classifier(Model):
    estimator: Estimator
    is_its_pipeline = True

    def pipelines(self) -> list[Any]:
        return [self.estimator.pipeline]

    def predict(self, rows: FeatureRows) -> np.ndarray:
        classes = list(getattr(self.estimator.pipeline, "classes_", (0, 1)))
        return self.estimator.call("predict_proba", rows)[:, [classes.index(1)]]

    def describe(self) -> list[str]:
        return self.estimator.describe()


@dataclass(frozen=True)
class Calibrated(Model):
    model: Model
    curve: Any

    def pipelines(self) -> list[Any]:
        return self.model.pipelines()

    def predict(self, rows: FeatureRows) -> np.ndarray:
        raw = self.model.predict(rows)
        if hasattr(self.curve, "predict_proba"):
            return self.curve.predict_proba(_log_odds(raw))[:, 1:]
        return self.curve.predict(raw)[:, None]

    def describe(self) -> list[str]:
        return [f"Calibrated by {type(self.curve).__name__} on earlier rows, from:", *indented(self.model.describe())]


class Event(TargetKind):
    name = "event"
    is_binary = True
    charts: ClassVar = event_charts
    outcome_type = "int64"
    over_periods = np.maximum
    joining_forecasts = "Its forecast is for the last period alone."
    columns = ["probability"]
    score_name = "brier"
    score_title = "Brier score"
    second_score = "roc_auc"
    fallback_reason = "one class in training"
    baseline_names = ("baseline",)
    headline_metrics = (
        *("n", "events", "brier", "baseline_brier", "log_loss", "roc_auc", "average_precision"),
        *("accuracy", "mcc", "tn", "fp", "fn", "tp"),
    )

    def in_words(self, point: float) -> str:
        return f"{point:.1%}"

    def wrong_outcomes(self, values: np.ndarray) -> np.ndarray:
        return ~np.isin(values, (0, 1)) & ~np.isnan(values)

    def check_last_step(self, name: str, step: Any, is_fitted: bool) -> None:
        # Some classifiers only say that they give probabilities once they are fitted.
        if is_fitted and not hasattr(step, "predict_proba"):
            raise InputError(
                f"its last step, {name}, gives no probabilities. End with a classifier that has predict_proba."
            )

    def fit(self, recipe: Recipe, training: TrainingSet, learn: Learner) -> Model:
        training = training.of(recipe.ways).newest(recipe.window)
        if self.falls_back(training):
            return Constant(_smoothed_rate(training.outcomes))
        if recipe.calibrate:
            return self._calibrated(recipe, training, learn)
        if recipe.members:
            return Average({member.name: self.fit(member, training, learn) for member in recipe.members})
        return Classifier(learn(recipe, training))

    def _calibrated(self, recipe: Recipe, training: TrainingSet, learn: Learner) -> Model:
        """The curve is fitted to forecasts of each later block, made from the rows whose periods had ended."""
        plain = replace(recipe, calibrate=None)
        origins = np.unique(training.rows.origins)
        bounds = np.linspace(0, len(origins), CALIBRATION_BLOCKS + 1).astype(int)
        forecasts = [np.zeros((0, 1))]
        outcomes = [np.zeros(0)]
        for block in filter(len, np.split(origins, bounds[1:-1])[1:]):
            earlier = training.before(block[0] - max(training.horizon, 0))
            later = training.during(block)
            if not self.falls_back(earlier):
                forecasts.append(self.fit(plain, earlier, learn).predict(later.rows))
                outcomes.append(later.outcomes)
        model = self.fit(plain, training, learn)
        raw = np.concatenate(forecasts)
        seen = np.concatenate(outcomes)
        if len(np.unique(seen)) < 2:
            return model
        return Calibrated(model, _curve(str(recipe.calibrate), raw, seen))

    def falls_back(self, training: TrainingSet) -> bool:
        return training.outcomes.sum() in (0, len(training))

    def baseline(self, name: str, recipe: Recipe, training: TrainingSet) -> Model:
        return Constant(float(training.outcomes.mean()) if len(training) else _smoothed_rate(training.outcomes))

    def check_forecasts(self, forecasts: np.ndarray) -> None:
        if not ((forecasts >= 0) & (forecasts <= 1)).all():
            raise InputError("it gave a probability that is not between 0 and 1.")

    def losses(self, forecasts: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        return (forecasts[:, 0] - outcomes) ** 2

    def scores(self, rows: pd.DataFrame) -> dict[str, float]:
        return probability_scores(rows["outcome"].to_numpy(int), rows["probability"].to_numpy(float))

    def is_enough_to_test(self, rows: pd.DataFrame) -> bool:
        return super().is_enough_to_test(rows) and count_episodes(rows) >= LEAST_EPISODES

    def happened(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes == 1

    def chances(self, forecasts: np.ndarray) -> np.ndarray:
        return forecasts[:, 0]


def _smoothed_rate(outcomes: np.ndarray) -> float:
    return float((outcomes.sum() + 0.5) / (len(outcomes) + 1))


def _curve(method: str, raw: np.ndarray, outcomes: np.ndarray) -> Any:
    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    if method == "isotonic":
        return IsotonicRegression(out_of_bounds="clip").fit(raw, outcomes)
    # Platt's targets, as in scikit-learn, keep the curve finite with no penalty. A row counts partly as each class.
    events = outcomes.sum()
    targets = np.where(outcomes == 1, (events + 1) / (events + 2), 1 / (len(outcomes) - events + 2))
    both = np.vstack([_log_odds(raw)] * 2)
    classes = np.repeat([1, 0], len(raw))
    return LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000).fit(both, classes, np.append(targets, 1 - targets))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return scipy.special.logit(np.clip(probabilities, 1e-6, 1 - 1e-6))
