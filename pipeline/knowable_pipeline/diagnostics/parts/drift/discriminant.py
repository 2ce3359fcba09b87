"""The classifier that tells training rows from test rows.

It is written out so that it can be fitted to hundreds of simulated tables at once.
"""

import numpy as np

from knowable_pipeline.diagnostics.data.row_index import RowIndex
from knowable_pipeline.diagnostics.models.folds import RowFold, blocked_folds, gap_length, stratified_folds


def two_sided_folds(
    signals: np.ndarray, split: int, ordered: bool, count: int, rng: np.random.Generator
) -> list[RowFold]:
    """Return folds that each test rows from both sides of the split: a contiguous block of each, if ordered."""
    row_count = len(signals)
    count = min(count, split, row_count - split)
    if not ordered:
        return stratified_folds(np.arange(row_count) >= split, count, rng)

    def folds_of(side: np.ndarray) -> list[RowFold]:
        return blocked_folds(len(side), count, gap_length(side, RowIndex.single_series(len(side), True), count))

    return [
        RowFold(np.concatenate([early.train, late.train + split]), np.concatenate([early.test, late.test + split]))
        for early, late in zip(folds_of(signals[:split]), folds_of(signals[split:]), strict=True)
    ]


def discriminant_scores(tables: np.ndarray, split: int, folds: list[RowFold], inflation: np.ndarray) -> np.ndarray:
    """Score, out of fold, how much each row looks like a test row. `tables` is rows by simulations by signals.

    This is a diagonal linear discriminant. A signal's weight fades unless its difference between the sides is large
    for its variance `inflation`, so a few real changes are not drowned by many idle signals.
    """
    row_count, table_count, width = tables.shape
    centred = tables - tables.mean(axis=0)
    flat = centred.reshape(row_count, -1)
    squares = flat * flat
    scores = np.empty((row_count, table_count))
    for train, test in folds:
        # For each side of the split, 1 at the rows that the fold learns from.
        membership = np.zeros((2, row_count), dtype=tables.dtype)
        membership[(train >= split).astype(int), train] = 1
        sizes = membership.sum(axis=1, keepdims=True)
        means = (membership / sizes @ flat).reshape(2, table_count, width)
        mean_squares = (membership / sizes @ squares).reshape(2, table_count, width)
        difference = means[1] - means[0]
        variance = np.maximum(mean_squares - means**2, 0).mean(axis=0) + 0.01 * difference**2 + 1e-9
        z_squared = difference**2 / (variance * inflation * (1 / sizes).sum())
        weights = difference / variance * (z_squared / (z_squared + 2 * np.log(width + 1))) ** 2
        scores[test] = np.einsum("rsc,sc->rs", centred[test] - means.mean(axis=0), weights.astype(tables.dtype))
    return scores
