"""What readers produce, and the state that they share while one source's files are read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.lags import after_lag
from knowable_vintages.calendar.periods import Frequency, day_text, last_day, month_of, parse_day, to_day
from knowable_vintages.errors import Asks, InputError
from knowable_vintages.files.dates import Dates
from knowable_vintages.files.unpack import File, unpack
from knowable_vintages.readers.entities import EntityNames
from knowable_vintages.readers.series_calendars import SeriesCalendars
from knowable_vintages.readers.source_keys import SourceKeys
from knowable_vintages.store.manifest import Receipt

T = TypeVar("T")
MAX_GRID_CELLS = 200_000_000
MOST_DAYS_AHEAD = 366
# The columns that name one entity's series, and one of its values.
LINE = ["series", "entity"]
KEY = [*LINE, "period"]


class Copy(NamedTuple):
    """One state of one file."""

    file: str
    receipt: int
    reissue: bool = False
    # Such a date is no claim of the file's, so a later copy cannot be said to move it.
    is_dated_by_commit: bool = False


@dataclass(frozen=True)
class Changes:
    """Rows of a change log: `series, entity, period, released, value, assumed`. NaN withdraws.

    A `moment` orders the releases of one day.
    """

    copy: Copy
    rows: pd.DataFrame


@dataclass(frozen=True)
class Snapshot:
    """One vintage. `values` has a row for each (series, entity) and a column for each period."""

    copy: Copy
    released: int
    assumed: bool
    keys: Sequence[tuple[str, str]]
    periods: np.ndarray
    values: np.ndarray
    transforms: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Compacted:
    """All of a source's facts, in their stored form and order, so that nothing is left to merge."""

    copy: Copy
    facts: pa.Table


Part = Changes | Snapshot | Compacted


