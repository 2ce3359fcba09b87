"""Recognise a table's header, and name its columns where the header is stacked over several rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile, pairwise, takewhile

from knowable_vintages.files.cells.dates import is_period, looks_like_date
from knowable_vintages.files.cells.headings import split_dated_heading
from knowable_vintages.files.cells.numbered_periods import YEAR
from knowable_vintages.files.cells.year_parts import is_part_of_year, part_number
from knowable_vintages.files.table import fold

ROWS_SEARCHED = 50
Row = Sequence[str]
IsHeader = Callable[[Row], bool]
# It begins like a number, and holds no word.
_FIGURE = re.compile(r"\W*\d(?!.*[^\W\d]{4})")
_LABEL = re.compile(r"(?is).*:|(source|note)s? ?:.*")


def header_with(names: Iterable[str]) -> IsHeader:
    """Return a test for a header that has one of these names and no date. A note such as `Date, 2020-01-31` fails."""
    wanted = {fold(name) for name in names}

    def is_header(row: Row) -> bool:
        return (
            count_filled(row) >= 2 and not wanted.isdisjoint(map(fold, row)) and not any(map(looks_like_date, row[:3]))
        )

    return is_header


def is_row_of_dates(row: Row) -> bool:
    """Tell whether a row has dates where other rows have values, as a triangle's header does."""
    cells = [cell for cell in row[1:] if cell.strip()]
    if len(cells) == 1 and " " in cells[0].strip() and not looks_like_date(cells[0]):  # such as `Updated 2020-01-31`
        return False
    dated = [cell for cell in cells if looks_like_date(cell) or (cell[0].isalpha() and split_dated_heading(cell))]
    return 2 * len(dated) > len(cells) and not row[0].strip().endswith(":")


def is_row_of_years(row: Row) -> bool:
    """Tell whether a row's cells, after any names, are successive years."""
    cells = list(dropwhile(lambda cell: not _FIGURE.match(cell), filter(None, map(str.strip, row[1:]))))
    if not all(map(YEAR.fullmatch, cells)):
        return False
    return {int(later) - int(earlier) for earlier, later in pairwise(cells)} in ({1}, {-1})


def is_data(row: Row) -> bool:
    """Tell whether a row holds data: a number or date in a cell of its own, and no label such as `Updated:`."""
    return any(_FIGURE.match(cell) or is_period(cell.strip()) for cell in row) and not _LABEL.fullmatch(row[0].strip())


def count_filled(row: Row) -> int:
    """Count the filled cells of a row."""
    return sum(bool(cell.strip()) for cell in row)


def column_names(rows: Sequence[Row]) -> list[str]:
    """Name the columns by the last of these rows.

    A heading that stands there twice takes in the words stacked above it, or the day above it.
    """
    names = [cell.strip() for cell in rows[-1]]
    above = _row_above(rows)
    names = _prefix_years(names, above)
    counts = Counter(names)
    for column, name in enumerate(names):
        if not name or counts[name] == 1:
            continue
        if looks_like_date(above[column]) and (dated := split_dated_heading(name)):
            names[column] = f"{dated[0]} {above[column]}".strip()
        elif not is_period(name):
            upwards = ("".join(row[column : column + 1]).strip() for row in reversed(rows))
            names[column] = " ".join(reversed(list(takewhile(bool, upwards))))
    return names


def _row_above(rows: Sequence[Row]) -> list[str]:
    """Return the row before the last, cut or padded to the last one's length."""
    cells = [cell.strip() for cell in rows[-2]] if len(rows) > 1 else []
    return (cells + [""] * len(rows[-1]))[: len(rows[-1])]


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


def dates_above(rows: Sequence[Row]) -> dict[str, str]:
    """Return the date above each heading, where the header is two rows of dates.

    A date or two after a label such as `Updated:` are about the whole table.
    """
    above = _row_above(rows)
    spans_table = count_filled(above[1:]) > max(1, count_filled(rows[-1][1:]) / 2)
    if not is_row_of_dates(["", *above[1:]] if spans_table else above):
        return {}
    return {lower: upper for upper, lower in zip(above, column_names(rows), strict=True) if looks_like_date(upper)}
