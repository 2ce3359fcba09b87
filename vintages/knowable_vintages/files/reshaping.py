"""From a table folded for the eye to one with a row for each period, and one column that names it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.files.header import ROWS_SEARCHED
from knowable_vintages.files.numbered_periods import ASK_FOR_WEEKS
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.year_parts import IF_FISCAL, restarts

# What goes between a year and a bare number under each heading, finest first.
PARTS_OF_YEAR = {
    **dict.fromkeys(["week", "epiweek", "epi_week", "mmwr_week", "iso_week", "wk"], "w"),
    **dict.fromkeys(["month", "mon", "mo"], "-"),
    **dict.fromkeys(["quarter", "qtr"], "q"),
    **dict.fromkeys(["half", "semester"], "h"),
    "period": ":",
}


def joined(table: Table, columns: Sequence[int], name: str) -> Table:
    """The columns of a year, its part and perhaps a day, as one."""
    for column in columns:
        table.refuse_broken(column)
    year, part, *day = (pc.replace_substring_regex(table.text(column), r"\.0+$", "") for column in columns)
    _refuse_fiscal_years(table, year, part, columns[1])
    heading = fold(table.header[columns[1]])
    mark = PARTS_OF_YEAR.get(heading) or next((mark for word, mark in PARTS_OF_YEAR.items() if word in heading), ":")
    is_bare = pc.utf8_is_digit(part)
    if mark == "w" and table.spelling.weeks not in ("iso", "epi") and pc.any(is_bare).as_py():
        raise table.error(pc.index(is_bare, True).as_py(), columns[1], f"is a week's number. {ASK_FOR_WEEKS}")
    if day:
        cells = pc.binary_join_element_wise(day[0], part, year, " ")
        cells = pc.if_else(is_bare, pc.binary_join_element_wise(year, part, day[0], "-"), cells)
    else:
        part = pc.if_else(is_bare, pc.utf8_lpad(part, 2, "0"), part) if mark == "-" else part
        cells = pc.binary_join_element_wise(year, part, pc.if_else(is_bare, mark, " "))
    return table.with_column(name, cells, without=columns)


def _refuse_fiscal_years(table: Table, years: pa.Array, parts: pa.Array, column: int) -> None:
    """A second entity also starts again from January, so the periods' last rows must be in that order too."""
    periods = pd.DataFrame({"year": years.to_pandas(), "part": parts.to_pandas()})
    firsts = periods.drop_duplicates(keep="first")
    lasts = periods.drop_duplicates(keep="last")
    found = [restarts(some["year"].tolist(), some["part"].tolist()) for some in (firsts, lasts)]
    if all(found):
        raise table.error(int(firsts.index[found[0][0]]), column, IF_FISCAL)


def melted(table: Table, periods: Mapping[int, pa.Array], name: str) -> Table:
    """A row for each cell of these columns. `periods` has each one's period, for every row."""
    for column in periods:
        table.refuse_broken(column)
    cells = [table.columns[column] for column in periods]
    if len({column.type for column in cells}) > 1:
        is_text = any(pa.types.is_string(column.type) for column in cells)
        cells = [column.cast(pa.string() if is_text else pa.float64()) for column in cells]
    rest = table.select([place for place in range(len(table.header)) if place not in periods])
    rows = np.tile(np.arange(len(table.lines)), len(periods))
    long = replace(rest, columns=[column.take(rows) for column in rest.columns], lines=table.lines[rows])
    return long.with_column(name, pa.concat_arrays(list(periods.values()))).with_column(
        "value", pa.concat_arrays(cells)
    )


def without_labels(table: Table) -> Table:
    """Drop the rows right under the header that have no period, first, and no number: such as units or codes."""

    def is_label(row: int) -> bool:
        period, *others = (str(cells[row].as_py()) for cells in table.columns)
        return not re.search(r"\d", period) and not any(
            re.fullmatch(r"\W*\d[\d., eE+]*(-\d\d?)?\W*", cell) for cell in others
        )

    table.refuse_broken(0)
    first = next((row for row in range(min(len(table.lines), ROWS_SEARCHED)) if not is_label(row)), 0)
    return table.keep(np.arange(len(table.lines)) >= first) if first else table


def unpacked(table: Table) -> Table:
    """SDMX's tab-separated form packs a row's codes into one cell, under a heading such as `unit,geo\\time`.

    Each code gets a column. The last is the entity and the others name the series. Flags after a value are dropped.
    """
    packed, backslash, _ = table.header[0].partition("\\")
    names = packed.split(",")
    if not backslash or len(names) < 2:
        return table
    codes = pc.split_pattern(table.text(0), ",")
    for row in np.flatnonzero(pc.list_value_length(codes).to_numpy() != len(names))[:1]:
        raise table.error(int(row), 0, f"does not hold {len(names)} codes, as its heading does. Correct it")
    parts = [pc.list_element(codes, place) for place in range(len(names))]
    values = [pc.replace_substring_regex(table.text(k), r" +[a-zA-Z@]+$", "") for k in range(1, len(table.header))]
    columns = [pc.binary_join_element_wise(*parts[:-1], ","), parts[-1], *parts, *values]
    return replace(table, header=["series", "entity", *names, *table.header[1:]], columns=columns)
