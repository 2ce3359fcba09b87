"""Find a table's header and the start of its data, among its first rows.

The data is where the run of periods is. The rows above it are headings: titles, the header, and labels such as units.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from knowable_vintages.files.cells.dates import is_date, is_period, looks_like_date
from knowable_vintages.files.cells.numbered_periods import YEAR
from knowable_vintages.files.cells.numbers import split_currency
from knowable_vintages.files.rows import Row, count_filled, is_comment, is_data, is_row_of_dates, is_row_of_years
from knowable_vintages.files.table import fold

ROWS_SEARCHED = 50
IsHeader = Callable[[Row], bool]
_NUMBER = re.compile(r"\W*\d[\d., eE+]*\W*")
_ABOUT_TIME = re.compile(r"(?i)$|(.* )?(date|day|week|month|quarter|year|period|time)( end.*)?$")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_FREQUENCIES = {"", "week", "month", "quarter"}


class Headings(NamedTuple):
    """The index of the header among a table's first rows, and that of the first row below all the headings."""

    header: int
    end: int


def find_headings(rows: Sequence[Row], is_header: IsHeader, date_format: str | None) -> Headings:
    """Find the header, which has the names looked for or else is the widest row above the data, and its labels."""
    margin = min((_count_leading_blanks(row) for row in rows if count_filled(row)), default=0)
    rows = [row[margin:] or [""] for row in rows]
    run = find_run(rows, date_format)
    named = [index for index, row in enumerate(rows) if is_header(row) and not (run and _states_frequency(row))]
    header = _guess_header(rows[:run], has_run=bool(run))
    # A named table further down outranks what may be a log of changes, but not a table with a blank corner.
    if run and named and named[0] > run:
        has_corner = bool(rows[header][0].strip())
        has_data_below = any(map(is_data, rows[named[0] + 1 :]))
        named = named if has_corner and has_data_below else []
    if named:
        header = _lowest_of_stack(rows, min(named, key=lambda index: is_comment(rows[index])), is_header)
    return Headings(header, header + 1 + count_labels(rows[header:], date_format, is_named=bool(named)))


def _count_leading_blanks(row: Row) -> int:
    return next(index for index, cell in enumerate(row) if cell.strip())


def _guess_header(rows: Sequence[Row], has_run: bool) -> int:
    """Return the index of the first of the widest rows. A first cell may be blank, and a comment is the last resort.

    Above a run a title may be as wide. Then a row of names takes over if it follows an empty one or is about time.
    """
    widths = [count_filled(row[1:]) for row in rows]
    ranks = [(width > 0 and not _is_remark(rows[index:]), width) for index, width in enumerate(widths)]
    header, *others = (index for index, rank in enumerate(ranks) if rank == max(ranks))
    for index in others if has_run else ():
        first, *names = rows[index]
        is_about_time = first and _ABOUT_TIME.match(first) and not _ABOUT_TIME.match(rows[header][0])
        are_names = len(set(names) - {""}) == widths[index] and not is_data(rows[index])
        if are_names and (is_about_time or not count_filled(rows[index - 1])):
            header = index
    return header


def _is_remark(rows: Sequence[Row]) -> bool:
    """Tell whether the first row is a comment, and not a header such as `# of orders,...` right above the data."""
    is_above_data = any(is_data(row) and not is_row_of_dates(row) and not is_row_of_years(row) for row in rows[1:2])
    return is_comment(rows[0]) and not is_above_data


def find_run(rows: Sequence[Row], date_format: str | None) -> int | None:
    """Return the index of the first row of a run that begins with periods, below at least one other row."""
    filled = [index for index, row in enumerate(rows) if count_filled(row)]
    last_data = next((index for index in reversed(filled) if is_data(rows[index])), 0)
    for index, following in zip(filled[1:], [*filled[2:], last_data], strict=False):
        is_last = index >= last_data
        if _begins_with_period(rows[index], date_format) and (is_last or _goes_on(rows[following], date_format)):
            return index
    return None


