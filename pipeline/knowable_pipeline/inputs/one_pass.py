"""Work a feature out at every origin from a single view, where no view differs from the last but for its end.

That holds if its series are never revised, and each period comes out the same number of steps late. The audit still
works each cutoff out from its own view, and so checks this too.
"""

from collections.abc import Mapping

import numpy as np

from knowable_pipeline.expressions.evaluation import entity_groups, evaluate, has_window_inputs, is_local
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.expressions.windows import Windows
from knowable_pipeline.inputs.grids import build_windows, steps_read
from knowable_pipeline.inputs.panel import AGE_DTYPE
from knowable_pipeline.study.procedure import Procedure, series_read_by
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.errors import InputError
from knowable_vintages.packed_keys import run_starts
from knowable_vintages.queries.facts import COMMON, EVER, Facts

_MOST_CELLS = 100_000_000


def newest_in_one_pass(
    trees: Mapping[str, Node], facts: Facts, procedure: Procedure, origins: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the newest value and its age, by origin and entity, of each of these trees that allows it."""
    if len(origins) < 2:  # the audit asks for one origin at a time, and must not take this way
        return {}
    cadence = procedure.cadence
    delays = {name: _fixed_delay(facts, name, cadence) for name in series_read_by(trees.values())}
    least_ages = {
        name: least_age for name, tree in trees.items() if (least_age := _least_age(tree, delays)) is not None
    }
    chosen = [trees[name] for name in least_ages]
    count = int(origins[-1] - origins[0]) + procedure.max_age + 1
    width = count + steps_read(chosen, facts, cadence, origins[-1])
    if not chosen or len(facts.entities) * width * len(series_read_by(chosen)) > _MOST_CELLS:
        return {}
    windows = build_windows(chosen, facts, cadence, cadence.as_of_day(origins[-1:]), origins[-1:], count)
    places = origins - origins[0] + procedure.max_age
    try:
        return {
            name: _newest(trees[name], windows, places, least_age, procedure.max_age)
            for name, least_age in least_ages.items()
        }
    except InputError:  # origin by origin, it is named as it was met, or not met at all
        return {}


def _fixed_delay(facts: Facts, name: str, cadence: Cadence) -> int | None:
    """Return the steps from each of a series' periods until it is known, or None if that varies or it is revised."""
    series = facts.series[name]
    history = facts.history(name)
    if series.frequency != cadence.frequency or not len(history.end) or history.superseded.min() < EVER:
        return None
    is_common = history.entity == COMMON
    if is_common.any() and not is_common.all() and not series.fills_with_zero:
        return None  # which of them an entity takes depends on the view
    firsts = np.flatnonzero(run_starts(history.end))
    steps = cadence.step_of(history.end[firsts])
    days = [extreme.reduceat(history.released, firsts) for extreme in (np.minimum, np.maximum)]
    delays = np.maximum(cadence.step_of(np.array(days) - cadence.lag) - steps, 0)
    return int(delays.max()) if delays.min() == delays.max() else None


def _least_age(tree: Node, delays: Mapping[str, int | None]) -> int | None:
    """Return how many steps before an origin a tree's newest value can lie, or None if it depends on the view."""
    if not is_local(tree) or not tree.series or any(delays[name] is None for name in tree.series):
        return None
    return max(0, *((delays[name] or 0) - lag for name, lag in _least_lags(tree)))


def _least_lags(tree: Node) -> list[tuple[str, int]]:
    """List each use of a series with the newest step that it reads, counted backwards."""
    if tree.is_series:
        return [(tree.name, 0)]
    return [(name, min(tree.steps_back) + lag) for part in tree.arguments for name, lag in _least_lags(part)]


def _newest(
    tree: Node, windows: Windows, places: np.ndarray, least_age: int, max_age: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the newest value and its age at each origin. `places` are the origins' among the steps worked out."""
    count = int(places[-1]) + 1
    entity_count = len(windows.facts.entities)
    values = np.empty((len(places), entity_count))
    ages = np.empty(values.shape, AGE_DTYPE)
    too_old = np.int32(-max_age - 1)
    for group in entity_groups(windows):
        part = windows.for_entities(group)
        by_step = evaluate(tree, part, count)[0]
        may_be_newest = ~np.isnan(by_step) | has_window_inputs(tree, part, count)[0]
        steps = np.where(may_be_newest, np.arange(count, dtype="int32"), too_old)
        newest = np.maximum.accumulate(steps, axis=1)[:, np.maximum(places - least_age, 0)]
        age = places - newest
        is_recent = (age <= max_age) & (least_age <= max_age)
        values[:, group] = np.where(is_recent, np.take_along_axis(by_step, newest.clip(0), axis=1), np.nan).T
        ages[:, group] = np.where(is_recent, age, 0).T
    return values, ages
