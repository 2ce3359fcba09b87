"""Where a table is, among the titles above it, the notes below and other tables."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile, pairwise, takewhile

from knowable_vintages.errors import InputError
from knowable_vintages.files.dates import is_period, looks_like_date
from knowable_vintages.files.headings import dated_heading
from knowable_vintages.files.numbered_periods import YEAR
from knowable_vintages.files.table import fold
from knowable_vintages.files.year_parts import is_part_of_year, part_number

ROWS_SEARCHED = 50
Row = Sequence[str]
IsHeader = Callable[[Row], bool]
# It begins like a number, and holds no word.
_FIGURE = re.compile(r"\W*\d(?!.*[^\W\d]{4})")
_LABEL = re.compile(r"(?is).*:|(source|note)s? ?:.*")


def naming(names: Iterable[str]) -> IsHeader:
    """A header has one of these names, and no date: a note such as `Date, 2020-01-31` is not one."""
    wanted = {fold(name) for name in names}
    return lambda row: (
        width(row) >= 2 and not wanted.isdisjoint(map(fold, row)) and not any(map(looks_like_date, row[:3]))
    )


def of_dates(row: Sequence[str]) -> bool:
    """A triangle's header has release dates where other rows have values."""
    cells = [cell for cell in row[1:] if cell.strip()]
    if len(cells) == 1 and " " in cells[0].strip() and not looks_like_date(cells[0]):  # such as `Updated 2020-01-31`
        return False
    dated = [cell for cell in cells if looks_like_date(cell) or (cell[0].isalpha() and dated_heading(cell))]
    return 2 * len(dated) > len(cells) and not row[0].strip().endswith(":")


def of_years(row: Row) -> bool:
    """Whether the cells after any names are successive years."""
    cells = list(dropwhile(lambda cell: not _FIGURE.match(cell), filter(None, map(str.strip, row[1:]))))
    if not all(map(YEAR.fullmatch, cells)):
        return False
    return {int(later) - int(earlier) for earlier, later in pairwise(cells)} in ({1}, {-1})


def is_data(row: Row) -> bool:
    """A title, header or note has no number or date in a cell of its own, unless after a label such as `Updated:`."""
    return any(_FIGURE.match(cell) or is_period(cell.strip()) for cell in row) and not _LABEL.fullmatch(row[0].strip())


def is_note(row: Row) -> bool:
    """Below a table. A row of dates may say when each column came out, so it is never passed over."""
    return not is_data(row) and sum(map(looks_like_date, row[1:])) < max(2, len(row) / 2)


def follows_table(row: Row, is_header: IsHeader) -> bool:
    """Whether the row after an empty one is the end of the data."""
    return (
        not is_data(row) or (is_header(row) and not of_dates(row)) or (of_years(row) and not _begins_with_period(row))
    )


def width(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _begins_with_period(row: Row) -> bool:
    return width(row) >= 2 and is_period(row[0].strip())


def header_at(rows: Sequence[Row], place: int, is_header: IsHeader) -> int:
    """Given the first row that has the names looked for, the row that is the header."""
    for earlier in range(place - 1):  # a table before it may have no name for its periods
        row = rows[earlier]
        if (
            width(row)
            and not row[0].strip()
            and not is_data(row)
            and all(map(_begins_with_period, rows[earlier + 1 : earlier + 3]))
        ):
            return earlier
    for upper, lower in pairwise(rows[place:]):  # of stacked headings, the lowest
        are_names = not upper[0].strip() and not is_data(lower)
        are_dates = of_dates(upper) and of_dates(lower) and not is_period(lower[0].strip())
        if not (is_header(lower) and (are_names or are_dates)):
            break
        place += 1
    return place


def widest(rows: Sequence[Row]) -> int:
    """The likeliest header when no row has a known name. The first column may have no name."""
    runs = (place for place in range(1, len(rows) - 1) if all(map(_begins_with_period, rows[place : place + 2])))
    return max(range(next(runs, len(rows))), key=lambda place: width(rows[place][1:]))


def headings(rows: Sequence[Row]) -> list[str]:
    """The cells of the last row. One that stands there twice takes in the words stacked above it, or the day."""
    names = [cell.strip() for cell in rows[-1]]
    above = _row_above(rows)
    names = _under_years(names, above)
    counts = Counter(names)
    for place, name in enumerate(names):
        if not name or counts[name] == 1:
            continue
        if looks_like_date(above[place]) and (dated := dated_heading(name)):
            names[place] = f"{dated[0]} {above[place]}".strip()
        elif not is_period(name):
            upwards = ("".join(row[place : place + 1]).strip() for row in reversed(rows))
            names[place] = " ".join(reversed(list(takewhile(bool, upwards))))
    return names


def _row_above(rows: Sequence[Row]) -> list[str]:
    """A cell for each of the last row's."""
    cells = [cell.strip() for cell in rows[-2]] if len(rows) > 1 else []
    return (cells + [""] * len(rows[-1]))[: len(rows[-1])]


def _under_years(names: list[str], above: list[str]) -> list[str]:
    """Quarters or months take in the year above the first of them, as a merged cell leaves it."""
    dated = list(names)
    year = ""
    last = 0
    for place, name in enumerate(names):
        if not is_part_of_year(name):
            continue
        number = part_number(name)
        year = above[place] or (year if number > last else "")
        last = number
        if not YEAR.fullmatch(year):
            return names
        dated[place] = f"{year} {name}"
    return dated


def dates_above(rows: Sequence[Row]) -> dict[str, str]:
    """For each heading, the date above it. A date or two after a label such as `Updated:` are about the whole table."""
    above = _row_above(rows)
    spans_table = width(above[1:]) > max(1, width(rows[-1][1:]) / 2)
    if not of_dates(["", *above[1:]] if spans_table else above):
        return {}
    return {lower: upper for upper, lower in zip(above, headings(rows), strict=True) if looks_like_date(upper)}


def chosen_table(name: str, header_lines: Sequence[int], wanted: int | None) -> int:
    """Its place among the tables whose headers are on these lines."""
    if len(header_lines) > 1 and wanted is None:
        raise InputError(
            f"{name} holds {len(header_lines)} tables, with headers in rows {', '.join(map(str, header_lines[:10]))}. "
            "Choose one, as with `table: 1` on the source.",
            asks={"table": 1},
        )
    if wanted and wanted > len(header_lines):
        raise InputError(f"{name} has no table {wanted}, only {len(header_lines)}. Correct `table`.")
    return (wanted or 1) - 1