def _begins_with_period(row: Row, date_format: str | None) -> bool:
    return count_filled(row) >= 2 and is_period(row[0].strip(), date_format)


def _goes_on(row: Row, date_format: str | None) -> bool:
    """Tell whether a row continues a run. A year may be written only beside its first month."""
    first = row[0].strip()
    return is_period(first, date_format) if first else is_data(row)


def count_labels(rows: Sequence[Row], date_format: str | None, is_named: bool) -> int:
    """Count the rows of labels under the header, which is the first of these rows."""
    run = find_run(rows, date_format)
    if run is None or _has_other_periods(rows[run]):
        return _count_rows_without_data(rows[1:], date_format)
    is_named = is_named or any(map(is_period, rows[0]))
    count = 0
    for index, row in enumerate(rows[1:run], 1):
        first = row[0].strip()
        has_number = _has_number(row)
        is_word = bool(re.fullmatch(r"\D+", first))
        if is_period(first, date_format) or looks_like_date(first) or (has_number and not is_word):
            break
        # Under a header that names the periods, a last row with a number may be data that lacks its period.
        if count_filled(row) and not (has_number and is_named):
            count = index
    return count


def _has_other_periods(row: Row) -> bool:
    """Tell whether a row's period may lie past its first cell, which may then be an id such as 2001."""
    return any(map(is_period if YEAR.fullmatch(row[0].strip()) else looks_like_date, row[1:]))


def _count_rows_without_data(rows: Sequence[Row], date_format: str | None) -> int:
    """Count the first rows that hold no number and no date, where the periods are not in the first column."""

    def has_date(row: Row) -> bool:
        return any(looks_like_date(cell) or is_date(cell.strip(), date_format) for cell in row)

    def recurs(index: int) -> bool:
        """Tell whether a row shares a cell with a dated one, as a customer's name or a product is shared."""
        cells = {(column, cell) for column, cell in enumerate(rows[index]) if cell.strip()}
        return any(not cells.isdisjoint(enumerate(row)) for row in rows[index:] if has_date(row))

    count = next((index for index, row in enumerate(rows) if _has_number(row) or has_date(row) or recurs(index)), 0)
    if count and has_date(rows[count]):
        return count
    # The periods may run across. Then a row with a name and figures is data, even if they have flags, as `5 p` does.
    return next((index for index, row in enumerate(rows[:count]) if "".join(row[:1]).strip() and is_data(row)), count)


def _has_number(row: Row) -> bool:
    return any(_NUMBER.fullmatch(split_currency(cell)[1]) and not looks_like_date(cell) for cell in row)


def _states_frequency(row: Row) -> bool:
    """Tell whether a row is a label such as `Frequency,Quarter`, and so names no column of quarters."""
    return set(map(fold, row[1:])) <= _FREQUENCIES and not _ABOUT_TIME.match(row[0])


def _lowest_of_stack(rows: Sequence[Row], header: int, is_header: IsHeader) -> int:
    """Return the lowest of some headers that stand on top of each other."""
    for upper, lower in pairwise(rows[header:]):
        if not is_header(lower) or is_period(lower[0].strip()):
            break
        are_names = not upper[0].strip() and not is_data(lower)
        are_dates = is_row_of_dates(upper) and is_row_of_dates(lower)
        if not (are_names or are_dates):
            break
        header += 1
    return header


def header_with(names: Iterable[str]) -> IsHeader:
    """Return a test for a header that has one of these names and no date. A note such as `Date, 2020-01-31` fails."""
    wanted = {fold(name) for name in names}

    def is_header(row: Row) -> bool:
        if count_filled(row) < 2 or wanted.isdisjoint(map(fold, row)):
            return False
        return not any(map(looks_like_date, row[:3])) and not any(map(_ISO_DAY.fullmatch, row))

    return is_header
