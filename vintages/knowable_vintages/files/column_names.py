"""Name a table's columns by its header, with the help of the headings above and below it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from knowable_vintages.files.cells.dates import is_period, looks_like_date
from knowable_vintages.files.cells.headings import split_dated_heading
from knowable_vintages.files.cells.numbered_periods import YEAR
from knowable_vintages.files.cells.year_parts import is_part_of_year, part_number
from knowable_vintages.files.header import Headings
from knowable_vintages.files.rows import Row, count_filled, is_row_of_dates


class ColumnNames(NamedTuple):
    """The fields of a `Table` that its headings give."""

    header: list[str]
    vintage_days: dict[str, str]
    aliases: dict[str, str]


def name_columns(rows: Sequence[Row], headings: Headings) -> ColumnNames:
    """Name the columns of the table that begins in these rows."""
    width = len(rows[headings.header])
    padded = [([cell.strip() for cell in row] + [""] * width)[:width] for row in rows[: headings.end]]
    above = padded[: headings.header] or [[""] * width]
    header, *labels = padded[headings.header :]
    names = _tell_namesakes_apart(_prefix_years(header, above[-1]), above, labels)
    aliases = {row[k]: names[k] for row in labels for k in range(width) if row[k] and row.count(row[k]) == 1}
    return ColumnNames(names, _vintage_days(names, above[-1], labels), aliases)


def _tell_namesakes_apart(names: list[str], above: list[list[str]], labels: list[list[str]]) -> list[str]:
    """Give columns that share a name the words right above them, and then any other heading in which they differ."""
    names = list(names)
    for column in sum(_namesakes(names), []):
        names[column] = _stacked_name(names[column], [row[column] for row in above])
    for row in [*map(_fill_merged_cells, reversed(above)), *labels]:
        for columns in _namesakes(names):
            if len({row[column] for column in columns}) > 1 and not split_dated_heading(names[columns[0]]):
                for column in columns:
                    names[column] = f"{row[column]} {names[column]}".strip()
    return names


def _namesakes(names: list[str]) -> list[list[int]]:
    """Return each group of columns that share a name."""
    columns = defaultdict(list)
    for column, name in enumerate(names):
        columns[name].append(column)
    return [group for name, group in columns.items() if name and len(group) > 1]


def _stacked_name(name: str, above: list[str]) -> str:
    """Return a name with the words that are stacked above it, or with the day above it in place of its own date."""
    if looks_like_date(above[-1]) and (dated := split_dated_heading(name)):
        return f"{dated[0]} {above[-1]}".strip()
    return name if is_period(name) else " ".join([*reversed(list(takewhile(bool, reversed(above)))), name])


def _fill_merged_cells(row: list[str]) -> list[str]:
    filled = [""]
    for cell in row:
        filled.append(cell or filled[-1])
    return filled[1:]


def _prefix_years(names: list[str], above: list[str]) -> list[str]:
    """Put the year before each quarter or month. A merged cell leaves it above only the first of them."""
    dated = list(names)
    year = ""
    last = 0
    for column, name in enumerate(names):
        if not is_part_of_year(name):
            continue
        number = part_number(name)
        year = above[column] or (year if number > last else "")
        last = number
        if not YEAR.fullmatch(year):
            return names
        dated[column] = f"{year} {name}"
    return dated


def _vintage_days(names: list[str], above: list[str], labels: list[list[str]]) -> dict[str, str]:
    """Return the date for each column in a second row of dates, among the labels or right above the header.

    A date or two after a title such as `Updated:` are about the whole table.
    """
    spans_table = count_filled(above[1:]) > max(1, count_filled(names[1:]) / 2)
    rows = [*(["", *row[1:]] for row in labels), ["", *above[1:]] if spans_table else above]
    dates = next(filter(is_row_of_dates, rows), [])
    return {name: date for name, date in zip(names, dates, strict=False) if looks_like_date(date)}
