"""Test correlations and means by formula, allowing for persistence, and correct p-values for multiple testing.

These tests are asked thousands of times, and for p-values too small to simulate. `null_model` has the simulated ones.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from knowable_pipeline.diagnostics.data.row_index import EPSILON, RowIndex
from knowable_pipeline.diagnostics.statistics.autoregression import (
    correct_bias,
    partial_autocorrelations,
    variance_inflation,
    whiten,
)

VOLATILITY_BLOCKS = 8
# With fewer returns to the mean than this, persistence cannot be measured well enough to allow for.
MIN_MEAN_REVERSIONS = 20
# Across folds each pair of rows meets twice, once with either as the training row, which doubles the null's variance.
CROSS_VALIDATION_VARIANCE = 2.0


def adjust_p_values(p_values: ArrayLike) -> np.ndarray:
    """Correct p-values for their number, by the Holm-Šidák method. NaN is a test that was not made."""
    from statsmodels.stats.multitest import multipletests  # here, so that monitoring does not wait for it to load

    # With pandas 2.2, np.array would return a column's own memory.
    adjusted = np.asarray(p_values, dtype=float).copy()
    was_tested = ~np.isnan(adjusted)
    if was_tested.any():
        # Plain "holm" runs the garbage collector on each call. A p-value of 1 takes the logarithm of 0, harmlessly.
        with np.errstate(divide="ignore"):
            adjusted[was_tested] = multipletests(np.minimum(adjusted[was_tested], 1), method="holm-sidak")[1]
    return adjusted


def innovations(
    outcome: np.ndarray, others: np.ndarray, index: RowIndex, boundaries: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray, RowIndex]:
    """Return the outcome less what its own past predicts, the others through the same filter, and those rows' index.

    Predictions jump where one fold's model takes over from another's, so rows that look back across
    one of those `boundaries` are dropped.
    """
    both = np.column_stack([outcome, others])
    both = both - both.mean(axis=0)
    partials = partial_autocorrelations(index.stack_entities(both[:, :1]), index.origin_count)
    # The filter loses rows. If that is most of them, ignore the boundaries, and failing that do not filter.
    for breaks in (boundaries, ()):
        whitened = whiten(index.stack_entities(both, breaks), partials)
        is_kept = ~np.isnan(whitened[:, 0])
        if is_kept.sum() > len(both) // 2:
            rows = index.stack_entities(np.arange(len(both)), breaks)[len(partials) :][is_kept].astype(int)
            whitened = whitened[is_kept][rows.argsort()]
            return whitened[:, 0], whitened[:, 1:], index.take(np.sort(rows))
    return both[:, 0], both[:, 1:], index


def correlation_test(
    outcome: np.ndarray,
    others: np.ndarray,
    index: RowIndex,
    variance_factor: float = 1.0,
    boundaries: Sequence[int] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's correlation with the outcome as a z-score, and its one-sided p-value for that sign.

    Ordered series are compared by their innovations, so sharing a trend or a slow swing counts for
    nothing. That is blind to a series which foretells a spell but not its exact start, so an outcome
    that keeps returning to its mean is also compared by its level. `variance_factor` multiplies the null's variance.
    """
    is_continuous = len(np.unique(outcome)) > len(outcome) / 10 + 2
    if not index.ordered:
        return _fisher_test(outcome, others, index, is_continuous, variance_factor)
    z, p_values = _fisher_test(*innovations(outcome, others, index, boundaries), is_continuous, variance_factor)
    if not 0.3 < index.autocorrelation(outcome) < 1 - MIN_MEAN_REVERSIONS / index.origin_count:
        return z, p_values
    level_z, level_p = _fisher_test(outcome, others, index, is_continuous, variance_factor)
    return np.where(level_p < p_values, level_z, z), np.minimum(2 * np.minimum(level_p, p_values), 0.5)


def prediction_p_value(
    truth: np.ndarray,
    predicted: np.ndarray,
    index: RowIndex,
    boundaries: Sequence[int],
    variance_factor: float = CROSS_VALIDATION_VARIANCE,
) -> float:
    """Test whether some column of out-of-fold predictions rises with its column of the truth."""
    count = truth.shape[1]
    smallest = 1.0
    for column in range(count):
        (z,), (p_value,) = correlation_test(
            truth[:, column], predicted[:, [column]], index, variance_factor, boundaries
        )
        if z > 0:
            smallest = min(smallest, count * float(p_value))
    return smallest


