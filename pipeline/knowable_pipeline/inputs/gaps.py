"""Tell apart the reasons for which a step has no value: it is still to be published, or it is a gap."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from knowable_pipeline.inputs.windows import Windows
from knowable_pipeline.study.expressions import ACROSS, ROLLING, Node

# Takes a node, and how many steps of it are wanted how far back. Returns an array by view, entity and step.
OfNode = Callable[[Node, int, int], np.ndarray]


def lacks_input(node: Node, values_of: OfNode, back: int, count: int) -> np.ndarray:
    """Mark the steps at which a series that the expression reads has no value. A window reads its newest step."""
    return _any_input(node, lambda part, *steps: np.isnan(values_of(part, *steps)), back, count)


def is_unpublished(node: Node, windows: Windows, max_age: int | None, back: int, count: int) -> np.ndarray:
    """Mark the steps that lie after the entity's newest period, in any series that the expression reads.

    A series whose newest period is more than `max_age` old has stopped, so nothing more is to come.
    """

    def is_after_newest(part: Node, back: int, count: int) -> np.ndarray:
        if part.form != "series":
            inner = [is_unpublished(one, windows, max_age, back, count) for one in _dated(part.parts, windows)]
            if part.form in ACROSS and inner:
                return np.logical_or.reduce(inner[0], axis=1, keepdims=True)
            return reduce(np.logical_and, inner) if inner else _nowhere(count)
        if not windows.facts.series[part.name].is_dated:
            return _nowhere(count)
        cadence = windows.cadence
        newest = windows.last_periods(part.name)[..., None]
        is_later = cadence.last_day(windows.steps(back, count))[:, None] > newest
        if max_age is None:
            return is_later
        return is_later & (newest >= cadence.first_day(windows.last_steps - max_age)[:, None, None])

    return _any_input(node, is_after_newest, back, count)


def _any_input(node: Node, is_marked: OfNode, back: int, count: int) -> np.ndarray:
    """Join the marks of an expression's inputs: its series, and the functions that can do without one of theirs."""
    if node.form in ("series", "coalesce", *ACROSS):
        return is_marked(node, back, count)
    steps = {0} if node.form in (*ROLLING, "transformed") else set(node.steps_back)
    marks = (_any_input(part, is_marked, back + step, count) for part in node.parts for step in steps)
    return reduce(np.logical_or, marks, _nowhere(count))


def _dated(nodes: tuple[Node, ...], windows: Windows) -> list[Node]:
    return [node for node in nodes if windows.facts.dated(node.series)]


def _nowhere(count: int) -> np.ndarray:
    return np.zeros((1, 1, count), bool)
