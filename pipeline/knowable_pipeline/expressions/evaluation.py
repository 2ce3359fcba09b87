"""Work an expression out over windows. A view's result never depends on the other views, to the last bit."""

from functools import reduce

import numpy as np
from typing_extensions import override

from knowable_pipeline.expressions import gaps
from knowable_pipeline.expressions.operation import Argument, Call
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.expressions.windows import Windows

# Expressions share parts, so small results are cached. Large ones would fill the memory.
_MAX_CACHED_CELLS = 100_000


def evaluate(tree: Node, windows: Windows, count: int, strict: bool = True) -> np.ndarray:
    """Return the expression's last `count` steps, by view, entity and step, with NaN for no value.

    A log or a root that does not exist is an error if `strict`, and otherwise no value.
    """
    with np.errstate(all="ignore"):
        values = _Evaluation(tree, windows, strict).values(0, count)
    return np.broadcast_to(values, (len(windows.days), len(windows.facts.entities), count))


def has_window_inputs(tree: Node, windows: Windows, count: int) -> np.ndarray:
    """Mark the steps at which a feature with a window has its inputs. With no value there, it takes no older one."""
    if tree.is_in_target or not any(operation.can_fall_short for operation in tree.operations):
        return gaps.nowhere(count)

    def is_missing(node: Node, back: int, count: int) -> np.ndarray:
        return np.isnan(_Evaluation(node, windows, strict=True).values(back, count))

    with np.errstate(all="ignore"):
        return ~gaps.mark_any_input(tree, is_missing, 0, count)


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
        operation = self.node.operation
        terms = operation.terms(self._call(back, count)) if operation else []
        return reduce(np.fmax, terms, np.abs(self.values(back, count)))

    @override
    def is_unpublished(self, max_age: int | None, back: int, count: int) -> np.ndarray:
        return gaps.is_unpublished(self.node, self.windows, max_age, back, count)

    def _call(self, back: int, count: int) -> Call:
        node = self.node
        return Call(
            expression=self,
            arguments=tuple(_Evaluation(argument, self.windows, self.strict) for argument in node.arguments),
            n=node.n,
            texts=node.texts,
            is_in_target=node.is_in_target,
            max_age=node.max_age,
            windows=self.windows,
            back=back,
            count=count,
            strict=self.strict,
        )
