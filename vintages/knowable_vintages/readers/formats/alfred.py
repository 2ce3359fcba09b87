"""Downloads from the St. Louis Fed's ALFRED, in all four of its layouts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.files.dates import Dates, parse_date
from knowable_vintages.files.header import naming
from knowable_vintages.files.opening import open_table, rows_wanted
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.files.workbook import is_workbook, read_sheets, sheet_tables
from knowable_vintages.readers.checks.dates import refuse_early_rows
from knowable_vintages.readers.checks.values import refuse_stray_nines
from knowable_vintages.readers.column_roles import choose_series
from knowable_vintages.readers.context import Changes, Copy, Part, ReadContext, blank_grid
from knowable_vintages.readers.layouts.wide import (
    Grid,
    doubt_broken_cells,
    grid_snapshots,
    periods_first,
    read_grid,
    side_by_side,
)
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import SeriesNames

VINTAGE_COLUMN = re.compile(r"(.+)[_ ](\d{8})")
IS_HEADER = naming(["observation_date", "period_start_date", "date"])


class Alfred(Source):
    may_have_notes = True

    format: Literal["alfred"]
    series: SeriesNames = None
    empty: Literal["absent", "unchanged"] | None = None
    zero_withdraws: bool | None = Field(None, description="Whether a 0 stands for no value.")

    def read(self, file: File, reading: ReadContext) -> Iterator[Part]:
        if is_workbook(file):
            sheets = read_sheets(file, self.sheet)
            notes = [rows for name, rows in sheets.items() if fold(name) == "readme"]
            readme = "\n".join(" ".join(map(str, row)) for rows in notes for row in rows)
            tables = list(rows_wanted(sheet_tables(file, sheets, reading.spelling, IS_HEADER)))
        else:
            readme = file.readme.decode("latin-1")
            tables = [open_table(file, reading.spelling, IS_HEADER)]
        copy = Copy(file.name, file.receipt)
        tables = [periods_first(table) for table in tables]
        if tables[0].find("realtime_start_date") is not None:
            yield from self._by_period(tables, copy, reading)
        else:
            for grid in self._grids(tables, reading):
                yield from grid_snapshots(self._whole_vintages(grid, file, readme), copy, reading)

    def _grids(self, tables: list[Table], reading: ReadContext) -> Iterator[Grid]:
        """One grid for each series. Old workbooks spread its vintages over several sheets."""
        found: dict[str, dict[int, dict[int, int]]] = {}
        for sheet, table in enumerate(tables):
            for column, heading in enumerate(table.header[1:], 1):
                variable, day = _vintage(table, heading)
                found.setdefault(variable, {}).setdefault(sheet, {})[column] = day
        if not found:
            raise InputError(f"{tables[0].name} has no vintage columns such as GDP_20200130. Check the `format`.")
        for series, variable in choose_series(self.series, list(found), tables[0].name).items():
            grids = []
            for sheet, columns in found[variable].items():
                days = np.array(list(columns.values()))
                vintages = Dates(days, np.zeros_like(days))
                grids.append(read_grid(tables[sheet], series, list(columns), vintages, reading))
            yield side_by_side(grids)

    def _whole_vintages(self, grid: Grid, file: File, readme: str) -> Grid:
        stated = re.search(r"output format:.*?(all observations|new and revised)", readme.lower(), re.DOTALL)
        empty = self.empty or (stated and ("absent" if stated[1] == "all observations" else "unchanged"))
        # A new-and-revised file never repeats a value, so a repeat proves the other layout.
        repeats = (grid.values[1:] == grid.values[:-1]).any()
        if not empty and not repeats and (unclear := grid.unclear_gap(file.name)):
            raise unclear
        if empty != "unchanged":
            return grid
        values = grid.carried_forward()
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

    def _by_period(self, tables: list[Table], copy: Copy, reading: ReadContext) -> Iterator[Part]:
        found = [name.upper() for name in tables[0].header[1:] if not fold(name).startswith("realtime_")]
        for series, variable in choose_series(self.series, found, copy.file).items():
            spans = pd.concat(_spans(table, series, variable, reading) for table in tables)
            refuse_early_rows(spans, copy.file, reading)
            if "last" in spans:
                yield from grid_snapshots(_span_grid(spans, series, copy.file), copy, reading)
            else:
                yield Changes(copy, spans)


def _vintage(table: Table, heading: str) -> tuple[str, int]:
    if not (match := VINTAGE_COLUMN.fullmatch(heading)):
        raise InputError(
            f"{table.name}: column {heading!r} is not a vintage such as GDP_20200130. "
            "Vintages under other headings need `format: triangle`. "
            "A file with no vintages needs `format: table` and a `release_lag`."
        )
    try:
        return match[1].upper(), parse_date(match[2], None, None)[0]
    except ValueError as problem:
        raise InputError(f"{table.name}: the date in column {heading!r} {problem}.") from None


def _spans(table: Table, series: str, variable: str, reading: ReadContext) -> pd.DataFrame:
    end = table.find("realtime_end_date")
    table = table if end is None else table.with_open_ends(end)
    dates, starts, *lasts = table.dates(0, table.need("realtime_start_date"), *([] if end is None else [end]))
    spans = pd.DataFrame({"series": series, "entity": "", "line": table.lines})
    spans["period"], spans["end"] = reading.calendars.periods(table.name, series, dates)
    spans["released"], spans["assumed"] = reading.release_days(starts, table.place)
    spans["value"] = table.numbers([table.need(variable)])[0]
    refuse_stray_nines(table, spans)
    doubt_broken_cells(table, table.need(variable), series, dates.days, spans["released"].to_numpy(), reading)
    return spans.assign(last=reading.last_days(lasts[0])) if lasts else spans


def _span_grid(spans: pd.DataFrame, series: str, file: str) -> Grid:
    """Spans as whole vintages. The latest end is where the download's window stops, not a withdrawal."""
    ends = spans.loc[spans["last"] < spans["last"].max(), "last"] + 1
    days = np.union1d(spans["released"], ends)
    periods, first, places = np.unique(spans["period"], return_index=True, return_inverse=True)
    values = blank_grid(len(days), len(periods))
    starts = np.searchsorted(days, spans["released"])
    stops = np.searchsorted(days, spans["last"], "right")
    for line, place, start, stop, value in zip(spans["line"], places, starts, stops, spans["value"], strict=True):
        held = values[start:stop, place]
        if stop <= start or (held[~np.isnan(held)] != value).any():
            raise InputError(f"{file}, row {line}: this real-time period is empty or overlaps another. Mend it.")
        held[:] = value
    headings = [day_text(day) for day in days]
    assumed = np.full(len(days), spans["assumed"].all())
    return Grid(series, headings, days, assumed, periods, spans["end"].to_numpy()[first], values)
