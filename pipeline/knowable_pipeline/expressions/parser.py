"""Parse an expression's text into a tree, by recursive descent. Nothing is ever passed to `eval`."""

import re
from functools import cache

from knowable_pipeline.expressions.functions import FUNCTIONS
from knowable_pipeline.expressions.operators import COMPARISONS
from knowable_pipeline.expressions.tree import (
    MAX_LENGTH,
    MAX_LOOKBACK,
    WILDCARD,
    Node,
    check_depth,
    check_limits,
    series_node,
)
from knowable_vintages.errors import InputError, suggest

# The operators between two expressions, from the loosest binding to the tightest. Signs and `**` bind tighter still.
_PRECEDENCE = (("or",), ("and",), COMPARISONS, ("+", "-"), ("*", "/"))
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?!\w))|(?P<name>\w+)"""
    r"""|(?P<quoted>`[^`]+`|"[^"]+"|'[^']+')|(?P<mark><=|>=|==|!=|\*\*|[-+*/(),<>]))"""
)
_NEGATION = re.compile(r"""\s*not(?:\s*[(`"']|\s+[\w.*])""")


@cache
def parse(text: str) -> Node:
    """Parse an expression, or raise an InputError that says where it goes wrong."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is longer than the limit of {MAX_LENGTH:,} characters.")
    parser = _Parser(text)
    tree = parser.parse_binary(level=0, depth=0)
    if parser.peek():
        raise parser.error("an operator")
    check_limits(tree)
    return tree


class _Parser:
    """A position in an expression's text. Each `parse_` method reads one rule of the grammar, and moves past it."""

    def __init__(self, text: str) -> None:
        self.text = text.rstrip()
        self.position = 0

    def peek(self) -> str:
        """Return the next token without moving past it, or the rest of the text if that begins with no token."""
        match = _TOKEN.match(self.text, self.position)
        return match[0].strip() if match else self.text[self.position :].strip()

    def take(self, *allowed: str, expected: str) -> tuple[str, str]:
        """Move past the next token, and return its kind and text. It must be one of the allowed kinds or marks."""
        match = _TOKEN.match(self.text, self.position)
        if not match or not (match.lastgroup in allowed or match["mark"] in allowed):
            raise self.error(expected)
        self.position = match.end()
        return str(match.lastgroup), match[0].strip()

    def take_operator(self) -> str:
        return self.take("mark", "name", expected="an operator")[1]

    def error(self, expected: str) -> InputError:
        found = repr(self.peek()[:20]) if self.peek() else "the end"
        return InputError(
            f"in {self.text[:200]!r}, expected {expected} at character {self.position + 1} but found {found}. "
            "A series with spaces or marks in its name goes in backticks."
        )

    def parse_binary(self, level: int, depth: int) -> Node:
        """Parse operands that are joined by the operators of this level of precedence, or of a tighter one."""
        if level == len(_PRECEDENCE):
            return self.parse_signed(depth + 1)
        if _PRECEDENCE[level] is COMPARISONS and _NEGATION.match(self.text, self.position):
            check_depth(depth)
            return Node(self.take_operator(), (self.parse_binary(level, depth + 1),))
        tree = self.parse_binary(level + 1, depth)
        has_compared = False
        while self.peek() in _PRECEDENCE[level]:
            if has_compared:
                raise InputError(f"{self.text!r} chains comparisons. Write a < b and b < c.")
            tree = Node(self.take_operator(), (tree, self.parse_binary(level + 1, depth)))
            has_compared = tree.form in COMPARISONS
            check_depth(tree.depth)
        return tree

    def parse_signed(self, depth: int) -> Node:
        """Parse an operand with any signs before it and any power after it."""
        check_depth(depth)
        if self.peek() in ("-", "+"):
            is_negative = self.take_operator() == "-"
            inner = self.parse_signed(depth + 1)
            return Node("negative", (inner,)) if is_negative else inner
        base = self.parse_atom(depth)
        if self.peek() == "**":
            return Node(self.take_operator(), (base, self.parse_signed(depth + 1)))
        return base

    def parse_atom(self, depth: int) -> Node:
        """Parse a number, a series, a call, or an expression in brackets."""
        kind, token = self.take("number", "name", "quoted", "(", WILDCARD, expected="a series or a number")
        if kind == "number":
            return Node("number", number=float(token))
        if token == "(":
            inner = self.parse_binary(0, depth)
            self.take(")", expected="')'")
            return inner
        if kind == "name" and self.peek() == "(":
            return self.parse_call(token, depth)
        if kind == "quoted":
            return Node("series", name=token[1:-1], is_in_quotes=token[0] != "`")
        return series_node(token)

    def parse_call(self, function: str, depth: int) -> Node:
        """Parse the brackets after a function's name, by the parameters in its entry."""
        if function not in FUNCTIONS:
            raise InputError(f"there is no function {function!r}. {suggest(function, FUNCTIONS)}")
        self.take("(", expected="'('")
        arguments = []
        texts = []
        n = 0
        for place, parameter in enumerate(FUNCTIONS[function].parameters):
            if parameter.kind == "count":
                self.take(",", expected=f"',' and a whole number, as in {function}(x, 3),")
                n = self.parse_count(function, parameter.least)
                continue
            if place:
                self.take(",", expected=f"',' and the {'second' if place == 1 else 'next'} part of {function}")
            if parameter.kind == "text":
                _, token = self.take("quoted", expected=f"the {parameter.name} in quotes")
                texts.append(token[1:-1])
            else:
                arguments.append(self.parse_binary(0, depth))
        self.take(")", expected="')'")
        FUNCTIONS[function].check_texts(*texts)
        return Node(function, tuple(arguments), n=n, texts=tuple(texts))

    def parse_count(self, function: str, least: int) -> int:
        if not re.fullmatch(r"[0-9]{1,4}", self.peek()) or not least <= int(self.peek()) <= MAX_LOOKBACK:
            raise InputError(
                f"in {self.text[:200]!r}, {function} takes a whole number from {least} to "
                f"{MAX_LOOKBACK}. A negative one would read the future."
            )
        return int(self.take("number", expected="a number")[1])
