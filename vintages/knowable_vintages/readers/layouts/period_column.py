"""Where a table keeps its periods: down one column, in two, across the top, or both down and across."""

import re
from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.errors import InputError
from knowable_vintages.files.dates import is_period
from knowable_vintages.files.header import of_years
from knowable_vintages.files.numbered_periods import YEAR
from knowable_vintages.files.reshaping import PARTS_OF_YEAR, joined, melted
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.year_parts import IF_FISCAL, is_part_of_year, restarts
from knowable_vintages.readers.column_roles import PREPARE, REPORTED, USUAL_NAMES, usual_column

PERIOD = "period"
_YEARS = ("year", "yr", "mmwr_year", "epiyear", "iso_year")
# These name the periods only if no usual name does, and they hold dates.
_LAST_RESORTS = ("", "unnamed:_0", "time", "epiweek", "yyyymm", "year_month", "year_week", "day", *_YEARS, REPORTED[0])
# Such as the mark in `Mar*`, `2021p` or `2021 (e)`, or a code in square brackets.
_FOOTNOTE = re.compile(r" *([*†]+|\(\w{1,3}\)|\[\w+\]|(?<=\d) ?[eprEPR])$")


def with_period_column(
    table: Table, period: str | list[str] | None, taken: Collection[str]
) -> tuple[Table, int | None]:
    """The table with a row for each period, and their column. `taken` are the headings that have other roles."""
    if isinstance(period, list):
        return _last(joined(table, [table.need(name) for name in period], PERIOD))
    column = table.need(period) if period else usual_column(table, "period", taken)
    if parts := _period_in_parts(table, column, is_declared=bool(period)):
        return _last(joined(table, parts, PERIOD))
    if column is None:
        column = _unusual_column(table)
    unmarked = replace(table, header=[_unmarked(name) for name in table.header])
    if column is not None and (parts := _parts_across(unmarked, column)):
        return _with_parts_melted(unmarked, column, parts)
    if across := _periods_across(unmarked, column, taken):
        return _with_periods_melted(unmarked, column, across)
    return table, column


def with_parts_joined(table: Table) -> Table:
    """For a table whose other columns are vintages."""
    parts = _period_in_parts(table, table.find(*USUAL_NAMES["period"]), is_declared=False)
    return joined(table, parts, PERIOD) if parts else table


def _period_in_parts(table: Table, column: int | None, is_declared: bool) -> list[int]:
    """The columns of the year, its finest part and any day, unless `column` holds whole periods."""
    year = table.find(*_YEARS)
    parts = _parts_of_year(table)
    if year is None or not parts or column not in (None, *parts):
        return []
    finest = column if is_declared and column is not None else parts[0]
    day = table.find("day") if PARTS_OF_YEAR.get(fold(table.header[finest])) == "-" else None
    return [year, finest] if day is None else [year, finest, day]


def _last(table: Table) -> tuple[Table, int]:
    return table, len(table.header) - 1


def _unmarked(heading: str) -> str:
    plain = _FOOTNOTE.sub("", heading)
    return plain if plain != heading and (is_period(plain) or is_part_of_year(plain)) else heading


def _with_parts_melted(table: Table, years: int, parts: list[int]) -> tuple[Table, int]:
    names = [table.header[place] for place in parts]
    for place in restarts([""] * len(names), names):
        raise InputError(f"{table.name}: the column {names[place]!r} {IF_FISCAL}.")
    periods = {place: pc.binary_join_element_wise(table.text(years), table.header[place], " ") for place in parts}
    return _without_blank_week_53(*_melted(table, periods))


def _with_periods_melted(table: Table, column: int | None, across: list[int]) -> tuple[Table, int]:
    _refuse_second_header(table, across)
    periods = {place: pa.repeat(table.header[place], len(table.lines)) for place in across}
    side = column or 0
    if _has_parts_down(table, side) and side < across[0] and all(YEAR.fullmatch(table.header[k]) for k in across):
        long, years = _melted(table, periods)
        return _without_blank_week_53(*_last(joined(long, [years, side], PERIOD)))
    header = [name or "series" if place == 0 else name for place, name in enumerate(table.header)]
    if column is not None:  # its heading is that of the row of periods
        header[column] = "series"
    return _melted(replace(table, header=header), periods)


