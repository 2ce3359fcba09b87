"""P-values against nulls that keep the persistence of ordered rows, and allowance for asking many times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from knowable_pipeline.diagnostics import persistence
from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.persistence import TINY, Persistence, whiten

VOLATILITY_BLOCKS = 8
# With fewer returns to the mean than this, persistence cannot be measured well enough to allow for.
FEWEST_RETURNS = 20


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values raised so that the chance of any false verdict among them is what each one says."""
    adjusted = np.array(p_values, dtype=float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    adjusted[order] = np.minimum(np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def innovations(
    outcome: np.ndarray, others: np.ndarray, layout: Layout, seams: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray, Layout]:
    """The outcome less what its own past foretold, the others through the same filter, and where those rows lie.

    Predictions jump where one fold's model takes over from another's, so rows that look back across
    such a seam are dropped.
    """
    both = np.column_stack([outcome, others])
    both = both - both.mean(axis=0)
    partials = persistence.partial_autocorrelations(layout.end_to_end(both[:, :1]), layout.length)
    # The filter loses rows. If that is most of them, ignore the seams, and failing that do not filter.
    for joins in (seams, ()):
        news = whiten(layout.end_to_end(both, joins), partials)
        clear = ~np.isnan(news[:, 0])
        if clear.sum() > len(both) // 2:
            rows = layout.end_to_end(np.arange(len(both)), joins)[len(partials) :][clear].astype(int)
            news = news[clear][rows.argsort()]
            return news[:, 0], news[:, 1:], layout.take(np.sort(rows))
    return both[:, 0], both[:, 1:], layout


def association(
    outcome: np.ndarray, others: np.ndarray, layout: Layout, reuse: float = 1.0, seams: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's correlation with the outcome as a z-score, and its one-sided p-value for that sign.

    Ordered series are compared by their innovations, so sharing a trend or a slow swing counts for
    nothing. That is blind to a series which foretells a spell but not its exact start, so an outcome
    that keeps returning to its mean is also compared by its level. `reuse` multiplies the null's variance.
    """
    continuous = len(np.unique(outcome)) > len(outcome) / 10 + 2
    if not layout.ordered:
        return _correlation_test(outcome, others, layout, continuous, reuse)
    z, p_values = _correlation_test(*innovations(outcome, others, layout, seams), continuous, reuse)
    if not 0.3 < layout.memory(outcome) < 1 - FEWEST_RETURNS / layout.length:
        return z, p_values
    level_z, level_p = _correlation_test(outcome, others, layout, continuous, reuse)
    return np.where(level_p < p_values, level_z, z), np.minimum(2 * np.minimum(level_p, p_values), 0.5)


def follows(
    truth: np.ndarray, predicted: np.ndarray, layout: Layout, seams: Sequence[int], reuse: float = 2.0
) -> float:
    """The p-value that some column of out-of-fold predictions rises with its column of the truth.

    Across folds each pair of rows meets twice, once with either as the training row: hence the `reuse`.
    """
    tests = [association(truth[:, k], predicted[:, [k]], layout, reuse, seams) for k in range(truth.shape[1])]
    return min([1.0, *(len(tests) * float(p[0]) for z, p in tests if z[0] > 0)])


def _correlation_test(
    outcome: np.ndarray, others: np.ndarray, layout: Layout, continuous: bool, reuse: float
) -> tuple[np.ndarray, np.ndarray]:
    if continuous:
        # Otherwise one month, such as April 2020, is the whole sample.
        outcome = _tamed(outcome)
        others = _tamed(others)
    a = _standardised(outcome[:, None])
    b = _standardised(others)
    correlation = (a * b).mean(axis=0)
    inflation = _shared_volatility(a, b) if layout.ordered else np.ones(b.shape[1])
    if continuous:
        # A column that only scales the outcome, as a factor of a product does, makes chance slopes larger.
        inflation = np.maximum(inflation, ((a * b) ** 2).mean(axis=0) / (1 + 2 * correlation**2))
    # The number of independent rows that these are worth.
    memory = _rows_for_one(a, b, layout)
    worth = len(a) / (reuse * inflation * memory)
    # Fisher's transform, held back where two lone spells that happen to coincide would run away with it.
    strength = np.arctanh(np.minimum(np.abs(correlation), 0.8))
    z = np.sign(correlation) * strength * np.sqrt(np.maximum(worth - 3, 0))
    # Rare marks coincide by chance far more often than a normal tail allows, so use a gamma tail.
    skew = np.sign(z) * (a**3).mean() * (b * b * b).mean(axis=0) / np.sqrt(worth)
    kurtosis = max((a**4).mean() - 3, 0) * np.maximum(((b * b) ** 2).mean(axis=0) - 3, 0) / worth
    shape = 4 / np.maximum(np.maximum(skew, np.sqrt(kurtosis / 1.5)), 0.01) ** 2
    return z, special.gammaincc(shape, shape + np.abs(z) * np.sqrt(shape))


def mean_is_positive(values: np.ndarray, layout: Layout) -> float:
    """The one-sided p-value that the values average more than zero."""
    values = layout.origin_means(values)
    centred = (values - values.mean())[:, None]
    inflation = persistence.variance_inflation(Persistence.fit(centred).partials)[0] if layout.ordered else 1.0
    worth = max(len(values) / inflation, 2.0)
    return float(special.stdtr(worth - 1, -values.mean() / (values.std() + TINY) * np.sqrt(worth - 1)))


def _tamed(values: np.ndarray) -> np.ndarray:
    tail = len(values) // 50
    low, high = np.sort(values, axis=0)[[tail, -1 - tail]]
    return np.where(low < high, np.clip(values, low, high), values)


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return centred / (centred.std(axis=0) + 1e-9)


def _rows_for_one(a: np.ndarray, b: np.ndarray, layout: Layout) -> np.ndarray:
    """How many rows are worth one independent row, for the correlation of `a` with each column of `b`.

    In a panel the rows of an entity share its level, and those of an origin share whatever moves all entities.
    Either can match by chance, and then counts once for each of its rows.
    """
    if not layout.is_panel:
        return _shared_memory(a, b) if layout.ordered else np.ones(b.shape[1])
    both = np.hstack([a, b])
    levels = pd.DataFrame(both).groupby(layout.entities).transform("mean").to_numpy()
    common = layout.origin_means(both)
    own = _standardised((both - levels - common[layout.origins])[layout.by_entity])
    moves = _standardised(common)
    within = _shared_memory(own[:, :1], own[:, 1:])
    of_entities = _matched(levels, layout.entities)
    of_origins = _matched(common[layout.origins], layout.origins) * _shared_memory(moves[:, :1], moves[:, 1:])
    return within + of_entities + of_origins


def _matched(means: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The variance that groups add to a correlation with the first column, given each row's group mean."""
    shares = (means**2).mean(axis=0)
    return np.bincount(groups)[groups].mean() * shares[0] * shares[1:]


def _shared_memory(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Bartlett's factor for a correlation's variance, for whatever persistence the filter left."""
    lags = min(len(a) // 5, 200)
    spectrum = np.abs(np.fft.rfft(np.hstack([a, b]), 2 * len(a), axis=0)) ** 2
    correlations = np.fft.irfft(spectrum, axis=0)[1 : lags + 1] / len(a)
    return np.maximum(1 + 2 * (correlations[:, :1] * correlations[:, 1:]).sum(axis=0), 1.0)


def _shared_volatility(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Series that are wild in the same years meet by chance more often than steady ones."""
    count = int(np.clip(len(a) // 20, 1, VOLATILITY_BLOCKS))
    blocks = np.array([block.mean(axis=0) for block in np.array_split(np.hstack([a, b]) ** 2, count)])
    return np.maximum((blocks[:, :1] * blocks[:, 1:]).mean(axis=0), 1.0)
