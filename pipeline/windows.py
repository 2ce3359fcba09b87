"""As-of views laid out on the monthly calendar: a row for each view, and a column for each month."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vintages.as_of import views
from vintages.facts import Facts, History, Series
from vintages.periods import first_day, last_day, weekday

MOST_HOLIDAYS = 3


@dataclass(frozen=True)
class Windows:
    """Row i holds the months up to `last_months[i]`, as of `days[i]`."""

    facts: Facts
    days: np.ndarray
    last_months: np.ndarray
    values: dict[str, np.ndarray]


def monthly_windows(
    facts: Facts,
    names: Sequence[str],
    days: np.ndarray,
    last_months: np.ndarray,
    width: int,
    whole_months: bool = False,
) -> Windows:
    # A month that ends on a holiday is only seen to be complete once the next month has begun.
    ahead = int(any(facts.series[name].frequency == "daily" for name in names))
    found = views(facts, names, days, last_months + ahead, width + ahead)
    months = (last_months + ahead)[:, None] - np.arange(width + ahead)[::-1]
    values = {}
    for name, (rows, history) in found.items():
        cells = rows * months.shape[1] + history.month - months[rows, 0]
        values[name] = _by_month(facts.series[name], history, cells, months, whole_months)[:, :width]
    return Windows(facts, days, last_months, values)


def _by_month(series: Series, history: History, cells: np.ndarray, months: np.ndarray, whole: bool) -> np.ndarray:
    grid = np.full(months.size, np.nan)
    is_last = np.append(cells[1:] != cells[:-1], True)[: len(cells)]
    grid[cells[is_last]] = history.value[is_last]
    if series.frequency in ("monthly", "quarterly"):
        return grid.reshape(months.shape)
    counts = np.bincount(cells, minlength=months.size)
    if series.monthly != "last":
        sums = np.bincount(cells, history.value, months.size)
        grid = np.where(counts > 0, sums / (1 if series.monthly == "sum" else np.maximum(counts, 1)), np.nan)
    if whole or series.monthly == "sum":
        newest = np.zeros(months.size, "int64")
        newest[cells[is_last]] = history.period[is_last]
        weekends = np.bincount(cells, weekday(history.period) >= 5, months.size)
        grid[~_is_complete(series, months, *(a.reshape(months.shape) for a in (counts, newest, weekends))).ravel()] = (
            np.nan
        )
    return grid.reshape(months.shape)


def _is_complete(
    series: Series, months: np.ndarray, counts: np.ndarray, newest: np.ndarray, weekends: np.ndarray
) -> np.ndarray:
    """Every week or day is there. A month with no weekend values may lack a few weekdays, as holidays."""
    first, last = first_day(months), last_day(months)
    if series.frequency == "weekly":
        return counts == (last - newest) // 7 + (newest - first) // 7 + 1
    weekdays = np.busday_count(first.astype("M8[D]"), (last + 1).astype("M8[D]"))
    next_has_begun = np.pad(counts[:, 1:] > 0, ((0, 0), (0, 1)))
    has_ended = (newest >= last - np.maximum(weekday(last) - 4, 0)) | next_has_begun
    return np.where(weekends > 0, counts == last - first + 1, has_ended & (counts >= weekdays - MOST_HOLIDAYS))
