"""Dating by sight: if a copy that should have held a fact lacked it, the fact is known no earlier than the day seen.

Tables, lists of events and attributes all date their later copies by this rule.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from knowable_vintages.calendar.lags import Lag, after_lag
from knowable_vintages.calendar.periods import Frequency, day_text, later_end, parse_day
from knowable_vintages.errors import InputError
from knowable_vintages.readers.context import Copy, ReadContext
from knowable_vintages.readers.source import Source

NEVER = -(10**6)
# A copy that is further behind than both of these is an old download, and what it lacks proves nothing.
MOST_PERIODS_BEHIND = 3
MOST_DAYS_BEHIND = 90
# A period that comes late once is an accident. After this many, the lag is in doubt.
LATE_PERIODS_TO_ASK = 2


class HasCopy(Protocol):
    @property
    def copy(self) -> Copy: ...


C = TypeVar("C", bound=HasCopy)


class Ingest:
    """One ingest that brought new copies, and the days on which the source was seen to hold them."""

    def __init__(self, copies: Sequence[Copy], reading: ReadContext, seen_before: int, posting_days: int) -> None:
        receipts = [reading.receipts[copy.receipt] for copy in copies]
        self.seen = max(seen_before, *map(reading.day_seen, receipts))
        self.is_commit = bool(receipts[0].commit)
        self.posting_days = posting_days
        seen_again = (parse_day(day) for receipt in receipts for day in receipt.seen_again)
        self._looks = np.unique([NEVER, self.seen, *seen_again])

    def last_look(self, fresh_until: ArrayLike = -NEVER) -> np.ndarray:
        """The last day on which these copies were looked at and were not yet an old download."""
        return self._looks[np.searchsorted(self._looks, fresh_until, "right") - 1]

    def days_overdue(self, stated: np.ndarray, looked: ArrayLike) -> np.ndarray:
        """How long after its stated day each new fact was still absent, or 0 if the file could still be posted.

        `looked` is the last look at a copy that should have held it, or NEVER.
        """
        if self.is_commit:  # the history shows that what a commit adds was absent until then
            looked = np.where(np.equal(looked, NEVER), NEVER, self.seen)
        overdue = np.subtract(looked, stated)
        return np.where(overdue > self.posting_days, overdue, 0)

    def known_from(self, stated: np.ndarray, is_late: ArrayLike, is_beside_revision: ArrayLike = False) -> np.ndarray:
        """The day from which each fact counts. A revision is late, and so is a fact that was overdue.

        Beside a revision a new fact may have been revised too, unless it has only just been posted.
        """
        may_be_revised = np.logical_and(is_beside_revision, self.seen > stated + self.posting_days)
        return np.where(np.logical_or(is_late, may_be_revised), np.maximum(stated, self.seen), stated)


def by_ingest(files: Iterable[C], reading: ReadContext, posting_days: int = 0) -> Iterator[tuple[Ingest, list[C]]]:
    """Group the files that were read by the ingest that brought them."""
    seen = NEVER
    for _, group in groupby(files, lambda file: reading.receipts[file.copy.receipt].ingest):
        together = list(group)
        ingest = Ingest([file.copy for file in together], reading, seen, posting_days)
        seen = ingest.seen
        yield ingest, together


def takes_place_of(copy: Copy, held: Copy, reading: ReadContext) -> bool:
    """Whether a copy overwrites an earlier one, or came when that had gone."""
    return copy.file == held.file or reading.receipts[held.receipt].is_gone_by(reading.receipts[copy.receipt])


def fresh_until(last_end: int, frequency: Frequency, lag: Lag) -> int:
    """The last day on which a copy whose last period ends then is not yet an old download."""
    following = np.array([later_end(last_end, frequency, step) for step in (1, MOST_PERIODS_BEHIND + 1)])
    first_due, one_too_many_due = after_lag(following, lag)
    return int(max(first_due + MOST_DAYS_BEHIND, one_too_many_due))


class LatePeriods:
    """The times that a source's next period counted from later than it was due, so that a live forecast lacked it."""

    def __init__(self) -> None:
        # Each period's last day, and by how many days it was late.
        self.days_late: dict[int, int] = {}

    def note(self, ingest: Ingest, ends: np.ndarray, due: np.ndarray, known: np.ndarray, was_absent: bool) -> None:
        """Take the new periods of one ingest. Several at once, unless seen to be absent, only show a rare visitor."""
        if len(ends) and known[0] > due[0] and not ingest.is_commit and (was_absent or len(ends) == 1):
            self.days_late[int(ends[0])] = int(known[0] - due[0])


class SightedSource(Source):
    """A source with no vintages. Its first copy is dated by a lag, and later ones by sight."""

    files_stand_alone = False
    is_dated_by_sight = True

    posted_within: str | None = Field(
        None, pattern=r"^\d{1,3} *days?$", description="How long after the lag the file may follow, as `10 days`."
    )
    changes: Literal["revisions"] | None = Field(
        None, description="Says that a changed value is the publisher's revision, even before the freeze."
    )

    @property
    def lag(self) -> Lag:
        raise NotImplementedError

    @property
    def posting_days(self) -> int:
        return int((self.posted_within or "0").partition("day")[0])

    def next_posting(self, last_end: int, frequency: Frequency) -> range:
        due = int(after_lag(later_end(np.array(last_end), frequency, 1), self.lag))
        return range(due, due + self.posting_days + 1) if self.posting_days else range(0)

    def ask_about_posting(self, late: LatePeriods, lag_key: str) -> None:
        """Ask where the backtest has each period on time, and live forecasts keep having to do without it."""
        if self.posted_within is not None or len(late.days_late) < LATE_PERIODS_TO_ASK:
            return
        wait = min(max(late.days_late.values()), 999)
        last_end = max(late.days_late)
        lag = int(after_lag(np.array(last_end), self.lag)) - last_end + wait
        ends = " and ".join(map(day_text, sorted(late.days_late)[-2:]))
        raise InputError(
            f"the periods to {ends} came up to {wait} days after they were due, so live forecasts lack a period that "
            f"the backtest has. To wait for the file, set `posted_within: {wait} days` on the source. To backtest "
            f"with that delay, set `{lag_key}: {lag} days`. If it was chance, set `posted_within: 0 days`.",
            asks={"posted_within": f"{wait} days", lag_key: None},
        )