def positive_mean_p_value(values: np.ndarray, index: RowIndex) -> float:
    """Test whether the values average more than zero, by a one-sided t-test on the effective number of origins."""
    values = index.origin_means(values)
    inflation = 1.0
    if index.ordered:
        partials = partial_autocorrelations((values - values.mean())[:, None])
        inflation = variance_inflation(correct_bias(partials, len(values)))[0]
    freedom = max(len(values) / inflation, 2.0) - 1
    return float(special.stdtr(freedom, -values.mean() / (values.std() + EPSILON) * np.sqrt(freedom)))


def _fisher_test(
    outcome: np.ndarray, others: np.ndarray, index: RowIndex, is_continuous: bool, variance_factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Test correlations by Fisher's transform, on the number of independent rows that these are worth."""
    if is_continuous:
        # Otherwise one month, such as April 2020, is the whole sample.
        outcome = _winsorise(outcome)
        others = _winsorise(others)
    y = _standardise(outcome[:, None])
    x = _standardise(others)
    correlation = (y * x).mean(axis=0)
    inflation = _volatility_factor(y, x) if index.ordered else np.ones(x.shape[1])
    if is_continuous:
        # A column that only scales the outcome, as a factor of a product does, makes chance slopes larger.
        inflation = np.maximum(inflation, ((y * x) ** 2).mean(axis=0) / (1 + 2 * correlation**2))
    effective_rows = len(y) / (variance_factor * inflation * _design_effect(y, x, index))
    # Capped, since two lone spells that happen to coincide would run away with it.
    transformed = np.arctanh(np.minimum(np.abs(correlation), 0.8))
    z = np.sign(correlation) * transformed * np.sqrt(np.maximum(effective_rows - 3, 0))
    # Rare events coincide by chance far more often than a normal tail allows, so use a gamma tail.
    skew = np.sign(z) * (y**3).mean() * (x * x * x).mean(axis=0) / np.sqrt(effective_rows)
    kurtosis = max((y**4).mean() - 3, 0) * np.maximum(((x * x) ** 2).mean(axis=0) - 3, 0) / effective_rows
    shape = 4 / np.maximum(np.maximum(skew, np.sqrt(kurtosis / 1.5)), 0.01) ** 2
    return z, special.gammaincc(shape, shape + np.abs(z) * np.sqrt(shape))


def _winsorise(values: np.ndarray) -> np.ndarray:
    """Clip each column at 2% from either end, unless that would make it constant."""
    tail = len(values) // 50
    low, high = np.sort(values, axis=0)[[tail, -1 - tail]]
    return np.where(low < high, np.clip(values, low, high), values)


def _standardise(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return centred / (centred.std(axis=0) + 1e-9)


def _design_effect(y: np.ndarray, x: np.ndarray, index: RowIndex) -> np.ndarray:
    """Return how many rows are worth one independent row, for the correlation of `y` with each column of `x`.

    In a panel the rows of an entity share its level, and those of an origin share whatever moves all entities.
    Either can match by chance, and then counts once for each of its rows.
    """
    if not index.is_panel:
        return _bartlett_factor(y, x) if index.ordered else np.ones(x.shape[1])
    both = np.hstack([y, x])
    entity_means = pd.DataFrame(both).groupby(index.entities).transform("mean").to_numpy()
    origin_means = index.origin_means(both)
    own = _standardise((both - entity_means - origin_means[index.origins])[index.rows_by_entity])
    common = _standardise(origin_means)
    within = _bartlett_factor(own[:, :1], own[:, 1:])
    between_entities = _cluster_variance(entity_means, index.entities)
    between_origins = _cluster_variance(origin_means[index.origins], index.origins)
    return within + between_entities + between_origins * _bartlett_factor(common[:, :1], common[:, 1:])


def _cluster_variance(means: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the variance that groups add to a correlation with the first column, given each row's group mean."""
    shares = (means**2).mean(axis=0)
    return np.bincount(groups)[groups].mean() * shares[0] * shares[1:]


def _bartlett_factor(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the factor by which the persistence of both series widens a correlation's variance."""
    lags = min(len(y) // 5, 200)
    spectrum = np.abs(np.fft.rfft(np.hstack([y, x]), 2 * len(y), axis=0)) ** 2
    correlations = np.fft.irfft(spectrum, axis=0)[1 : lags + 1] / len(y)
    return np.maximum(1 + 2 * (correlations[:, :1] * correlations[:, 1:]).sum(axis=0), 1.0)


def _volatility_factor(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the factor by which being volatile in the same years widens a correlation's variance."""
    count = int(np.clip(len(y) // 20, 1, VOLATILITY_BLOCKS))
    variances = np.array([block.mean(axis=0) for block in np.array_split(np.hstack([y, x]) ** 2, count)])
    return np.maximum((variances[:, :1] * variances[:, 1:]).mean(axis=0), 1.0)
