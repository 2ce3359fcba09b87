"""The feature language: parsed into a tree, and never passed to `eval`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from knowable_vintages.errors import InputError, suggest

MAX_LENGTH = 10_000
MAX_DEPTH = 100
MAX_LOOKBACK = 1200
WILDCARD = "*"
# Each with the least number of periods that it takes.
WITH_COUNT = {"lag": 0, "change": 0, "growth": 0, "percent": 0, "mean": 1, "min": 1, "max": 1, "sum": 1, "std": 2}
ROLLING = ("mean", "min", "max", "sum", "std")
ACROSS = ("mean_across", "sum_across")
OF_ALL_HISTORY = ("total", "since")
# Each with the number of expressions that it takes.
WITHOUT_COUNT = {
    **dict.fromkeys(("log", "exp", "sqrt", "abs", "sin", "cos", "normal_cdf", "transformed"), 1),
    **dict.fromkeys((*ACROSS, *OF_ALL_HISTORY), 1),
    "coalesce": 2,
    "time_of_year": 0,
}
COMPARISONS = ("<=", ">=", "==", "!=", "<", ">")
_LEVELS = (("or",), ("and",), COMPARISONS, ("+", "-"), ("*", "/"))
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?!\w))|(?P<name>\w+)"""
    r"""|(?P<quoted>`[^`]+`|"[^"]+"|'[^']+')|(?P<mark><=|>=|==|!=|\*\*|[-+*/(),<>]))"""
)
_NEGATION = re.compile(r"""\s*not(?:\s*[(`"']|\s+[\w.*])""")


@dataclass(frozen=True)
class Node:
    """`form` is `series`, `number`, an operator or a function."""

    form: str
    parts: tuple["Node", ...] = ()
    name: str = ""
    number: float = 0.0
    # Its number of steps. For `transformed` it is the series' period, and across entities how long one stays active.
    count: int = 0
    # A target's windows need every step, and its series never count as stopped.
    is_in_target: bool = False
    max_age: int = 0
    is_in_quotes: bool = field(default=False, compare=False)

    @cached_property
    def depth(self) -> int:
        return 1 + max((part.depth for part in self.parts), default=0)

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)

    @cached_property
    def forms(self) -> frozenset[str]:
        return frozenset([self.form]).union(*(part.forms for part in self.parts))

    @cached_property
    def series(self) -> tuple[str, ...]:
        own = [self.name] if self.form == "series" else []
        return tuple(dict.fromkeys([*own, *(name for part in self.parts for name in part.series)]))

    @cached_property
    def own_series(self) -> frozenset[str]:
        """Those that are read for the entity itself, and not only across all entities."""
        if self.form == "series":
            return frozenset([self.name])
        return frozenset().union(*(part.own_series for part in self.parts if self.form not in ACROSS))

    @property
    def steps_back(self) -> tuple[int, ...]:
        """The steps of its parts that one step of this node reads, counted backwards."""
        if self.form in ROLLING:
            return tuple(range(self.count))
        if self.form == "transformed":
            return 0, self.count, 2 * self.count
        if self.form in ACROSS:
            return tuple(range(self.count + 1))
        return (self.count,) if self.form == "lag" else (0, self.count)

    @cached_property
    def lookback(self) -> int:
        """Apart from the functions that read all of history."""
        return max(self.steps_back) + max((part.lookback for part in self.parts), default=0)

    def reads(self, back: frozenset[int] = frozenset([0])) -> set[tuple[str, int]]:
        """Each series and step, counted backwards, behind one value."""
        if self.form == "series":
            return {(self.name, step) for step in back}
        steps = range(MAX_LOOKBACK) if self.form in OF_ALL_HISTORY else (0,) if self.form in ACROSS else self.steps_back
        further = frozenset(outer + inner for outer in back for inner in steps)
        return {cell for part in self.parts for cell in part.reads(further)}

    def substituted(self, meanings: Mapping[str, "Node"]) -> "Node":
        if self.form == "series":
            return meanings.get(self.name, self)
        parts = (part if self._is_category(part) else part.substituted(meanings) for part in self.parts)
        return _within_limits(replace(self, parts=tuple(parts)))

    def as_target(self) -> "Node":
        """Mark the parts that a target works out differently from a feature."""
        if not self.forms.intersection((*ROLLING, "total", "coalesce")):
            return self
        return replace(self, is_in_target=True, parts=tuple(part.as_target() for part in self.parts))

    def _is_category(self, part: "Node") -> bool:
        """A word in quotes that is compared with something other than a number."""
        has_number = any(side.form == "number" for side in self.parts)
        return self.form in ("==", "!=") and part.is_in_quotes and part.name.isidentifier() and not has_number

    def __str__(self) -> str:
        if self.form == "series":
            quote = next((mark for mark in "`\"'" if mark not in self.name), "`")
            return self.name if self.name.isidentifier() or self.name == WILDCARD else f"{quote}{self.name}{quote}"
        if self.form == "number":
            return f'"{self.name}"' if self.name else repr(self.number).removesuffix(".0")
        if self.form in WITH_COUNT:
            return f"{self.form}({self.parts[0]}, {self.count})"
        if self.form in WITHOUT_COUNT:
            return f"{self.form}({', '.join(map(str, self.parts))})"
        sides = list(map(self._side, self.parts))
        if len(sides) == 1:
            return f"-{sides[0]}" if self.form == "negative" else f"not {sides[0]}"
        return f" {self.form} ".join(sides)

    def _side(self, part: "Node") -> str:
        if self._is_category(part):
            return f'"{part.name}"'
        return f"({part})" if self._encloses(part) else str(part)

    def _encloses(self, part: "Node") -> bool:
        is_operation = len(part.parts) == 2 and part.form not in WITHOUT_COUNT
        return is_operation or part.form == "not" or (part.form == "negative" and self.form == "**")


