"""Find a table's header and the start of its data, among its first rows.

The data is where the run of periods is. The rows above it are headings: titles, the header, and labels such as units.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile, pairwise
from typing import NamedTuple

from knowable_vintages.files.cells.dates import is_date, is_period, looks_like_date
from knowable_vintages.files.cells.headings import split_dated_heading
from knowable_vintages.files.cells.numbered_periods import YEAR
from knowable_vintages.files.table import fold

ROWS_SEARCHED = 50
Row = Sequence[str]
IsHeader = Callable[[Row], bool]
# It begins like a number, and holds no word.
_FIGURE = re.compile(r"\W*\d(?!.*[^\W\d]{4})")
_NUMBER = re.compile(r"\W*\d[\d., eE+]*\W*")
_LABEL = re.compile(r"(?is).*:|(source|note)s? ?:.*|\W*#\s.*")
_FOOTNOTE_MARK = re.compile(r"\W*\d\d?\W*")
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
    header = _widest_row(rows[:run], has_run=bool(run))
    # A named table further down outranks what may be a log of changes, but not a table with a blank corner.
    if run and named and named[0] > run and not (rows[header][0].strip() and any(map(is_data, rows[named[0] + 1 :]))):
        named = []
    if named:
        header = _lowest_of_stack(rows, min(named, key=lambda index: is_comment(rows[index])), is_header)
    return Headings(header, header + 1 + count_labels(rows[header:], date_format, is_named=bool(named)))


def _count_leading_blanks(row: Row) -> int:
    return next(index for index, cell in enumerate(row) if cell.strip())


def _widest_row(rows: Sequence[Row], has_run: bool) -> int:
    """Return the index of the first of the widest rows. A first cell may be blank, and a comment is the last resort.

    Above a run, one with names of its own after an empty row takes over, since a title may be as wide.
    """
    ranks = [(count_filled(row[1:]) > 0 and not is_comment(row), count_filled(row[1:])) for row in rows]
    header, *others = (index for index, rank in enumerate(ranks) if rank == max(ranks))
    for index in others if has_run else ():
        names = [cell for cell in rows[index][1:] if cell.strip()]
        if not count_filled(rows[index - 1]) and len(set(names)) == len(names) and not is_data(rows[index]):
            header = index
    return header


def find_run(rows: Sequence[Row], date_format: str | None) -> int | None:
    """Return the index of the first row of a run that begins with periods, below at least one other row."""
    filled = [index for index, row in enumerate(rows) if count_filled(row)]
    for position, index in enumerate(filled[1:], 1):
        if not _begins_with_period(rows[index], date_format):
            continue
        following = [rows[later] for later in filled[position + 1 :]]
        if not any(map(is_data, following)) or _goes_on(following[0], date_format):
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
    if run is None or any(map(looks_like_date, rows[run][1:])):
        return _count_rows_without_data(rows[1:], date_format)
    count = 0
    for index, row in enumerate(rows[1:run], 1):
        first = row[0].strip()
        has_number = _has_number(row)
        if is_period(first, date_format) or looks_like_date(first) or (has_number and not re.match(r"[^\W\d]", first)):
            break
        # Under a header that names the periods, a last row with a number may be data that lacks its period.
        if count_filled(row) and not (has_number and is_named):
            count = index
    return count


def _count_rows_without_data(rows: Sequence[Row], date_format: str | None) -> int:
    """Count the first rows that hold no number and no date, where the periods are not in the first column."""

    def has_date(row: Row) -> bool:
        return any(looks_like_date(cell) or is_date(cell.strip(), date_format) for cell in row)

    count = next((index for index, row in enumerate(rows) if _has_number(row) or has_date(row)), 0)
    if count and has_date(rows[count]):
        return count
    # The periods may run across. Then a row with a name and figures is data, even if they have flags, as `5 p` does.
    return next((index for index, row in enumerate(rows[:count]) if "".join(row[:1]).strip() and is_data(row)), count)


def _has_number(row: Row) -> bool:
    return any(_NUMBER.fullmatch(cell) and not looks_like_date(cell) for cell in row)


def _states_frequency(row: Row) -> bool:
    """Tell whether a row is a label such as `Frequency,Quarter`, and so names no column of quarters."""
    return set(map(fold, row[1:])) <= _FREQUENCIES


def _lowest_of_stack(rows: Sequence[Row], header: int, is_header: IsHeader) -> int:
    """Return the lowest of some headers that stand on top of each other."""
    for upper, lower in pairwise(rows[header:]):
        are_names = not upper[0].strip() and not is_data(lower)
        are_dates = is_row_of_dates(upper) and is_row_of_dates(lower) and not is_period(lower[0].strip())
        if not (is_header(lower) and (are_names or are_dates)):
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
    """Tell whether a row has a number or date in a cell of its own, other than a footnote's mark or after a label."""
    cells = row[1:] if count_filled(row) == 2 and _FOOTNOTE_MARK.fullmatch(row[0]) else row
    return any(_FIGURE.match(cell) or is_period(cell.strip()) for cell in cells) and not _LABEL.fullmatch(
        row[0].strip()
    )


def is_comment(row: Row) -> bool:
    """Tell whether a row begins with `#`, and not with a number such as `#1001`."""
    return bool(row and re.match(r"\s*#(?!\w*\d)", row[0]))


def count_filled(row: Row) -> int:
    """Count the filled cells of a row."""
    return sum(bool(cell.strip()) for cell in row)
