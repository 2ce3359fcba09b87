"""The `snapshots` format: tables that are each a whole snapshot."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

from typing_extensions import override

from knowable_vintages.calendar.periods import Day
from knowable_vintages.errors import BadCell, InputError
from knowable_vintages.files.cells.dates import parse_dates
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.checks.dates import ask_about_weeks, ask_for_lag, refuse_early_rows, weekly_rows
from knowable_vintages.readers.context import ReadContext, broken_cell_question
from knowable_vintages.readers.layouts.fact_rows import to_snapshots
from knowable_vintages.readers.layouts.long import LongSource
from knowable_vintages.readers.parts import Copy, Part
from knowable_vintages.store.manifest import Receipt

# In 23-30-05 the last number is the second. It is a zone only after a time such as 23:30 or 233000.
_ZONE = r"(?:utc|gmt)(?:[+-]\d\d(?::?\d\d)?)?|z|[+-]\d\d:?\d\d|\+\d\d|(?:(?<=:\d\d)|(?<=\d{6}))-\d\d"
_ZONED_TIME = rf"[t _](\d\d)[-:_.]?(\d\d)(?:[-:_.]?\d\d(?:[.,]\d+)?)?[ _]?({_ZONE})"
# In 2021-05_2 and 2021-05-2 the last number may count copies, so they stand for the whole month.
_DATE_IN_NAME = re.compile(
    r"(?<!\d)(\d\d[-.]\d\d[-.]\d{4}|\d{4}([-_.])(?:\d\2\d\d?|\d\d\2\d\d)|\d{8}|\d{4}[-_.m]\d\d?|\d{4}[-_]?q[1-4])"
    rf"(?:{_ZONED_TIME})?(?!\d)"
)


def dates_in_name(name: str) -> list[str]:
    """Return the dates in a file's own name, or else in the nearest folder's."""
    for part in reversed(name.lower().split("/")):
        found = [
            re.sub("[_.]", "-", date) + (f"t{hour}:{minute}{zone}" if zone else "")
            for date, _, hour, minute, zone in _DATE_IN_NAME.findall(part)
        ]
        if found:
            return list(dict.fromkeys(found))
    return []


class Snapshots(LongSource):
    """A table for each vintage. Its name dates it, or else its commit or the day of its query."""

    snapshots_are_whole = True
    is_dated_by_query = True

    format: Literal["snapshots"]

    @override
    def date_in_name(self, file: str) -> str:
        return " ".join(dates_in_name(file))

    @override
    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        _refuse_side_by_side(context.receipts.values())
        return super().read_all(copies, context)

    @override
    def read(self, file: File, context: ReadContext) -> Iterator[Part]:
        committed = None if dates_in_name(file.name) else context.commit_day(file)
        day, assumed = _named_day(file, context) if committed is None else (committed, True)
        table = self.reshape(open_table(file, context.options, self.is_header))
        rows = self.rows(table, context, known_on=day).assign(released=day, assumed=assumed)
        if rows.empty:
            raise InputError(f"{file.name} holds no values. Fetch or save it again.")
        refuse_early_rows(rows, table.name, context)
        for problem in list(table.broken.get("", {}).values())[:1]:  # in a column whose series cannot be told
            context.note_doubtful_vintage(day, broken_cell_question(problem))
        has_other_date = len(re.findall(r"\d{4,}", re.sub(_ZONED_TIME, "", file.name.lower()))) > 1
        if has_other_date and committed is None and self.release_lag is None and day == rows["end"].max():
            context.defer_error(
                f"{file.name}: the date in its name only says how far the numbers reach, and its path seems to hold "
                "another. Leave only the day of release in its name, or say how much later the numbers were public: "
                "`release_lag: 4 days` on the source, or `release_lag: 0` if it was that same day.",
                {"release_lag": "4 days"},
            )
        ask_about_weeks(file.name, rows, context)
        if not assumed:
            ask_for_lag(file.name, weekly_rows(rows, context), context)
        yield from to_snapshots(rows, Copy(file.name, file.receipt, is_dated_by_commit=committed is not None), context)


def _named_day(file: File, context: ReadContext) -> tuple[Day, bool]:
    """Return the release day in a file's name, and whether it is assumed."""
    found = dates_in_name(file.name)
    if len(found) != 1:
        raise InputError(f"{file.name} needs exactly one date in its name, as in sales_2020-03-31.csv.")
    try:
        dates = parse_dates(found, context.options)
    except BadCell as bad:
        raise InputError(
            f"{file.name}: the date in its name {bad.problem}.", asks=bad.asks, offers=bad.offers
        ) from None
    return context.release_day(dates, file.name)


def _refuse_side_by_side(receipts: Iterable[Receipt]) -> None:
    """Refuse two undated files that change by turns, and would withdraw each other's values.

    One file may follow another, as when it is renamed.
    """
    turns = [file for file, _ in groupby(r.file for r in receipts if r.commit and not dates_in_name(r.file))]
    if len(set(turns)) < len(turns):
        first, second, *_ = dict.fromkeys(turns)
        raise InputError(
            f"{first} and {second} change side by side, but each is a whole snapshot. Give each its own source."
        )
