"""Refuse or settle a conflict: two values for one fact with one release date."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knowable_vintages.calendar.periods import Day, day_text
from knowable_vintages.errors import InputError
from knowable_vintages.readers.parts import Copy


class RepeatedFact(InputError):
    """Two rows of one file give one fact different values. Another column may tell them apart."""


class Claim(NamedTuple):
    """The value that one copy gives a fact, and the day of that copy's newest vintage."""

    copy: Copy
    newest_vintage: int
    value: float

    @property
    def precedence(self) -> tuple[int, bool, int]:
        """The key by which the highest claim wins: the newest vintage, then a reissue, then the later receipt."""
        return self.newest_vintage, self.copy.reissue, self.copy.receipt


def name_fact(key: tuple[str, str], period: Day) -> str:
    """Name a fact in a message. `key` is its series and entity."""
    series, entity = key
    return f"{series!r}{f' in {entity!r}' if entity else ''} for {day_text(period)}"


def settle(key: tuple[str, str], period: Day, released: Day, claims: Sequence[Claim], accept: bool) -> str:
    """Refuse a conflict, or return a note on why the first claim wins. Claims come in order of precedence."""
    winner = claims[0]
    loser = next(claim for claim in claims if not np.array_equal(claim.value, winner.value, equal_nan=True))
    fact = f"{name_fact(key, period)}, released {day_text(released)}"
    winning = _value_text(winner.value)
    losing = _value_text(loser.value)
    if winner.copy == loser.copy:
        raise RepeatedFact(
            f"{winner.copy.file} gives two values for {fact}: {winning} and {losing}. Remove one.",
            receipt=winner.copy.receipt,
        )
    later = max(winner.copy.receipt, loser.copy.receipt)
    same_file = winner.copy.file == loser.copy.file
    # Between different files only their dates may decide, or the order of arrival would matter.
    if accept and (same_file or winner.precedence[:2] > loser.precedence[:2]):
        other = "another copy" if same_file else loser.copy.file
        return f"{winner.copy.file} corrects a vintage: {fact}, is {winning}, not {losing} as in {other}."
    if same_file:
        old, new = (losing, winning) if winner.copy.receipt > loser.copy.receipt else (winning, losing)
        raise InputError(
            f"The new copy of {winner.copy.file} alters a vintage already released: {fact}, was {old} and is now "
            f"{new}. Give a revised value its own release date. If the old copy was wrong, use `knowable forget` "
            "or set `corrections: accept` on the source.",
            asks={"corrections": None},
            receipt=later,
        )
    raise InputError(
        f"Two files disagree about {fact}: {winner.copy.file} has {winning} and {loser.copy.file} has {losing}. "
        "Correct or remove the wrong one. If it was ingested before, take it out with `knowable forget`.",
        receipt=later,
    )


def _value_text(value: float) -> str:
    return "no value" if np.isnan(value) else repr(float(value))