def unequal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Where values differ. Two that are both absent do not."""
    return (left != right) & ~(np.isnan(left) & np.isnan(right))


def blank_grid(rows: int, periods: int) -> np.ndarray:
    """Snapshots are compared as full rectangles, which a small but sparse file could make huge."""
    if rows * periods > MAX_GRID_CELLS:
        raise InputError(
            f"its snapshots span {rows:,} rows by {periods:,} periods, past the limit of {MAX_GRID_CELLS:,} cells. "
            "Split the source, or give it as a change log."
        )
    return np.full((rows, periods), np.nan)


def would_withdraw(broken_cell: str) -> str:
    return (
        f"{broken_cell}, which would withdraw the value before it. Mend the cell, calculate and save the workbook, or "
        "write #N/A if there is no value."
    )


class ReadContext:
    """A series' frequency follows from the dates in all its files, so an early answer may be overturned.

    Then `overturned` is set and the files are read again. Complaints that rest on a frequency wait till then.
    """

    def __init__(
        self, name: str, source: SourceKeys, timezone: str, receipts: Sequence[Receipt], entities: EntityNames
    ) -> None:
        self.name = name
        self.source = source
        self.timezone = timezone
        self.receipts = {receipt.number: receipt for receipt in receipts}
        self.entities = entities
        self.spelling = source.spelling(timezone)
        self.calendars = SeriesCalendars(source, self.complain)
        self.frequencies = self.calendars.frequencies
        self.announcements: dict[str, str] = {}
        self.first_copy: str | None = None
        self.categories: dict[str, dict[float, str]] = {}
        # The receipts of copies that complete a line of the one before, but may just as well revise it.
        self.may_revise: set[int] = set()
        self._as_written: dict[int, int] = {}
        # A clock that has been set back must not turn the kept copies' dates into the future.
        self._latest_day = max([clock.today(timezone), *(clock.day_of(r.seen, timezone) for r in receipts)])
        self.start_again()

    def start_again(self) -> None:
        self.calendars.overturned = False
        self.complaint: InputError | None = None
        self._receipt_in_hand = 0
        self.notes: list[str] = []
        self.revised_tables: set[str] = set()
        self.late_days: dict[str, int] = {}
        # The receipt of each copy that changes what an earlier one said, with that one's.
        self.rewrites: set[tuple[int, int]] = set()
        self._doubts: list[pd.DataFrame] = []
        self._blanks: list[pd.DataFrame] = []

    @property
    def overturned(self) -> bool:
        return self.calendars.overturned

    @property
    def rests_on_few_dates(self) -> bool:
        return self.calendars.rests_on_few_dates

    @property
    def inferred(self) -> dict[str, Frequency]:
        return self.calendars.inferred

    def day_seen(self, receipt: Receipt) -> int:
        """A repository stands in for an archive that saw each commit as it came."""
        return clock.day_of(receipt.public, self.timezone)

    def last_look(self, held: Receipt, following: Receipt) -> int:
        """The last day on which the source still had this copy, before the ingest that brought another."""
        between = [r for r in self.receipts.values() if held.ingest <= r.ingest < following.ingest]
        looks = [held, *(receipt for receipt in between if not held.is_gone_by(receipt))]
        return max([*map(self.day_seen, looks), *(parse_day(day) for r in looks for day in r.seen_again)])

    def commit_day(self, file: File) -> int | None:
        """The release day of a file that has no date but its commit's, or its query's."""
        receipt = self.receipts[file.receipt]
        if not (receipt.commit or receipt.is_query):
            return None
        (day,), _ = self.release_days(Dates(np.array([self.day_seen(receipt)]), np.zeros(1, int)), lambda _: file.name)
        return int(day)

    def read_each(self, copies: Iterable[File], read: Callable[[File], T]) -> Iterator[T]:
        """Read every file in these copies."""
        for file in self.files(copies):
            with self.in_copy(file.receipt):
                yield read(file)

    def files(self, copies: Iterable[File]) -> Iterator[File]:
        for copy in copies:
            with self.in_copy(copy.receipt):
                yield from unpack(copy)

    @contextmanager
    def in_copy(self, receipt: int) -> Iterator[None]:
        """Put errors and complaints down to this copy. Unless one is a question, the copy may be half written."""
        self._receipt_in_hand = receipt
        try:
            yield
        except InputError as error:
            error.receipt = error.receipt or receipt
            error.is_transient = not error.asks
            raise

    def complain(self, problem: str, asks: Asks | None = None) -> None:
        """Note an error that is raised once all the files are read, unless a frequency is overturned by then."""
        self.complaint = self.complaint or InputError(problem, asks=asks, receipt=self._receipt_in_hand)

    def doubt(self, blanks: pd.DataFrame, asks: str = "") -> None:
        """Blanks that may not mean what they say: `series, entity, period` as written, `released, question`.

        The question is asked only if the blank turns out to withdraw a value. `asks` is the key that answers it.
        """
        if len(blanks):
            self._doubts.append(blanks[["series", "entity", "period", "released", "question"]].assign(asks=asks))

    def doubt_vintage(self, released: int, question: str) -> None:
        """The question is asked if anything at all is withdrawn on that day."""
        self.doubt(
            pd.DataFrame([{"series": "", "entity": "", "period": 0, "released": released, "question": question}])
        )

    def doubts(self) -> pd.DataFrame | None:
        return self._with_named_periods(self._doubts) if self._doubts else None

    def note_blanks(self, rows: pd.DataFrame) -> None:
        """Rows that say that there is no value, and so are no zero: `series, entity` and the period as `written`."""
        if len(rows):
            self._blanks.append(rows[LINE].assign(period=rows["written"]))

    def blanks(self) -> pd.DataFrame:
        return self._with_named_periods(self._blanks) if self._blanks else pd.DataFrame(columns=KEY)

    def _with_named_periods(self, parts: list[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(parts, ignore_index=True)
        for series, rows in table.groupby("series").groups.items():
            table.loc[rows, "period"] = self.calendars.named(str(series), table.loc[rows, "period"].to_numpy())
        return table

    def note_overdue(self, series: str, days: int) -> None:
        """A value was still absent so many days after its declared lag."""
        if days:
            self.late_days[series] = max(days, self.late_days.get(series, 0))

    def note_rewrite(self, copy: Copy, earlier: Copy) -> None:
        self.rewrites.add((copy.receipt, earlier.receipt))

    def release_days(self, dates: Dates, place: Callable[[int], str]) -> tuple[np.ndarray, np.ndarray]:
        """Release days, and which are assumed. `place` says where a date stands, given its position."""
        if dates.are_weeks and self.source.release_lag is None:
            self.complain(
                f"{place(0)}: the release is dated by a week, which may only say how far the numbers reach. Say how "
                "long after its last day they were public: `release_lag: 6 days` on the source, or `release_lag: 0`.",
                asks={"release_lag": "6 days"},
            )
        is_span = dates.months_spanned > 0
        written = np.where(is_span, last_day(month_of(dates.days) + dates.months_spanned - 1), dates.days)
        stated = self._corrected(written)
        for position in np.flatnonzero(stated > self._latest_day + MOST_DAYS_AHEAD)[:1]:
            raise InputError(
                f"{place(position)}: the release date {day_text(stated[position])} is over a year ahead. "
                f"{_if_mistyped(written[position])} If it is right, check this machine's clock.",
                asks={"corrected_dates": None},
            )
        days = self._lagged(stated)
        is_moved = days != written
        moved, firsts = np.unique(days[is_moved], return_index=True)
        self._as_written |= dict(zip(moved, written[is_moved][firsts], strict=True))
        return days, is_span | (self.source.release_lag is not None)

    def last_days(self, dates: Dates) -> np.ndarray:
        """The ends of spans move with the releases that follow them."""
        return self._lagged(self._corrected(dates.days + 1)) - 1

    def _corrected(self, written: np.ndarray) -> np.ndarray:
        days = written.copy()
        for wrong, right in self.source.corrected_dates.items():
            days[written == to_day(wrong)] = to_day(right)
        return days

    def _lagged(self, stated: np.ndarray) -> np.ndarray:
        return stated if self.source.release_lag is None else after_lag(stated, self.source.release_lag)

    def refuse_early(self, place: str, series: str, period: int, released: int) -> None:
        if not self.source.projections:
            self.complain(
                f"{place}: {series!r} for {day_text(period)} is released on {day_text(released)}, before its period "
                f"has ended. {_if_mistyped(self._as_written.get(released, released))} If these are projections, set "
                "`projections: true`.",
                asks={"corrected_dates": None, "projections": True},
            )


def _if_mistyped(written: int) -> str:
    return f"If the release date is mistyped, set `corrected_dates: {{{day_text(written)}: YYYY-MM-DD}}` on the source."
