"""Predict one column from others, on rows that the model has not seen. Most diagnostics come down to this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode

import numpy as np

from knowable_pipeline.diagnostics.data.columns import Column, DesignMatrix
from knowable_pipeline.diagnostics.data.row_index import EPSILON, RowIndex
from knowable_pipeline.diagnostics.diagnosis import ALPHA, MIN_ROWS, CannotRun, DiagnosticOptions
from knowable_pipeline.diagnostics.models.folds import (
    RowFold,
    fold_boundaries,
    gap_length,
    make_folds,
    stratified_folds,
)
from knowable_pipeline.diagnostics.models.learners import LEARNERS, LearnerFit
from knowable_pipeline.diagnostics.statistics.significance import (
    CROSS_VALIDATION_VARIANCE,
    innovations,
    prediction_p_value,
)
from knowable_pipeline.targets.event.scores import roc_auc

QUICK_MODELS = ("linear", "polynomial", "stumps")
# A more flexible model must cut the squared error to this share before it is preferred.
CLEAR_GAIN = 0.92
MAX_DRIVERS = 6
# The shares of importance above which a predictor leads, and below which it is minor.
LEADING_SHARE = 0.3
MINOR_SHARE = 0.02


@dataclass(frozen=True)
class OutOfFoldPrediction:
    """One model's out-of-fold predictions of a column, and their scores."""

    model: str
    predictors: DesignMatrix
    folds: list[RowFold]
    fits: list[LearnerFit]
    categorical: bool
    # These four hold the tested rows, in the table's order. A prediction is the training mean plus the `lift`.
    index: RowIndex
    truth: np.ndarray
    training_mean: np.ndarray
    lift: np.ndarray
    # Which of an ensemble's sizes made the predictions.
    stage: int
    models_tried: int = 1

    @property
    def errors(self) -> np.ndarray:
        """The truth less the predictions, which are kept within its range."""
        predicted = np.clip(self.training_mean + self.lift, self.truth.min(axis=0), self.truth.max(axis=0))
        return self.truth - predicted

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return float(np.sqrt((self.errors**2).sum(axis=1).mean()))

    @property
    def skill(self) -> float:
        """The share of the training mean's squared error that the model removes."""
        return float(1 - (self.errors**2).sum() / (((self.truth - self.training_mean) ** 2).sum() + EPSILON))

    @property
    def auc(self) -> float:
        """The ROC AUC of each class against the rest, averaged by the classes' sizes."""
        classes = self._varying_outcomes
        if not classes:
            return np.nan
        # Without the training mean, which is lowest in just the folds that hold most of a class.
        areas = [roc_auc(self.truth[:, column] == 1, self.lift[:, column].round(9)) for column in classes]
        return float(np.average(areas, weights=self.truth[:, classes].sum(axis=0)))

    @property
    def score(self) -> float:
        """The ROC AUC for categories, and the RMSE for numbers."""
        return self.auc if self.categorical else self.rmse

    @property
    def innovation_rmse(self) -> float:
        """The error in what the column's own past did not predict, as a share of that."""
        truth, errors, _ = innovations(self.truth[:, 0], self.errors[:, :1], self.index, fold_boundaries(self.folds))
        return float(errors.std() / (truth.std() + EPSILON))

    @property
    def tree_count(self) -> int | None:
        """The number of trees, if the model is an ensemble."""
        counts = self.fits[0].tree_counts
        return counts[self.stage] if counts else None

    @property
    def manner(self) -> str:
        """The shape that most folds' models found, such as `linear` or `product`."""
        return mode(fit.manner for fit in self.fits)

    def p_value(self) -> float:
        """Test whether the predictions follow the truth, allowing for the number of models tried."""
        return min(1.0, self.models_tried * self._p_value_of(self.truth, self.lift))

    def drivers(self) -> list[str]:
        """Name the important predictors without which the predictions are significantly worse."""
        importance = sum(fit.importance / (fit.importance.sum() + EPSILON) for fit in self.fits)
        names, positions = np.unique(self.predictors.names, return_inverse=True)
        shares = np.bincount(positions, importance) / len(self.fits)
        alpha = ALPHA / max(len(names), 10)
        found = []
        for position in np.argsort(-shares)[:MAX_DRIVERS]:
            if shares[position] < 0.001:
                break
            muted = self.predictors.values * (self.predictors.names != names[position])
            lift_without = _predict_test_rows(self.fits, self.folds, muted)[self.stage]
            added_error = replace(self, lift=lift_without).rmse ** 2 - self.rmse**2
            # A minor predictor counts only if much hangs on it, as on the small term of an identity.
            needed_share = 0.02 if shares[position] >= MINOR_SHARE else 0.5
            is_needed = added_error >= needed_share * self.rmse**2
            if is_needed and self._p_value_of(self.truth - lift_without, self.lift - lift_without) < alpha:
                found.append(str(names[position]))
        # Among near twins, each fold may lean on another, and then none passes alone.
        return found or [str(name) for name in names[shares > LEADING_SHARE]]

    @property
    def _varying_outcomes(self) -> list[int]:
        """The columns of the truth that are not constant in the tested rows."""
        return [column for column, values in enumerate(self.truth.T) if values.min() < values.max()]

    def _p_value_of(self, truth: np.ndarray, lift: np.ndarray) -> float:
        variance_factor = CROSS_VALIDATION_VARIANCE if len(self.folds) > 1 else 1.0
        boundaries = fold_boundaries(self.folds) if self.index.ordered else []
        columns = self._varying_outcomes
        return prediction_p_value(truth[:, columns], lift[:, columns], self.index, boundaries, variance_factor)