def _melted(table: Table, periods: dict[int, pa.Array]) -> tuple[Table, int]:
    """A column of numbers among the periods would be left out in silence, unless it is a sum by quarter or half."""
    for place in range(min(periods), max(periods)):
        heading = table.header[place]
        if place not in periods and not re.fullmatch(r"(?i)[qhs]\d", heading) and not table.is_prose(place):
            raise InputError(
                f"{table.name}: column {place + 1} stands among the periods, but its heading {heading!r} is not one. "
                f"Correct it, or remove the column. {PREPARE}"
            )
    long = melted(table, periods, PERIOD)
    return long, len(long.header) - 2


def _without_blank_week_53(long: Table, periods: int) -> tuple[Table, int]:
    """A grid of years and weeks has a cell for it in every year, though most have no such week."""
    is_week_53 = pc.ends_with(long.text(periods), "w53", ignore_case=True).to_numpy(zero_copy_only=False)
    values = max(place for place in range(len(long.header)) if place != periods)
    return long.keep(~is_week_53 | long.has_figures(values)), periods


def _refuse_second_header(table: Table, across: list[int]) -> None:
    """With no empty row above it, another table's years would pass for values. Two could be chance."""
    if len(across) < 3:
        return
    is_year = pc.match_substring_regex(table.text(across[0]), f"^({YEAR.pattern})$")
    suspects = table.select([0, *across]).keep(is_year.to_numpy(zero_copy_only=False))
    for row, cells in enumerate(zip(*(suspects.text(k).to_pylist() for k in range(len(across) + 1)), strict=True)):
        if of_years(cells):
            raise InputError(
                f"{suspects.place(row)} looks like the header of another table. Put an empty row above it, and "
                "choose one with `table` on the source.",
                asks={"table": None},
            )


def _is_part(text: str) -> bool:
    """Such as `3` or `March`."""
    return is_part_of_year(text) or bool(re.fullmatch(r"\d\d?(\.0)?", text))


def _has_parts_down(table: Table, column: int) -> bool:
    """Bare numbers need a heading that says what they count. Two codes such as `S1` may be anything."""
    texts = table.first_texts(column)
    if fold(table.header[column]) in PARTS_OF_YEAR:
        return any(map(_is_part, texts))
    return len(texts) > 2 and all(map(is_part_of_year, texts))


def _parts_of_year(table: Table) -> list[int]:
    """Finest first."""
    found = (column for name in PARTS_OF_YEAR if (column := table.find(name)) is not None)
    return [column for column in found if any(map(_is_part, table.first_texts(column)))]


def _unusual_column(table: Table) -> int | None:
    found = (place for name in _LAST_RESORTS for place, heading in enumerate(table.header) if fold(heading) == name)
    return next((place for place in found if table.holds_dates(place)), None)


def _parts_across(table: Table, years: int) -> list[int]:
    """Years down and their parts across. Where both are there, months count and not their sums by quarter or half."""
    if not all(map(YEAR.fullmatch, table.first_texts(years))):
        return []
    parts = [place for place, name in enumerate(table.header) if is_part_of_year(name)]
    months = [place for place in parts if not re.match(r"(?i)[qhs]\d", table.header[place])]
    quarters = [place for place in parts if table.header[place][0] in "qQ"]
    halves = [place for place in parts if table.header[place][0] in "hH"]
    return next((found for found in (months, quarters, halves) if len(found) > 1), [])


def _periods_across(table: Table, column: int | None, taken: Collection[str]) -> list[int]:
    """With periods down the side as well, the dates across the top are vintages."""
    across = [place for place, name in enumerate(table.header) if is_period(name, table.spelling.date_format)]
    is_row_of_data = any(re.fullmatch(r"-?[\d.,]+", name) and not is_period(name) for name in table.header)
    if not across or (is_row_of_data and not table.spelling.date_format):
        return []
    releases = {*USUAL_NAMES["released"], *map(fold, taken)}
    sides = [place for place, name in enumerate(table.header[: across[0]]) if fold(name) not in releases]
    is_named = column is not None and any(
        re.search(r"\d\d", text) and not _is_part(text) for text in table.first_texts(column)
    )
    return [] if is_named or any(map(table.holds_dates, sides[:1])) else across
