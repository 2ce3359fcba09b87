"""The `spf` format: the Survey of Professional Forecasters' files of means and medians."""

import re
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from typing_extensions import override

from knowable_vintages.calendar.periods import first_day, period_end
from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.dates import Dates
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.column_roles import SeriesNames, choose_series
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.layouts.wide import Grid
from knowable_vintages.readers.parts import Copy, Part
from knowable_vintages.readers.source import Source

# Columns that end in a letter are years, and are left out.
NUMBERED_COLUMN = re.compile(r"(.+)(\d)")


class Spf(Source):
    """A row for each survey, which is a whole snapshot, and a column for each quarter ahead."""

    format: Literal["spf"]
    series: SeriesNames = None
    projections: bool = True

    @override
    def read(self, file: File, context: ReadContext) -> Iterator[Part]:
        table = open_table(file, context.options, header_with(["QUARTER"]))
        surveys = _survey_months(table)
        variables = _variables(table)
        middle_months = Dates.of_months(surveys + 1)
        released, assumed = context.release_days(middle_months, table.place)
        order = np.argsort(released, kind="stable")
        headings = [f"row {line}" for line in table.lines[order]]
        for series, variable in choose_series(self.series, list(variables), table.name).items():
            context.frequencies[series] = "quarterly"
            periods, values = _values_by_period(table, surveys, variables[variable])
            ends = period_end(periods, "quarterly")
            grid = Grid(series, headings, released[order], assumed[order], periods, ends, values[order])
            yield from grid.snapshots(Copy(file.name, file.receipt), context)


def _survey_months(table: Table) -> np.ndarray:
    """Return the first month of each survey's quarter."""
    year = table.need("YEAR")
    quarter = table.need("QUARTER")
    (years,) = table.numbers([year])
    (quarters,) = table.numbers([quarter])
    table.refuse_rows(~np.isin(years, np.arange(1000, 10000)), year, "is not a year. Write it like 2020")
    table.refuse_rows(~np.isin(quarters, (1, 2, 3, 4)), quarter, "is not a quarter. Write 1, 2, 3 or 4")
    months = (12 * (years - 1970) + 3 * (quarters - 1)).astype("int64")
    if (is_repeat := pd.Index(months).duplicated()).any():
        place = table.place(int(is_repeat.argmax()))
        raise InputError(f"{place} repeats a survey. Use the file of means or medians, not of responses.")
    return months


def _variables(table: Table) -> dict[str, dict[int, int]]:
    """Return each variable's columns, by how many quarters they lie after the survey's own."""
    variables: dict[str, dict[int, int]] = {}
    for heading in table.header:
        if not (match := NUMBERED_COLUMN.fullmatch(heading)):
            continue
        if match[2] not in "123456":
            raise InputError(
                f"{table.name}: {heading!r} is not one of the six quarters of a forecast. Ranges of probabilities and "
                "long-run averages are not read. Choose another file, or another `sheet`."
            )
        own_quarter = 1 if match[1].upper() == "RECESS" else 2
        variables.setdefault(match[1], {})[int(match[2]) - own_quarter] = table.need(heading)
    if not variables:
        raise InputError(f"{table.name} has no columns such as RGDP1. Check the `format`.")
    return variables


def _values_by_period(table: Table, surveys: np.ndarray, columns: dict[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the quarters that are forecast, and a row of their values for each survey."""
    table.refuse_broken(*columns.values())
    target_months = surveys[:, None] + 3 * np.array(list(columns))
    months = np.unique(target_months)
    values = np.full((len(surveys), len(months)), np.nan)
    np.put_along_axis(values, np.searchsorted(months, target_months), table.numbers(list(columns.values())).T, axis=1)
    return first_day(months), values
