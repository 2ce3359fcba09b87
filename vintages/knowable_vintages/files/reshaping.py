"""Reshape a table that is laid out for the eye into one with a row for each period, and one column that names it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.files.cells.numbered_periods import ASK_FOR_WEEKS
from knowable_vintages.files.cells.year_parts import MAY_BE_FISCAL, find_restarts, part_number
from knowable_vintages.files.table import Table, fold

# What goes between a year and a bare number under each heading, finest first.
PARTS_OF_YEAR = {
    **dict.fromkeys(["week", "epiweek", "epi_week", "mmwr_week", "iso_week", "wk"], "w"),
    **dict.fromkeys(["month", "mon", "mo"], "-"),
    **dict.fromkeys(["quarter", "qtr"], "q"),
    **dict.fromkeys(["half", "semester"], "h"),
    "period": ":",
    **dict.fromkeys(["doy", "day_of_year"], "d"),
}


def join_period_columns(table: Table, columns: Sequence[int], name: str) -> Table:
    """Replace the columns of a year, its part and perhaps a day with one last column of periods."""
    table.refuse_broken(*columns)
    year, part, *day = (pc.replace_substring_regex(table.text(column), r"\.0+$", "") for column in columns)
    year = _fill_years(year, part)
    _refuse_fiscal_years(table, year, part, columns[1])
    heading = fold(table.header[columns[1]])
    mark = PARTS_OF_YEAR.get(heading) or next((mark for word, mark in PARTS_OF_YEAR.items() if word in heading), ":")
    is_bare = pc.utf8_is_digit(part)
    if mark == "w" and table.options.weeks not in ("iso", "epi"):
        table.refuse_rows(is_bare, columns[1], f"is a week's number. {ASK_FOR_WEEKS}")
    if day:
        cells = pc.binary_join_element_wise(day[0], part, year, " ")
        cells = pc.if_else(is_bare, pc.binary_join_element_wise(year, part, day[0], "-"), cells)
    else:
        part = pc.if_else(is_bare, pc.utf8_lpad(part, 2, "0"), part) if mark == "-" else part
        cells = pc.binary_join_element_wise(year, part, pc.if_else(is_bare, mark, " "))
    return table.with_column(name, cells, without=columns)


def _fill_years(years: pa.Array, parts: pa.Array) -> pa.Array:
    """Fill a blank year from the row above, where the row's part of the year is next to that row's."""
    is_blank = pc.equal(years, "").to_numpy(zero_copy_only=False)
    if not is_blank.any():
        return years
    follows = np.abs(np.diff(list(map(part_number, parts.to_pylist())), prepend=0)) == 1
    return pc.fill_null_forward(pc.if_else(is_blank & follows, None, years)).fill_null("")


def _refuse_fiscal_years(table: Table, years: pa.Array, parts: pa.Array, column: int) -> None:
    """Refuse a year whose parts run past December and start again.

    A second entity also starts again from January, so the periods' last rows must be in that order too.
    """
    periods = pd.DataFrame({"year": years.to_pandas(), "part": parts.to_pandas()})
    firsts = periods.drop_duplicates(keep="first")
    lasts = periods.drop_duplicates(keep="last")
    found = [find_restarts(some["year"].tolist(), some["part"].tolist()) for some in (firsts, lasts)]
    if all(found):
        raise table.error(int(firsts.index[found[0][0]]), column, MAY_BE_FISCAL)


def melt_columns(table: Table, labels: Mapping[int, pa.Array], name: str) -> Table:
    """Return a row for each cell of some columns, with its label under `name` and its `value` last.

    `labels` has each of those columns' period or entity, for every row.
    """
    table.refuse_broken(*labels)
    cells = [table.columns[column] for column in labels]
    if len({column.type for column in cells}) > 1:
        is_text = any(pa.types.is_string(column.type) for column in cells)
        cells = [column.cast(pa.string() if is_text else pa.float64()) for column in cells]
    rest = table.drop(labels)
    rows = np.tile(np.arange(len(table.lines)), len(labels))
    long = replace(rest, columns=[column.take(rows) for column in rest.columns], lines=table.lines[rows])
    long = long.with_column(name, pa.concat_arrays(list(labels.values())))
    return long.with_column("value", pa.concat_arrays(cells))


def split_sdmx_codes(table: Table) -> Table:
    """Split the first column of SDMX's tab-separated form, which packs codes under a heading such as `unit,geo\\time`.

    Each code gets a column. The last is the entity and the others name the series. Flags after a value are dropped.
    """
    packed, backslash, _ = table.header[0].partition("\\")
    names = packed.split(",")
    if not backslash or len(names) < 2:
        return table
    codes = pc.split_pattern(table.text(0), ",")
    counts = pc.list_value_length(codes).to_numpy()
    table.refuse_rows(counts != len(names), 0, f"does not hold {len(names)} codes, as its heading does. Correct it")
    parts = [pc.list_element(codes, index) for index in range(len(names))]
    values = [pc.replace_substring_regex(table.text(k), r" +[a-zA-Z@]+$", "") for k in range(1, len(table.header))]
    columns = [pc.binary_join_element_wise(*parts[:-1], ","), parts[-1], *parts, *values]
    return replace(table, header=["series", "entity", *names, *table.header[1:]], columns=columns)
