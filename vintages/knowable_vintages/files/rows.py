"""Tell what kind of row some cells make: data, a comment, or dates or years across the top."""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise

from knowable_vintages.files.cells.dates import is_period, looks_like_date
from knowable_vintages.files.cells.headings import split_dated_heading
from knowable_vintages.files.cells.numbered_periods import YEAR

# It begins like a number, and holds no word.
_FIGURE = re.compile(r"\W*\d(?!.*[^\W\d]{4})")
_LABEL = re.compile(r"(?is).*:|(source|note)s? ?:.*")
_FOOTNOTE_MARK = re.compile(r"\W*\d\d?\W*")
Row = Sequence[str]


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
    if row and _LABEL.fullmatch(row[0].strip()):
        return False
    cells = row[1:] if count_filled(row) == 2 and _FOOTNOTE_MARK.fullmatch(row[0]) else row
    return any(_FIGURE.match(cell) or is_period(cell.strip()) for cell in cells)


def is_comment(row: Row) -> bool:
    """Tell whether a row begins with `#`, and not with a number such as `#1001`."""
    return bool(row and re.match(r"\s*#(?!\w*\d)", row[0]))


def count_filled(row: Row) -> int:
    """Count the filled cells of a row."""
    return sum(bool(cell.strip()) for cell in row)
