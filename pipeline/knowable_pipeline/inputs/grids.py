"""Lay as-of views out on a study's grid, whatever each series' own frequency.

A series' grid is an array by view, entity and step. The facts that are common to all entities come as a last entity.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.expressions.windows import Windows
from knowable_pipeline.study.procedure import series_read_by
from knowable_vintages.calendar.cadence import Cadence, Months, Weeks
from knowable_vintages.calendar.periods import Day, Step, weekday
from knowable_vintages.errors import InputError
from knowable_vintages.queries.as_of import View, as_of_views, facts_as_of, is_released_by
from knowable_vintages.queries.facts import COMMON, Facts, Series

CELLS_AT_ONCE = 4_000_000
# The working days that a step longer than a week may lack. A week may lack one.
MAX_HOLIDAYS = 3
# From Monday to Sunday, as NumPy's business days take them.
_WORKING_WEEKS = ("1111100", "1111110", "1111001")
_SATURDAY = 5
_SUNDAY = 6
_BEFORE_ANY_RELEASE = -(2**30)


def build_windows(
    trees: Sequence[Node],
    facts: Facts,
    cadence: Cadence,
    days: np.ndarray,
    last_steps: np.ndarray,
    count: int,
    for_labels: bool = False,
) -> Windows:
    """Build a window as of each day, wide enough to work out `count` steps of these expressions.

    For labels, a step has no value until it is complete.
    """
    width = count + steps_read(trees, facts, cadence, last_steps.max())
    return _lay_out(series_read_by(trees), facts, cadence, days, last_steps, width, for_labels)


def _lay_out(
    names: Sequence[str],
    facts: Facts,
    cadence: Cadence,
    days: np.ndarray,
    last_steps: np.ndarray,
    width: int,
    for_labels: bool,
) -> Windows:
    steps = _steps_up_to(last_steps, width)
    dated = facts.dated(names)
    longer = [name for name in dated if cadence.is_filled_by(facts.series[name].frequency)]
    shorter = [name for name in dated if name not in longer]

    grids = {name: _filled_grid(facts, name, cadence, days, steps) for name in longer}
    for name in set(names) - set(dated):
        grids[name] = attribute_grid(facts, name, cadence, days, steps, is_whole_target=for_labels and not dated)
    if shorter:
        # A step that ends on a holiday is only seen to be complete once the next has begun.
        summarised = [facts.series[name] for name in shorter if is_summarised(facts.series[name], cadence)]
        ahead = int(any(series.frequency == "daily" for series in summarised))
        wider = _steps_up_to(last_steps + ahead, width + ahead)
        for name, view in as_of_views(facts, shorter, cadence, days, last_steps + ahead, width + ahead).items():
            grids[name] = _summarised_grid(facts.series[name], view, cadence, wider, for_labels)[..., :width]
    values = {name: _apply_common_facts(facts, name, grids[name], days) for name in names}
    return Windows(facts, cadence, days, last_steps, width, values, partial(_lay_out, for_labels=for_labels))


def steps_read(trees: Iterable[Node], facts: Facts, cadence: Cadence, last_step: Step) -> int:
    """Return how many earlier steps these expressions read for one value, at any step up to this one."""
    furthest = 0
    for tree in trees:
        history = 0
        if any(operation.reach.is_all_history for operation in tree.operations):
            first_day, _ = facts.span(facts.dated(tree.series))
            first_step = cadence.step_of(Day(first_day)) - cadence.steps_in("yearly")
            history = max(int(last_step - first_step), 0)
        furthest = max(furthest, tree.lookback + history)
    return furthest


def steps_since_first_fact(facts: Facts, series: Sequence[str], cadence: Cadence, origin: Step) -> int:
    """Return the number of steps up to an origin that hold every period of these series that was known by then."""
    day = cadence.as_of_day(origin)
    first_steps = [origin]
    for name in facts.dated(series):
        history = facts.history(name)
        is_known = is_released_by(history, day)
        if is_known.any():
            last_of_first_period = cadence.step_of(Day(int(history.end[is_known.argmax()])))
            first_steps.append(Step(last_of_first_period - cadence.steps_in(facts.series[name].frequency) + 1))
    return origin - min(first_steps) + 1


def batches(count: int, cells_of_each: int, most_cells: int | None = None) -> Iterator[slice]:
    """Cut many views into parts that fit in memory."""
    size = max((most_cells or CELLS_AT_ONCE) // max(cells_of_each, 1), 1)
    return (slice(first, first + size) for first in range(0, count, size))


def is_summarised(series: Series, cadence: Cadence) -> bool:
    """Tell whether several of a series' periods make one step."""
    is_other = series.frequency != cadence.frequency and not cadence.is_filled_by(series.frequency)
    return is_other and series.frequency in ("daily", "weekly")


