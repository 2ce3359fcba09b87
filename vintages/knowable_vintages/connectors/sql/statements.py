"""Split SQL into statements. A `;` inside a string, a quoted name or a comment ends none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_STRING = r"'[^']*'"
_NAME = r'"[^"]*"'
_BACKTICKS = r"`[^`]*`"
_BRACKETS = r"\[[^\]]*\]"
_STRING_WITH_ESCAPES = r"'(?:[^'\\]|\\.|'')*'"
_NAME_WITH_ESCAPES = r'"(?:[^"\\]|\\.)*"'
_DOLLAR_STRING = r"(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)"
_BLOCK_MARK = re.compile(r"/\*|\*/")


@dataclass(frozen=True)
class _Syntax:
    """How one dialect writes quoted text and comments, as regular expressions."""

    quoted: tuple[str, ...]
    comment: str = r"--[^\r\n]*|/\*"
    nests_comments: bool = False


_STANDARD = _Syntax((_STRING, _NAME))
_POSTGRESQL = _Syntax((f"[eE]{_STRING_WITH_ESCAPES}", _STRING, _NAME, _DOLLAR_STRING), nests_comments=True)
# There `1--1` is a subtraction, and what stands in `/*! */` is run.
_MYSQL = _Syntax((_STRING_WITH_ESCAPES, _NAME_WITH_ESCAPES, _BACKTICKS), r"(?:#|--(?!\S))[^\n]*|/\*(?!M?!)")
_SYNTAX_OF = {
    **dict.fromkeys(["postgresql", "cockroachdb", "duckdb"], _POSTGRESQL),
    **dict.fromkeys(["mysql", "mariadb"], _MYSQL),
    **dict.fromkeys(["redshift", "snowflake"], _Syntax((_STRING_WITH_ESCAPES, _NAME, _DOLLAR_STRING))),
    "sqlite": _Syntax((_STRING, _NAME, _BACKTICKS, _BRACKETS)),
    "mssql": _Syntax((_STRING, _NAME, _BRACKETS), nests_comments=True),
}


@dataclass(frozen=True)
class Statement:
    """One SQL statement."""

    text: str
    # In lower case.
    first_word: str


def split_statements(sql: str, dialect: str) -> list[Statement]:
    """Return the statements that hold more than comments, each without its `;`. `dialect` is SQLAlchemy's name."""
    statements = []
    start = 0
    first_word: str | None = None
    for token in _tokens(sql, _SYNTAX_OF.get(dialect, _STANDARD)):
        if token[0] != ";":
            first_word = first_word or token[0].lower()
            continue
        if first_word:
            statements.append(Statement(sql[start : token.start()], first_word))
        start = token.end()
        first_word = None
    if first_word:
        statements.append(Statement(sql[start:], first_word))
    return statements


def _tokens(sql: str, syntax: _Syntax) -> Iterator[re.Match[str]]:
    """Yield each quoted text, word and mark that stands outside the comments."""
    pattern = re.compile("|".join([f"(?P<comment>{syntax.comment})", *syntax.quoted, r"\w[\w$]*|\S"]), re.DOTALL)
    position = 0
    while token := pattern.search(sql, position):
        position = _end_of_block(sql, token.end(), syntax.nests_comments) if token[0] == "/*" else token.end()
        if not token["comment"]:
            yield token


def _end_of_block(sql: str, start: int, may_nest: bool) -> int:
    if not may_nest:
        end = sql.find("*/", start)
        return len(sql) if end < 0 else end + len("*/")
    depth = 1
    for mark in _BLOCK_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(sql)
