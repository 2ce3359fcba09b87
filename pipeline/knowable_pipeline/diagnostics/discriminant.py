"""The classifier that tells training rows from test rows, fitted to hundreds of simulated tables at once."""

import numpy as np

from knowable_pipeline.diagnostics.folds import Fold, blocked, dealt, gap_for
from knowable_pipeline.diagnostics.layout import Layout


def paired_folds(signals: np.ndarray, split: int, ordered: bool, count: int, rng: np.random.Generator) -> list[Fold]:
    """Folds that each test a part of both sides: one contiguous block of each, if rows are ordered."""
    rows = len(signals)
    count = min(count, split, rows - split)
    if not ordered:
        return dealt(np.arange(rows) >= split, count, rng)
    before, after = (
        blocked(len(side), count, gap_for(side, Layout.series(len(side), True), count))
        for side in np.split(signals, [split])
    )
    return [
        (np.concatenate([early[0], late[0] + split]), np.concatenate([early[1], late[1] + split]))
        for early, late in zip(before, after, strict=True)
    ]


def out_of_fold_scores(tables: np.ndarray, split: int, folds: list[Fold], inflation: np.ndarray) -> np.ndarray:
    """How much each row looks like a test row, for tables shaped rows by simulations by signals.

    A diagonal linear discriminant. A signal's weight fades unless its difference between the sides
    is large for a series of its persistence, so a few real changes are not drowned by many idle signals.
    """
    rows, count, width = tables.shape
    centred = tables - tables.mean(axis=0)
    flat = centred.reshape(rows, -1)
    squares = flat * flat
    scores = np.empty((rows, count))
    for train, test in folds:
        sides = np.zeros((2, rows), dtype=tables.dtype)
        sides[(train >= split).astype(int), train] = 1
        sizes = sides.sum(axis=1, keepdims=True)
        means = (sides / sizes @ flat).reshape(2, count, width)
        within = np.maximum((sides / sizes @ squares).reshape(2, count, width) - means**2, 0).mean(axis=0)
        difference = means[1] - means[0]
        variance = within + 0.01 * difference**2 + 1e-9
        evidence = difference**2 / (variance * inflation * (1 / sizes).sum())
        weights = difference / variance * (evidence / (evidence + 2 * np.log(width + 1))) ** 2
        scores[test] = np.einsum("rsc,sc->rs", centred[test] - means.mean(axis=0), weights.astype(tables.dtype))
    return scores
