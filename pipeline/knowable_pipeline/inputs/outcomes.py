"""The outcome of each step is a fact like any other: released late, and open to revision."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.evaluation import evaluate
from knowable_pipeline.inputs.windows import batches, reach, windows_for
from knowable_pipeline.study.expressions import Node
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.packed_keys import paired, unpaired
from knowable_vintages.queries.facts import Facts, History
from knowable_vintages.readers.context import unequal


def outcome_log(facts: Facts, tree: Node, cadence: Cadence, release: str, strict: bool, today: int) -> History:
    """Each step's outcome at the chosen release, and every change to it, with the day that it became known."""
    log = _changes(facts, tree, cadence, strict, today)
    if release == "newest":
        return log
    first = log.only(log.is_first)
    if release == "first":
        return first
    due, days = _later_release(facts, facts.dated(tree.series) or list(tree.series), first, int(release) - 1)
    asked, places = np.unique(np.column_stack([cadence.step_of(due.end), days]), axis=0, return_inverse=True)
    found = _outcomes(facts, tree, cadence, asked[:, 0], asked[:, 1], 1, strict)
    values = np.concatenate([np.zeros((0, len(facts.entities), 1)), *found])[places, due.entity, 0]
    return History.of_ordered(due.entity, due.end, days, values).only(~np.isnan(values))


def _later_release(facts: Facts, names: list[str], first: History, later: int) -> tuple[History, np.ndarray]:
    """Return the outcomes whose entity has had so many releases since their first, and the day of the last of those."""
    pairs = []
    for name in names:
        places, entities = np.nonzero(facts.has_release(name))
        pairs.append(paired(entities, facts.vintages(name)[places]))
    releases = np.unique(np.concatenate(pairs))
    wanted = np.searchsorted(releases, paired(first.entity, first.released)) + later
    entities, days = unpaired(releases[wanted.clip(max=len(releases) - 1)])
    is_due = (wanted < len(releases)) & (entities == first.entity)
    return first.pick(is_due), days[is_due]


def _changes(facts: Facts, tree: Node, cadence: Cadence, strict: bool, today: int) -> History:
    """Steps are worked out in blocks, on each day that brought news of a block, and compared with the time before."""
    furthest = reach([tree], facts, cadence, cadence.step_of(facts.span(facts.dated(tree.series))[1]))
    size = furthest + max(cadence.steps_in(facts.series[name].frequency) for name in tree.series)
    blocks, days = _days_of_news(facts, tree, cadence, furthest, size, today)
    last_steps = blocks * size + size - 1
    is_new_block = np.diff(blocks, prepend=blocks[:1] - 1) != 0
    parts = [(*np.zeros((3, 0), "int32"), np.zeros(0))]
    done = 0
    previous = np.full((1, len(facts.entities), size), np.nan)
    for values in _outcomes(facts, tree, cadence, last_steps, days, size, strict):
        before = np.concatenate([previous, values[:-1]])
        before[is_new_block[done : done + len(values)]] = np.nan
        views, entities, columns = np.nonzero(unequal(values, before))
        ends = cadence.last_day(last_steps[done + views] - size + 1 + columns)
        parts.append((*np.array([entities, ends, days[done + views]], "int32"), values[views, entities, columns]))
        previous = values[-1:]
        done = done + len(values)
    return History.of(*map(np.concatenate, zip(*parts, strict=True)))


def _days_of_news(facts: Facts, tree: Node, cadence: Cadence, furthest: int, size: int, today: int) -> np.ndarray:
    """Every block and day on which something behind the block's outcomes was released, in order."""
    dated = facts.dated(tree.series)
    pairs = [np.zeros((0, 2), "int64")]
    for name in dated:
        history = facts.history(name)
        frequency = facts.series[name].frequency
        ends, days = unpaired(pd.unique(paired(history.end, history.released)))
        steps = cadence.step_of(ends)
        # A day can show that the step before its own is complete, and a month fills the weeks before its last.
        earlier = cadence.steps_in(frequency) if cadence.is_filled_by(frequency) else int(frequency == "daily")
        pairs += [np.column_stack([(steps + shift) // size, days]) for shift in {-earlier, 0, furthest}]
    blocks = np.unique(np.concatenate(pairs)[:, 0])
    if "coalesce" in tree.forms and len(blocks):
        blocks = np.arange(blocks[0], blocks[-1] + 1)
    # An attribute reaches any step, and so does a value that shows the steps before it to be gaps.
    for name in set(tree.series) - set(() if "coalesce" in tree.forms else dated):
        copies = facts.vintages(name)
        pairs.append(np.column_stack([np.repeat(blocks, len(copies)), np.tile(copies, len(blocks))]))
        if not dated and len(copies):
            steps = np.arange(
                cadence.first_to_see(max(copies[0], today - 36_500)) - cadence.stride, cadence.step_of(today) + 1
            )
            pairs.append(np.column_stack([steps // size, cadence.as_of_day(steps)]))
    return np.unique(np.concatenate(pairs), axis=0).T


def _outcomes(
    facts: Facts, tree: Node, cadence: Cadence, last_steps: np.ndarray, days: np.ndarray, count: int, strict: bool
) -> Iterator[np.ndarray]:
    width = count + reach([tree], facts, cadence, last_steps.max(initial=0))
    for batch in batches(len(days), len(facts.entities) * width):
        windows = windows_for([tree], facts, cadence, days[batch], last_steps[batch], count, for_labels=True)
        yield evaluate(tree, windows, count, strict)
