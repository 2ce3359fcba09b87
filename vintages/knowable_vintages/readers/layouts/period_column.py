"""Find a table's periods, which may run down one column, down two, across the top, or both down and across."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.dates import FOOTNOTE, is_period, patterns_that_fit
from knowable_vintages.files.cells.numbered_periods import YEAR
from knowable_vintages.files.cells.year_parts import MAY_BE_FISCAL, find_restarts, is_part_of_year
from knowable_vintages.files.reshaping import PARTS_OF_YEAR, join_period_columns, melt_columns
from knowable_vintages.files.rows import is_row_of_years
from knowable_vintages.files.table import BEGINS_WITH_DIGIT, Table, fold
from knowable_vintages.readers.column_roles import PREPARE_HINT, REPORTED, USUAL_NAMES, find_usual_column

PERIOD = "period"
_YEARS = ("year", "yr", "mmwr_year", "epiyear", "iso_year")
_NAMED_PARTS = [name for name, mark in PARTS_OF_YEAR.items() if mark != "d"]
# These name the periods only if no usual name does, and they hold dates.
_LAST_RESORTS = ("", "unnamed:_0", "time", "epiweek", "yyyymm", "year_month", "year_week", "day", *_YEARS, REPORTED[0])


def find_periods(table: Table, period: str | list[str] | None, taken: Collection[str]) -> tuple[Table, int | None]:
    """Return the table with a row for each period, and the periods' column if it has one.

    `taken` are the headings that have other roles.
    """
    if isinstance(period, list):
        return _join(table, [table.need(name) for name in period])
    named = table.need(period) if period else find_usual_column(table, "period", taken)
    column = _last_resort_column(table, taken) if named is None else named
    if parts := _period_in_parts(table, named, taken, is_declared=bool(period)):
        return _join(table, parts)
    unmarked = replace(table, header=[_strip_footnote(name) for name in table.header])
    if column is not None and (parts := _parts_across(unmarked, column)):
        return _melt_parts(unmarked, column, parts)
    if across := _periods_across(unmarked, column, taken):
        return _melt_periods_across(unmarked, column, across)
    return table, column


def join_year_and_part(table: Table) -> Table:
    """Join a column of years and one of their parts, if the table has its periods so."""
    parts = _period_in_parts(table, table.find(*USUAL_NAMES["period"]), (), is_declared=False)
    return join_period_columns(table, parts, PERIOD) if parts else table


def _period_in_parts(table: Table, column: int | None, taken: Collection[str], is_declared: bool) -> list[int]:
    """Return the columns of the year, its finest part and any day, unless `column` holds whole periods."""
    year = table.find(*_YEARS)
    if year is None and _starts_with_years(table, taken):
        year = 0
    if year is None:
        return []
    parts = _parts_of_year(table) or _unnamed_parts(table, year, taken)
    if not parts or column not in (None, *parts):
        return []
    finest = column if is_declared and column is not None else parts[0]
    day = table.find("day", "dy") if PARTS_OF_YEAR.get(fold(table.header[finest])) == "-" else None
    return [year, finest] if day is None else [year, finest, day]


def _starts_with_years(table: Table, taken: Collection[str]) -> bool:
    texts = table.sample_texts(0)
    is_free = fold(table.header[0]) not in map(fold, taken)
    return is_free and bool(texts) and all(map(YEAR.fullmatch, texts)) and _is_run(table, 0)


def _unnamed_parts(table: Table, year: int, taken: Collection[str]) -> list[int]:
    """Return a column of days of the year, or the one after the years if it holds such as `March` or `Q1`.

    Where the rows differ without it, it only describes a year, as the day of first frost does.
    """
    others = [k for k, name in enumerate(table.header) if k != year and fold(name) not in map(fold, taken)]
    days = [k for k in others if PARTS_OF_YEAR.get(fold(table.header[k])) == "d" and len(others) > 1]
    named = [k for k in others if k == year + 1 and all(map(is_part_of_year, table.sample_texts(k) or [""]))]
    parts = (days or named)[:1]
    if not parts or len(table.text(year).unique()) == 1 or not table.is_filled(year).all():
        return parts
    keys = [k for k in range(len(table.header)) if k not in others or table.has_no_numbers(k) or table.holds_dates(k)]
    rows = list(table.select([k for k in keys if k not in parts]).text_rows())
    return parts if len(set(rows)) < len(rows) else []


def _join(table: Table, parts: list[int]) -> tuple[Table, int]:
    """Return the table with these columns joined into one of periods, and that column."""
    joined = join_period_columns(table, parts, PERIOD)
    return joined, len(joined.header) - 1


def _strip_footnote(heading: str) -> str:
    plain = FOOTNOTE.sub("", heading)
    return plain if plain != heading and (is_period(plain) or is_part_of_year(plain)) else heading


def _melt_parts(table: Table, years: int, parts: list[int]) -> tuple[Table, int]:
    """Reshape a table with years down the side and their parts across the top."""
    names = [table.header[index] for index in parts]
    for index in find_restarts([""] * len(names), names):
        raise InputError(f"{table.name}: the column {names[index]!r} {MAY_BE_FISCAL}.")
    periods = {index: pc.binary_join_element_wise(table.text(years), table.header[index], " ") for index in parts}
    return _drop_blank_week_53(*_melt(table, periods))


def _melt_periods_across(table: Table, column: int | None, across: list[int]) -> tuple[Table, int]:
    """Reshape a table with periods across the top, or with years across and their parts down the side."""
    _refuse_second_header(table, across)
    periods = {index: pa.repeat(table.header[index], len(table.lines)) for index in across}
    side = column or 0
    if _has_parts_down(table, side) and side < across[0] and all(YEAR.fullmatch(table.header[k]) for k in across):
        long, years = _melt(table, periods)
        return _drop_blank_week_53(*_join(long, [years, side]))
    header = [table.header[0] or "series", *table.header[1:]]
    if column is not None:  # its heading is that of the row of periods
        header[column] = "series"
    return _melt(replace(table, header=header), periods)


def _melt(table: Table, periods: dict[int, pa.Array]) -> tuple[Table, int]:
    """Return the table with a row for each cell under a period, and the periods' column.

    Refuse a column of numbers among the periods, which would be left out in silence, unless it is a sum by quarter or
    half.
    """
    for index in range(min(periods), max(periods)):
        heading = table.header[index]
        if index not in periods and not re.fullmatch(r"(?i)[qhs]\d", heading) and not table.has_no_numbers(index):
            raise InputError(
                f"{table.name}: column {index + 1} stands among the periods, but its heading {heading!r} is not one. "
                f"Correct it, or remove the column. {PREPARE_HINT}"
            )
    long = melt_columns(table, periods, PERIOD)
    return long, len(long.header) - 2


def _drop_blank_week_53(long: Table, periods: int) -> tuple[Table, int]:
    """Drop week 53 where it is blank. A grid of years and weeks has a cell for it even in years that lack it."""
    is_week_53 = long.matches(periods, "(?i)w53$")
    values = max(index for index in range(len(long.header)) if index != periods)
    return long.keep(~is_week_53 | long.matches(values, BEGINS_WITH_DIGIT)), periods


def _refuse_second_header(table: Table, across: list[int]) -> None:
    """Refuse a row of three or more successive years. With no empty row above, such a header would pass for values."""
    if len(across) < 3:
        return
    suspects = table.select([0, *across]).keep(table.matches(across[0], f"^({YEAR.pattern})$"))
    for row, cells in enumerate(suspects.text_rows()):
        if is_row_of_years(cells):
            raise InputError(
                f"{suspects.place(row)} looks like the header of another table. Put an empty row above it.",
                asks={"table": None},
            )


def _is_part(text: str) -> bool:
    """Tell whether a text may be a part of a year, such as `3` or `March`."""
    return is_part_of_year(text) or bool(re.fullmatch(r"\d\d?(\.0)?", text))


def _has_parts_down(table: Table, column: int) -> bool:
    """Tell whether a column holds parts of a year.

    Bare numbers need a heading that says what they count, and two codes such as `S1` may be anything.
    """
    texts = table.sample_texts(column)
    if fold(table.header[column]) in PARTS_OF_YEAR:
        return any(map(_is_part, texts))
    return len(texts) > 2 and all(map(is_part_of_year, texts))


def _parts_of_year(table: Table) -> list[int]:
    """Return the columns that hold parts of a year, finest first."""
    found = (column for name in _NAMED_PARTS if (column := table.find(name)) is not None)
    return [column for column in found if any(map(_is_part, table.sample_texts(column)))]


def _last_resort_column(table: Table, taken: Collection[str]) -> int | None:
    """Return a column of dates under a vague name, or else the only run of periods, whatever its heading."""
    found = (index for name in _LAST_RESORTS for index, heading in enumerate(table.header) if fold(heading) == name)
    if (column := next(filter(table.holds_dates, found), None)) is not None:
        return column
    if any(map(is_period, table.header)):  # the periods run across, or the header is missing
        return None
    other_roles = {*USUAL_NAMES["released"], *USUAL_NAMES["entity"], *USUAL_NAMES["value"], *map(fold, taken)}
    runs = [k for k, name in enumerate(table.header) if fold(name) not in other_roles and _is_run(table, k)]
    return runs[0] if len(runs) == 1 else None


def _is_run(table: Table, column: int) -> bool:
    """Tell whether a column holds periods. Bare numbers may be values, and count only if most follow each other."""
    texts = table.sample_texts(column)
    if not table.holds_dates(column):
        return column == 0 and bool(texts) and all(map(patterns_that_fit, texts))
    numbers = sorted({int(digits) for text in texts if (digits := text.replace(".", "", 1)).isdecimal()})
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    return 2 * steps.count(1) >= len(steps) and (column == 0 or len(numbers) != 1)


def _parts_across(table: Table, years: int) -> list[int]:
    """Return the columns headed by parts of the years down the side. Months count, and not their sums by quarter."""
    if not all(map(YEAR.fullmatch, table.sample_texts(years))):
        return []
    parts = [index for index, name in enumerate(table.header) if is_part_of_year(name)]
    months = [index for index in parts if not re.match(r"(?i)[qhs]\d", table.header[index])]
    quarters = [index for index in parts if table.header[index][0] in "qQ"]
    halves = [index for index in parts if table.header[index][0] in "hH"]
    return next((found for found in (months, quarters, halves) if len(found) > 1), [])


def _periods_across(table: Table, column: int | None, taken: Collection[str]) -> list[int]:
    """Return the columns headed by periods. There are none if periods run down the side too: those are vintages."""
    across = [index for index, name in enumerate(table.header) if is_period(name, table.options.date_format)]
    is_row_of_data = any(re.fullmatch(r"-?[\d.,]+", name) and not is_period(name) for name in table.header)
    if not across or (is_row_of_data and not table.options.date_format):
        return []
    releases = {*USUAL_NAMES["released"], *map(fold, taken)}
    sides = [index for index, name in enumerate(table.header[: across[0]]) if fold(name) not in releases]
    is_named = column is not None and any(
        re.search(r"\d\d", text) and not _is_part(text) for text in table.sample_texts(column)
    )
    return [] if is_named or any(map(table.holds_dates, sides[:1])) else across