def attribute_grid(
    facts: Facts, name: str, cadence: Cadence, days: np.ndarray, steps: np.ndarray, is_whole_target: bool
) -> np.ndarray:
    """Lay out an attribute: each step has the value that was known on its own as-of day.

    The steps before the source's first copy take that copy's value. But a target of attributes alone has no value
    before the first copy, nor before the step's as-of day has come.
    """
    series = facts.series[name]
    history = facts.history(name)
    step_days = cadence.as_of_day(steps)
    # Nothing changes between one release and the next, so only the release days are looked up.
    release_days = np.union1d(history.released, [_BEFORE_ANY_RELEASE])
    releases = np.searchsorted(release_days, np.minimum(step_days, days[:, None]), "right") - 1
    distinct_releases, places = np.unique(releases, return_inverse=True)
    by_release = np.full((len(distinct_releases), len(series.entity_names)), np.nan)
    for place, day in enumerate(release_days[distinct_releases]):
        known = facts_as_of(history, day)
        by_release[place, known.entity] = known.value
    grid = by_release[places.reshape(steps.shape)].swapaxes(1, 2)
    if is_whole_target:
        return np.where((step_days <= days[:, None])[:, None], grid, np.nan)
    first = history.pick(history.is_first & (history.released == series.first_copy))
    is_before = (step_days[:, None] < first.released[:, None]) & (first.released <= days[:, None])[..., None]
    grid[:, first.entity] = np.where(is_before, first.value[:, None], grid[:, first.entity])
    return grid


def _steps_up_to(last_steps: np.ndarray, width: int) -> np.ndarray:
    return last_steps[:, None] - np.arange(width)[::-1]


def _plain_grid(series: Series, view: View, view_count: int, width: int) -> np.ndarray:
    """Lay out a series that has at most one period in a step."""
    grid = np.full((view_count, len(series.entity_names), width), np.nan)
    grid[view.day_indices, view.history.entity[view.rows], view.columns] = view.history.value[view.rows]
    return grid


