"""One series on a study's grid, whatever its own frequency: an array by view, entity and step, with COMMON last."""

import numpy as np

from knowable_vintages.calendar.cadence import Cadence, Months
from knowable_vintages.calendar.periods import weekday
from knowable_vintages.queries.as_of import View, held_on, views
from knowable_vintages.queries.facts import COMMON, Facts, Series

MOST_HOLIDAYS = 3


def _placed(series: Series, view: View, count: int, width: int) -> np.ndarray:
    grid = np.full((count, len(series.entity_names), width), np.nan)
    grid[view.places, view.history.entity[view.rows], view.columns] = view.history.value[view.rows]
    return grid


def filled_grid(facts: Facts, name: str, cadence: Cadence, days: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A month or quarter fills the weeks whose last day it holds."""
    series = facts.series[name]
    months = Months()
    holders = months.step_of(series.end_of_period_holding(cadence.last_day(steps)))
    backs = holders[:, -1:] - holders
    width = int(backs.max()) + 1
    by_month = _placed(series, views(facts, [name], months, days, holders[:, -1], width)[name], len(days), width)
    return np.take_along_axis(by_month, (width - 1 - backs)[:, None], axis=-1)


def attribute_grid(
    facts: Facts, name: str, cadence: Cadence, days: np.ndarray, steps: np.ndarray, is_whole_target: bool
) -> np.ndarray:
    """A step has the value known on its own as-of day, and before the source's first copy that copy's value.

    As a whole target, it has none before the first copy, nor before that day has come.
    """
    series = facts.series[name]
    history = facts.history(name)
    step_days = cadence.as_of_day(steps)
    # Nothing changes between one release and the next, so those days alone are asked about.
    changes = np.unique(np.append(history.released, -(2**30)))
    asked, places = np.unique(
        np.searchsorted(changes, np.minimum(step_days, days[:, None]), "right") - 1, return_inverse=True
    )
    known = np.full((len(asked), len(series.entity_names)), np.nan)
    for place, day in enumerate(changes[asked]):
        held = held_on(history, day)
        known[place, held.entity] = held.value
    grid = known[places.reshape(steps.shape)].swapaxes(1, 2)
    if is_whole_target:
        return np.where((step_days <= days[:, None])[:, None], grid, np.nan)
    first = history.pick(history.is_first & (history.released == series.first_copy))
    is_before = (step_days[:, None] < first.released[:, None]) & (first.released <= days[:, None])[..., None]
    grid[:, first.entity] = np.where(is_before, first.value[:, None], grid[:, first.entity])
    return grid


def summarised_grid(series: Series, view: View, cadence: Cadence, steps: np.ndarray, whole: bool) -> np.ndarray:
    """A period sits in the step that holds its last day. Several become one by the source's `monthly` or `weekly`."""
    if series.frequency not in ("daily", "weekly") or series.frequency == cadence.frequency:
        return _placed(series, view, *steps.shape)
    view = view.in_order()
    grid = np.full((len(steps), len(series.entity_names), steps.shape[1]), np.nan)
    facts = view.facts
    summary = series.summary[cadence.frequency]
    cells = np.ravel_multi_index((view.places, facts.entity, view.columns), grid.shape, mode="wrap")
    counts, sums = (np.bincount(cells, weights, grid.size).reshape(grid.shape) for weights in (None, facts.value))
    newest = np.zeros(grid.shape, "int64")
    newest.flat[cells] = facts.end
    grid.flat[cells] = facts.value
    # The common zeros show which periods there are. An entity's own figures have gaps where it had no event.
    shows = slice(COMMON, None) if series.fills_with_zero else slice(None)
    if summary == "last":
        grid[(newest != newest[:, shows]) & (counts > 0)] = 0
    else:
        grid = np.where(counts > 0, sums / (np.maximum(counts[:, shows], 1) if summary == "mean" else 1), np.nan)
    if whole or summary == "sum":
        first, last, _ = np.broadcast_arrays(cadence.first_day(steps)[:, None], cadence.last_day(steps)[:, None], grid)
        is_complete = _is_complete(series.frequency == "weekly", facts.end, cells, first, last)
        grid = np.where(is_complete[:, shows], grid, np.nan)
    return grid


def _is_complete(
    are_weeks: bool, ends: np.ndarray, cells: np.ndarray, first: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Every week or day is there. A step with a shorter working week may also lack a few days, as holidays."""

    def count(flags: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(cells, flags, first.size).reshape(first.shape)

    counts = count()
    newest = np.zeros(first.shape, "int64")
    newest.flat[cells] = ends
    if are_weeks:
        return counts == (last - newest) // 7 + (newest - first) // 7 + 1
    # The step before shows the working week too, since a week that is still coming in has not reached its weekend.
    saturdays, sundays = (_here_or_before(count(weekday(ends) == day)) for day in (5, 6))
    next_has_begun = np.pad(counts[..., 1:] > 0, ((0, 0), (0, 0), (0, 1)))
    complete = counts == last - first + 1
    start = first.astype("M8[D]")
    end = last.astype("M8[D]")
    holidays = np.where(last - first < 7, 1, MOST_HOLIDAYS)
    for week in ("1111100", "1111110", "1111001"):
        has_week = (saturdays == (week[5] == "1")) & (sundays == (week[6] == "1"))
        working_days = np.busday_count(start, end + 1, week)
        has_last_day = newest >= np.busday_offset(end, 0, "backward", week).astype(int)
        # Only the very last working day can be a holiday at the end. More than that is data still to come.
        lacks_last_day = newest >= np.busday_offset(end, -1, "backward", week).astype(int)
        complete |= has_week & (has_last_day | (lacks_last_day & next_has_begun)) & (counts >= working_days - holidays)
    return complete


def _here_or_before(counts: np.ndarray) -> np.ndarray:
    return (counts + np.pad(counts[..., :-1], ((0, 0), (0, 0), (1, 0)))) > 0
