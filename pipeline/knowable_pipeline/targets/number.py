"""A number: the forecast is a value, with quantiles if the study asks for them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from knowable_pipeline.study.candidates import Learns, Recipe
from knowable_pipeline.targets import number_charts, number_scores
from knowable_pipeline.targets.kind import Average, Estimator, Learner, Model, TargetKind, indented
from knowable_pipeline.targets.ranges import LEAST_TRAINING_ORIGINS, Spreads, forward_blocks, spreads_of
from knowable_pipeline.targets.scales import Scale
from knowable_pipeline.targets.stretch import ErrorPredictors
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.errors import InputError

# Their quantiles are corrected by their earlier errors. Other steps that give quantiles are taken at their word.
CORRECTED_STEPS = ("knowable.QuantileForest", "knowable.LocationScale")
# The levels of a standard deviation either way, which measure the width of such a step's own range.
WIDTH_LEVELS = [0.16, 0.84]
TOO_FEW_ORIGINS = (
    "there are too few origins to test its ranges at any level, so they are those of no change, widened. "
    "Move `start` earlier or the first fold later, and lengthen any `window`."
)


@dataclass(frozen=True)
class Level:
    """Stands in for a candidate's steps in a baseline: it gives one number, on the learnt scale."""

    value: float
    pipeline: None = None

    def call(self, method: str, rows: FeatureRows) -> np.ndarray:
        return np.full(len(rows), self.value)

    def describe(self) -> list[str]:
        return [f"Always {self.value:g}."]


@dataclass(frozen=True)
class Regressor(Model):
    """One estimator that gives a value or all the levels, or one for each level, with any spread from its errors."""

    estimators: list[Estimator]
    scale: Scale
    levels: np.ndarray
    # The place in `levels` that each of the kind's columns takes.
    columns: np.ndarray
    minimum: float
    spread: Spreads | None = None

    @property
    def is_its_pipeline(self) -> bool:
        return len(self.columns) == 1 and self.scale.learns == Learns()

    def pipelines(self) -> list[Any]:
        return [estimator.pipeline for estimator in self.estimators]

    @property
    def estimator(self) -> Estimator:
        return self.estimators[self.columns[0] % len(self.estimators)]

    def predict(self, rows: FeatureRows) -> np.ndarray:
        learnt = np.column_stack([estimator.call("predict", rows) for estimator in self.estimators])
        if self.spread:
            medians, predictors = self.predictors(rows, learnt)
            learnt = medians[:, None] + self.spread.offsets(predictors)
        if learnt.shape[1] != len(self.levels):
            raise InputError(
                f"its last step must predict a column for each of {len(self.levels)} levels, not {learnt.shape[1]}."
            )
        return np.maximum(self.scale.turned_back(rows, np.sort(learnt, axis=1))[:, self.columns], self.minimum)

    def predictors(self, rows: FeatureRows, learnt: np.ndarray) -> tuple[np.ndarray, ErrorPredictors]:
        """Return the medians of an estimator's forecasts, and what they tell of their own errors."""
        medians = learnt[:, 0]
        widths = np.ones(len(learnt))
        if learnt.shape[1] > 1:
            low, medians, high = learnt[:, np.searchsorted(self.levels, [WIDTH_LEVELS[0], 0.5, WIDTH_LEVELS[1]])].T
            widths = high - low
        gaps = np.nan_to_num(self.scale.no_change(rows) - medians)
        return medians, ErrorPredictors(rows.entities, self.scale.newest(rows), widths, gaps)

    def describe(self) -> list[str]:
        heading = f"It learns {self.scale}"
        if len(self.estimators) > 1:
            heading += ", once for each quantile. For the median"
        elif self.spread:
            heading += ", and takes its ranges from its earlier errors"
        return [f"{heading}:", *indented(self.estimator.describe())]


