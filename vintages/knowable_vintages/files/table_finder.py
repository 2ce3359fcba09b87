"""Find a table among the titles above it, the notes below it and other tables, in a text or a sheet alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

from knowable_vintages.errors import InputError, Offer
from knowable_vintages.files.cells.dates import is_period, looks_like_date
from knowable_vintages.files.header import Headings, IsHeader, find_headings
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.rows import Row, count_filled, is_comment, is_data, is_row_of_dates, is_row_of_years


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

    # The first rows, less all but the last of any comments above them.
    head: list[list[str]]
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
    """Where a table is: its headings in `rows.head`, and the position after its data."""

    rows: R
    headings: Headings
    end: int

    @property
    def header_line(self) -> int:
        """The header's number in the file, from 1."""
        return self.rows.rows_before + self.headings.header + 1


def count_comments(rows: Iterable[Row]) -> int:
    """Count the rows above the last of the leading comments, which may be the header. Data is never all comments."""
    last = 0
    for index, row in enumerate(rows):
        if is_comment(row):
            last = index
        elif count_filled(row):
            return last
    return 0


def find_table(name: str, rows: R, options: ParseOptions, is_header: IsHeader) -> FoundTable[R]:
    """Find the one table in these rows, or the one that the source's `table` chooses."""
    tables = list(_find_all(rows, is_header, options))
    if len(tables) > 1 and options.table is None:
        lines = ", ".join(str(table.header_line) for table in tables[:10])
        raise InputError(
            f"{name} holds {len(tables)} tables, with headers in rows {lines}.",
            offers=[Offer({"table": number}, "To choose one") for number in range(1, len(tables) + 1)],
        )
    number = options.table or 1
    if number > len(tables):
        raise InputError(f"{name} has no table {number}, only {len(tables)}. Correct `table`.")
    return tables[number - 1]


def _find_all(rows: R, is_header: IsHeader, options: ParseOptions) -> Iterator[FoundTable[R]]:
    while True:
        headings = find_headings(rows.head, is_header, options.date_format)
        if not options.has_dated_rows:
            headings = Headings(headings.header, headings.header + 1)
        end = _end_of_data(rows, rows.position_below(headings.end - 1), is_header, options)
        yield FoundTable(rows, headings, end)
        if _first_data(rows, end) is None:
            return
        rows = rows.rest(end)


def _first_data(rows: RawRows, start: int) -> int | None:
    return next((row.position for row in rows.forwards(start) if row.has_error or is_data(row.cells)), None)


def _end_of_data(rows: RawRows, start: int, is_header: IsHeader, options: ParseOptions) -> int:
    """Return the position after the last row of data, before any notes or another table."""
    first = _first_data(rows, start)
    if first is None or not (options.has_dated_rows or options.table):
        return rows.end
    end_with_notes = rows.end
    # A list of events may be too long to search for gaps.
    for row in () if options.lists_events and not options.table else rows.after_gaps(first):
        if not row.has_error and _ends_table(row.cells, is_header) and not rows.has_open_quote(first, row.position):
            end_with_notes = row.position
            break
    end = _start_of_notes(rows, end_with_notes, next(rows.forwards(first)).cells, options.lists_events)
    return end_with_notes if rows.has_open_quote(end, end_with_notes) else end


def _start_of_notes(rows: RawRows, end: int, first_row: Row, lists_events: bool) -> int:
    """Return the position of the first of the notes that reach down to `end`."""
    are_rows_named = not is_period(first_row[0].strip())
    is_doubtful = False
    for row in rows.backwards(end):
        if row.has_error or not _is_note(row.cells) or (are_rows_named and _is_named_data(row.cells)):
            break
        # An event may lack its date, and then only an empty row above it shows it to be a note.
        is_doubtful = count_filled(row.cells) > 0 and (is_doubtful or (lists_events and not _is_sentence(row.cells)))
        end = end if is_doubtful else row.position
    return end


def _is_named_data(row: Row) -> bool:
    """Tell whether a row has several figures after a name such as `Profit:`."""
    return sum(is_data([cell]) for cell in row[1:]) > 1 and not row[0].lower().startswith("total")


def _is_sentence(row: Row) -> bool:
    return row[0].endswith(":") or (count_filled(row) == 1 and " " in row[0].strip())


def _ends_table(row: Row, is_header: IsHeader) -> bool:
    """Tell whether a row that follows an empty one is a note or another table's header."""
    if not is_data(row):
        return True
    return (is_header(row) and not is_row_of_dates(row)) or (is_row_of_years(row) and not is_period(row[0].strip()))


def _is_note(row: Row) -> bool:
    """Tell whether a row below a table is a note. A row of dates is none: it may say when each column came out."""
    return not is_data(row) and sum(map(looks_like_date, row[1:])) < max(2, len(row) / 2)
