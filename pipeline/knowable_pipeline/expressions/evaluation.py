"""Work an expression out over windows. A view's result never depends on the other views, to the last bit."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from typing_extensions import override

from knowable_pipeline.expressions.operation import Argument, Call
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.expressions.windows import Windows

# Expressions share parts, so small results are cached. Large ones would fill the memory.
_MAX_CACHED_CELLS = 100_000
# Takes a part of an expression, and `back` and `count` as `Windows` does. Returns flags by view, entity and step.
_Marker = Callable[["_Evaluation", int, int], np.ndarray]


def evaluate(tree: Node, windows: Windows, count: int, strict: bool = True) -> np.ndarray:
    """Return the expression's last `count` steps, by view, entity and step, with NaN for no value.

    A log or a root that does not exist is an error if `strict`, and otherwise no value.
    """
    shape = len(windows.days), len(windows.entity_names), count
    if tree.arguments and is_local(tree) and len(groups := entity_groups(windows)) > 1:
        values = np.empty(shape)
        for group in groups:
            values[:, group] = evaluate(tree, windows.for_entities(group), count, strict)
        return values
    with np.errstate(all="ignore"):
        return np.broadcast_to(_Evaluation(tree, windows, strict).values(0, count), shape)


def is_local(tree: Node) -> bool:
    """Tell whether an entity's value needs only its own values in the windows, and nothing else of the view."""
    # Which values these fill in, or which vintage they read, depends on all that a view holds.
    return not tree.reads_across_entities and not any(
        one.tolerates_missing or one.is_conditional or one.view or one.needs_transform_code for one in tree.operations
    )


def entity_groups(windows: Windows) -> list[slice]:
    """Split the entities into groups whose arrays can be cached, here and by the processor."""
    size = max(_MAX_CACHED_CELLS // (len(windows.days) * windows.width), 1)
    return [slice(first, first + size) for first in range(0, len(windows.entity_names), size)]


def has_window_inputs(tree: Node, windows: Windows, count: int) -> np.ndarray:
    """Mark the steps at which a feature with a window has its inputs. With no value there, it takes no older one."""
    if tree.is_in_target or not any(operation.can_fall_short for operation in tree.operations):
        return _nowhere(count)

    def is_missing(part: _Evaluation, back: int, count: int) -> np.ndarray:
        return np.isnan(part.values(back, count))

    with np.errstate(all="ignore"):
        return ~_mark_any_input(_Evaluation(tree, windows, strict=True), is_missing, 0, count)


class _Evaluation(Argument):
    """One node of a tree, on the windows that it is worked out over. It leaves the arithmetic to the node's entry."""

    def __init__(self, node: Node, windows: Windows, strict: bool) -> None:
        self.node = node
        self.windows = windows
        self.strict = strict
        self.name = node.name
        self.series = node.series
        self.lookback = node.lookback
        self.is_compound = bool(node.arguments)

    def __str__(self) -> str:
        return str(self.node)

    @property
    def arguments(self) -> tuple["_Evaluation", ...]:
        """Its arguments, each on the windows that its entry reads them in."""
        node = self.node
        operation = node.operation
        if operation is None:
            return ()
        windows = operation.view(self.windows, node.series, node.n) if operation.view else self.windows
        strict = self.strict and not operation.is_conditional
        return tuple(_Evaluation(argument, windows, strict) for argument in node.arguments)

    @override
    def values(self, back: int, count: int) -> np.ndarray:
        node = self.node
        if node.is_series:
            return self.windows.values[node.name][..., self.windows.columns(back, count)]
        key = (node, back, count, self.strict)
        if (cached := self.windows.cache.get(key)) is not None:
            return cached
        operation = node.operation
        values = operation.evaluate(self._call(back, count)) if operation else np.full((1, 1, count), node.number)
        is_infinite = np.isinf(values)
        if is_infinite.any():
            values = np.where(is_infinite, np.nan, values)
        if values.size <= _MAX_CACHED_CELLS:
            self.windows.cache[key] = values
        return values

    @override
    def largest_term(self, back: int, count: int) -> np.ndarray:
        key = (self.node, back, count, self.strict, "largest term")
        if (cached := self.windows.cache.get(key)) is not None:
            return cached
        operation = self.node.operation
        terms = operation.terms(self._call(back, count)) if operation else []
        largest = reduce(np.fmax, terms, np.abs(self.values(back, count)))
        if largest.size <= _MAX_CACHED_CELLS:
            self.windows.cache[key] = largest
        return largest

    @override
    def is_unpublished(self, max_age: int | None, back: int, count: int) -> np.ndarray:
        return _is_unpublished(self, max_age, back, count)

    def _call(self, back: int, count: int) -> Call:
        node = self.node
        return Call(
            expression=self,
            arguments=self.arguments,
            n=node.n,
            texts=node.texts,
            is_in_target=node.is_in_target,
            max_age=node.max_age,
            windows=self.windows,
            back=back,
            count=count,
            strict=self.strict,
        )


def _mark_any_input(expression: _Evaluation, mark: _Marker, back: int, count: int) -> np.ndarray:
    """Mark the steps at which any of an expression's inputs is marked.

    Its inputs are its series, and the functions that can do without one of theirs. A window needs its newest step.
    """
    node = expression.node
    if node.is_series or (node.operation and node.operation.tolerates_missing):
        return mark(expression, back, count)
    if node.operation and node.operation.is_conditional:
        condition, if_true, if_false = (_mark_any_input(part, mark, back, count) for part in expression.arguments)
        return condition | np.where(expression.arguments[0].values(back, count) != 0, if_true, if_false)
    steps_back = {0} if node.reach.needs_newest_only else set(node.steps_back)
    marks = (
        _mark_any_input(argument, mark, back + steps, count)
        for argument in expression.arguments
        for steps in steps_back
    )
    return reduce(np.logical_or, marks, _nowhere(count))


def _is_unpublished(expression: _Evaluation, max_age: int | None, back: int, count: int) -> np.ndarray:
    """Mark the steps that lie after the entity's newest period, in any series that the expression reads.

    A series whose newest period is more than `max_age` old has stopped, so nothing more is to come.
    """

    def mark(part: _Evaluation, back: int, count: int) -> np.ndarray:
        facts = part.windows.facts
        if not facts.dated(part.series):
            return _nowhere(count)
        if part.node.is_series:
            return _is_after_newest_period(part.name, part.windows, max_age, back, count)
        dated = [argument for argument in part.arguments if facts.dated(argument.series)]
        marks = reduce(np.logical_and, (argument.is_unpublished(max_age, back, count) for argument in dated))
        return np.logical_or.reduce(marks, axis=1, keepdims=True) if part.node.reach.is_across_entities else marks

    return _mark_any_input(expression, mark, back, count)


def _nowhere(count: int) -> np.ndarray:
    return np.zeros((1, 1, count), bool)


def _is_after_newest_period(name: str, windows: Windows, max_age: int | None, back: int, count: int) -> np.ndarray:
    newest = windows.last_periods(name)[..., None]
    is_later = windows.last_days(back, count)[:, None] > newest
    if max_age is None:
        return is_later
    origins = np.minimum(windows.last_steps, windows.origins)
    is_still_published = newest >= windows.cadence.first_day(origins - max_age)[:, None, None]
    return is_later & is_still_published
