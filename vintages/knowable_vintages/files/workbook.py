"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from string import ascii_uppercase
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook, CellError, CellErrorType

from knowable_vintages.errors import InputError, suggest
from knowable_vintages.files.formulas import uncalculated_cells
from knowable_vintages.files.header import (
    ROWS_SEARCHED,
    IsHeader,
    chosen_table,
    dates_above,
    follows_table,
    header_at,
    headings,
    is_data,
    is_note,
    widest,
)
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import MAX_MEMBER_BYTES, MIB, File

MAX_SHEET_CELLS = 20_000_000
# Short of row 10,000 and column BAA, a sheet is within the limit, and its cells need no closer look.
_FAR_CELL = r' r="([A-Z]+\d{5}|[B-Z][A-Z]{2}\d)'
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')
_UNCALCULATED = CellError(CellErrorType.Other, "a formula with no stored result")
Sheets = dict[str, list[list[Any]]]


def is_workbook(file: File) -> bool:
    return file.data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_sheets(file: File, only: str | None) -> Sheets:
    try:
        uncalculated = _look_inside(file) if file.data.startswith(b"PK") else []
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        names = [name for name in book.sheet_names if only is None or fold(name) == fold(only)]
        if only and not names:
            raise InputError(f"{file.name} has no sheet {only!r}. {suggest(only, book.sheet_names)}")
        opened = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        sheets: Sheets = {
            name: sheet.to_python(skip_empty_area=False, preserve_errors=True)
            for name, sheet in opened.items()
            if sheet.height
        }
    except (CalamineError, zipfile.BadZipFile, ParseError, KeyError) as error:
        raise InputError(f"{file.name} is not a readable workbook ({error}). Fetch or save it again.") from None
    for name, address in uncalculated:
        letters = address.rstrip("0123456789")
        if name in sheets:
            _mark_uncalculated(sheets[name], int(address.removeprefix(letters)), _column_number(letters.encode()))
    return sheets


def _mark_uncalculated(rows: list[list[Any]], row: int, column: int) -> None:
    """The sheet that calamine gives ends at its last value, which may be short of this cell."""
    rows += [[""] * len(rows[0]) for _ in range(row - len(rows))]
    if (lacking := column - len(rows[0])) > 0:
        for cells in rows:
            cells += [""] * lacking
    rows[row - 1][column - 1] = _UNCALCULATED


def _look_inside(file: File) -> list[tuple[str, str]]:
    """Refuse a workbook that is too large, and find the formulas that calamine gives as blanks."""
    with zipfile.ZipFile(io.BytesIO(file.data)) as zipped:
        if sum(member.file_size for member in zipped.infolist()) > MAX_MEMBER_BYTES:
            raise InputError(
                f"{file.name} unpacks to more than the limit of {MAX_MEMBER_BYTES // MIB} MiB. Save it as csv."
            )
        parts = {name: zipped.read(name) for name in zipped.namelist() if re.match(r"xl/worksheets/.*\.xml$", name)}
        for xml in parts.values():
            _refuse_huge(file.name, xml)
        return list(uncalculated_cells(zipped, parts))


def _refuse_huge(name: str, sheet: bytes) -> None:
    """A sheet is laid out in memory as a full rectangle, so one stray far cell could exhaust it."""
    if not pc.match_substring_regex(pa.scalar(sheet), _FAR_CELL).as_py():
        return
    rows = columns = 0
    for letters, row in (cell.groups() for cell in _FILLED_CELL.finditer(sheet)):
        rows = max(rows, int(row))
        columns = max(columns, _column_number(letters))
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"{name} has a sheet of {rows:,} rows by {columns:,} columns, past the limit of "
            f"{MAX_SHEET_CELLS:,} cells. Delete stray cells, or save it as csv."
        )


@cache
def _column_number(letters: bytes) -> int:
    return sum(26**place * (letter - 64) for place, letter in enumerate(reversed(letters)))