def _filled_grid(facts: Facts, name: str, cadence: Cadence, days: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Lay out longer periods on shorter steps. A period fills the steps whose last day it holds."""
    series = facts.series[name]
    ends = series.end_of_period_holding(cadence.last_day(steps))
    coarse = Weeks(anchor=int(ends[0, 0]) % 7) if series.frequency == "weekly" else Months()
    coarse_steps = coarse.step_of(ends)
    steps_back = coarse_steps[:, -1:] - coarse_steps
    width = int(steps_back.max()) + 1
    view = as_of_views(facts, [name], coarse, days, coarse_steps[:, -1], width)[name]
    if (coarse.last_day(coarse.step_of(view.history.end)) != view.history.end).any():
        raise InputError(f"The weeks of {name!r} end on different days. With daily origins, make a series of each.")
    by_period = _plain_grid(series, view, len(days), width)
    return np.take_along_axis(by_period, (width - 1 - steps_back)[:, None], axis=-1)


def _summarised_grid(
    series: Series, view: View, cadence: Cadence, steps: np.ndarray, needs_complete: bool
) -> np.ndarray:
    """Put each period in the step that holds its last day. Several become one by the source's `monthly` or `weekly`."""
    if not is_summarised(series, cadence):
        return _plain_grid(series, view, *steps.shape)
    view = view.in_order()
    facts = view.facts
    grid = np.full((len(steps), len(series.entity_names), steps.shape[1]), np.nan)
    cells = np.ravel_multi_index((view.day_indices, facts.entity, view.columns), grid.shape, mode="wrap")
    counts = _sum_by_cell(cells, None, grid.shape)
    newest = np.zeros(grid.shape, "int64")
    newest.flat[cells] = facts.end
    # An entity's own figures have gaps where it had no event. The common zeros show which periods there are.
    with_all_periods = slice(COMMON, None) if series.fills_with_zero else slice(None)

    summary = series.summary[cadence.frequency]
    if summary == "last":
        grid.flat[cells] = facts.value
        grid[(newest != newest[:, with_all_periods]) & (counts > 0)] = 0
    else:
        divisors = np.maximum(counts[:, with_all_periods], 1) if summary == "mean" else 1
        grid = np.where(counts > 0, _sum_by_cell(cells, facts.value, grid.shape) / divisors, np.nan)
    if not needs_complete and summary != "sum":
        return grid

    first_days = np.broadcast_to(cadence.first_day(steps)[:, None], grid.shape)
    last_days = np.broadcast_to(cadence.last_day(steps)[:, None], grid.shape)
    if series.frequency == "weekly":
        is_complete = counts == (last_days - newest) // 7 + (newest - first_days) // 7 + 1
    else:
        is_complete = _has_all_days(facts.end, cells, counts, newest, first_days, last_days)
    return np.where(is_complete[:, with_all_periods], grid, np.nan)


def _sum_by_cell(cells: np.ndarray, values: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    """Add up the values that fall in each cell of a grid. With no values, count the facts."""
    return np.bincount(cells, values, int(np.prod(shape))).reshape(shape)


def _has_all_days(
    days: np.ndarray,
    cells: np.ndarray,
    counts: np.ndarray,
    newest: np.ndarray,
    first_days: np.ndarray,
    last_days: np.ndarray,
) -> np.ndarray:
    """Mark the cells that have every day of their step or, with a shorter working week, all but a few holidays.

    `days` and `cells` are by fact. The other arguments are by cell.
    """

    def works_on(day_of_week: int) -> np.ndarray:
        # The step before counts too, since a week that is still coming in has not reached its weekend.
        here = _sum_by_cell(cells, weekday(days) == day_of_week, counts.shape)
        return here + np.pad(here[..., :-1], ((0, 0), (0, 0), (1, 0))) > 0

    works_saturdays = works_on(_SATURDAY)
    works_sundays = works_on(_SUNDAY)
    next_has_begun = np.pad(counts[..., 1:] > 0, ((0, 0), (0, 0), (0, 1)))
    first_dates = first_days.astype("M8[D]")
    last_dates = last_days.astype("M8[D]")
    holidays = np.where(last_days - first_days < 7, 1, MAX_HOLIDAYS)
    is_complete = counts == last_days - first_days + 1
    for week in _WORKING_WEEKS:
        has_this_week = (works_saturdays == (week[_SATURDAY] == "1")) & (works_sundays == (week[_SUNDAY] == "1"))
        has_enough = counts >= np.busday_count(first_dates, last_dates + np.timedelta64(1, "D"), week) - holidays
        has_last_day = newest >= np.busday_offset(last_dates, 0, "backward", week).astype(int)
        # Only the very last working day can be a holiday at the end. More than that is data still to come.
        has_day_before = newest >= np.busday_offset(last_dates, -1, "backward", week).astype(int)
        is_complete |= has_this_week & has_enough & (has_last_day | (has_day_before & next_has_begun))
    return is_complete


def _apply_common_facts(facts: Facts, name: str, grid: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Give each entity the common facts until it has one of its own. The zeros of a list of events always apply."""
    own = grid[:, :COMMON]
    common = grid[:, COMMON:]
    if facts.series[name].fills_with_zero:
        np.copyto(own, common, where=np.isnan(own))
        return own
    if np.isnan(common).all():
        return own
    return np.where((facts.entered(name) <= days[:, None])[..., None], own, common)
