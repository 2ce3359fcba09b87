"""Read a table with periods down and vintages across. The formats `rtdsm`, `alfred` and `triangle` build on it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import Day, day_text
from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.dates import Dates, parse_dates
from knowable_vintages.files.cells.numbers import ask_about_nines, is_outlying_nines
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table
from knowable_vintages.readers.column_roles import USUAL_NAMES, SeriesNames, choose_series
from knowable_vintages.readers.conflicts import RepeatedFact
from knowable_vintages.readers.context import ReadContext, broken_cell_question
from knowable_vintages.readers.parts import Copy, Snapshot
from knowable_vintages.readers.source import Source


@dataclass(frozen=True)
class Grid:
    """One series' vintages. `values` has a row for each vintage, oldest first, and a column for each period."""

    series: str
    # For each vintage.
    headings: list[str]
    released: np.ndarray
    assumed: np.ndarray
    # For each period.
    periods: np.ndarray
    ends: np.ndarray
    values: np.ndarray

    def question_about_gap(self, file: str) -> InputError | None:
        """Return the question what an empty cell means, if there is one whose period had a value before."""
        is_empty = np.isnan(self.values)
        gaps = np.argwhere(is_empty & np.logical_or.accumulate(~is_empty))
        if not len(gaps):
            return None
        vintage, period = gaps[0]
        return InputError(
            f"{file}, column {self.headings[vintage]!r}: {day_text(self.periods[period])} is empty, but had a "
            "value before. Say what that means on the source: `empty: unchanged` or `empty: absent`.",
            asks={"empty": "unchanged"},
        )

    def carry_forward(self) -> "Grid":
        """Return the grid with each empty cell filled from the vintage before."""
        return replace(self, values=pd.DataFrame(self.values).ffill().to_numpy())

    def snapshots(self, copy: Copy, context: ReadContext) -> Iterator[Snapshot]:
        """Yield a snapshot for each vintage. Empty columns before the first value are padding, not vintages."""
        has_value = ~np.isnan(self.values)
        for vintage, period in np.argwhere(has_value & (self.ends > self.released[:, None]))[:1]:
            place = f"{copy.file}, column {self.headings[vintage]!r}"
            context.defer_early_release(place, self.series, self.periods[period], self.released[vintage])
        for vintage in np.flatnonzero(np.logical_or.accumulate(has_value.any(axis=1))):
            released = Day(int(self.released[vintage]))
            assumed = bool(self.assumed[vintage])
            yield Snapshot(copy, released, assumed, [(self.series, "")], self.periods, self.values[vintage, None])


class WideSource(Source):
    """A source with a column for each vintage. Its formats differ in how a heading names its series and its date."""

    # A vintage's heading, for messages.
    example_heading: ClassVar[str]

    series: SeriesNames = None

    def split_heading(self, table: Table, heading: str) -> tuple[str, str]:
        """Return the series and the date that a vintage's heading names."""
        raise NotImplementedError

    def series_names(self, table: Table, context: ReadContext) -> list[str]:
        """Return the file's name for the series of each column after the periods."""
        return [self.split_heading(table, heading)[0] for heading in table.header[1:]]

    def vintage_dates(self, table: Table) -> Dates:
        """Return the date of each column after the periods."""
        return parse_dates([self.split_heading(table, heading)[1] for heading in table.header[1:]], ParseOptions())

    def read_grids(self, tables: list[Table], place: str, context: ReadContext) -> Iterator["SeriesSheets"]:
        """Yield the vintages of each series that the source picks. The tables have their periods first."""
        found = defaultdict(list)  # for each series in the file, its part of each sheet
        for table in tables:
            columns = defaultdict(list)
            for column, name in enumerate(self.series_names(table, context), 1):
                columns[name].append(column)
            for name, vintages in columns.items():
                found[name].append(table.select([0, *vintages]))
        if not found:
            raise InputError(f"{place} has no vintage columns such as {self.example_heading}. Check the `format`.")
        for series, name in choose_series(self.series, list(found), place).items():
            grids = [_read_grid(table, series, self.vintage_dates(table), context) for table in found[name]]
            yield SeriesSheets(name, found[name][0].name, grids)


@dataclass(frozen=True)
class SeriesSheets:
    """One series' grid from each sheet that has it, with the file's name for it and the first sheet's place."""

    name: str
    place: str
    grids: list[Grid]

    def join(self) -> Grid:
        """Return one grid with the vintages and periods of all the sheets."""
        grids = self.grids
        periods, firsts = np.unique(np.concatenate([grid.periods for grid in grids]), return_index=True)
        blocks = [np.full((len(grid.released), len(periods)), np.nan) for grid in grids]
        for block, grid in zip(blocks, grids, strict=True):
            block[:, np.searchsorted(periods, grid.periods)] = grid.values
        headings = [heading for grid in grids for heading in grid.headings]
        released = np.concatenate([grid.released for grid in grids])
        order = np.argsort(released, kind="stable")
        return Grid(
            grids[0].series,
            [headings[vintage] for vintage in order],
            released[order],
            np.concatenate([grid.assumed for grid in grids])[order],
            periods,
            np.concatenate([grid.ends for grid in grids])[firsts],
            np.concatenate(blocks)[order],
        )


def periods_first(table: Table) -> Table:
    """Move the column of periods to the front, and drop columns of remarks."""

    def is_remarks(column: int) -> bool:
        return not re.search(r"(?i)\d|^realtime", table.header[column]) and table.has_no_numbers(column)

    first = table.find(*USUAL_NAMES["period"]) or 0
    others = [column for column in range(len(table.header)) if column != first and not is_remarks(column)]
    return table.select([first, *others])


def _read_grid(table: Table, series: str, vintages: Dates, context: ReadContext) -> Grid:
    """Read a table that holds only the periods and then one series' vintages."""
    released, assumed = context.release_days(vintages, lambda k: f"{table.name}, column {table.header[k + 1]!r}")
    (dates,) = table.dates(0)
    periods, ends = context.calendars.periods(table.name, series, dates)
    for row in np.flatnonzero(pd.Index(periods).duplicated())[:1]:
        context.defer(RepeatedFact(table.error(int(row), 0, "repeats an earlier period. Remove one row").problem))
    order = np.argsort(released, kind="stable")
    columns = (order + 1).tolist()
    headings = [table.header[column] for column in columns]
    values = table.numbers(columns)
    if context.source.missing is None:
        for vintage, row in np.argwhere(is_outlying_nines(values))[:1]:
            raise ask_about_nines(f"{table.place(row)}, column {headings[vintage]!r}", values[vintage, row])
    for vintage, column in enumerate(columns):
        # Where an empty cell means unchanged, this one withdraws nothing, but hides a revision.
        for row, problem in table.broken_cells(column).items():
            if not np.isnan(values[:vintage, row]).all():
                raise InputError(broken_cell_question(problem))
        note_broken_cells(table, column, series, dates.days, released[order[vintage]], context)
    return Grid(series, headings, released[order], assumed[order], periods, ends, values)


def note_broken_cells(
    table: Table, column: int, series: str, periods: np.ndarray, released: int | np.ndarray, context: ReadContext
) -> None:
    """Note a doubt about each error cell in one series' column, in case it withdraws a value."""
    if broken := table.broken_cells(column):
        rows = pd.DataFrame({"series": series, "entity": "", "period": periods, "released": released})
        questions = [broken_cell_question(problem) for problem in broken.values()]
        context.note_doubts(rows.iloc[list(broken)].assign(question=questions))
