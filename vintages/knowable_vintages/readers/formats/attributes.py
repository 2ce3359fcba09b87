"""One row for each entity, with no periods. Each column is a series whose one period is `TIMELESS_PERIOD`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from knowable_vintages.calendar.periods import TIMELESS_PERIOD, day_text, last_day, month_of, to_day
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.files.header import naming
from knowable_vintages.files.numbers import NO_VALUE
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.categories import coded
from knowable_vintages.readers.column_roles import USUAL_NAMES, VALID_TO, usual_column
from knowable_vintages.readers.context import Changes, Copy, Part, ReadContext
from knowable_vintages.readers.entities import without_totals
from knowable_vintages.readers.first_seen.attribute_log import AttributeCopy, AttributeLog
from knowable_vintages.readers.first_seen.rules import by_ingest
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import SeriesNames

BEFORE_ANY_ORIGIN = to_day(date(1000, 1, 1))
# Warehouses write a far year for a row that still holds.
_NO_END = to_day(date(2900, 1, 1))
# An attribute may well be named `version` or `vintage`, so only these date a row unasked.
_RELEASED = ("released", "release_date", "valid_from", "dbt_valid_from")


class Attributes(Source):
    # Whether a column holds text is settled by the first copy that fills it.
    files_stand_alone = False
    is_dated_by_query = True

    format: Literal["attributes"]
    entity: str | None = None
    released: str | None = None
    series: SeriesNames = None
    text: list[str] = Field([], description="Columns of categories that may look like numbers, such as zip codes.")
    unchanging: bool = Field(False, description="True if the values have always been as they are now.")

    def read_all(self, copies: Iterable[File], reading: ReadContext) -> Iterator[Part]:
        found = set[str]()
        numeric = set[str]()
        headings = list[str]()
        dated = []
        for file in reading.files(copies):
            with reading.in_copy(file.receipt):
                names = [self.entity] if self.entity else USUAL_NAMES["entity"]
                table = open_table(file, reading.spelling, naming(names))
                headings = list(filter(None, table.header))
                changes = self._changes(file, table, found, numeric, reading)
            found.update(changes.rows["series"].unique())
            if "last" in changes.rows:
                dated.append(AttributeCopy(changes.copy, changes.rows))
            else:
                yield changes
        yield from _dated_by_sight(dated, reading)
        for ours, theirs in self._picked().items():
            if headings and ours not in found:
                raise InputError(f"no copy has the column {theirs!r}. {suggest(theirs, headings)}")
        ever_read = {fold(name) for name in headings} | {fold(self._picked().get(name, name)) for name in found}
        for name in self.text:
            if headings and fold(name) not in ever_read:
                raise InputError(f"no copy has the column {name!r}, which `text` names. {suggest(name, headings)}")
        reading.frequencies |= dict.fromkeys(found, "timeless")

    def _picked(self) -> dict[str, str]:
        return {self.series: self.series} if isinstance(self.series, str) else self.series or {}

    def _changes(
        self, file: File, table: Table, found_before: set[str], numeric: set[str], reading: ReadContext
    ) -> Changes:
        """One copy's rows. Where they state their own dates, they also have the `last` day on which each holds."""
        entity = self._entity_column(table)
        table = without_totals(table, entity, self.no_entity, also_blanks=True)
        released = table.need(self.released) if self.released else table.find(*_RELEASED)
        valid_to = table.find(*VALID_TO, *([] if released is None else _ends_of(table.header[released])))
        days, assumed = self._release_days(file, table, released, reading)
        columns = self._value_columns(table, {entity, released, valid_to}, found_before)
        names = reading.entities.respelt(table.entities(entity)).to_pandas()
        each = pd.DataFrame({"entity": names, "released": days, "assumed": assumed, "line": table.lines})
        if valid_to in columns.values() or (valid_to is not None and released is None):
            raise InputError(
                f"{table.name}: {table.header[valid_to or 0]!r} says when a value ended, so it is never a series, and "
                "needs the column that says when each began. Name that with `released`, and leave it out of `series`.",
                asks={"released": None},
            )
        if released is not None:
            each["last"] = np.nan if valid_to is None else _last_days(table, valid_to, reading)
            each["moment"] = table.moments(released) if table.has_times(released) else np.nan
        rows = pd.DataFrame({"series": list(columns)}, dtype="str").merge(each, how="cross")
        rows["value"] = self._values(table, columns, numeric, reading)
        is_dated_by_commit = released is None and self._day_of_copy(file, reading) is not None
        if is_dated_by_commit and not found_before:
            reading.first_copy = day_text(int(days))
        copy = Copy(file.name, file.receipt, is_dated_by_commit=is_dated_by_commit)
        return Changes(copy, rows.assign(period=TIMELESS_PERIOD))

    def _day_of_copy(self, file: File, reading: ReadContext) -> int | None:
        return None if self.unchanging and reading.receipts[file.receipt].is_query else reading.commit_day(file)

    def _entity_column(self, table: Table) -> int:
        column = table.need(self.entity) if self.entity else usual_column(table, "entity")
        if column is None:
            raise InputError(
                f"{table.name}: cannot tell which column is `entity`. Set `entity` on the source to one of: "
                f"{', '.join(filter(None, table.header[:20]))}.",
                asks={"entity": None},
            )
        return column

    def _release_days(
        self, file: File, table: Table, released: int | None, reading: ReadContext
    ) -> tuple[np.ndarray | int, np.ndarray | bool]:
        """For each row or for all, and whether that is assumed."""
        if released is not None:
            return reading.release_days(table.release_dates(released), table.place)
        if (day := self._day_of_copy(file, reading)) is not None:
            return day, True
        if not self.unchanging:
            raise InputError(
                f"{table.name} does not say when its values were known, and today's may give the future away. Name a "
                "column of dates with `released`, read its history with `git`, or set `unchanging: true` on the "
                "source.",
                asks={"released": None, "unchanging": None},
            )
        return BEFORE_ANY_ORIGIN, True

    def _value_columns(self, table: Table, taken: set[int | None], found_before: set[str]) -> dict[str, int]:
        if self.series is None:
            columns = {name: table.need(name) for place, name in enumerate(table.header) if name and place not in taken}
            if not columns:
                raise InputError(f"{table.name} has no column of values. Add one.")
        else:
            # A column may join the table late, but one that goes would silently keep its old values.
            present = {o: t for o, t in self._picked().items() if o in found_before or table.find(t) is not None}
            columns = {ours: table.need(theirs) for ours, theirs in present.items()}
        for column in columns.values():
            table.refuse_broken(column)
        return columns

    def _values(self, table: Table, columns: dict[str, int], numeric: set[str], reading: ReadContext) -> np.ndarray:
        """Column after column. A series that has once held numbers stays in `numeric`, and one of texts stays text."""
        values = {}
        for series, column in columns.items():
            cells = table.text(column)
            heading = table.header[column]
            has_values = not pc.all(pc.is_in(cells, pa.array(NO_VALUE))).as_py()
            is_declared = fold(heading) in map(fold, self.text)
            is_new_text = has_values and series not in numeric and table.is_prose(column)
            if is_declared or is_new_text or series in reading.categories:
                values[series] = coded(cells, reading.categories.setdefault(series, {}), f"{table.name}, {heading!r}")
            elif has_values:
                numeric.add(series)
        rest = {series: column for series, column in columns.items() if series not in values}
        if dated := [table.header[column] for column in rest.values() if _holds_dates(table, column)]:
            raise InputError(
                f"{table.name}: {dated[0]!r} holds dates, which may have been filled in later, and would "
                "then show the future. List the other columns in `series`. If it says when a value ended, name it "
                "`valid_to`.",
                asks={"series": None},
            )
        try:
            values |= zip(rest, table.numbers(list(rest.values())), strict=True)
        except InputError as error:
            raise InputError(
                f"{error} If the column holds categories, list it in `text` on the source. Its numbers then become "
                "categories too, in earlier copies as well.",
                asks=error.asks | {"text": None},
            ) from None
        return np.ravel([values[series] for series in columns])


