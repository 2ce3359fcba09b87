"""The `alfred` format: downloads from the St. Louis Fed's ALFRED, in all four of its layouts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field
from typing_extensions import override

from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.dates import parse_date
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import clean_tables, open_table
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.files.workbook import is_workbook, read_sheets, sheet_tables
from knowable_vintages.readers.checks.dates import refuse_early_rows
from knowable_vintages.readers.checks.values import refuse_stray_nines
from knowable_vintages.readers.column_roles import choose_series
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.layouts.wide import Grid, WideSource, note_broken_cells, periods_first
from knowable_vintages.readers.parts import Changes, Copy, Part, blank_grid

VINTAGE_COLUMN = re.compile(r"(.+)[_ ](\d{8})")
IS_HEADER = header_with(["observation_date", "period_start_date", "date"])


class Alfred(WideSource):
    """A column for each vintage, or a row for each real-time period: the span in which a value held."""

    example_heading = "GDP_20200130"

    format: Literal["alfred"]
    empty: Literal["absent", "unchanged"] | None = None
    zero_withdraws: bool | None = Field(None, description="Whether a 0 stands for no value.")

    @override
    def read(self, file: File, context: ReadContext) -> Iterator[Part]:
        tables, readme = _open(file, context.options)
        copy = Copy(file.name, file.receipt)
        tables = [periods_first(table) for table in tables]
        if tables[0].find("realtime_start_date") is not None:
            yield from self._read_real_time_periods(tables, copy, context)
            return
        # Old workbooks spread a series' vintages over several sheets.
        for sheets in self.read_grids(tables, tables[0].name, context):
            yield from self._fill_unchanged(sheets.join(), file, readme).snapshots(copy, context)

    @override
    def split_heading(self, table: Table, heading: str) -> tuple[str, str]:
        if not (match := VINTAGE_COLUMN.fullmatch(heading)):
            raise InputError(
                f"{table.name}: column {heading!r} is not a vintage such as GDP_20200130. "
                "Vintages under other headings need `format: triangle`. "
                "A file with no vintages needs `format: table` and a `release_lag`."
            )
        try:
            parse_date(match[2], None, None)
        except ValueError as problem:
            raise InputError(f"{table.name}: the date in column {heading!r} {problem}.") from None
        return match[1].upper(), match[2]

    def _fill_unchanged(self, grid: Grid, file: File, readme: str) -> Grid:
        """Return whole vintages, where the file has only the values that are new or revised."""
        empty = self.empty or _meaning_of_empty(readme)
        # A new-and-revised file never repeats a value, so a repeat proves the other layout.
        repeats = (grid.values[1:] == grid.values[:-1]).any()
        if not empty and not repeats and (question := grid.question_about_gap(file.name)):
            raise question
        if empty != "unchanged":
            return grid
        values = grid.carry_forward().values
        zeros = np.argwhere(values == 0)
        if self.zero_withdraws is None and len(zeros) and file.name.lower().endswith(".xls"):
            raise InputError(
                f"{file.name}, column {grid.headings[zeros[0, 0]]!r}: the value for "
                f"{day_text(grid.periods[zeros[0, 1]])} is 0, and old workbooks write a withdrawal as 0. "
                "Set `zero_withdraws: true` or `false` on the source.",
                asks={"zero_withdraws": True},
            )
        if self.zero_withdraws:
            values = np.where(values == 0, np.nan, values)
        return replace(grid, values=values)

    def _read_real_time_periods(self, tables: list[Table], copy: Copy, context: ReadContext) -> Iterator[Part]:
        found = [name.upper() for name in tables[0].header[1:] if not fold(name).startswith("realtime_")]
        for series, variable in choose_series(self.series, found, copy.file).items():
            spans = pd.concat(_read_spans(table, series, variable, context) for table in tables)
            refuse_early_rows(spans, copy.file, context)
            if "last" in spans:
                yield from _spans_to_grid(spans, series, copy.file).snapshots(copy, context)
            else:
                yield Changes(copy, spans)


def _open(file: File, options: ParseOptions) -> tuple[list[Table], str]:
    """Return a download's tables, and its README: a sheet of a workbook, or another file in a zip."""
    if not is_workbook(file):
        return [open_table(file, options, IS_HEADER)], file.readme.decode("latin-1")
    sheets = read_sheets(file, options.sheet)
    notes = [row for name, rows in sheets.items() if fold(name) == "readme" for row in rows]
    readme = "\n".join(" ".join(map(str, row)) for row in notes)
    return list(clean_tables(sheet_tables(file, sheets, options, IS_HEADER))), readme


def _meaning_of_empty(readme: str) -> str | None:
    """Return what an empty cell means in the layout that the README names, or None if it names none."""
    layout = re.search(r"output format:.*?(all observations|new and revised)", readme.lower(), re.DOTALL)
    if not layout:
        return None
    return "absent" if layout[1] == "all observations" else "unchanged"


def _read_spans(table: Table, series: str, variable: str, context: ReadContext) -> pd.DataFrame:
    """Return a row for each value, with the day it was `released` and, if the table says, the `last` day it held."""
    span_columns = [table.need("realtime_start_date")]
    if (end := table.find("realtime_end_date")) is not None:
        table = table.with_open_ends(end)
        span_columns.append(end)
    dates, starts, *lasts = table.dates(0, *span_columns)
    spans = pd.DataFrame({"series": series, "entity": "", "line": table.lines})
    spans["period"], spans["end"] = context.calendars.periods(table.name, series, dates)
    spans["released"], spans["assumed"] = context.release_days(starts, table.place)
    spans["value"] = table.numbers([table.need(variable)])[0]
    refuse_stray_nines(table, spans)
    note_broken_cells(table, table.need(variable), series, dates.days, spans["released"].to_numpy(), context)
    return spans.assign(last=context.last_days(lasts[0])) if lasts else spans


def _spans_to_grid(spans: pd.DataFrame, series: str, file: str) -> Grid:
    """Turn spans into whole vintages. The latest end is where the download's window stops, not a withdrawal."""
    ends = spans.loc[spans["last"] < spans["last"].max(), "last"] + 1
    days = np.union1d(spans["released"], ends)
    periods, first, columns = np.unique(spans["period"], return_index=True, return_inverse=True)
    values = blank_grid(len(days), len(periods))
    starts = np.searchsorted(days, spans["released"])
    stops = np.searchsorted(days, spans["last"], "right")
    for line, column, start, stop, value in zip(spans["line"], columns, starts, stops, spans["value"], strict=True):
        cells = values[start:stop, column]
        if stop <= start or (cells[~np.isnan(cells)] != value).any():
            raise InputError(f"{file}, row {line}: this real-time period is empty or overlaps another. Mend it.")
        cells[:] = value
    headings = [day_text(day) for day in days]
    assumed = np.full(len(days), spans["assumed"].all())
    return Grid(series, headings, days, assumed, periods, spans["end"].to_numpy()[first], values)
