"""The task that most parts substitute: predict one column from others, on rows the model has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode

import numpy as np

from knowable_pipeline.diagnostics.columns import Column, Design
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, LEVEL, CannotRun, DiagnosticOptions
from knowable_pipeline.diagnostics.folds import Fold, dealt, folds_for, gap_for, seams
from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.learners import LEARNERS, Fit
from knowable_pipeline.diagnostics.nulls import follows, innovations
from knowable_pipeline.targets.event_scores import roc_auc

QUICK_MODELS = ("linear", "polynomial", "stumps")
# A more flexible model must cut the squared error to this share before it is preferred.
CLEAR_GAIN = 0.92
MOST_DRIVERS = 6
LEADING_SHARE = 0.3
MINOR_SHARE = 0.02


@dataclass(frozen=True)
class Prediction:
    """One model's out-of-fold predictions. The arrays hold the tested rows, in the table's order."""

    model: str
    predictors: Design
    folds: list[Fold]
    fits: list[Fit]
    layout: Layout
    categorical: bool
    truth: np.ndarray
    # The training mean, and what the model adds to it.
    baseline: np.ndarray
    lift: np.ndarray
    stage: int
    models_tried: int = 1

    @property
    def errors(self) -> np.ndarray:
        predicted = np.clip(self.baseline + self.lift, self.truth.min(axis=0), self.truth.max(axis=0))
        return self.truth - predicted

    @property
    def rmse(self) -> float:
        return float(np.sqrt((self.errors**2).sum(axis=1).mean()))

    @property
    def skill(self) -> float:
        """The share of the training mean's squared error that the model removes."""
        return float(1 - (self.errors**2).sum() / (((self.truth - self.baseline) ** 2).sum() + 1e-12))

    @property
    def auc(self) -> float:
        """Each class against the rest, weighted by its size."""
        if not (classes := self._classes):
            return np.nan
        # Without the training mean, which is lowest in just the folds that hold most of a class.
        areas = [roc_auc(self.truth[:, k] == 1, self.lift[:, k].round(9)) for k in classes]
        return float(np.average(areas, weights=self.truth[:, classes].sum(axis=0)))

    @property
    def score(self) -> float:
        return self.auc if self.categorical else self.rmse

    @property
    def rmse_of_news(self) -> float:
        """The error in what the column's own past did not foretell, as a share of that."""
        news, missed, _ = innovations(self.truth[:, 0], self.errors[:, :1], self.layout, seams(self.folds))
        return float(missed.std() / (news.std() + 1e-12))

    @property
    def trees(self) -> int | None:
        return self.fits[0].trees[self.stage] if self.fits[0].trees else None

    @property
    def manner(self) -> str:
        return mode(fit.manner for fit in self.fits)

    def p_value(self) -> float:
        return min(1.0, self.models_tried * self._follows(self.truth, self.lift))

    def drivers(self) -> list[str]:
        """The predictors that the model leans on and that are not just keeping the column company."""
        owners = self.predictors.owners
        importance = sum(fit.importance / (fit.importance.sum() + 1e-12) for fit in self.fits)
        names, positions = np.unique(owners, return_inverse=True)
        shares = np.bincount(positions, importance) / len(self.fits)
        level = LEVEL / max(len(names), 10)
        found = []
        for best in np.argsort(-shares)[:MOST_DRIVERS]:
            if shares[best] < 0.001:
                break
            muted = self.predictors.matrix * (owners != names[best])
            rest = _out_of_fold(self.fits, self.folds, muted)[self.stage]
            added = replace(self, lift=rest).rmse ** 2 - self.rmse**2
            # A minor predictor counts only if much hangs on it, as on the small term of an identity.
            needed = 0.02 if shares[best] >= MINOR_SHARE else 0.5
            if added >= needed * self.rmse**2 and self._follows(self.truth - rest, self.lift - rest) < level:
                found.append(str(names[best]))
        # Among near twins, each fold may lean on another, and then none passes alone.
        return found or [str(name) for name in names[shares > LEADING_SHARE]]

    @property
    def _classes(self) -> list[int]:
        return [k for k, values in enumerate(self.truth.T) if values.min() < values.max()]

    def _follows(self, truth: np.ndarray, lift: np.ndarray) -> float:
        reuse = 2.0 if len(self.folds) > 1 else 1.0
        joins = seams(self.folds) if self.layout.ordered else []
        return follows(truth[:, self._classes], lift[:, self._classes], self.layout, joins, reuse)


def predict(
    column: Column,
    predictors: Design,
    layout: Layout,
    options: DiagnosticOptions,
    models: Sequence[str] = QUICK_MODELS,
    split: int | None = None,
) -> Prediction:
    """The predictions of the simplest model that no later one clearly beats."""
    rows = np.flatnonzero(column.known)
    if len(rows) < FEWEST_ROWS:
        raise CannotRun("too few values")
    if not column.varies:
        raise CannotRun("constant in the rows used")
    if not len(predictors.owners):
        raise CannotRun("no other column to predict from")
    y = column.encoded[rows]
    predictors = predictors.take(rows)
    layout = layout.take(rows)
    if options.one_split:
        folds = [_one_split(y, layout, options, None if split is None else int((rows < split).sum()))]
    elif column.levels and not layout.ordered:
        folds = dealt(column.values[rows], options.folds, options.generator())
    else:
        folds = folds_for(y, layout, options.folds, options.generator())
    best, *others = (_cross_fit(model, predictors, y, folds, layout, bool(column.levels)) for model in models)
    for other in others:
        if other.rmse**2 < CLEAR_GAIN * best.rmse**2 - 1e-3 * y.var(axis=0).sum():
            best = other
    return replace(best, models_tried=len(models))


def _one_split(y: np.ndarray, layout: Layout, options: DiagnosticOptions, split: int | None) -> Fold:
    if split is None and not layout.ordered:
        return dealt(y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0], 4, options.generator())[0]
    first_test = layout.last_quarter() if split is None else split
    gap = gap_for(y, layout, options.folds) if layout.ordered else 0
    training = int(layout.origins.searchsorted(layout.starts.searchsorted(first_test) - gap))
    if min(training, len(y) - first_test) < 5:
        raise CannotRun("too few values on one side of the split")
    return np.arange(training), np.arange(first_test, len(y))


def _cross_fit(
    model: str, predictors: Design, y: np.ndarray, folds: list[Fold], layout: Layout, categorical: bool
) -> Prediction:
    fits = []
    baseline = np.empty_like(y)
    for train, test in folds:
        baseline[test] = mean = y[train].mean(axis=0)
        fits.append(LEARNERS[model](predictors.matrix[train], y[train] - mean))
    tested = np.sort(np.concatenate([test for _, test in folds]))
    layout = layout.take(tested)
    sizes = [
        Prediction(model, predictors, folds, fits, layout, categorical, y[tested], baseline[tested], lift, stage)
        for stage, lift in enumerate(_out_of_fold(fits, folds, predictors.matrix))
    ]
    return min(sizes, key=lambda size: (-np.nan_to_num(size.auc) if categorical else 0, size.rmse))


def _out_of_fold(fits: list[Fit], folds: list[Fold], matrix: np.ndarray) -> np.ndarray:
    """Each fold's predictions for its own test rows, in the table's order."""
    pieces = [fit.predict(matrix[test]) for fit, (_, test) in zip(fits, folds, strict=True)]
    return np.concatenate(pieces, axis=1)[:, np.argsort(np.concatenate([test for _, test in folds]))]