def _column_letters(place: int) -> str:
    return (_column_letters(place // 26 - 1) if place >= 26 else "") + ascii_uppercase[place % 26]


def sheet_tables(file: File, sheets: Sheets, spelling: ParseOptions, is_header: IsHeader) -> list[Table]:
    """The sheets that have the header looked for. Failing that, those with any table, or else the largest."""
    if not sheets:
        raise InputError(f"{file.name} is empty. Fetch or save it again.")
    heads = {name: _head(rows) for name, rows in sheets.items()}
    names = (
        [name for name, head in heads.items() if any(map(is_header, head))]
        or [name for name, head in heads.items() if sum(is_data(row[1:]) for row in head) > 1]
        or [max(sheets, key=lambda name: len(sheets[name]))]
    )
    tables = []
    for sheet in names:
        name = f"{file.name}, sheet {sheet!r}" if len(sheets) > 1 else file.name
        rows = sheets[sheet]
        blocks = list(_blocks(rows, is_header, spelling.may_have_notes or spelling.table is not None))
        header_row, end = blocks[chosen_table(name, [row + 1 for row, _ in blocks], spelling.table)]
        tables.append(replace(_table(name, rows[:end], header_row, spelling), sheet=sheet if len(names) > 1 else ""))
    return tables


def _head(rows: list[list[Any]]) -> list[list[str]]:
    return [_texts(row) for row in rows[:ROWS_SEARCHED]]


def _blocks(rows: list[list[Any]], is_header: IsHeader, may_have_more: bool) -> Iterator[tuple[int, int]]:
    """Each table's header, and the first row after its data."""
    end = 0
    while True:
        head = _head(rows[end:])
        named = next((place for place, row in enumerate(head) if is_header(row)), None)
        header_row = end + (widest(head) if named is None else header_at(head, named, is_header))
        end = _end_of_data(rows, header_row + 1, is_header) if may_have_more else len(rows)
        yield header_row, end
        if not any(map(_is_data, rows[end:])):
            return


def _is_data(row: list[Any]) -> bool:
    return CellError in map(type, row) or is_data(_texts(row))


def _end_of_data(rows: list[list[Any]], start: int, is_header: IsHeader) -> int:
    first = next((place for place in range(start, len(rows)) if _is_data(rows[place])), None)
    if first is None:
        return len(rows)
    is_empty = [row.count("") == len(row) for row in rows]
    after_gaps = (place for place in range(first + 1, len(rows)) if is_empty[place - 1] and not is_empty[place])
    ends = (k for k in after_gaps if CellError not in map(type, rows[k]) and follows_table(_texts(rows[k]), is_header))
    end = next(ends, len(rows))
    while not _is_data(rows[end - 1]) and is_note(_texts(rows[end - 1])):
        end -= 1
    return end


def _table(name: str, rows: list[list[Any]], header_row: int, spelling: ParseOptions) -> Table:
    top = [_texts(row) for row in rows[: header_row + 1][-ROWS_SEARCHED:]]
    header = headings(top)
    lines = np.arange(header_row + 2, len(rows) + 1)
    columns = []
    broken = dict[str, dict[int, str]]()
    for place, (_, *cells) in enumerate(zip(*rows[header_row:], strict=True)):
        if CellError in map(type, cells):
            broken[header[place]] = broken.get(header[place], {}) | {
                int(line): f"{name}, cell {_column_letters(place)}{line} holds {cell.value}"
                for line, cell in zip(lines, cells, strict=True)
                if type(cell) is CellError and cell.type != CellErrorType.NA
            }
            cells = ["" if type(cell) is CellError else cell for cell in cells]
        columns.append(_column(cells))
    return Table(name, header, columns, lines, spelling, broken=broken, dates_above=dates_above(top))


def _texts(cells: Sequence[Any]) -> list[str]:
    return [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    if type(cell) is CellError:
        return ""
    return str(cell).removesuffix(".0") if type(cell) is float else str(cell).strip()


def _column(cells: Sequence[Any]) -> pa.Array:
    try:
        return pa.array([None if cell == "" or cell == "#N/A" else cell for cell in cells], pa.float64())
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array(_texts(cells), pa.string())
