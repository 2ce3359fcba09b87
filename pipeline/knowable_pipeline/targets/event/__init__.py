"""The kind of target `event`: the outcome is 0 or 1, and the forecast is its probability."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from typing_extensions import override

from knowable_pipeline.charts import Chart
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.targets.event import charts
from knowable_pipeline.targets.event.models import (
    CalibratedModel,
    Classifier,
    ConstantRate,
    fit_calibration_curve,
)
from knowable_pipeline.targets.event.scores import count_episodes, probability_scores
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.model import Average, Learner, Model
from knowable_pipeline.targets.scores import AveragePrecision, Score, log_losses, probabilities, squared_errors
from knowable_pipeline.targets.training_set import TrainingSet
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.errors import InputError

# For calibration, the training origins are cut into this many blocks. Each but the first is forecast.
CALIBRATION_BLOCKS = 5


class Event(TargetKind):
    """An event. It is forecast by a classifier, and scored by the Brier score against its rate in training."""

    name = "event"
    is_binary = True
    outcome_type = "int64"
    over_periods = np.maximum
    columns = ["probability"]
    scores = [
        Score("brier", "Brier score", squared_errors),
        Score("log_loss", "log loss", log_losses),
        AveragePrecision("average_precision", "average precision", probabilities),
    ]
    second_score = "roc_auc"
    baseline_names = ("baseline",)
    # Wins say little of a rare event, which most origins lack.
    allows_sign_test = False
    # With fewer episodes than this, an interval mostly has no bound, and a test almost no power.
    least_episodes = 10

    steps_fallback_reason = "one class in training"
    validation_fallback_note = (
        "`fallbacks` counts the rows forecast by the smoothed base rate, since training held one class only."
    )
    within_benchmark_note = "Its forecast is for the last period alone."

    @property
    @override
    def headline_metrics(self) -> tuple[str, ...]:
        scores = dict.fromkeys([self.score_name, f"baseline_{self.score_name}", "brier", "log_loss"])
        return "n", "events", *scores, "roc_auc", "average_precision", "accuracy", "mcc", "tn", "fp", "fn", "tp"

    @property
    @override
    def labels_any_period(self) -> bool:
        return self.target.within

    @override
    def invalid_outcomes(self, values: np.ndarray) -> np.ndarray:
        return ~np.isin(values, (0, 1)) & ~np.isnan(values)

    @override
    def describe_invalid_outcome(self, series: str, value: str) -> str:
        return (
            f"The target must be 0 or 1, but {series} is {value}. Correct it, use a comparison such as "
            f"`expression: {series} > 0`, or forecast it with `kind: number`."
        )

    @override
    def check_last_step(self, name: str, step: object, is_fitted: bool) -> None:
        # Some classifiers only say that they give probabilities once they are fitted.
        if is_fitted and not hasattr(step, "predict_proba"):
            raise InputError(
                f"its last step, {name}, gives no probabilities. End with a classifier that has predict_proba."
            )

    @override
    def fit(self, recipe: Recipe, training: TrainingSet, learn: Learner) -> Model:
        training = self.usable_part(recipe, training)
        if self.falls_back(training):
            return ConstantRate(_smoothed_rate(training.outcomes))
        if recipe.calibrate:
            return self._fit_calibrated(recipe, training, learn)
        if recipe.members:
            return Average({member.name: self.fit(member, training, learn) for member in recipe.members})
        return Classifier(learn(recipe, training))

    def _fit_calibrated(self, recipe: Recipe, training: TrainingSet, learn: Learner) -> Model:
        """Fit a candidate, and a calibration curve for it.

        The curve is fitted to forecasts of each later block of origins, made from the rows whose periods had ended.
        """
        uncalibrated = replace(recipe, calibrate=None)
        origins = np.unique(training.rows.origins)
        bounds = np.linspace(0, len(origins), CALIBRATION_BLOCKS + 1).astype(int)
        forecasts = [np.zeros((0, 1))]
        outcomes = [np.zeros(0)]
        for block in filter(len, np.split(origins, bounds[1:-1])[1:]):
            earlier = training.before(block[0] - max(training.horizon, 0))
            later = training.during(block)
            if not self.falls_back(earlier):
                forecasts.append(self.fit(uncalibrated, earlier, learn).predict(later.rows))
                outcomes.append(later.outcomes)
        model = self.fit(uncalibrated, training, learn)
        raw = np.concatenate(forecasts)
        all_outcomes = np.concatenate(outcomes)
        if len(np.unique(all_outcomes)) < 2:
            return model
        return CalibratedModel(model, fit_calibration_curve(str(recipe.calibrate), raw, all_outcomes))

    @override
    def falls_back(self, training: TrainingSet) -> bool:
        return training.outcomes.sum() in (0, len(training))

    @override
    def baseline(self, name: str, recipe: Recipe, training: TrainingSet) -> Model:
        return ConstantRate(float(training.outcomes.mean()) if len(training) else _smoothed_rate(training.outcomes))

    @override
    def check_forecasts(self, forecasts: np.ndarray) -> None:
        if not ((forecasts >= 0) & (forecasts <= 1)).all():
            raise InputError("it gave a probability that is not between 0 and 1.")

    @override
    def other_metrics(self, rows: pd.DataFrame) -> dict[str, float]:
        return probability_scores(rows["outcome"].to_numpy(int), rows["probability"].to_numpy(float))

    @override
    def is_enough_to_test(self, rows: pd.DataFrame) -> bool:
        return super().is_enough_to_test(rows) and count_episodes(rows) >= self.least_episodes

    @override
    def scarce_evidence(self, metrics: Mapping[str, float], period: str) -> tuple[float, str]:
        if metrics["episodes"] < self.least_episodes:
            return metrics["episodes"], "episode"
        return super().scarce_evidence(metrics, period)

    @override
    def benchmark_steps(self, steps: np.ndarray, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Probabilities cannot be added up, so that of the last period counts.
        return steps.max(axis=0, keepdims=True), is_counted[:1]

    @override
    def check_benchmark(self, name: str, forecasts: pd.DataFrame) -> None:
        wrong = forecasts[~forecasts[self.point].between(0, 1)]
        if len(wrong):
            raise InputError(
                f"Benchmark {name!r} is {wrong[self.point].iloc[0]:g} at origin {wrong['origin'].iloc[0]}, which is "
                "not a probability. Divide a percentage by 100."
            )

    @override
    def happened(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes == 1

    @override
    def event_probabilities(self, forecasts: np.ndarray) -> np.ndarray:
        return forecasts[:, 0]

    @override
    def format_point(self, point: float) -> str:
        return f"{point:.1%}"

    @override
    def within_phrase(self, unit: str) -> str:
        return f"any {unit}"

    @override
    def drawn_outcomes(self, rows: pd.DataFrame, read_releases: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        return charts.shaded_periods(rows)

    @override
    def path_chart(self, rows: pd.DataFrame, title: str, threshold: float, cadence: Cadence) -> Chart:
        return charts.path_chart(self, rows, title, threshold, cadence)

    @override
    def quality_charts(self, by_horizon: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
        return charts.quality_charts(by_horizon)


def _smoothed_rate(outcomes: np.ndarray) -> float:
    """Return the rate of the event, with half an event added so that it is never 0 or 1."""
    return float((outcomes.sum() + 0.5) / (len(outcomes) + 1))
