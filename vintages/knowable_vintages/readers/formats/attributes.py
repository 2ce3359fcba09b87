"""The `attributes` format: one row for each entity, with no periods.

Each column is a series whose one period is `TIMELESS_PERIOD`.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from typing_extensions import override

from knowable_vintages.calendar.periods import TIMELESS_PERIOD, Day, day_text, to_day
from knowable_vintages.errors import InputError, Offer, suggest
from knowable_vintages.files.cells.numbers import NO_VALUE
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.categories import encode_categories
from knowable_vintages.readers.column_roles import VALID_TO, SeriesNames, ask_for_column, find_usual_column
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.entities import drop_totals, join_entity_columns
from knowable_vintages.readers.first_seen.attribute_log import AttributeLog
from knowable_vintages.readers.first_seen.rules import group_by_ingest
from knowable_vintages.readers.parts import Changes, Copy, Part
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import EntityColumns

BEFORE_ANY_ORIGIN = to_day(date(1000, 1, 1))
# Warehouses write a far year for a row that still holds.
_NO_END = to_day(date(2900, 1, 1))
# An attribute may well be named `version` or `vintage`, so only these date a row unasked.
_RELEASED = ("released", "release_date", "valid_from", "dbt_valid_from")
_DATE = r"^(\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{2,4})"


class Attributes(Source):
    """A table of entities' attributes, which may state when each row began and ceased to hold."""

    # Whether a column holds text is settled by the first copy that fills it.
    files_stand_alone = False
    is_dated_by_query = True
    has_dated_rows = False

    format: Literal["attributes"]
    entity: EntityColumns | None = None
    released: str | None = None
    series: SeriesNames = None
    text: list[str] = Field([], description="Columns of categories that may look like numbers, such as zip codes.")
    unchanging: bool = Field(False, description="True if the values have always been as they are now.")

    @override
    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        found: set[str] = set()
        numeric: set[str] = set()
        headings: list[str] = []
        dated = []
        for file in context.files(copies):
            with context.in_copy(file.receipt):
                table = open_table(file, context.options, header_with(self.entity_headings))
                context.note_columns(table)
                headings = list(filter(None, table.header))
                changes = self._read_copy(file, table, found, numeric, context)
            found.update(changes.rows["series"].unique())
            if "last" in changes.rows:
                dated.append(changes)
            else:
                yield changes
        if dated:
            log = AttributeLog(context)
            for ingest, together in group_by_ingest(dated, context):
                log.add(ingest, together)
            yield Changes(dated[-1].copy, log.log.assign(period=TIMELESS_PERIOD))
        if headings:
            self._refuse_unknown_columns(found, headings)
        context.frequencies |= dict.fromkeys(found, "timeless")

    def _refuse_unknown_columns(self, found: set[str], headings: list[str]) -> None:
        """Refuse a name in `series` or `text` that no copy has. `headings` are those of the last copy."""
        for ours, theirs in self._picked().items():
            if ours not in found:
                raise InputError(f"no copy has the column {theirs!r}. {suggest(theirs, headings)}")
        ever_read = {fold(name) for name in headings} | {fold(self._picked().get(name, name)) for name in found}
        for name in self.text:
            if fold(name) not in ever_read:
                raise InputError(f"no copy has the column {name!r}, which `text` names. {suggest(name, headings)}")

    def _picked(self) -> dict[str, str]:
        """Return the column that `series` names for each series."""
        if isinstance(self.series, str):
            return {self.series: self.series}
        return self.series or {}

    def _read_copy(
        self, file: File, table: Table, found_before: set[str], numeric: set[str], context: ReadContext
    ) -> Changes:
        """Return one copy's rows. Where they state their own dates, they also have the `last` day that each holds."""
        reads_a_part = not set(self.entity_headings).isdisjoint(self._picked().values())
        table = join_entity_columns(table, self.entity, self.no_entity, keeps_parts=reads_a_part)
        entity = self._entity_column(table)
        table = drop_totals(table, entity, self.no_entity, also_blanks=True)
        released = table.need(self.released) if self.released else table.find(*_RELEASED)
        end_headings = [] if released is None else _end_headings(table.header[released])
        valid_to = table.find(*VALID_TO, *end_headings)
        days, assumed = self._release_days(file, table, released, context)
        columns = self._value_columns(table, {entity, released, valid_to}, found_before)
        names = context.entities.respell(table.entities(entity)).to_pandas()
        by_entity = pd.DataFrame({"entity": names, "released": days, "assumed": assumed, "line": table.lines})
        if valid_to in columns.values() or (valid_to is not None and released is None):
            raise InputError(
                f"{table.name}: {table.header[valid_to or 0]!r} says when a value ended, so it is never a series, and "
                "needs the column that says when each began. Name that with `released`, and leave it out of `series`.",
                asks={"released": None},
            )
        if released is not None:
            by_entity["last"] = np.nan if valid_to is None else _last_days(table, valid_to, context)
            by_entity["moment"] = table.moments(released) if table.has_times(released) else np.nan
        rows = pd.DataFrame({"series": list(columns)}, dtype="str").merge(by_entity, how="cross")
        rows["value"] = self._values(table, columns, numeric, context)
        is_dated_by_commit = released is None and self._day_of_copy(file, context) is not None
        if is_dated_by_commit and not found_before:
            context.first_copy = day_text(Day(int(days)))
        copy = Copy(file.name, file.receipt, is_dated_by_commit=is_dated_by_commit)
        return Changes(copy, rows.assign(period=TIMELESS_PERIOD))

    def _day_of_copy(self, file: File, context: ReadContext) -> Day | None:
        """Return the day of the commit or query that dates a whole copy, or None."""
        return None if self.unchanging and context.receipts[file.receipt].is_query else context.commit_day(file)

    def _entity_column(self, table: Table) -> int:
        column = table.need(self.entity_heading) if self.entity_heading else find_usual_column(table, "entity")
        if column is None:
            raise ask_for_column(table, "entity")
        return column

    def _release_days(
        self, file: File, table: Table, released: int | None, context: ReadContext
    ) -> tuple[np.ndarray | int, np.ndarray | bool]:
        """Return the release day of each row or of all, and whether it is assumed."""
        if released is not None:
            return context.release_days(table.release_dates(released), table.place)
        if (day := self._day_of_copy(file, context)) is not None:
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
            columns = {
                name: table.need(name) for column, name in enumerate(table.header) if name and column not in taken
            }
            if not columns:
                raise InputError(f"{table.name} has no column of values. Add one.")
        else:
            # A column may join the table late, but one that goes would silently keep its old values.
            present = {
                ours: theirs
                for ours, theirs in self._picked().items()
                if ours in found_before or table.find(theirs) is not None
            }
            columns = {ours: table.need(theirs) for ours, theirs in present.items()}
        table.refuse_broken(*columns.values())
        return columns

    def _values(self, table: Table, columns: dict[str, int], numeric: set[str], context: ReadContext) -> np.ndarray:
        """Return the values, column after column, with categories as their codes.

        A series that has once held numbers stays in `numeric`, and one of texts stays text.
        """
        values = {}
        for series, column in columns.items():
            cells = table.text(column)
            heading = table.header[column]
            has_values = not pc.all(pc.is_in(cells, pa.array(NO_VALUE))).as_py()
            is_declared = fold(heading) in map(fold, self.text)
            is_new_text = has_values and series not in numeric and table.has_no_numbers(column)
            if is_declared or is_new_text or series in context.categories:
                values[series] = encode_categories(
                    cells, context.categories.setdefault(series, {}), f"{table.name}, {heading!r}"
                )
            elif has_values:
                numeric.add(series)
        rest = {series: column for series, column in columns.items() if series not in values}
        if dated := [table.header[column] for column in rest.values() if table.matches(column, _DATE).any()]:
            raise InputError(
                f"{table.name}: {dated[0]!r} holds dates, which may have been filled in later, and would "
                "then show the future. List the other columns in `series`. If it says when a value ended, name it "
                "`valid_to`.",
                asks={"series": None},
            )
        try:
            values |= zip(rest, table.numbers(list(rest.values())), strict=True)
        except InputError as error:
            texts = [table.header[column] for column in rest.values() if not _holds_numbers(table, column)]
            condition = "If the column holds categories, which its numbers then are in earlier copies too"
            error.offers.append(Offer({"text": [*self.text, *texts]}, condition))
            raise
        return np.ravel([values[series] for series in columns])


def _holds_numbers(table: Table, column: int) -> bool:
    with suppress(InputError):
        table.numbers([column])
        return True
    return False


def _end_headings(heading: str) -> list[str]:
    """Return the headings that pair with one such as `start_date` or `effective_from`, to say when a value ended."""
    pairs = {"start": ["end"], "begin": ["end"], "from": ["to", "until", "through"], "since": ["until"]}
    return [fold(heading).replace(word, end) for word, ends in pairs.items() if word in fold(heading) for end in ends]


def _last_days(table: Table, column: int, context: ReadContext) -> np.ndarray:
    """Return the last day on which each row holds, or NaN while it lasts."""
    dates = table.with_open_ends(column).release_dates(column)
    ends = dates.last_days
    return np.where(ends >= _NO_END, np.nan, context.last_days(replace(dates, days=ends)))
