"""Cross-validation folds: shuffled for independent rows, and contiguous with a gap for ordered ones."""

from typing import NamedTuple

import numpy as np

from knowable_pipeline.diagnostics.data.row_index import RowIndex
from knowable_pipeline.diagnostics.diagnosis import CannotRun

# The gap between training and test rows lasts until their correlation has fallen to this.
FADED_CORRELATION = 0.2
MIN_ORIGINS = 5


class RowFold(NamedTuple):
    """The positions of one fold's training rows and test rows."""

    train: np.ndarray
    test: np.ndarray


def make_folds(series: np.ndarray, index: RowIndex, count: int, rng: np.random.Generator) -> list[RowFold]:
    """Return the folds that suit the rows, for predicting `series`. None splits an origin."""
    if index.origin_count < MIN_ORIGINS:
        raise CannotRun(f"too short to tell, with values at fewer than {MIN_ORIGINS} origins")
    if index.ordered:
        of_origins = blocked_folds(index.origin_count, count, gap_length(series, index, count))
    else:
        of_origins = stratified_folds(np.zeros(index.origin_count), count, rng)
    return [RowFold(index.rows_at(train), index.rows_at(test)) for train, test in of_origins]


def gap_length(series: np.ndarray, index: RowIndex, fold_count: int) -> int:
    """Return the number of origins in which the most persistent column forgets its past, up to half a fold."""
    persistence = max(index.autocorrelation(values) for values in series.T)
    needed = np.log(FADED_CORRELATION) / np.log(np.clip(persistence, 0.01, 0.9999))
    return int(max(1, min(np.ceil(needed), index.origin_count // (2 * fold_count))))


def blocked_folds(row_count: int, count: int, gap: int) -> list[RowFold]:
    """Return folds that test contiguous blocks. Training leaves out `gap` rows on either side of each."""
    rows = np.arange(row_count)
    return [
        RowFold(rows[(rows < test[0] - gap) | (rows > test[-1] + gap)], test)
        for test in np.array_split(rows, min(count, row_count))
    ]


def stratified_folds(strata: np.ndarray, count: int, rng: np.random.Generator) -> list[RowFold]:
    """Return shuffled folds that each get their share of every stratum, even of one with fewer rows than folds."""
    order = np.lexsort((rng.random(len(strata)), strata))
    fold_of_row = np.empty(len(strata), dtype=int)
    fold_of_row[order] = np.arange(len(strata)) % count
    return [
        RowFold(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(min(count, len(strata)))
    ]


def fold_boundaries(folds: list[RowFold]) -> list[int]:
    """Return where each blocked fold after the first begins, counted among the tested rows."""
    return [int(fold.test[0] - folds[0].test[0]) for fold in folds[1:]]
