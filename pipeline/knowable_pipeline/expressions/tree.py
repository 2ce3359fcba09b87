"""An expression as a tree: what it reads, how far back, and its standard text.

That text is stored in selections and hashed into fingerprints, so it must not change.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from knowable_pipeline.expressions.functions import FUNCTIONS
from knowable_pipeline.expressions.operation import SAME_STEP, Operation, Reach
from knowable_pipeline.expressions.operators import OPERATORS
from knowable_vintages.errors import InputError

MAX_LENGTH = 10_000
MAX_DEPTH = 100
MAX_LOOKBACK = 1200
# In a feature whose name is a pattern, it stands for each series that matches.
WILDCARD = "*"


@dataclass(frozen=True)
class Node:
    """An expression, or a part of one."""

    # `series`, `number`, or a key of OPERATORS or FUNCTIONS.
    form: str
    arguments: tuple["Node", ...] = ()
    # A series' name, or the category that a number stands for.
    name: str = ""
    number: float = 0.0
    # A function's count, which is mostly of steps, and its arguments in quotes.
    n: int = 0
    texts: tuple[str, ...] = ()
    # A target's windows need every step, and its series never count as stopped.
    is_in_target: bool = False
    max_age: int = 0
    is_in_quotes: bool = field(default=False, compare=False)

    @property
    def is_series(self) -> bool:
        """Whether it is nothing but a series."""
        return self.form == "series"

    @property
    def operation(self) -> Operation | None:
        """Its entry in the table of functions or operators. A series or a number has none."""
        return _operation_named(self.form)

    @property
    def operations(self) -> list[Operation]:
        """The entries of all the functions and operators in it."""
        return list(filter(None, map(_operation_named, self.forms)))

    @cached_property
    def forms(self) -> frozenset[str]:
        """The `form` of every node in it."""
        return frozenset([self.form]).union(*(argument.forms for argument in self.arguments))

    @cached_property
    def depth(self) -> int:
        """The number of levels in the tree."""
        return 1 + max((argument.depth for argument in self.arguments), default=0)

    @cached_property
    def size(self) -> int:
        """The number of nodes in the tree."""
        return 1 + sum(argument.size for argument in self.arguments)

    @cached_property
    def series(self) -> tuple[str, ...]:
        """The series that it reads, in the order in which they appear."""
        if self.is_series:
            return (self.name,)
        return tuple(dict.fromkeys(name for argument in self.arguments for name in argument.series))

    @cached_property
    def own_series(self) -> frozenset[str]:
        """The series that are read for the entity itself, and not only across all entities."""
        if self.is_series:
            return frozenset([self.name])
        if self.reach.is_across_entities:
            return frozenset()
        return frozenset().union(*(argument.own_series for argument in self.arguments))

    @property
    def reads_across_entities(self) -> bool:
        """Whether one entity's value depends on the other entities."""
        return any(operation.reach.is_across_entities for operation in self.operations)

    @property
    def reads_revisions(self) -> bool:
        """Whether it reads any value in another view than its own."""
        return any(operation.view for operation in self.operations)

    @property
    def reach(self) -> Reach:
        """Which steps of its arguments this node reads."""
        return self.operation.reach if self.operation else SAME_STEP

    @property
    def steps_back(self) -> Sequence[int]:
        """The steps of its arguments that one step of this node reads, counted backwards."""
        return self.reach.steps_back(self.n)

    @cached_property
    def lookback(self) -> int:
        """How many earlier steps one value reads, apart from the functions that read all of history."""
        return max(self.steps_back) + max((argument.lookback for argument in self.arguments), default=0)

    def nodes(self) -> Iterator["Node"]:
        """Yield this node, and all that lie below it."""
        yield self
        for argument in self.arguments:
            yield from argument.nodes()

    def reads(self, back: frozenset[int] = frozenset([0])) -> set[tuple[str, int]]:
        """Return each series and step, counted backwards, that goes into one value."""
        if self.is_series:
            return {(self.name, step) for step in back}
        steps = self.steps_back
        if self.reach.is_all_history:
            steps = range(MAX_LOOKBACK)
        elif self.reach.is_across_entities:
            steps = [0]
        further = frozenset(outer + inner for outer in back for inner in steps)
        return {cell for argument in self.arguments for cell in argument.reads(further)}

    def substituted(self, meanings: Mapping[str, "Node"]) -> "Node":
        """Return the tree with each of these names replaced by its expression."""
        if self.is_series:
            return meanings.get(self.name, self)
        arguments = (one if self._is_category(one) else one.substituted(meanings) for one in self.arguments)
        tree = replace(self, arguments=tuple(arguments))
        check_limits(tree)
        return tree

    def lagged(self, steps: int) -> "Node":
        """Return the expression as it was so many steps earlier."""
        return Node("lag", (self,), n=steps)

    def as_target(self) -> "Node":
        """Mark the parts that a target works out differently from a feature."""
        if not any(operation.can_fall_short or operation.fills_gaps for operation in self.operations):
            return self
        return replace(self, is_in_target=True, arguments=tuple(argument.as_target() for argument in self.arguments))

    def _is_category(self, argument: "Node") -> bool:
        """Tell whether an argument is a word in quotes that is compared with something other than a number."""
        has_number = any(side.form == "number" for side in self.arguments)
        return self.form in ("==", "!=") and argument.is_in_quotes and argument.name.isidentifier() and not has_number

    def __str__(self) -> str:
        if self.is_series:
            return self.name if self.name.isidentifier() or self.name == WILDCARD else _in_quotes(self.name, "`\"'")
        if self.form == "number":
            return f'"{self.name}"' if self.name else repr(self.number).removesuffix(".0")
        if self.form in FUNCTIONS:
            return self._call_text()
        operands = [self._operand_text(argument) for argument in self.arguments]
        if self.form == "negative":
            return f"-{operands[0]}"
        if self.form == "not":
            return f"not {operands[0]}"
        return f" {self.form} ".join(operands)

    def _call_text(self) -> str:
        arguments = map(str, self.arguments)
        by_kind = {
            "expression": arguments,
            "series": arguments,
            "count": iter([str(self.n)]),
            "text": (_in_quotes(text, "\"'`") for text in self.texts),
        }
        written = [next(by_kind[parameter.kind]) for parameter in FUNCTIONS[self.form].parameters]
        return f"{self.form}({', '.join(written)})"

    def _operand_text(self, operand: "Node") -> str:
        if self._is_category(operand):
            return f'"{operand.name}"'
        needs_brackets = self.form == "**" if operand.form == "negative" else operand.form in OPERATORS
        return f"({operand})" if needs_brackets else str(operand)


def series_node(name: str) -> Node:
    """Return the expression that is nothing but this series."""
    return Node("series", name=name)


def check_depth(depth: int) -> None:
    """Check that an expression is not nested too deeply."""
    if depth > MAX_DEPTH:
        raise InputError(f"the expression is nested deeper than the limit of {MAX_DEPTH}. Split it up.")


def check_limits(tree: Node) -> None:
    """Check that an expression is not too deep or too large, and does not look back too far."""
    check_depth(tree.depth)
    if tree.size > MAX_LENGTH:
        raise InputError(f"with its definitions written out, it has more than the limit of {MAX_LENGTH:,} terms.")
    if tree.lookback > MAX_LOOKBACK:
        raise InputError(f"{str(tree)[:200]!r} looks back further than the limit of {MAX_LOOKBACK} steps.")


def _operation_named(form: str) -> Operation | None:
    return FUNCTIONS.get(form) or OPERATORS.get(form)


def _in_quotes(text: str, marks: str) -> str:
    """Enclose the text in the first of these marks that it does not contain."""
    mark = next((mark for mark in marks if mark not in text), marks[0])
    return f"{mark}{text}{mark}"
