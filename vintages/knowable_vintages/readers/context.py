"""The state that readers share while one source's files are read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import pandas as pd

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.lags import after_lag
from knowable_vintages.calendar.periods import Day, day_text, parse_day, to_day
from knowable_vintages.errors import Asks, InputError
from knowable_vintages.files.cells.dates import Dates
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File, unpack
from knowable_vintages.readers.entities import EntityNames
from knowable_vintages.readers.parts import PERIOD_KEY, SERIES_KEY
from knowable_vintages.readers.series_calendars import SeriesCalendars
from knowable_vintages.readers.source_keys import SourceKeys
from knowable_vintages.store.manifest import Receipt

T = TypeVar("T")
MOST_DAYS_AHEAD = 366
ROWS_NOTED = 100_000


def broken_cell_question(broken_cell: str) -> str:
    """Return the message about a workbook's error cell that stands where a value was."""
    return (
        f"{broken_cell}, which would withdraw the value before it. Mend the cell, calculate and save the workbook, or "
        "write #N/A if there is no value."
    )


class ReadContext:
    """One reading of a source's files: its settings and receipts, and what the readers have found so far.

    A series' frequency follows from the dates in all its files, so a later file may overturn it. Then the files are
    read again. Errors that rest on a frequency are deferred until it is settled.
    """

    def __init__(
        self,
        name: str,
        source: SourceKeys,
        timezone: str,
        receipts: Sequence[Receipt],
        known_entities: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.source = source
        self.timezone = timezone
        self.receipts = {receipt.number: receipt for receipt in receipts}
        self.entities = EntityNames(source.ids, known_entities)
        self.accepts_corrections = source.corrections == "accept"
        self.options = source.parse_options(timezone)
        self.calendars = SeriesCalendars(source, self.defer_error)
        self.frequencies = self.calendars.frequencies
        # For a chronology, the day on which each episode was announced, by its first month.
        self.announcements: dict[str, str] = {}
        # For attributes that only their commits or queries date, the first one's day.
        self.first_copy: str | None = None
        # For each series of categories, their texts by code.
        self.categories: dict[str, dict[float, str]] = {}
        # The receipts of copies that complete a line of the one before, but may just as well revise it.
        self.may_revise: set[int] = set()
        # For each release day that a correction or lag has moved, the day that the file gave.
        self._written_days: dict[Day, Day] = {}
        self.first_table: Table | None = None
        # The currency of each series of events whose amounts are written with one.
        self.currencies: dict[str, str] = {}
        # A clock that has been set back must not turn the kept copies' dates into the future.
        self._latest_day = max([clock.today(timezone), *(clock.day_of(r.seen, timezone) for r in receipts)])
        self.reset()

    def reset(self) -> None:
        """Forget all that was found but the frequencies, before the files are read again."""
        self.calendars.overturned = False
        self.deferred_error: InputError | None = None
        self._current_receipt = 0
        self.notes: list[str] = []
        self.revised_tables: set[str] = set()
        self.late_days: dict[str, int] = {}
        # The receipt of each copy that changes what an earlier one said, with that one's.
        self.rewrites: set[tuple[int, int]] = set()
        self._doubts: list[pd.DataFrame] = []
        self._blanks: list[pd.DataFrame] = []

    def day_seen(self, receipt: Receipt) -> Day:
        """Return the day on which a copy was seen. For a repository, that is the day of its commit."""
        return clock.day_of(receipt.public_since, self.timezone)

    def last_day_held(self, earlier: Receipt, following: Receipt) -> Day:
        """Return the last day on which the source still had a copy, before the ingest that brought another."""
        between = [other for other in self.receipts.values() if earlier.ingest <= other.ingest < following.ingest]
        receipts = [earlier, *(receipt for receipt in between if not earlier.is_gone_by(receipt))]
        seen_again = [parse_day(day) for receipt in receipts for day in receipt.seen_again]
        return max([*map(self.day_seen, receipts), *seen_again])

    def commit_day(self, file: File) -> Day | None:
        """Return the release day that a file's commit or query gives it, or None if it has neither."""
        receipt = self.receipts[file.receipt]
        if not (receipt.commit or receipt.is_query):
            return None
        return self.release_day(Dates.of_days([self.day_seen(receipt)]), file.name)[0]

    def read_each(self, copies: Iterable[File], read: Callable[[File], T]) -> Iterator[T]:
        """Call `read` on every file in these copies, and yield what it returns."""
        for file in self.files(copies):
            with self.in_copy(file.receipt):
                yield read(file)

    def files(self, copies: Iterable[File]) -> Iterator[File]:
        """Yield every file in these copies, unpacking any containers."""
        for copy in copies:
            with self.in_copy(copy.receipt):
                yield from unpack(copy)

    @contextmanager
    def in_copy(self, receipt: int) -> Iterator[None]:
        """Attribute errors to this copy. One that is no question is transient: the copy may be half written."""
        self._current_receipt = receipt
        try:
            yield
        except InputError as error:
            error.receipt = error.receipt or receipt
            error.is_transient = not error.asks
            raise

    def defer(self, error: InputError) -> None:
        """Note an error that is raised once all the files are read, unless a frequency is overturned by then."""
        error.receipt = self._current_receipt
        self.deferred_error = self.deferred_error or error

    def defer_error(self, problem: str, asks: Asks | None = None) -> None:
        """Defer an error with this message."""
        self.defer(InputError(problem, asks=asks))

    def note_columns(self, table: Table) -> None:
        """Keep the top of the first table, whose columns may tell apart two rows that turn out to give one fact."""
        if self.first_table is None:
            self.first_table = table.keep(np.arange(len(table.lines)) < ROWS_NOTED)

    def note_doubts(self, blanks: pd.DataFrame, asks: str = "") -> None:
        """Note blanks that may not mean what they say: `series, entity, period` as written, `released, question`.

        The question is asked only if the blank turns out to withdraw a value. `asks` is the key that answers it.
        """
        if len(blanks):
            self._doubts.append(blanks[["series", "entity", "period", "released", "question"]].assign(asks=asks))

    def note_doubtful_vintage(self, released: Day, question: str) -> None:
        """Note a question to ask if anything at all is withdrawn on a day."""
        self.note_doubts(
            pd.DataFrame([{"series": "", "entity": "", "period": 0, "released": released, "question": question}])
        )

    def doubts(self) -> pd.DataFrame | None:
        """Return the doubtful blanks that were noted, or None if there are none."""
        return self._concat_and_name_periods(self._doubts) if self._doubts else None

    def note_blanks(self, rows: pd.DataFrame) -> None:
        """Note rows that say there is no value, and so are no zero: `series, entity` and the period as `written`."""
        if len(rows):
            self._blanks.append(rows[SERIES_KEY].assign(period=rows["written"]))

    def blanks(self) -> pd.DataFrame:
        """Return the series, entity and period of the blank rows that were noted."""
        return self._concat_and_name_periods(self._blanks) if self._blanks else pd.DataFrame(columns=PERIOD_KEY)

    def _concat_and_name_periods(self, parts: list[pd.DataFrame]) -> pd.DataFrame:
        """Join noted rows, and replace each date as written with the day that names its period."""
        table = pd.concat(parts, ignore_index=True)
        for series, rows in table.groupby("series").groups.items():
            table.loc[rows, "period"] = self.calendars.period_names(str(series), table.loc[rows, "period"].to_numpy())
        return table

    def note_overdue(self, series: str, days: int) -> None:
        """Note that a value was still absent so many days after its declared lag."""
        if days:
            self.late_days[series] = max(days, self.late_days.get(series, 0))

    def release_days(self, dates: Dates, place: Callable[[int], str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the release day that each date gives, and whether that day is assumed.

        `place` says where a date stands, given its position.
        """
        if dates.are_weeks and self.source.release_lag is None:
            self.defer_error(
                f"{place(0)}: the release is dated by a week, which may only say how far the numbers reach. Say how "
                "long after its last day they were public: `release_lag: 6 days` on the source, or `release_lag: 0`.",
                asks={"release_lag": "6 days"},
            )
        is_span = dates.months_spanned > 0
        written = dates.last_days
        stated = self._correct_dates(written)
        for position in np.flatnonzero(stated > self._latest_day + MOST_DAYS_AHEAD)[:1]:
            raise InputError(
                f"{place(position)}: the release date {day_text(stated[position])} is over a year ahead. "
                f"{_mistyped_date_hint(written[position])} If it is right, check this machine's clock.",
                asks={"corrected_dates": None},
            )
        days = self._add_lag(stated)
        is_moved = days != written
        moved, firsts = np.unique(days[is_moved], return_index=True)
        self._written_days |= dict(zip(moved, written[is_moved][firsts], strict=True))
        return days, is_span | (self.source.release_lag is not None)

    def release_day(self, date: Dates, place: str) -> tuple[Day, bool]:
        """Return the release day that one date gives a whole file, and whether that day is assumed."""
        (day,), (assumed,) = self.release_days(date, lambda _: place)
        return Day(int(day)), bool(assumed)

    def last_days(self, dates: Dates) -> np.ndarray:
        """Return the last days of spans, corrected and lagged like the releases that follow them."""
        return self._add_lag(self._correct_dates(dates.days + 1)) - 1

    def _correct_dates(self, written: np.ndarray) -> np.ndarray:
        days = written.copy()
        for wrong, right in self.source.corrected_dates.items():
            days[written == to_day(wrong)] = to_day(right)
        return days

    def _add_lag(self, stated: np.ndarray) -> np.ndarray:
        return stated if self.source.release_lag is None else after_lag(stated, self.source.release_lag)

    def defer_early_release(self, place: str, series: str, period: Day, released: Day) -> None:
        """Defer an error about a value released before its period has ended, unless the source has projections."""
        if not self.source.projections:
            written = self._written_days.get(released, released)
            self.defer_error(
                f"{place}: {series!r} for {day_text(period)} is released on {day_text(released)}, before its period "
                f"has ended. {_mistyped_date_hint(written)} If these are projections, set `projections: true`.",
                asks={"corrected_dates": None, "projections": True},
            )


def _mistyped_date_hint(written: Day) -> str:
    return f"If the release date is mistyped, set `corrected_dates: {{{day_text(written)}: YYYY-MM-DD}}` on the source."
