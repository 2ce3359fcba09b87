"""The arithmetic of the functions that join several steps or entities, on arrays by view, entity and step.

Every sum runs in order, so that padding an axis with absent values changes no bit.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import scipy

# A mean across entities needs this share of the active ones.
LEAST_SHARE = 0.75
_CELLS_TO_SORT = 4_000_000


class RollingWindow:
    """The window that ends at each step, as one array for each lag, newest first. Summaries skip missing values.

    It is given `size - 1` more steps than its summaries return.
    """

    def __init__(self, values: np.ndarray, size: int) -> None:
        self.values = values
        self.size = size
        self.lags = self._lags_of(values)
        self.has_value = self._lags_of(~np.isnan(values))
        self.counts = _add_up(self.has_value, np.zeros(self.lags[0].shape, "int16"))

    def has_enough(self, needs_all: bool) -> np.ndarray:
        """Mark the windows that have every step, or else their newest step and more than half of all."""
        if needs_all:
            return self.counts == self.size
        return self.has_value[0] & (2 * self.counts > self.size)

    def sum(self) -> np.ndarray:
        """Return the sum of each window."""
        first, *others = self._lags_of(np.where(np.isnan(self.values), 0, self.values))
        return _add_up(others, first.copy())

    def mean(self) -> np.ndarray:
        """Return the mean of each window."""
        return self.sum() / self.counts

    def median(self) -> np.ndarray:
        """Return the median of each window."""
        medians = np.empty(self.lags[0].shape)
        chunk = max(_CELLS_TO_SORT // (self.size * medians[..., 0].size), 1)
        for first in range(0, np.size(medians, -1), chunk):
            part = np.s_[..., first : first + chunk]
            ordered = np.sort(np.stack([values[part] for values in self.lags], axis=-1))  # NaNs come last
            middles = (self.counts[part][..., None] - [1, 0]) // 2
            medians[part] = np.take_along_axis(ordered, middles, axis=-1).mean(axis=-1)
        return medians

    def min(self) -> np.ndarray:
        """Return the least value of each window."""
        return reduce(np.fmin, self.lags)

    def max(self) -> np.ndarray:
        """Return the greatest value of each window."""
        return reduce(np.fmax, self.lags)

    def std(self) -> np.ndarray:
        """Return the sample standard deviation of each window."""
        mean = self.mean()
        squares = (np.where(has, (lag - mean) ** 2, 0) for has, lag in zip(self.has_value, self.lags, strict=True))
        variance = _add_up(squares, np.zeros(mean.shape)) / (self.counts - 1)
        is_constant = self.min() == self.max()  # its mean may be off in the last digit
        return np.where(is_constant, 0, np.sqrt(variance))

    def _lags_of(self, values: np.ndarray) -> list[np.ndarray]:
        count = values.shape[-1] - self.size + 1
        return [values[..., first : first + count] for first in reversed(range(self.size))]


def _add_up(terms: Iterable[np.ndarray], total: np.ndarray) -> np.ndarray:
    for term in terms:
        total += term
    return total


class CrossSection:
    """The entities' values at each step. An entity stays active for `active_for` steps after each of its values.

    It is given that many more steps than its summaries return.
    """

    def __init__(self, values: np.ndarray, active_for: int) -> None:
        places = _places(values)
        has_value = ~np.isnan(values)
        newest = np.maximum.accumulate(np.where(has_value, places, -active_for - 1), axis=-1)
        self.active = (places - newest <= active_for)[..., active_for:].sum(axis=1, keepdims=True)
        self.counts = has_value[..., active_for:].sum(axis=1, keepdims=True)
        self.sums = np.nancumsum(values[..., active_for:], axis=1)[:, -1:]

    def sum(self) -> np.ndarray:
        """Add up the entities, at the steps where every active one has a value."""
        return np.where((self.counts > 0) & (self.counts == self.active), self.sums, np.nan)

    def mean(self) -> np.ndarray:
        """Average over the entities, at the steps where enough of the active ones have a value."""
        return np.where(self.counts >= LEAST_SHARE * self.active, self.sums / self.counts, np.nan)


def running_total(values: np.ndarray, spacing: int) -> np.ndarray:
    """Add up the values so far, until the first gap. A value is due every `spacing` steps from the first."""
    has_value = ~np.isnan(values)
    since_first = _places(values) - has_value.argmax(axis=-1).astype("int32")[..., None]
    is_gap = (since_first > 0) & ~has_value
    if spacing > 1:
        is_gap &= since_first % spacing == 0
    totals = np.where(has_value, values, 0)
    np.cumsum(totals, axis=-1, out=totals)
    totals[~has_value | np.logical_or.accumulate(is_gap, axis=-1)] = np.nan
    return totals


def ewm(values: np.ndarray, span: int) -> np.ndarray:
    """Average the values so far, with weights that fall by 2 / (span + 1) at each step, as pandas' `ewm` does."""
    has_value = ~np.isnan(values)
    decay = [1, 2 / (span + 1) - 1]
    totals = scipy.signal.lfilter([1], decay, np.where(has_value, values, 0))
    return np.where(has_value, totals / scipy.signal.lfilter([1], decay, has_value), np.nan)


def steps_since(conditions: np.ndarray) -> np.ndarray:
    """Count the steps since the condition last held. There is no value where it is unknown or has never held."""
    places = _places(conditions)
    is_known = ~np.isnan(conditions)
    last_true = np.maximum.accumulate(np.where(is_known & (conditions != 0), places, -1), axis=-1)
    return np.where(is_known & (last_true >= 0), places - last_true, np.nan)


def _places(values: np.ndarray) -> np.ndarray:
    return np.arange(values.shape[-1], dtype="int32")