def _holds_dates(table: Table, column: int) -> bool:
    return pc.any(pc.match_substring_regex(table.text(column), r"^(\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{2,4})")).as_py()


def _ends_of(heading: str) -> list[str]:
    """The headings that pair with one such as `start_date` or `effective_from`, to say when a value ended."""
    pairs = {"start": ["end"], "begin": ["end"], "from": ["to", "until", "through"], "since": ["until"]}
    return [fold(heading).replace(word, end) for word, ends in pairs.items() if word in fold(heading) for end in ends]


def _last_days(table: Table, column: int, reading: ReadContext) -> np.ndarray:
    """The last day on which each row holds, or NaN while it lasts."""
    dates = table.with_open_ends(column).release_dates(column)
    ends = np.where(dates.months_spanned > 0, last_day(month_of(dates.days) + dates.months_spanned - 1), dates.days)
    return np.where(ends >= _NO_END, np.nan, reading.last_days(replace(dates, days=ends)))


def _dated_by_sight(copies: list[AttributeCopy], reading: ReadContext) -> Iterator[Changes]:
    log = AttributeLog(reading)
    for ingest, together in by_ingest(copies, reading):
        log.add(ingest, together)
    if copies:
        yield Changes(copies[-1].copy, log.log.assign(period=TIMELESS_PERIOD))
