"""The errors that users are meant to see, and helpers for wording them."""

import json
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import groupby
from typing import NamedTuple

_YAML_WORDS = ("true", "false", "null", "yes", "no", "on", "off")
# The keys of a source that would answer a question, each with a value to try, or None if only the user can tell.
Asks = Mapping[str, object]


class Offer(NamedTuple):
    """Keys of a source that may mend an error, and when they apply, as in "If it means no value".

    An ingest tries each, and keeps only those that work.
    """

    keys: Mapping[str, object]
    condition: str = ""


class InputError(Exception):
    """Bad input. The message names the file, the place and the mend, for people. Code reads only the fields."""

    def __init__(
        self,
        problem: str,
        *,
        asks: Asks | None = None,
        offers: Sequence[Offer] = (),
        otherwise: str = "",
        receipt: int = 0,
        is_transient: bool = False,
    ) -> None:
        super().__init__(problem)
        self.cause = problem
        self.sure_keys = dict(asks or {})
        self.offers = list(offers)
        # What to do if no offer suits.
        self.otherwise = otherwise
        # The place: the source, and the number of the copy's receipt. Each is filled in where it is known.
        self.source: str | None = None
        self.receipt = receipt
        # Whether trying again later may help, as when a server is down or a file is half written.
        self.is_transient = is_transient
        # The questions that would follow once this one was answered.
        self.further: list[InputError] = []

    @property
    def problem(self) -> str:
        """The cause, a sentence for the offers under each condition, and what else can be done."""
        sentences = [self.cause]
        for condition, offers in groupby(self.offers, lambda offer: offer.condition):
            choices = [offer.keys for offer in offers]
            verb = "use" if "format" in choices[0] else "set"
            opening = f"{condition}, {verb}" if condition else verb.capitalize()
            sentences.append(f"{opening} {' or '.join(map(_as_typed, choices))} on the source.")
        return " ".join([*sentences, self.otherwise.strip()]).strip()

    @property
    def asks(self) -> Asks:
        """All the keys that would answer it."""
        return self.sure_keys | dict(ChainMap(*(dict(offer.keys) for offer in self.offers)))

    def __str__(self) -> str:
        first = f"Source {self.source!r}: {self.problem}" if self.source else self.problem
        return "\n".join([first, *(f"Also: {question.problem}" for question in self.further)])


class BadCell(ValueError):
    """A cell whose text is not a date or number. The caller, which knows the table, turns its position into a row."""

    def __init__(self, position: int, problem: str, asks: Asks | None = None, offers: Sequence[Offer] = ()) -> None:
        super().__init__(problem)
        self.position = position
        self.problem = problem
        self.asks = asks
        self.offers = offers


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


def in_yaml(value: object) -> str:
    """Write a value as it would be typed in the study file."""
    if isinstance(value, list):
        return f"[{', '.join(map(in_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{in_yaml(key)}: {in_yaml(inner)}" for key, inner in value.items()) + "}"
    is_word = isinstance(value, str) and re.fullmatch(r"[^\W\d][\w-]*", value) and value.lower() not in _YAML_WORDS
    return str(value) if is_word else json.dumps(value, ensure_ascii=False)


def _as_typed(keys: Mapping[str, object]) -> str:
    return " and ".join(f"`{key}: {in_yaml(value)}`" for key, value in keys.items())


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
