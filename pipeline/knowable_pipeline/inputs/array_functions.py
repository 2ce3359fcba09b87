"""The functions that join several steps or entities, on arrays by view, entity and step.

Every sum runs in order, so that padding an axis with absent values changes no bit.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np

# A mean across entities needs this share of the active ones.
LEAST_SHARE = 0.75


def rolling(form: str, lags: list[np.ndarray], needs_all: bool) -> np.ndarray:
    """Summarise a window, given newest step first. It needs that step, and all or more than half of its steps."""
    has_value = [~np.isnan(values) for values in lags]
    counts = reduce(np.add, has_value, np.int16(0))
    is_enough = counts == len(lags) if needs_all or form == "sum" else has_value[0] & (2 * counts > len(lags))

    def added(terms: Iterable[np.ndarray]) -> np.ndarray:
        return reduce(np.add, (np.where(has, term, 0) for has, term in zip(has_value, terms, strict=True)))

    if form in ("min", "max"):
        found = reduce(np.fmin if form == "min" else np.fmax, lags)
    else:
        found = added(lags) if form == "sum" else added(lags) / counts
    if form == "std":
        is_constant = reduce(np.fmin, lags) == reduce(np.fmax, lags)  # its mean may be off in the last digit
        found = np.where(is_constant, 0, np.sqrt(added((values - found) ** 2 for values in lags) / (counts - 1)))
    return np.where(is_enough, found, np.nan)


def across(form: str, values: np.ndarray, active_for: int) -> np.ndarray:
    """Sum or average over the entities, at the steps where enough of the active ones have a value.

    An entity stays active for so many steps after each value. It is given that many more steps than it returns.
    """
    places = _places(values)
    has_value = ~np.isnan(values)
    newest = np.maximum.accumulate(np.where(has_value, places, -active_for - 1), axis=-1)
    active = (places - newest <= active_for)[..., active_for:].sum(axis=1, keepdims=True)
    counts = has_value[..., active_for:].sum(axis=1, keepdims=True)
    sums = np.nancumsum(values[..., active_for:], axis=1)[:, -1:]
    if form == "sum_across":
        return np.where((counts > 0) & (counts == active), sums, np.nan)
    return np.where(counts >= LEAST_SHARE * active, sums / counts, np.nan)


def total(values: np.ndarray, spacing: int) -> np.ndarray:
    """A value is due every `spacing` steps from the first."""
    has_value = ~np.isnan(values)
    since_first = _places(values) - has_value.argmax(axis=-1).astype("int32")[..., None]
    is_gap = (since_first > 0) & ~has_value
    if spacing > 1:
        is_gap &= since_first % spacing == 0
    totals = np.where(has_value, values, 0)
    np.cumsum(totals, axis=-1, out=totals)
    totals[~has_value | np.logical_or.accumulate(is_gap, axis=-1)] = np.nan
    return totals


def since(conditions: np.ndarray) -> np.ndarray:
    places = _places(conditions)
    is_known = ~np.isnan(conditions)
    last_held = np.maximum.accumulate(np.where(is_known & (conditions != 0), places, -1), axis=-1)
    return np.where(is_known & (last_held >= 0), places - last_held, np.nan)


def _places(values: np.ndarray) -> np.ndarray:
    return np.arange(values.shape[-1], dtype="int32")


def time_of_year(days: np.ndarray) -> np.ndarray:
    dates = days.astype("M8[D]")
    first, following = ((dates.astype("M8[Y]") + years).astype("M8[D]") for years in (0, 1))
    return (dates - first) / (following - first)
