"""The errors that users are meant to see, and helpers for wording them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

# The keys of a source that would answer a question, each with a value to try, or None if only the user can tell.
Asks = Mapping[str, object]


class InputError(Exception):
    """Bad input. The message names the file, the place and the mend, for people. Code reads only the fields."""

    def __init__(self, problem: str, *, asks: Asks | None = None, receipt: int = 0, is_transient: bool = False) -> None:
        super().__init__(problem)
        self.problem = problem
        self.asks = dict(asks or {})
        # The place: the source, and the number of the copy's receipt. Each is filled in where it is known.
        self.source: str | None = None
        self.receipt = receipt
        # Whether trying again later may help, as when a server is down or a file is half written.
        self.is_transient = is_transient
        # The questions that would follow once this one was answered.
        self.further: list[InputError] = []

    def __str__(self) -> str:
        first = f"Source {self.source!r}: {self.problem}" if self.source else self.problem
        return "\n".join([first, *(f"Also: {question.problem}" for question in self.further)])


class BadCell(ValueError):
    """A cell whose text is not a date or number. The caller, which knows the table, turns its position into a row."""

    def __init__(self, position: int, problem: str, asks: Asks | None = None) -> None:
        super().__init__(problem)
        self.position = position
        self.problem = problem
        self.asks = asks


class CheckFailed(Exception):
    """The input was sound, but what was checked does not hold."""


def combine_errors(errors: Sequence[InputError]) -> InputError:
    """Combine errors into one. It is transient if any of them is."""
    if len(errors) == 1:
        return errors[0]
    problems = dict.fromkeys(map(str, errors))
    return InputError("\n".join(problems), is_transient=any(error.is_transient for error in errors))


@contextmanager
def naming_source(name: str) -> Iterator[None]:
    """Add the source's name to any `InputError` raised inside the block."""
    try:
        yield
    except InputError as error:
        error.source = error.source or name
        raise


def in_yaml(value: str | list[str]) -> str:
    """Write a name, or a list of names, as it would be typed in the study file."""
    if isinstance(value, list):
        return f"[{', '.join(map(in_yaml, value))}]"
    return value if value.isidentifier() else json.dumps(value, ensure_ascii=False)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else lists some."""
    by_folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    names = list(by_folded.values())
    if not names:
        return "There are none."
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"Choose from: {', '.join(names[:20])}{more}."