def predict_column(
    column: Column,
    predictors: DesignMatrix,
    index: RowIndex,
    options: DiagnosticOptions,
    models: Sequence[str] = QUICK_MODELS,
    split: int | None = None,
) -> OutOfFoldPrediction:
    """Cross-validate each model, and return the predictions of the first that no later one clearly beats."""
    rows = np.flatnonzero(column.known)
    if len(rows) < MIN_ROWS:
        raise CannotRun("too few values")
    if not column.varies:
        raise CannotRun("constant in the rows used")
    if not len(predictors.names):
        raise CannotRun("no other column to predict from")
    y = column.encoded[rows]
    predictors = predictors.take(rows)
    index = index.take(rows)
    if options.one_split:
        training_count = None if split is None else int((rows < split).sum())
        folds = [_holdout_fold(y, index, options, training_count)]
    elif column.categories and not index.ordered:
        folds = stratified_folds(column.values[rows], options.folds, options.new_rng())
    else:
        folds = make_folds(y, index, options.folds, options.new_rng())
    best, *others = [_cross_validate(model, predictors, y, folds, index, bool(column.categories)) for model in models]
    for other in others:
        if other.rmse**2 < CLEAR_GAIN * best.rmse**2 - 1e-3 * y.var(axis=0).sum():
            best = other
    return replace(best, models_tried=len(models))


def _holdout_fold(y: np.ndarray, index: RowIndex, options: DiagnosticOptions, split: int | None) -> RowFold:
    """Return the one fold that tests the rows from `split` on, or else a quarter of the rows."""
    if split is None and not index.ordered:
        strata = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0]
        return stratified_folds(strata, 4, options.new_rng())[0]
    first_test = index.last_quarter_start if split is None else split
    gap = gap_length(y, index, options.folds) if index.ordered else 0
    training_count = int(index.origins.searchsorted(index.origin_starts.searchsorted(first_test) - gap))
    if min(training_count, len(y) - first_test) < 5:
        raise CannotRun("too few values on one side of the split")
    return RowFold(np.arange(training_count), np.arange(first_test, len(y)))


def _cross_validate(
    model: str, predictors: DesignMatrix, y: np.ndarray, folds: list[RowFold], index: RowIndex, categorical: bool
) -> OutOfFoldPrediction:
    """Fit a model in each fold. For an ensemble, return the predictions of its best number of trees."""
    fits = []
    training_mean = np.empty_like(y)
    for train, test in folds:
        mean = y[train].mean(axis=0)
        training_mean[test] = mean
        fits.append(LEARNERS[model](predictors.values[train], y[train] - mean))
    tested = np.sort(np.concatenate([fold.test for fold in folds]))
    index = index.take(tested)
    stages = [
        OutOfFoldPrediction(
            model, predictors, folds, fits, categorical, index, y[tested], training_mean[tested], lift, stage
        )
        for stage, lift in enumerate(_predict_test_rows(fits, folds, predictors.values))
    ]
    if categorical:
        return min(stages, key=lambda stage: (-np.nan_to_num(stage.auc), stage.rmse))
    return min(stages, key=lambda stage: stage.rmse)


def _predict_test_rows(fits: list[LearnerFit], folds: list[RowFold], x: np.ndarray) -> np.ndarray:
    """Return each fold's predictions for its own test rows, in the table's order."""
    pieces = [fit.predict(x[fold.test]) for fit, fold in zip(fits, folds, strict=True)]
    tested = np.concatenate([fold.test for fold in folds])
    return np.concatenate(pieces, axis=1)[:, np.argsort(tested)]
