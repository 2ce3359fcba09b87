"""Build the log of a target's outcomes. Each step's outcome is a fact like any other: released late, and revised."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.inputs.grids import batches, build_windows, steps_read
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Day
from knowable_vintages.packed_keys import pack_keys, unpack_keys
from knowable_vintages.queries.facts import EVER, Facts, History
from knowable_vintages.readers.parts import unequal

# A target of attributes alone has outcomes from their first copy on, but for no more days than this.
_MAX_DAYS_OF_ATTRIBUTES = 36_500


def outcome_log(facts: Facts, tree: Node, cadence: Cadence, release: str, strict: bool, today: Day) -> History:
    """Return each step's outcome at the chosen release, with the day that it became known.

    For the `newest` release, every later change to an outcome is in the log too.
    """
    log = _every_change(facts, tree, cadence, strict, today)
    if release == "newest":
        return log
    first = log.only(log.is_first)
    if release == "first":
        return first
    days = facts.later_release_days(facts.dated(tree.series) or tree.series, first, int(release) - 1)
    due = first.pick(days < EVER)
    days = days[days < EVER]
    distinct, places = np.unique(np.column_stack([cadence.step_of(due.end), days]), axis=0, return_inverse=True)
    parts = _evaluate_in_batches(facts, tree, cadence, distinct[:, 0], distinct[:, 1], 1, strict)
    values = np.concatenate([np.zeros((0, len(facts.entities), 1)), *parts])[places, due.entity, 0]
    return History.from_ordered(due.entity, due.end, days, values).only(~np.isnan(values))


def _every_change(facts: Facts, tree: Node, cadence: Cadence, strict: bool, today: Day) -> History:
    """Return each step's first outcome, and every change to it.

    Steps are worked out in blocks, on each day that brought news of a block, and compared with the time before.
    """
    _, last_day = facts.span(facts.dated(tree.series))
    lookback = steps_read([tree], facts, cadence, cadence.step_of(Day(last_day)))
    block_size = lookback + max(cadence.steps_in(facts.series[name].frequency) for name in tree.series)
    blocks, days = _days_of_news(facts, tree, cadence, lookback, block_size, today)
    first_steps = blocks * block_size
    is_new_block = np.diff(blocks, prepend=blocks[:1] - 1) != 0

    # The entity, the step's last day and the release day of each change, and its value.
    keys = [np.zeros((3, 0), "int32")]
    new_values = [np.zeros(0)]
    done = 0
    previous = np.full((1, len(facts.entities), block_size), np.nan)
    for values in _evaluate_in_batches(facts, tree, cadence, first_steps + block_size - 1, days, block_size, strict):
        before = np.concatenate([previous, values[:-1]])
        before[is_new_block[done : done + len(values)]] = np.nan
        places, entities, columns = np.nonzero(unequal(values, before))
        ends = cadence.last_day(first_steps[done + places] + columns)
        keys.append(np.array([entities, ends, days[done + places]], "int32"))
        new_values.append(values[places, entities, columns])
        previous = values[-1:]
        done += len(values)
    entities, ends, released = np.concatenate(keys, axis=1)
    return History.from_unordered(entities, ends, released, np.concatenate(new_values))


def _days_of_news(
    facts: Facts, tree: Node, cadence: Cadence, lookback: int, block_size: int, today: Day
) -> tuple[np.ndarray, np.ndarray]:
    """Return, in order, every block and day on which something that bears on the block's outcomes was released."""
    dated = facts.dated(tree.series)
    pairs = [np.zeros((0, 2), "int64")]
    for name in dated:
        history = facts.history(name)
        frequency = facts.series[name].frequency
        ends, days = unpack_keys(pd.unique(pack_keys(history.end, history.released)))
        steps = cadence.step_of(ends)
        # A day can show that the step before its own is complete, and a month fills the weeks before its last.
        earlier = cadence.steps_in(frequency) if cadence.is_filled_by(frequency) else int(frequency == "daily")
        pairs += [np.column_stack([(steps + shift) // block_size, days]) for shift in {-earlier, 0, lookback}]
    blocks = np.unique(np.concatenate(pairs)[:, 0])

    # An attribute bears on every block, and so does a value that can show the steps before it to be gaps.
    fills_gaps = any(operation.fills_gaps for operation in tree.operations)
    if fills_gaps and len(blocks):
        blocks = np.arange(blocks[0], blocks[-1] + 1)
    far_reaching = [name for name in tree.series if fills_gaps or name not in dated]
    for name in far_reaching:
        vintages = facts.vintages(name)
        pairs.append(np.column_stack([np.repeat(blocks, len(vintages)), np.tile(vintages, len(blocks))]))
        if not dated and len(vintages):
            first_origin = cadence.first_to_see(Day(max(vintages[0], today - _MAX_DAYS_OF_ATTRIBUTES)))
            steps = np.arange(first_origin - cadence.stride, cadence.step_of(today) + 1)
            pairs.append(np.column_stack([steps // block_size, cadence.as_of_day(steps)]))
    blocks, days = np.unique(np.concatenate(pairs), axis=0).T
    return blocks, days


def _evaluate_in_batches(
    facts: Facts, tree: Node, cadence: Cadence, last_steps: np.ndarray, days: np.ndarray, count: int, strict: bool
) -> Iterator[np.ndarray]:
    """Yield the outcomes of the `count` steps up to each last step, as of its day, by view, entity and step."""
    width = count + steps_read([tree], facts, cadence, last_steps.max(initial=0))
    for batch in batches(len(days), len(facts.entities) * width):
        windows = build_windows([tree], facts, cadence, days[batch], last_steps[batch], count, for_labels=True)
        yield evaluate(tree, windows, count, strict)
