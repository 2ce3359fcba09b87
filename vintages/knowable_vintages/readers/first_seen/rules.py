"""The rule for dating later copies: a fact that an earlier copy should have held is known only from the day seen.

Tables, lists of events and attributes all follow it. A check is an ingest that looked at the source, whether or not it
found anything new.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from typing_extensions import override

from knowable_vintages.calendar.lags import Lag, after_lag
from knowable_vintages.calendar.periods import Day, Frequency, day_text, later_end, parse_day
from knowable_vintages.errors import InputError
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.parts import Copy
from knowable_vintages.readers.source import Source

NEVER = Day(-(10**6))
# A copy that is further behind than both of these is an old download, and what it lacks proves nothing.
MOST_PERIODS_BEHIND = 3
MOST_DAYS_BEHIND = 90
# A period that comes late once is an accident. After this many, the lag is in doubt.
LATE_PERIODS_TO_ASK = 2


class HasCopy(Protocol):
    """Whatever a reader makes of one file, with the copy that it came from."""

    @property
    def copy(self) -> Copy:
        """The copy that was read."""


C = TypeVar("C", bound=HasCopy)


class Ingest:
    """One ingest that brought new copies, and the days on which the source was seen to hold them."""

    def __init__(self, copies: Sequence[Copy], context: ReadContext, seen_before: Day, posting_days: int) -> None:
        receipts = [context.receipts[copy.receipt] for copy in copies]
        self.seen = max(seen_before, *map(context.day_seen, receipts))
        self.is_commit = bool(receipts[0].commit)
        self.posting_days = posting_days
        seen_again = (parse_day(day) for receipt in receipts for day in receipt.seen_again)
        self._check_days = np.unique([NEVER, self.seen, *seen_again])

    def last_check(self, fresh_until: ArrayLike = -NEVER) -> np.ndarray:
        """Return the last day on which these copies were checked and were not yet an old download."""
        return self._check_days[np.searchsorted(self._check_days, fresh_until, "right") - 1]

    def days_overdue(self, stated: np.ndarray, last_checked: ArrayLike) -> np.ndarray:
        """Return how long after its stated day each new fact was still absent, or 0 if its file could still be posted.

        `last_checked` is the last check of a copy that should have held it, or NEVER.
        """
        if self.is_commit:  # the history shows that what a commit adds was absent until then
            last_checked = np.where(np.equal(last_checked, NEVER), NEVER, self.seen)
        overdue = np.subtract(last_checked, stated)
        return np.where(overdue > self.posting_days, overdue, 0)

    def known_from(self, stated: np.ndarray, is_late: ArrayLike, is_beside_revision: ArrayLike = False) -> np.ndarray:
        """Return the day from which each fact counts. A revision is late, and so is a fact that was overdue.

        Beside a revision a new fact may have been revised too, unless it has only just been posted.
        """
        may_be_revised = np.logical_and(is_beside_revision, self.seen > stated + self.posting_days)
        return np.where(np.logical_or(is_late, may_be_revised), np.maximum(stated, self.seen), stated)


def group_by_ingest(
    files: Iterable[C], context: ReadContext, posting_days: int = 0
) -> Iterator[tuple[Ingest, list[C]]]:
    """Group the files that were read by the ingest that brought them."""
    seen = NEVER
    for _, group in groupby(files, lambda file: context.receipts[file.copy.receipt].ingest):
        together = list(group)
        ingest = Ingest([file.copy for file in together], context, seen, posting_days)
        seen = ingest.seen
        yield ingest, together


def replaces(copy: Copy, earlier: Copy, context: ReadContext) -> bool:
    """Tell whether a copy overwrites an earlier one, or came when that had gone."""
    return copy.file == earlier.file or context.receipts[earlier.receipt].is_gone_by(context.receipts[copy.receipt])


def fresh_until(last_end: Day, frequency: Frequency, lag: Lag) -> int:
    """Return the last day on which a copy whose last period ends on `last_end` is not yet an old download."""
    following = np.array([later_end(last_end, frequency, step) for step in (1, MOST_PERIODS_BEHIND + 1)])
    first_due, one_too_many_due = after_lag(following, lag)
    return int(max(first_due + MOST_DAYS_BEHIND, one_too_many_due))


class LatePeriods:
    """The times that a source's next period counted from later than it was due, so that a live forecast lacked it."""

    def __init__(self) -> None:
        # Each period's last day, and by how many days it was late.
        self.days_late: dict[Day, int] = {}

    def note(self, ingest: Ingest, ends: np.ndarray, due: np.ndarray, known: np.ndarray, was_absent: bool) -> None:
        """Note if one ingest's new periods came late. Several at once may only show that ingests are rare."""
        if len(ends) and known[0] > due[0] and not ingest.is_commit and (was_absent or len(ends) == 1):
            self.days_late[Day(int(ends[0]))] = int(known[0] - due[0])


class FirstSeenSource(Source):
    """A source with no vintages. Its first copy is dated by a lag, and later ones by the day seen."""

    files_stand_alone = False
    is_dated_by_day_seen = True

    posted_within: str | None = Field(
        None, pattern=r"^\d{1,3} *days?$", description="How long after the lag the file may follow, as `10 days`."
    )
    changes: Literal["revisions"] | None = Field(
        None, description="Says that a changed value is the publisher's revision, even before the freeze."
    )

    @property
    @override
    def lag(self) -> Lag:
        raise NotImplementedError

    @property
    def posting_days(self) -> int:
        """`posted_within`, as a number of days."""
        return int((self.posted_within or "0").partition("day")[0])

    @override
    def next_posting(self, last_end: Day, frequency: Frequency) -> range:
        due = int(after_lag(later_end(np.array(last_end), frequency, 1), self.lag))
        return range(due, due + self.posting_days + 1) if self.posting_days else range(0)

    def ask_about_posting(self, late: LatePeriods, lag_key: str) -> None:
        """Ask where the backtest has each period on time, and live forecasts keep having to do without it."""
        if self.posted_within is not None or len(late.days_late) < LATE_PERIODS_TO_ASK:
            return
        wait = min(max(late.days_late.values()), 999)
        last_end = max(late.days_late)
        lag = int(after_lag(np.array(last_end), self.lag)) - last_end + wait
        if self.is_plan:
            lag = max(-lag, 0)
        ends = " and ".join(map(day_text, sorted(late.days_late)[-2:]))
        raise InputError(
            f"the periods to {ends} came up to {wait} days after they were due, so live forecasts lack a period that "
            f"the backtest has. To wait for the file, set `posted_within: {wait} days` on the source. To backtest "
            f"with that delay, set `{lag_key}: {lag} days`. If it was chance, set `posted_within: 0 days`.",
            asks={"posted_within": f"{wait} days", lag_key: None},
        )
