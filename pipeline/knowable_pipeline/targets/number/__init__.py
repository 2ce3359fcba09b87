"""The kind of target `number`: the forecast is a value, with quantiles if the study asks for them."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from typing_extensions import override

from knowable_pipeline.charts import Chart
from knowable_pipeline.study.candidates import Learns, Recipe
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.model import Average, Estimator, Learner, Model
from knowable_pipeline.targets.number import charts
from knowable_pipeline.targets.number.models import WIDTH_LEVELS, ConstantEstimator, FirstUsable, Regressor
from knowable_pipeline.targets.number.ranges import LEAST_TRAINING_ORIGINS, fit_spreads, forward_blocks
from knowable_pipeline.targets.number.scale import Scale
from knowable_pipeline.targets.number.scores import (
    USUAL_RANGES,
    central_ranges,
    chance_above,
    interval_scores,
    is_covered,
    range_scores,
    value_scores,
)
from knowable_pipeline.targets.scores import (
    Score,
    ShareOfOutcomes,
    absolute_errors,
    outcomes_of,
    scaled_errors,
    squared_errors,
)
from knowable_pipeline.targets.training_set import FeatureRows, TrainingSet
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.errors import InputError

MOST_RANGES_REPORTED = 3
# These steps' quantiles are corrected by their earlier errors. Other steps that give quantiles are taken at their word.
CORRECTED_STEPS = ("knowable.QuantileForest", "knowable.LocationScale")
NO_LABELLED_ROW = (
    "it has no labelled row to train on. Move `start` earlier or the first fold later, and check any `weight`."
)
TOO_FEW_ORIGINS = (
    "there are too few origins to test its ranges at any level, so they are those of no change, widened. "
    "Move `start` earlier or the first fold later, and lengthen any `window`."
)


class Number(TargetKind):
    """A number. It is forecast by a regressor, and scored by RMSE or, with quantiles, the weighted interval score."""

    name = "number"
    is_binary = False
    outcome_type = "float64"
    over_periods = np.add
    second_score = "mae"
    baseline_names = ("mean", "no_change")
    allows_sign_test = True

    steps_fallback_reason = "the baseline, since `learns` cannot scale this row"
    validation_fallback_note = None
    within_benchmark_note = "Its forecasts for each period are added up."

    @property
    def levels(self) -> np.ndarray:
        """The levels of its quantiles, which may be none."""
        return np.array(self.target.quantiles)

    @property
    @override
    def columns(self) -> list[str]:
        return ["value", *(f"q{level:g}" for level in self.levels)]

    @property
    def central_ranges(self) -> list[float]:
        """The central ranges that its levels bound, in percent, narrowest first."""
        return sorted(central_ranges(self.levels))

    @property
    @override
    def reported_ranges(self) -> list[float]:
        ranges = self.central_ranges
        if len(ranges) <= MOST_RANGES_REPORTED:
            return ranges
        widest = 95 if 95 in ranges else ranges[-1]
        return [percent for percent in ranges if percent in (*USUAL_RANGES, widest)]

    @property
    @override
    def scores(self) -> list[Score]:
        of_quantiles = [Score("wis", "weighted interval score", self._interval_scores)] if self.target.quantiles else []
        return [
            *of_quantiles,
            Score("rmse", "root mean squared error", squared_errors, power=0.5),
            Score("mae", "mean absolute error", absolute_errors),
            ShareOfOutcomes("wape", "weighted absolute percentage error", absolute_errors),
            Score("mase", "mean absolute scaled error", scaled_errors),
        ]

    def _interval_scores(self, forecasts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
        return interval_scores(forecasts[:, 1:], self.levels, outcomes_of(rows))

    @property
    @override
    def headline_metrics(self) -> tuple[str, ...]:
        metrics = ["n", self.score_name, f"baseline_{self.score_name}", "mae", "bias"]
        if self.target.quantiles:
            metrics += ["rmse", *(f"coverage_{percent:g}" for percent in self.reported_ranges)]
        return tuple(dict.fromkeys(metrics))

    @override
    def invalid_outcomes(self, values: np.ndarray) -> np.ndarray:
        return np.isinf(values)

    @override
    def describe_invalid_outcome(self, series: str, value: str) -> str:
        return f"The target must be finite, but {series} is {value}. Correct it."

    @override
    def check_last_step(self, name: str, step: object, is_fitted: bool) -> None:
        if hasattr(step, "predict_proba") or _is_classifier(step) or not hasattr(step, "predict"):
            raise InputError(f"its last step, {name}, is no regressor. A number needs one, such as Ridge.")

    @override
    def can_forecast(self, recipe: Recipe, rows: FeatureRows, horizon: int) -> np.ndarray:
        scales = (Scale(leaf.learns, self.target, horizon) for leaf in recipe.leaves)
        return np.logical_and.reduce([scale.can_use(rows) for scale in scales])

    @override
    def fit(self, recipe: Recipe, training: TrainingSet, learn: Learner) -> Model:
        if recipe.members:
            training = training.newest(recipe.window)
            return Average({member.name: self.fit(member, training, learn) for member in recipe.members})
        scale = Scale(recipe.learns, self.target, training.horizon)
        training = self.usable_part(recipe, training)
        if not len(training):
            raise InputError(NO_LABELLED_ROW)
        training = replace(training, outcomes=scale.transform(training.rows, training.outcomes))
        return self._fit_regressor(recipe, training, scale, learn)

    def _fit_regressor(self, recipe: Recipe, training: TrainingSet, scale: Scale, learn: Learner) -> Regressor:
        """Fit a candidate's estimators to outcomes that are already on its scale."""
        setting = recipe.quantile_setting or recipe.quantile_list_setting
        is_corrected = bool(self.target.quantiles and setting and recipe.steps[-1][0] in CORRECTED_STEPS)
        levels = np.union1d(self.levels, [0.5, *(WIDTH_LEVELS if is_corrected else [])])
        columns = np.searchsorted(levels, [0.5, *self.levels])
        if recipe.quantile_setting and not is_corrected:
            recipes = [recipe.with_setting(recipe.quantile_setting, level) for level in levels.tolist()]
        elif setting:
            recipes = [recipe.with_setting(setting, levels.tolist())]
        else:
            recipes = [recipe]
        model = Regressor([learn(one, training) for one in recipes], scale, levels, columns, training.minimum)
        if is_corrected or (self.target.quantiles and not setting):
            return _add_spread(model, training, partial(learn, recipes[0]))
        return model

    @override
    def baseline(self, name: str, recipe: Recipe, training: TrainingSet) -> Model:
        # It is on the candidate's scale. A row that this cannot take gets no change, or else the mean, unscaled.
        lead = recipe.leaves[0]
        changes = [False] if name == "mean" else [True, False]
        on_its_scale = [Learns(per=lead.learns.per, power=lead.learns.power, change=change) for change in changes]
        unscaled = [Learns(change=True), Learns()]

        def fit_constant(learns: Learns) -> Model:
            plain = Recipe(name, training=lead.training, learns=learns)
            return self.fit(plain, training, _learn_constant)

        scales = [Scale(learns, self.target, training.horizon) for learns in on_its_scale + unscaled]
        training_rows = training.for_modes([lead.training]).rows
        usable = [scale for scale in scales if scale.learns == Learns() or scale.can_use(training_rows).any()]
        return FirstUsable([(scale, cache(partial(fit_constant, scale.learns))) for scale in usable])

    @override
    def check_forecasts(self, forecasts: np.ndarray) -> None:
        if not np.isfinite(forecasts).all():
            raise InputError("it gave a forecast that is infinite or no number. Check its settings, and `learns`.")

    @override
    def ranges_around(
        self, values: np.ndarray, rows: FeatureRows, tested: TrainingSet, earlier: np.ndarray, training: TrainingSet
    ) -> np.ndarray:
        scale = Scale(Learns(), self.target, training.horizon)
        has_value = ~np.isnan(earlier)
        tested = tested.pick(has_value)
        earlier = earlier[has_value]
        are_out_of_sample = len(np.unique(tested.rows.origins)) >= LEAST_TRAINING_ORIGINS
        if not are_out_of_sample:
            if not len(training):
                raise InputError(NO_LABELLED_ROW)
            warnings.warn(TOO_FEW_ORIGINS, stacklevel=1)
            tested = training
            earlier = np.nan_to_num(scale.no_change(training.rows), nan=training.outcomes.mean())
        model = Regressor([], scale, self.levels, np.arange(len(self.levels)), training.minimum)
        _, predictors = model.error_predictors(tested.rows, earlier[:, None])
        spread = fit_spreads(tested.outcomes - earlier, tested.rows.origins, predictors, self.levels, are_out_of_sample)
        _, predictors = model.error_predictors(rows, values[:, None])
        return np.sort(values[:, None] + spread.offsets(predictors), axis=1)

    @override
    def other_metrics(self, rows: pd.DataFrame) -> dict[str, float]:
        outcomes = rows["outcome"].to_numpy(float)
        forecasts = rows[self.columns].to_numpy(float)
        metrics = value_scores(forecasts[:, 0], outcomes)
        if self.target.quantiles:
            metrics |= range_scores(forecasts[:, 1:], self.levels, outcomes)
        return metrics

    @override
    def is_covered(self, forecasts: np.ndarray, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        covered = is_covered(forecasts[:, 1:], self.levels, outcomes)
        return {f"coverage_{percent:g}": is_inside for percent, is_inside in covered.items()}

    @override
    def check_benchmark(self, name: str, forecasts: pd.DataFrame) -> None:
        pass  # any number will do

    @property
    @override
    def has_events(self) -> bool:
        return self.alerts.above is not None or self.alerts.below is not None

    @override
    def happened(self, outcomes: np.ndarray) -> np.ndarray:
        if self.alerts.above is not None:
            return outcomes > self.alerts.above
        return outcomes < self.alerts.below

    @override
    def event_probabilities(self, forecasts: np.ndarray) -> np.ndarray:
        if len(self.levels) < 2:
            return self.happened(forecasts[:, 0]).astype(float)
        if self.alerts.above is not None:
            return chance_above(forecasts[:, 1:], self.levels, self.alerts.above)
        # The chance of being below a level is that of the negated number being above the negated level.
        return chance_above(-forecasts[:, :0:-1], 1 - self.levels[::-1], -float(self.alerts.below or 0))

    @override
    def format_point(self, point: float) -> str:
        return f"{point:,.0f}" if abs(point) >= 1000 else f"{point:.4g}"

    @override
    def within_phrase(self, unit: str) -> str:
        return f"all {unit}s"

    @property
    @override
    def drawn_ranges(self) -> dict[str, list[str]]:
        ranges = {}
        for bounds in (self.brief_columns[1:], ["q0.25", "q0.75"]):
            if len(set(bounds) & set(self.columns)) == 2:
                low, high = (float(column.removeprefix("q")) for column in bounds)
                ranges[f"{100 * (high - low):.4g}% range"] = bounds
        return ranges

    @property
    @override
    def continues_its_series(self) -> bool:
        return not self.target.within

    @property
    @override
    def extra_csv_columns(self) -> list[str]:
        releases = ["first_published", "now_known"]
        return [*releases, "chance"] if self.has_events else releases

    @override
    def drawn_outcomes(self, rows: pd.DataFrame, read_releases: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        return read_releases()

    @override
    def path_chart(self, rows: pd.DataFrame, title: str, threshold: float, cadence: Cadence) -> Chart:
        return charts.path_chart(self, rows, title, cadence)

    @override
    def quality_charts(self, by_horizon: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
        return charts.quality_charts(self, by_horizon)


def _learn_constant(recipe: Recipe, training: TrainingSet) -> ConstantEstimator:
    """Fit a baseline's estimator: no change where the scale is one of changes, and otherwise the mean."""
    return ConstantEstimator(0 if recipe.learns.change else training.outcomes.mean())


def _add_spread(model: Regressor, training: TrainingSet, fit: Callable[[TrainingSet], Estimator]) -> Regressor:
    """Add ranges from the errors of forecasting each later block from the labels known when it began."""
    blocks = list(forward_blocks(training))
    are_out_of_sample = sum(len(np.unique(later.rows.origins)) for _, later in blocks) >= LEAST_TRAINING_ORIGINS
    if are_out_of_sample:
        tested = training.between(blocks[0][1].rows.origins[0], training.rows.origins[-1])
        learnt = [_predict(fit(earlier), later.rows) for earlier, later in blocks]
    else:
        if not isinstance(model.median_estimator, ConstantEstimator):
            warnings.warn(TOO_FEW_ORIGINS, stacklevel=1)
        tested = training
        learnt = [np.nan_to_num(model.scale.no_change(training.rows), nan=training.outcomes.mean())[:, None]]
    medians, predictors = model.error_predictors(tested.rows, np.concatenate(learnt))
    errors = tested.outcomes - medians
    if not are_out_of_sample:
        # The range is put around the model's forecast, which may miss an entity that never changes.
        in_sample, _ = model.error_predictors(tested.rows, _predict(model.median_estimator, tested.rows))
        errors = np.copysign(np.maximum(np.abs(errors), np.abs(tested.outcomes - in_sample)), errors)
    spread = fit_spreads(errors, tested.rows.origins, predictors, model.levels, are_out_of_sample)
    return replace(model, spread=spread)


def _predict(estimator: Estimator, rows: FeatureRows) -> np.ndarray:
    """Return an estimator's predictions as an array by row and level."""
    return estimator.call("predict", rows).reshape(len(rows), -1)


def _is_classifier(step: object) -> bool:
    return hasattr(step, "__sklearn_tags__") and step.__sklearn_tags__().estimator_type == "classifier"
