"""What happens when two copies give one fact different values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.readers.context import Copy

TELL_APART = "Remove one, or name the column that tells them apart with `entity`, or keep one kind of row with `where`."
TELLING_KEYS = {"entity": None, "where": None}


class Claim(NamedTuple):
    copy: Copy
    newest_vintage: int
    value: float

    @property
    def standing(self) -> tuple[int, bool, int]:
        return self.newest_vintage, self.copy.reissue, self.copy.receipt


def name_fact(key: tuple[str, str], period: int) -> str:
    series, entity = key
    return f"{series!r}{f' in {entity!r}' if entity else ''} for {day_text(period)}"


def settle(key: tuple[str, str], period: int, released: int, claims: Sequence[Claim], accept: bool) -> str:
    """Refuse the dispute, or return a note on why the first claim wins. Claims come by falling standing."""
    winner = claims[0]
    loser = next(claim for claim in claims if not np.array_equal(claim.value, winner.value, equal_nan=True))
    fact = f"{name_fact(key, period)}, released {day_text(released)}"
    ours, theirs = (repr(float(c.value)) if c.value == c.value else "no value" for c in (winner, loser))
    if winner.copy == loser.copy:
        raise InputError(
            f"{winner.copy.file} gives two values for {fact}: {ours} and {theirs}. {TELL_APART}",
            asks=TELLING_KEYS,
            receipt=winner.copy.receipt,
        )
    later = max(winner.copy.receipt, loser.copy.receipt)
    same_file = winner.copy.file == loser.copy.file
    # Between different files only their dates may decide, or the order of arrival would matter.
    if accept and (same_file or winner.standing[:2] > loser.standing[:2]):
        other = "another copy" if same_file else loser.copy.file
        return f"{winner.copy.file} corrects a vintage: {fact}, is {ours}, not {theirs} as in {other}."
    if same_file:
        old, new = (theirs, ours) if winner.copy.receipt > loser.copy.receipt else (ours, theirs)
        raise InputError(
            f"The new copy of {winner.copy.file} alters a vintage already released: {fact}, was {old} and is now "
            f"{new}. Give a revised value its own release date. If the old copy was wrong, use `knowable forget` "
            "or set `corrections: accept` on the source.",
            asks={"corrections": None},
            receipt=later,
        )
    raise InputError(
        f"Two files disagree about {fact}: {winner.copy.file} has {ours} and {loser.copy.file} has {theirs}. "
        "Correct or remove the wrong one. If it was ingested before, take it out with `knowable forget`.",
        receipt=later,
    )
