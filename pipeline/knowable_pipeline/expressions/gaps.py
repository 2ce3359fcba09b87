"""Tell apart the reasons for which a step has no value: it is still to be published, or it is a gap."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.expressions.windows import Windows

# Takes a node, and `back` and `count` as `Windows` does. Returns flags by view, entity and step.
Marker = Callable[[Node, int, int], np.ndarray]


def mark_any_input(node: Node, mark: Marker, back: int, count: int) -> np.ndarray:
    """Mark the steps at which any of an expression's inputs is marked.

    Its inputs are its series, and the functions that can do without one of theirs. A window needs its newest step.
    """
    if node.is_series or (node.operation and node.operation.tolerates_missing):
        return mark(node, back, count)
    steps_back = {0} if node.reach.needs_newest_only else set(node.steps_back)
    marks = (mark_any_input(argument, mark, back + steps, count) for argument in node.arguments for steps in steps_back)
    return reduce(np.logical_or, marks, nowhere(count))


def is_unpublished(node: Node, windows: Windows, max_age: int | None, back: int, count: int) -> np.ndarray:
    """Mark the steps that lie after the entity's newest period, in any series that the expression reads.

    A series whose newest period is more than `max_age` old has stopped, so nothing more is to come.
    """

    def mark(part: Node, back: int, count: int) -> np.ndarray:
        if not windows.facts.dated(part.series):
            return nowhere(count)
        if part.is_series:
            return _is_after_newest_period(part.name, windows, max_age, back, count)
        dated = [argument for argument in part.arguments if windows.facts.dated(argument.series)]
        marks = reduce(np.logical_and, (is_unpublished(argument, windows, max_age, back, count) for argument in dated))
        return np.logical_or.reduce(marks, axis=1, keepdims=True) if part.reach.is_across_entities else marks

    return mark_any_input(node, mark, back, count)


def nowhere(count: int) -> np.ndarray:
    """Return flags that mark no step."""
    return np.zeros((1, 1, count), bool)


def _is_after_newest_period(name: str, windows: Windows, max_age: int | None, back: int, count: int) -> np.ndarray:
    newest = windows.last_periods(name)[..., None]
    is_later = windows.last_days(back, count)[:, None] > newest
    if max_age is None:
        return is_later
    is_still_published = newest >= windows.cadence.first_day(windows.last_steps - max_age)[:, None, None]
    return is_later & is_still_published
