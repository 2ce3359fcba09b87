"""Folds: shuffled for independent rows, and blocked with a gap for ordered ones. None splits an origin."""

import numpy as np

from knowable_pipeline.diagnostics.diagnosis import CannotRun
from knowable_pipeline.diagnostics.layout import Layout

# The positions of the training rows and of the test rows.
Fold = tuple[np.ndarray, np.ndarray]
FADED = 0.2
FEWEST_ORIGINS = 5


def gap_for(series: np.ndarray, layout: Layout, folds: int) -> int:
    """The origins that the most persistent column's memory takes to fade, up to half a fold."""
    persistence = max(layout.memory(values) for values in series.T)
    needed = np.log(FADED) / np.log(np.clip(persistence, 0.01, 0.9999))
    return int(max(1, min(np.ceil(needed), layout.length // (2 * folds))))


def blocked(rows: int, count: int, gap: int) -> list[Fold]:
    """Contiguous test blocks. Training leaves out `gap` rows on either side of each."""
    every = np.arange(rows)
    return [
        (every[(every < test[0] - gap) | (every > test[-1] + gap)], test)
        for test in np.array_split(every, min(count, rows))
    ]


def seams(folds: list[Fold]) -> list[int]:
    """Where each blocked fold after the first begins, counted among the tested rows."""
    return [int(test[0] - folds[0][1][0]) for _, test in folds[1:]]


def dealt(strata: np.ndarray, count: int, rng: np.random.Generator) -> list[Fold]:
    """Shuffled folds, dealt like cards one stratum after another, so that each gets its share."""
    order = np.lexsort((rng.random(len(strata)), strata))
    fold = np.empty(len(strata), dtype=int)
    fold[order] = np.arange(len(strata)) % count
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(count, len(strata)))]


def folds_for(series: np.ndarray, layout: Layout, count: int, rng: np.random.Generator) -> list[Fold]:
    if layout.length < FEWEST_ORIGINS:
        raise CannotRun(f"too short to tell, with values at fewer than {FEWEST_ORIGINS} origins")
    if layout.ordered:
        folds = blocked(layout.length, count, gap_for(series, layout, count))
    else:
        folds = dealt(np.zeros(layout.length), count, rng)
    return [(layout.rows_at(train), layout.rows_at(test)) for train, test in folds]
