"""Find a table among the titles above it, the notes below it and other tables, in a text or a sheet alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, NamedTuple, Self, TypeVar

from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.dates import is_period, looks_like_date
from knowable_vintages.files.header import IsHeader, Row, count_filled, is_data, is_row_of_dates, is_row_of_years
from knowable_vintages.files.parse_options import ParseOptions


class RawRow(NamedTuple):
    """A row's position, its cells as text, and whether it has an error cell, which counts as data."""

    position: int
    cells: Row
    has_error: bool = False


class RawRows(ABC):
    """The rows of a text or sheet, from above one table to the very end.

    A position is an offset in a text, or a row's index in a sheet. A text may be huge, so only the rows at its top,
    at its end and after an empty one are ever looked at.
    """

    # The first rows, and the index among them of the first that has the names looked for, if any has.
    head: list[list[str]]
    first_named: int | None
    # How many rows of the file come before these, and the position after the last row.
    rows_before: int
    end: int

    @abstractmethod
    def rest(self, position: int) -> Self:
        """Return the rows from this position on, in which to look for another table."""

    @abstractmethod
    def position_below(self, index: int) -> int:
        """Return the position of the row below one of `head`."""

    @abstractmethod
    def forwards(self, position: int) -> Iterator[RawRow]:
        """Yield the rows from this position on."""

    @abstractmethod
    def backwards(self, position: int) -> Iterator[RawRow]:
        """Yield the rows before this position, nearest first."""

    @abstractmethod
    def after_gaps(self, position: int) -> Iterator[RawRow]:
        """Yield each later row that follows an empty one, with a position at which a table above it would end."""

    def has_open_quote(self, start: int, end: int) -> bool:
        """Tell whether just one of two positions lies inside a quoted cell."""
        return False


R = TypeVar("R", bound=RawRows)


@dataclass(frozen=True)
class FoundTable(Generic[R]):
    """Where a table is: its header's index in `rows.head`, and the position after its data."""

    rows: R
    header: int
    end: int

    @property
    def header_line(self) -> int:
        """The header's number in the file, from 1."""
        return self.rows.rows_before + self.header + 1


def find_table(name: str, rows: R, options: ParseOptions, is_header: IsHeader) -> FoundTable[R]:
    """Find the one table in these rows, or the one that the source's `table` chooses."""
    tables = list(_find_all(rows, is_header, may_end_early=options.may_have_notes or options.table is not None))
    if len(tables) > 1 and options.table is None:
        lines = ", ".join(str(table.header_line) for table in tables[:10])
        raise InputError(
            f"{name} holds {len(tables)} tables, with headers in rows {lines}. "
            "Choose one, as with `table: 1` on the source.",
            asks={"table": 1},
        )
    number = options.table or 1
    if number > len(tables):
        raise InputError(f"{name} has no table {number}, only {len(tables)}. Correct `table`.")
    return tables[number - 1]


def _find_all(rows: R, is_header: IsHeader, may_end_early: bool) -> Iterator[FoundTable[R]]:
    while True:
        if rows.first_named is None:
            header = _widest_row(rows.head)
        else:
            header = _header_near(rows.head, rows.first_named, is_header)
        end = _end_of_data(rows, rows.position_below(header), is_header) if may_end_early else rows.end
        yield FoundTable(rows, header, end)
        if _first_data(rows, end) is None:
            return
        rows = rows.rest(end)


def _header_near(head: Sequence[Row], first_named: int, is_header: IsHeader) -> int:
    """Return the header's index, given that of the first row that has the names looked for."""
    for index in range(first_named - 1):  # an earlier table may have no name for its periods
        row = head[index]
        has_blank_corner = count_filled(row) > 0 and not row[0].strip()
        if has_blank_corner and not is_data(row) and _begins_data(head, index + 1):
            return index
    header = first_named
    for upper, lower in pairwise(head[first_named:]):  # of stacked headings, the lowest
        are_names = not upper[0].strip() and not is_data(lower)
        are_dates = is_row_of_dates(upper) and is_row_of_dates(lower) and not is_period(lower[0].strip())
        if not (is_header(lower) and (are_names or are_dates)):
            break
        header += 1
    return header


def _widest_row(head: Sequence[Row]) -> int:
    """Return the index of the widest row above the data. The first column does not count, since it may be unnamed."""
    data_start = next((index for index in range(1, len(head) - 1) if _begins_data(head, index)), len(head))
    return max(range(data_start), key=lambda index: count_filled(head[index][1:]))


def _begins_data(head: Sequence[Row], index: int) -> bool:
    """Tell whether this row and the next both begin with a period."""
    return all(map(_begins_with_period, head[index : index + 2]))


def _begins_with_period(row: Row) -> bool:
    return count_filled(row) >= 2 and is_period(row[0].strip())


def _first_data(rows: RawRows, start: int) -> int | None:
    return next((row.position for row in rows.forwards(start) if row.has_error or is_data(row.cells)), None)


def _end_of_data(rows: RawRows, start: int, is_header: IsHeader) -> int:
    """Return the position after the last row of data, before any notes or another table."""
    first = _first_data(rows, start)
    if first is None:
        return rows.end
    end_with_notes = rows.end
    for row in rows.after_gaps(first):
        if not row.has_error and _ends_table(row.cells, is_header) and not rows.has_open_quote(first, row.position):
            end_with_notes = row.position
            break
    end = end_with_notes
    for row in rows.backwards(end_with_notes):
        if row.has_error or not _is_note(row.cells):
            break
        end = row.position
    return end_with_notes if rows.has_open_quote(end, end_with_notes) else end


def _ends_table(row: Row, is_header: IsHeader) -> bool:
    """Tell whether a row that follows an empty one is a note or another table's header."""
    if not is_data(row):
        return True
    return (is_header(row) and not is_row_of_dates(row)) or (is_row_of_years(row) and not _begins_with_period(row))


def _is_note(row: Row) -> bool:
    """Tell whether a row below a table is a note. A row of dates is none: it may say when each column came out."""
    return not is_data(row) and sum(map(looks_like_date, row[1:])) < max(2, len(row) / 2)
