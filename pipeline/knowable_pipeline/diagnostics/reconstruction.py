"""Reconstructing a series from the others, without learning from its faults."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import iqr, rankdata

from knowable_pipeline.diagnostics.columns import Column, Design, design
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, LEVEL, DiagnosticOptions
from knowable_pipeline.diagnostics.folds import blocked, gap_for, seams
from knowable_pipeline.diagnostics.layout import spread
from knowable_pipeline.diagnostics.learners import Fit, linear, polynomial
from knowable_pipeline.diagnostics.nulls import follows
from knowable_pipeline.diagnostics.persistence import neighbour_correlation
from knowable_pipeline.diagnostics.spans import LEAST_RATIO, Span, error_ratio, error_spans, in_usual_errors

# A reconstruction is of use if its errors spread less than this share of the series.
CLOSE = 0.85
ANCHORED = 0.95
MOST_WITNESSES = 8
TRIMMED_BEYOND = 3.0


@dataclass(frozen=True)
class Reconstruction:
    # In multiples of the usual error, with NaN where the column or a witness is missing.
    errors: np.ndarray
    witnesses: list[str]
    reliable: bool
    # The same from one model of all trusted rows.
    pooled_errors: np.ndarray

    @classmethod
    def impossible(cls, rows: int) -> "Reconstruction":
        return cls(np.full(rows, np.nan), [], False, np.full(rows, np.nan))

    def spans(self, rng: np.random.Generator) -> list[Span]:
        """Spans of large errors, less those that only one fold's model gives by extrapolating badly."""
        found = error_spans(self.errors, rng) if self.reliable else []
        return [span for span in found if error_ratio(self.pooled_errors[span.rows]) >= LEAST_RATIO]


class Rebuilder:
    """Reconstructs series out of fold, from rows in which they agree with the others."""

    def __init__(self, data: Dataset, options: DiagnosticOptions) -> None:
        self.options = options
        self.layout = replace(data.layout, ordered=True)
        self.known = {column.name: column.known for column in data.features}
        # Extremes are kept, since they may be the fault.
        self.series = design([replace(column, winsorised=False) for column in data.features], self.layout)
        self.sample = spread(np.arange(len(data)), options.max_rows, options.generator())

    def reconstruct(self, column: Column, without: str = "") -> Reconstruction:
        y = self.series.matrix[:, self.series.owners == column.name]
        rows = self.sample[column.known[self.sample]]
        absent = [name for name, known in self.known.items() if known[rows].sum() < 0.8 * len(rows)]
        others = self.series.take(rows).without(column.name, without, *absent)
        if not len(others.owners) or len(rows) < FEWEST_ROWS:
            return Reconstruction.impossible(len(y))
        witnesses = _witnesses(others, y[rows])
        x = self.series.matrix[:, np.isin(self.series.owners, witnesses)]
        usable = column.known & np.all([self.known[name] for name in witnesses], axis=0)
        rows = rows[usable[rows]]
        if len(rows) < FEWEST_ROWS:
            return Reconstruction.impossible(len(y))
        trusted = rows[_agreeing(x[rows], y[rows])]
        folds = blocked(len(y), self.options.folds, gap_for(y, self.layout, self.options.folds))

        predicted = np.empty(len(y))
        for train, test in folds:
            train = np.intersect1d(train, trusted, assume_unique=True)
            train = train if len(train) >= FEWEST_ROWS // 2 else trusted
            predicted[test] = _fitted(polynomial, x[train], y[train], x[test])
        errors = np.where(usable, y[:, 0] - predicted, np.nan)
        joins = np.searchsorted(trusted, seams(folds)).tolist()
        related = follows(y[trusted], predicted[trusted, None], self.layout.take(trusted), joins) <= LEVEL / len(
            self.known
        )
        close = iqr(errors[trusted]) <= CLOSE * iqr(y[trusted])
        # An error that never returns to zero has no usual size: the series merely trend together.
        anchored = neighbour_correlation(rankdata(errors[trusted])) <= ANCHORED
        reliable = bool(close and anchored and related)
        pooled = np.where(usable, y[:, 0] - _fitted(polynomial, x[trusted], y[trusted], x), np.nan)
        return Reconstruction(in_usual_errors(errors), witnesses, reliable, in_usual_errors(pooled))


def _fitted(learner: Callable[..., Fit], x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    return y.mean() + learner(x, y - y.mean()).predict(new)[0, :, 0]


def _witnesses(others: Design, y: np.ndarray) -> list[str]:
    """The columns to reconstruct from, chosen on values clipped so that a few wild rows do not decide."""
    x, y = np.clip(others.matrix, -4, 4), np.clip(y, -4, 4)
    importance = polynomial(x, y - y.mean()).importance
    ranked = others.owners[np.argsort(-importance)[: max(np.count_nonzero(importance), 1)]]
    return [str(name) for name in dict.fromkeys(ranked)][:MOST_WITNESSES]


def _agreeing(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows that a fit keeps after trimming its worst errors again and again."""
    kept = np.ones(len(y), dtype=bool)
    # Straight lines first: a curve could bend to take a fault in.
    for learner, beyond in [(linear, 1.2)] * 3 + [(polynomial, 2.0), (polynomial, TRIMMED_BEYOND)]:
        errors = y[:, 0] - _fitted(learner, x[kept], y[kept], x)
        kept = np.abs(in_usual_errors(errors)) <= beyond
    return kept