@dataclass(frozen=True)
class FirstUsable(Model):
    """For each row, the first of these models whose scale can take it. Each is fitted when a row first needs it."""

    models: list[tuple[Scale, Callable[[], Model]]]

    def predict(self, rows: FeatureRows) -> np.ndarray:
        is_left = np.ones(len(rows), bool)
        places = []
        parts = []
        for scale, fitted in self.models:
            if (is_taken := is_left & scale.can_use(rows)).any():
                places.append(np.flatnonzero(is_taken))
                parts.append(fitted().predict(rows.pick(is_taken)))
                is_left &= ~is_taken
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]

    def describe(self) -> list[str]:
        return self.models[0][1]().describe()


class Number(TargetKind):
    name = "number"
    is_binary = False
    charts: ClassVar = number_charts
    outcome_type = "float64"
    over_periods = np.add
    joining_forecasts = "Its forecasts for each period are added up."
    second_score = "mae"
    fallback_reason = "the baseline, since `learns` cannot scale this row"
    baseline_names = ("mean", "no_change")

    @property
    def levels(self) -> np.ndarray:
        return np.array(self.target.quantiles)

    @property
    def columns(self) -> list[str]:
        return ["value", *(f"q{level:g}" for level in self.levels)]

    @property
    def reported_ranges(self) -> list[float]:
        return number_scores.reported_ranges(self.levels)

    @property
    def score_name(self) -> str:
        return "wis" if self.target.quantiles else "rmse"

    @property
    def score_title(self) -> str:
        return "weighted interval score" if self.target.quantiles else "root mean squared error"

    @property
    def headline_metrics(self) -> tuple[str, ...]:
        of_ranges = (
            ("rmse", *(f"coverage_{percent:g}" for percent in self.reported_ranges)) if self.target.quantiles else ()
        )
        return "n", self.score_name, f"baseline_{self.score_name}", "mae", "bias", *of_ranges

    def in_words(self, point: float) -> str:
        return f"{point:,.0f}" if abs(point) >= 1000 else f"{point:.4g}"

    def wrong_outcomes(self, values: np.ndarray) -> np.ndarray:
        return np.isinf(values)

    def check_last_step(self, name: str, step: Any, is_fitted: bool) -> None:
        if hasattr(step, "predict_proba") or _is_classifier(step) or not hasattr(step, "predict"):
            raise InputError(f"its last step, {name}, is no regressor. A number needs one, such as Ridge.")

    def usable(self, recipe: Recipe, rows: FeatureRows, horizon: int) -> np.ndarray:
        scales = (Scale(leaf.learns, self.target, horizon) for leaf in recipe.leaves)
        return np.logical_and.reduce([scale.can_use(rows) for scale in scales])

    def fit(self, recipe: Recipe, training: TrainingSet, learn: Learner) -> Model:
        if recipe.members:
            training = training.newest(recipe.window)
            return Average({member.name: self.fit(member, training, learn) for member in recipe.members})
        scale = Scale(recipe.learns, self.target, training.horizon)
        training = training.of(recipe.ways)
        if not (can_use := scale.can_use(training.rows)).all():
            training = training.pick(can_use)
        training = training.newest(recipe.window)
        if not len(training):
            raise InputError("it has no labelled row to train on. Move `start` earlier, or the first fold later.")
        training = replace(training, outcomes=scale.learnt(training.rows, training.outcomes))
        setting = recipe.quantile_setting or recipe.quantile_list_setting
        is_corrected = bool(self.target.quantiles and setting and recipe.steps[-1][0] in CORRECTED_STEPS)
        levels = np.union1d(self.levels, [0.5, *(WIDTH_LEVELS if is_corrected else [])])
        columns = np.searchsorted(levels, [0.5, *self.levels])
        if recipe.quantile_setting and not is_corrected:
            recipes = [recipe.with_setting(recipe.quantile_setting, level) for level in levels.tolist()]
        else:
            recipes = [recipe.with_setting(setting, levels.tolist()) if setting else recipe]
        model = Regressor([learn(one, training) for one in recipes], scale, levels, columns, training.minimum)
        if is_corrected or (self.target.quantiles and not setting):
            return _with_spread(model, training, partial(learn, recipes[0]))
        return model

    def falls_back(self, training: TrainingSet) -> bool:
        return False

    def baseline(self, name: str, recipe: Recipe, training: TrainingSet) -> Model:
        """It is on the candidate's scale. A row that this cannot take gets no change, or else the mean, unscaled."""
        lead = recipe.leaves[0]
        changes = [False] if name == "mean" else [True, False]
        on_its_scale = [Learns(per=lead.learns.per, power=lead.learns.power, change=change) for change in changes]
        unscaled = [Learns(change=True), Learns()]

        def fitted(learns: Learns) -> Model:
            plain = Recipe(name, training=lead.training, learns=learns)
            return self.fit(plain, training, lambda _, part: Level(0 if learns.change else part.outcomes.mean()))

        scales = (Scale(learns, self.target, training.horizon) for learns in on_its_scale + unscaled)
        trained = training.of([lead.training]).rows
        usable = [scale for scale in scales if scale.learns == Learns() or scale.can_use(trained).any()]
        return FirstUsable([(scale, cache(partial(fitted, scale.learns))) for scale in usable])

    def check_forecasts(self, forecasts: np.ndarray) -> None:
        if not np.isfinite(forecasts).all():
            raise InputError("it gave a forecast that is infinite or no number. Check its settings, and `learns`.")

    def losses(self, forecasts: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        if self.target.quantiles:
            return number_scores.interval_scores(forecasts[:, 1:], self.levels, outcomes)
        return (forecasts[:, 0] - outcomes) ** 2

    def score(self, mean_loss: Any) -> Any:
        return mean_loss if self.target.quantiles else np.sqrt(mean_loss)

    def scores(self, rows: pd.DataFrame) -> dict[str, float]:
        outcomes = rows["outcome"].to_numpy(float)
        forecasts = rows[self.columns].to_numpy(float)
        found = number_scores.value_scores(forecasts[:, 0], outcomes)
        if self.target.quantiles:
            found |= number_scores.range_scores(forecasts[:, 1:], self.levels, outcomes)
        return found

    @property
    def has_events(self) -> bool:
        return self.alerts.above is not None or self.alerts.below is not None

    def happened(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes < self.alerts.below if self.alerts.above is None else outcomes > self.alerts.above

    def chances(self, forecasts: np.ndarray) -> np.ndarray:
        if len(self.levels) < 2:
            return self.happened(forecasts[:, 0]).astype(float)
        if self.alerts.above is not None:
            return number_scores.chance_above(forecasts[:, 1:], self.levels, self.alerts.above)
        return number_scores.chance_above(-forecasts[:, :0:-1], 1 - self.levels[::-1], -float(self.alerts.below or 0))


def _with_spread(model: Regressor, training: TrainingSet, fit: Callable[[TrainingSet], Estimator]) -> Regressor:
    """Add ranges from the errors of forecasting each later block from the labels known when it began."""
    blocks = list(forward_blocks(training))
    are_out_of_sample = sum(len(np.unique(later.rows.origins)) for _, later in blocks) >= LEAST_TRAINING_ORIGINS
    if are_out_of_sample:
        tested = training.between(blocks[0][1].rows.origins[0], training.rows.origins[-1])
        learnt = [_called(fit(earlier), later.rows) for earlier, later in blocks]
    else:
        if not isinstance(model.estimator, Level):
            warnings.warn(TOO_FEW_ORIGINS, stacklevel=1)
        tested = training
        learnt = [np.nan_to_num(model.scale.no_change(training.rows), nan=training.outcomes.mean())[:, None]]
    medians, predictors = model.predictors(tested.rows, np.concatenate(learnt))
    errors = tested.outcomes - medians
    if not are_out_of_sample:
        # The range is put around the model's forecast, which may miss an entity that never changes.
        in_sample, _ = model.predictors(tested.rows, _called(model.estimator, tested.rows))
        errors = np.copysign(np.maximum(np.abs(errors), np.abs(tested.outcomes - in_sample)), errors)
    spread = spreads_of(errors, tested.rows.origins, predictors, model.levels, are_out_of_sample)
    return replace(model, spread=spread)


def _called(estimator: Estimator, rows: FeatureRows) -> np.ndarray:
    return estimator.call("predict", rows).reshape(len(rows), -1)


def _is_classifier(step: Any) -> bool:
    return hasattr(step, "__sklearn_tags__") and step.__sklearn_tags__().estimator_type == "classifier"
