"""Reconstruct a series from the others, without learning from its faults."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import iqr, rankdata

from knowable_pipeline.diagnostics.data.columns import Column, DesignMatrix, design_matrix
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.row_index import lag_one_correlation, sample_evenly
from knowable_pipeline.diagnostics.diagnosis import ALPHA, MIN_ROWS, DiagnosticOptions
from knowable_pipeline.diagnostics.models.folds import blocked_folds, fold_boundaries, gap_length
from knowable_pipeline.diagnostics.models.learners import LearnerFit, fit_linear, fit_polynomial
from knowable_pipeline.diagnostics.parts.trust.spans import (
    MIN_ERROR_RATIO,
    SuspectSpan,
    error_ratio,
    find_error_spans,
    standardise_errors,
)
from knowable_pipeline.diagnostics.statistics.significance import prediction_p_value

# A reconstruction is of use if its errors spread less than this share of the series.
MAX_ERROR_SPREAD = 0.85
# An error that never returns to zero has no usual size: the series merely trend together.
MAX_ERROR_AUTOCORRELATION = 0.95
MAX_PREDICTORS = 8
# Each pass fits a model, and keeps the rows within so many usual errors of it.
# Straight lines come first, since a curve could bend to take a fault in.
TRIMMING_PASSES = [(fit_linear, 1.2)] * 3 + [(fit_polynomial, 2.0), (fit_polynomial, 3.0)]


@dataclass(frozen=True)
class Reconstruction:
    """How far a series lies from what other columns imply, in multiples of its usual error."""

    # Out of fold, with NaN where the column or a predictor is missing.
    errors: np.ndarray
    # The same from one model of all trusted rows.
    pooled_errors: np.ndarray
    predictors: list[str]
    reliable: bool

    @classmethod
    def impossible(cls, row_count: int) -> "Reconstruction":
        """Return the result for a series that has nothing to be reconstructed from."""
        return cls(np.full(row_count, np.nan), np.full(row_count, np.nan), [], reliable=False)

    def find_spans(self, rng: np.random.Generator) -> list[SuspectSpan]:
        """Find the spans of large errors, less those that only one fold's model gives by extrapolating badly."""
        spans = find_error_spans(self.errors, rng) if self.reliable else []
        return [span for span in spans if error_ratio(self.pooled_errors[span.rows]) >= MIN_ERROR_RATIO]


class Reconstructor:
    """Reconstructs a dataset's series out of fold, learning from the rows in which they agree with the others."""

    def __init__(self, data: Dataset, options: DiagnosticOptions) -> None:
        self.fold_count = options.folds
        self.index = replace(data.index, ordered=True)
        self.known = {column.name: column.known for column in data.features}
        # Extremes are kept, since they may be the fault.
        self.series = design_matrix([replace(column, winsorised=False) for column in data.features], self.index)
        self.sample = sample_evenly(np.arange(len(data)), options.max_rows, options.new_rng())

    def reconstruct(self, column: Column, without: str = "") -> Reconstruction:
        """Reconstruct a column from the others, leaving out any that is named by `without`."""
        y = self.series.values[:, self.series.names == column.name]
        rows = self.sample[column.known[self.sample]]
        too_sparse = [name for name, known in self.known.items() if known[rows].sum() < 0.8 * len(rows)]
        others = self.series.take(rows).without(column.name, without, *too_sparse)
        if not len(others.names) or len(rows) < MIN_ROWS:
            return Reconstruction.impossible(len(y))
        predictors = _choose_predictors(others, y[rows])
        x = self.series.values[:, np.isin(self.series.names, predictors)]
        is_complete = column.known & np.all([self.known[name] for name in predictors], axis=0)
        rows = rows[is_complete[rows]]
        if len(rows) < MIN_ROWS:
            return Reconstruction.impossible(len(y))
        trusted = rows[_trim_worst_rows(x[rows], y[rows])]

        folds = blocked_folds(len(y), self.fold_count, gap_length(y, self.index, self.fold_count))
        predicted = np.empty(len(y))
        for fold in folds:
            train = np.intersect1d(fold.train, trusted, assume_unique=True)
            if len(train) < MIN_ROWS // 2:
                train = trusted
            predicted[fold.test] = _fit_predict(fit_polynomial, x[train], y[train], x[fold.test])
        errors = np.where(is_complete, y[:, 0] - predicted, np.nan)
        pooled = np.where(is_complete, y[:, 0] - _fit_predict(fit_polynomial, x[trusted], y[trusted], x), np.nan)

        boundaries = np.searchsorted(trusted, fold_boundaries(folds)).tolist()
        p_value = prediction_p_value(y[trusted], predicted[trusted, None], self.index.take(trusted), boundaries)
        reliable = (
            p_value <= ALPHA / len(self.known)
            and iqr(errors[trusted]) <= MAX_ERROR_SPREAD * iqr(y[trusted])
            and lag_one_correlation(rankdata(errors[trusted])) <= MAX_ERROR_AUTOCORRELATION
        )
        return Reconstruction(standardise_errors(errors), standardise_errors(pooled), predictors, bool(reliable))


def _fit_predict(
    learner: Callable[[np.ndarray, np.ndarray], LearnerFit], x: np.ndarray, y: np.ndarray, new_x: np.ndarray
) -> np.ndarray:
    return y.mean() + learner(x, y - y.mean()).predict(new_x)[0, :, 0]


def _choose_predictors(others: DesignMatrix, y: np.ndarray) -> list[str]:
    """Name the columns to reconstruct from. Values are clipped, so that a few wild rows do not decide."""
    y = np.clip(y, -4, 4)
    importance = fit_polynomial(np.clip(others.values, -4, 4), y - y.mean()).importance
    ranked = others.names[np.argsort(-importance)[: max(np.count_nonzero(importance), 1)]]
    return [str(name) for name in dict.fromkeys(ranked)][:MAX_PREDICTORS]


def _trim_worst_rows(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return which rows a fit keeps after dropping its worst errors again and again."""
    is_kept = np.ones(len(y), dtype=bool)
    for learner, limit in TRIMMING_PASSES:
        errors = y[:, 0] - _fit_predict(learner, x[is_kept], y[is_kept], x)
        is_kept = np.abs(standardise_errors(errors)) <= limit
    return is_kept