def series_node(name: str) -> Node:
    return Node("series", name=name)


@cache
def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is longer than the limit of {MAX_LENGTH:,} characters.")
    parser = _Parser(text)
    tree = parser.binary(0, 0)
    if parser.peek():
        raise parser.error("an operator")
    return _within_limits(tree)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text.rstrip()
        self.place = 0

    def peek(self) -> str:
        match = _TOKEN.match(self.text, self.place)
        return match[0].strip() if match else self.text[self.place :].strip()

    def take(self, *kinds: str, wanted: str) -> tuple[str, str]:
        """The next token, if it is of one of these kinds or is one of these marks."""
        match = _TOKEN.match(self.text, self.place)
        if not match or not (match.lastgroup in kinds or match["mark"] in kinds):
            raise self.error(wanted)
        self.place = match.end()
        return str(match.lastgroup), match[0].strip()

    def operator(self) -> str:
        return self.take("mark", "name", wanted="an operator")[1]

    def error(self, wanted: str) -> InputError:
        found = repr(self.peek()[:20]) if self.peek() else "the end"
        return InputError(
            f"in {self.text[:200]!r}, expected {wanted} at character {self.place + 1} but found {found}. "
            "A series with spaces or marks in its name goes in backticks."
        )

    def binary(self, level: int, depth: int) -> Node:
        if level == len(_LEVELS):
            return self.signed(depth + 1)
        if _LEVELS[level] is COMPARISONS and _NEGATION.match(self.text, self.place):
            _within_depth(depth)
            return Node(self.operator(), (self.binary(level, depth + 1),))
        tree = self.binary(level + 1, depth)
        has_compared = False
        while self.peek() in _LEVELS[level]:
            if has_compared:
                raise InputError(f"{self.text!r} chains comparisons. Write a < b and b < c.")
            tree = Node(self.operator(), (tree, self.binary(level + 1, depth)))
            has_compared = tree.form in COMPARISONS
            _within_depth(tree.depth)
        return tree

    def signed(self, depth: int) -> Node:
        _within_depth(depth)
        if self.peek() in ("-", "+"):
            is_negative = self.operator() == "-"
            inner = self.signed(depth + 1)
            return Node("negative", (inner,)) if is_negative else inner
        base = self.atom(depth)
        return Node(self.operator(), (base, self.signed(depth + 1))) if self.peek() == "**" else base

    def atom(self, depth: int) -> Node:
        kind, token = self.take("number", "name", "quoted", "(", WILDCARD, wanted="a series or a number")
        if kind == "number":
            return Node("number", number=float(token))
        if token == "(":
            inner = self.binary(0, depth)
            self.take(")", wanted="')'")
            return inner
        if kind == "name" and self.peek() == "(":
            return self.call(token, depth)
        if kind == "quoted":
            return Node("series", name=token[1:-1], is_in_quotes=token[0] != "`")
        return series_node(token)

    def call(self, function: str, depth: int) -> Node:
        if function not in (known := (*WITH_COUNT, *WITHOUT_COUNT)):
            raise InputError(f"there is no function {function!r}. {suggest(function, known)}")
        self.take("(", wanted="'('")
        parts: list[Node] = []
        for _ in range(WITHOUT_COUNT.get(function, 1)):
            if parts:
                self.take(",", wanted=f"',' and the second part of {function}")
            parts.append(self.binary(0, depth))
        count = self.count(function) if function in WITH_COUNT else 0
        self.take(")", wanted="')'")
        return Node(function, tuple(parts), count=count)

    def count(self, function: str) -> int:
        self.take(",", wanted=f"',' and a number of months or weeks, as in {function}(x, 3),")
        least = WITH_COUNT[function]
        if not re.fullmatch(r"[0-9]{1,4}", self.peek()) or not least <= int(self.peek()) <= MAX_LOOKBACK:
            raise InputError(
                f"in {self.text[:200]!r}, {function} takes a whole number of months or weeks from {least} to "
                f"{MAX_LOOKBACK}. A negative one would read the future."
            )
        return int(self.take("number", wanted="a number")[1])


def _within_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"the expression is nested deeper than the limit of {MAX_DEPTH}. Split it up.")


def _within_limits(tree: Node) -> Node:
    _within_depth(tree.depth)
    if tree.size > MAX_LENGTH:
        raise InputError(f"with its definitions written out, it has more than the limit of {MAX_LENGTH:,} terms.")
    if tree.lookback > MAX_LOOKBACK:
        raise InputError(f"{str(tree)[:200]!r} looks back further than the limit of {MAX_LOOKBACK} months or weeks.")
    return tree
