"""Turning points and the days they were announced, as labels that settle late."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from knowable_vintages.calendar.periods import day_text, first_day, last_day, month_of, month_text, to_day
from knowable_vintages.errors import InputError
from knowable_vintages.files.header import naming
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.context import Changes, Copy, Part, ReadContext
from knowable_vintages.readers.source import Source


class Turn(NamedTuple):
    month: int
    kind: str
    announced: int
    assumed: bool
    place: str

    def __str__(self) -> str:
        return f"a {self.kind} in {month_text(self.month)}, announced {day_text(self.announced)} ({self.place})"


class Chronology(Source):
    files_stand_alone = False

    format: Literal["chronology"]
    series: str | None = None
    quiet_months: int = Field(ge=0, le=600, description="Months without a peak before a month counts as 0.")
    complete_through: date = Field(description="The last day up to which the list has every announcement.")

    def read_all(self, copies: Iterable[File], reading: ReadContext) -> Iterator[Part]:
        read = list(reading.read_each(copies, lambda file: (Copy(file.name, file.receipt), self._turns(file, reading))))
        if not read:
            return
        kept, lists = zip(*read, strict=True)
        newest_first = sorted(range(len(lists)), key=lambda k: (lists[k][-1].announced, k), reverse=True)
        turns = lists[newest_first[0]]
        for place in newest_first[1:]:
            turns = self._with_older_list(turns, lists[place], reading)
        series = self.series or reading.name
        reading.frequencies[series] = "monthly"
        reading.announcements = {month_text(t.month + 1): day_text(t.announced) for t in turns if t.kind == "peak"}
        rows = pd.DataFrame(list(self._labels(turns)), columns=["period", "released", "value", "assumed"])
        rows = rows.drop_duplicates(["period", "released"], keep="last")
        rows = rows.assign(period=first_day(rows["period"]), series=series, entity="")
        yield Changes(kept[-1], rows)

    def _turns(self, file: File, reading: ReadContext) -> list[Turn]:
        table = open_table(file, reading.spelling, naming(["kind"]))
        kind = table.need("kind")
        basis = table.find("basis")
        months, announced = table.dates(table.need("month"), table.need("announced"))
        days, assumed = reading.release_days(announced, table.place)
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
            turn = Turn(month, what, int(days[row]), is_assumed, f"{file.name}, row {line}")
            turns[turn[:3]] = turn
        return _in_order(sorted(turns.values()))

    def _with_older_list(self, turns: list[Turn], older: list[Turn], reading: ReadContext) -> list[Turn]:
        held = {turn[:3] for turn in turns}
        for turn in reversed([turn for turn in older if turn[:3] not in held]):
            try:
                if turn.month >= turns[0].month:
                    nearest = min(turns, key=lambda other: abs(other.month - turn.month))
                    raise InputError(f"Two copies disagree: one lists {turn}, another {nearest}.")
                turns = _in_order([turn, *turns])
            except InputError as clash:
                if self.corrections == "refuse":
                    raise InputError(
                        f"{clash} Take the wrong copy out with `knowable forget`, or set `corrections: accept`.",
                        asks={"corrections": None},
                    ) from None
                reading.notes.append(f"A newer copy corrects {turn}.")
        return turns

    def _labels(self, turns: list[Turn]) -> Iterator[tuple[int, int, float, bool]]:
        """(month, released, value, assumed), in the order of release for each month."""
        complete = to_day(self.complete_through)
        last_quiet = int(month_of(complete + 1)) - 1 - self.quiet_months
        for turn, following in zip(turns, [*turns[1:], None], strict=True):
            for month in range(turn.month + 1, last_quiet + 1) if turn.kind == "trough" else ():
                day = max(turn.announced, int(last_day(month + self.quiet_months)))
                if following and day >= following.announced:
                    break
                yield month, day, 0.0, turn.assumed or day > turn.announced
                if following and month > following.month:
                    yield month, following.announced, np.nan, following.assumed
            if following:
                for month in range(turn.month + 1, following.month + 1):
                    yield month, following.announced, float(turn.kind == "peak"), following.assumed


def _in_order(turns: list[Turn]) -> list[Turn]:
    for before, after in pairwise(turns):
        if before.kind == after.kind or before.month == after.month or after.announced < before.announced:
            raise InputError(
                f"Peaks and troughs must alternate and be announced in order, but {before} is followed by {after}."
            )
    return turns
