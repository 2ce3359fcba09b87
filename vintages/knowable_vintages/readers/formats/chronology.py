"""The `chronology` format: turning points and the days they were announced, read as labels that settle late."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field
from typing_extensions import override

from knowable_vintages.calendar.periods import Day, day_text, first_day, last_day, month_of, month_text, to_day
from knowable_vintages.errors import InputError
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.parts import Changes, Copy, Part
from knowable_vintages.readers.source import Source


class Turn(NamedTuple):
    """A peak or a trough, and where a file lists it."""

    month: int
    kind: str
    announced: Day
    assumed: bool
    place: str

    def __str__(self) -> str:
        return f"a {self.kind} in {month_text(self.month)}, announced {day_text(self.announced)} ({self.place})"

    @property
    def key(self) -> tuple[int, str, Day]:
        """What two listings of one turning point have in common."""
        return self.month, self.kind, self.announced


class _Label(NamedTuple):
    """One release of one month's label."""

    month: int
    released: Day
    value: float
    assumed: bool


class Chronology(Source):
    """A list of peaks and troughs. Its series is 1 from the month after a peak through the trough, and else 0."""

    files_stand_alone = False
    has_dated_rows = False

    format: Literal["chronology"]
    series: str | None = None
    quiet_months: int = Field(ge=0, le=600, description="Months without a peak before a month counts as 0.")
    complete_through: date = Field(description="The last day up to which the list has every announcement.")

    @override
    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        read = list(
            context.read_each(copies, lambda file: (Copy(file.name, file.receipt), self._read_turns(file, context)))
        )
        if not read:
            return
        kept, lists = zip(*read, strict=True)
        newest_first = sorted(range(len(lists)), key=lambda k: (lists[k][-1].announced, k), reverse=True)
        turns = lists[newest_first[0]]
        for index in newest_first[1:]:
            turns = self._add_older_list(turns, lists[index], context)
        series = self.series or context.name
        context.frequencies[series] = "monthly"
        context.announcements = {month_text(t.month + 1): day_text(t.announced) for t in turns if t.kind == "peak"}
        rows = pd.DataFrame(list(self._labels(turns)), columns=["period", "released", "value", "assumed"])
        rows = rows.drop_duplicates(["period", "released"], keep="last")
        rows = rows.assign(period=first_day(rows["period"].to_numpy()), series=series, entity="")
        yield Changes(kept[-1], rows)

    def _read_turns(self, file: File, context: ReadContext) -> list[Turn]:
        table = open_table(file, context.options, header_with(["kind"]))
        kind = table.need("kind")
        basis = table.find("basis")
        months, announced = table.dates(table.need("month"), table.need("announced"))
        days, assumed = context.release_days(announced, table.place)
        turns = {}
        for row, line in enumerate(table.lines):
            what = table.text(kind)[row].as_py().lower()
            if what not in ("peak", "trough"):
                raise table.error(row, kind, "is not a turning point. Write peak or trough")
            mark = "" if basis is None else table.text(basis)[row].as_py().lower()
            if basis is not None and mark not in ("", "published", "assumed"):
                raise table.error(row, basis, "is not a basis. Write published or assumed")
            if months.months_spanned[row] > 3:
                raise table.error(row, table.need("month"), "is not a month or a quarter. Write it like 2020-03")
            month = int(month_of(months.days[row]) + max(months.months_spanned[row] - 1, 0))
            if days[row] < last_day(month):
                raise table.error(row, table.need("announced"), "is before its month has ended. Correct it")
            is_assumed = bool(assumed[row]) or mark == "assumed"
            turn = Turn(month, what, Day(int(days[row])), is_assumed, f"{file.name}, row {line}")
            turns[turn.key] = turn
        return _check_order(sorted(turns.values()))

    def _add_older_list(self, turns: list[Turn], older: list[Turn], context: ReadContext) -> list[Turn]:
        """Add the turning points that an older copy has before the first of these. Other differences conflict."""
        listed = {turn.key for turn in turns}
        for turn in reversed([turn for turn in older if turn.key not in listed]):
            try:
                if turn.month >= turns[0].month:
                    nearest = min(turns, key=lambda other: abs(other.month - turn.month))
                    raise InputError(f"Two copies disagree: one lists {turn}, another {nearest}.")
                turns = _check_order([turn, *turns])
            except InputError as clash:
                if self.corrections == "refuse":
                    raise InputError(
                        f"{clash} Take the wrong copy out with `knowable forget`, or set `corrections: accept`.",
                        asks={"corrections": None},
                    ) from None
                context.notes.append(f"A newer copy corrects {turn}.")
        return turns

    def _labels(self, turns: list[Turn]) -> Iterator[_Label]:
        """Yield each month's labels, in the order of their release."""
        for turn, following in zip(turns, [*turns[1:], None], strict=True):
            if turn.kind == "trough":
                yield from self._quiet_labels(turn, following)
            if following:
                for month in range(turn.month + 1, following.month + 1):
                    yield _Label(month, following.announced, float(turn.kind == "peak"), following.assumed)

    def _quiet_labels(self, trough: Turn, peak: Turn | None) -> Iterator[_Label]:
        """Yield a 0 for each month after a trough once its quiet months have passed. A late peak withdraws some."""
        last_quiet = month_of(Day(to_day(self.complete_through) + 1)) - 1 - self.quiet_months
        for month in range(trough.month + 1, last_quiet + 1):
            day = max(trough.announced, last_day(month + self.quiet_months))
            if peak and day >= peak.announced:
                break
            yield _Label(month, day, 0.0, trough.assumed or day > trough.announced)
            if peak and month > peak.month:
                yield _Label(month, peak.announced, np.nan, peak.assumed)


def _check_order(turns: list[Turn]) -> list[Turn]:
    """Return the turning points, if they alternate and were announced in order."""
    for before, after in pairwise(turns):
        if before.kind == after.kind or before.month == after.month or after.announced < before.announced:
            raise InputError(
                f"Peaks and troughs must alternate and be announced in order, but {before} is followed by {after}."
            )
    return turns
