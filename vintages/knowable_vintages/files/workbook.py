"""Read Excel and OpenDocument workbooks, and note their error cells and uncalculated formulas."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from string import ascii_uppercase
from typing import Self, cast
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook, CellError, CellErrorType
from typing_extensions import override

from knowable_vintages.errors import InputError, suggest
from knowable_vintages.files.column_names import name_columns
from knowable_vintages.files.header import ROWS_SEARCHED, IsHeader, find_run
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.rows import is_data, is_row_of_dates, is_row_of_years
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.table_finder import FoundTable, RawRow, RawRows, count_comments, find_table
from knowable_vintages.files.unpack import MAX_MEMBER_BYTES, MIB, File

MAX_SHEET_CELLS = 20_000_000
# Short of row 10,000 and column BAA, a sheet is within the limit, and its cells need no closer look.
_FAR_CELL = r' r="([A-Z]+\d{5}|[B-Z][A-Z]{2}\d)'
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')
_UNCALCULATED = CellError(CellErrorType.Other, "a formula with no stored result")
_FORMULA_WITHOUT_RESULT = r"(f>|<(\w+:)?f [^>]*/>)\s*(<(\w+:)?v ?/>|<(\w+:)?v></(\w+:)?v>)?\s*</(\w+:)?c>"
# A cell is a text, a number, a date or a `CellError`.
Sheet = list[list[object]]


def is_workbook(file: File) -> bool:
    """Tell whether a file begins as a workbook does."""
    return file.data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_sheets(file: File, only: str | None) -> dict[str, Sheet]:
    """Return the cells of each sheet that is not empty, or `only` those of the sheet with that name."""
    try:
        uncalculated = _inspect_xml(file) if file.data.startswith(b"PK") else []
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        names = [name for name in book.sheet_names if only is None or fold(name) == fold(only)]
        if only and not names:
            raise InputError(f"{file.name} has no sheet {only!r}. {suggest(only, book.sheet_names)}")
        opened = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        sheets: dict[str, Sheet] = {
            name: cast(Sheet, sheet.to_python(skip_empty_area=False, preserve_errors=True))
            for name, sheet in opened.items()
            if sheet.height
        }
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise InputError(f"{file.name} is not a readable workbook ({error}). Fetch or save it again.") from None
    for name, address in uncalculated:
        letters = address.rstrip("0123456789")
        if name in sheets:
            _mark_uncalculated(sheets[name], int(address.removeprefix(letters)), _column_number(letters.encode()))
    return sheets


def _mark_uncalculated(rows: Sheet, row: int, column: int) -> None:
    """Put an error in a cell. The sheet that calamine gives ends at its last value, so it may have to grow."""
    rows += [[""] * len(rows[0]) for _ in range(row - len(rows))]
    if (missing_columns := column - len(rows[0])) > 0:
        for cells in rows:
            cells += [""] * missing_columns
    rows[row - 1][column - 1] = _UNCALCULATED


def _inspect_xml(file: File) -> list[tuple[str, str]]:
    """Refuse a workbook that is too large, and find the formulas that calamine gives as blanks."""
    with zipfile.ZipFile(io.BytesIO(file.data)) as zipped:
        if sum(member.file_size for member in zipped.infolist()) > MAX_MEMBER_BYTES:
            raise InputError(
                f"{file.name} unpacks to more than the limit of {MAX_MEMBER_BYTES // MIB} MiB. Save it as csv."
            )
        parts = {name: zipped.read(name) for name in zipped.namelist() if re.match(r"xl/worksheets/.*\.xml$", name)}
        for xml in parts.values():
            _refuse_huge_sheet(file.name, xml)
        return list(_uncalculated_cells(zipped, parts))


def _refuse_huge_sheet(name: str, sheet: bytes) -> None:
    """Refuse a sheet with too many cells. It is read as a full rectangle, so one far cell could exhaust memory."""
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
    return sum(26**index * (letter - 64) for index, letter in enumerate(reversed(letters)))


def _column_letters(index: int) -> str:
    return (_column_letters(index // 26 - 1) if index >= 26 else "") + ascii_uppercase[index % 26]


def sheet_tables(file: File, sheets: dict[str, Sheet], options: ParseOptions, is_header: IsHeader) -> list[Table]:
    """Return the table of each sheet that has the header looked for.

    Failing that, take the sheets with a run of periods, or with any data, or else the largest.
    """
    if not sheets:
        raise InputError(f"{file.name} is empty. Fetch or save it again.")
    heads = {name: _SheetRows(rows).head for name, rows in sheets.items()}
    names = (
        [name for name, head in heads.items() if any(map(is_header, head))]
        or [name for name, head in heads.items() if _has_periods(head, options.date_format)]
        or [name for name, head in heads.items() if sum(is_data(row[1:]) for row in head) > 1]
        or [max(sheets, key=lambda name: len(sheets[name]))]
    )
    tables = []
    for sheet in names:
        name = f"{file.name}, sheet {sheet!r}" if len(sheets) > 1 else file.name
        found = find_table(name, _SheetRows(sheets[sheet]), options, is_header)
        table = _to_table(name, sheets[sheet], found, options)
        tables.append(replace(table, sheet=sheet) if len(names) > 1 else table)
    return tables


def _has_periods(head: list[list[str]], date_format: str | None) -> bool:
    """Tell whether a sheet has a run of periods, down its side or across it."""
    return bool(find_run(head, date_format)) or any(is_row_of_dates(row) or is_row_of_years(row) for row in head)


class _SheetRows(RawRows):
    """The rows of a sheet. A position is a row's index in the whole sheet."""

    def __init__(self, sheet: Sheet, rows_before: int = 0) -> None:
        self.rows_before = rows_before + count_comments(map(_texts, sheet[rows_before:]))
        self.end = len(sheet)
        self._sheet = sheet
        self.head = [_texts(row) for row in sheet[self.rows_before :][:ROWS_SEARCHED]]

    @override
    def rest(self, position: int) -> Self:
        return type(self)(self._sheet, position)

    @override
    def position_below(self, index: int) -> int:
        return self.rows_before + index + 1

    @override
    def forwards(self, position: int) -> Iterator[RawRow]:
        return map(self._row, range(position, self.end))

    @override
    def backwards(self, position: int) -> Iterator[RawRow]:
        return map(self._row, reversed(range(position)))

    @override
    def after_gaps(self, position: int) -> Iterator[RawRow]:
        is_empty = [row.count("") == len(row) for row in self._sheet]
        for index in range(position + 1, self.end):
            if is_empty[index - 1] and not is_empty[index]:
                yield self._row(index)

    def _row(self, index: int) -> RawRow:
        cells = self._sheet[index]
        return RawRow(index, _texts(cells), has_error=CellError in map(type, cells))


def _to_table(name: str, sheet: Sheet, found: FoundTable[_SheetRows], options: ParseOptions) -> Table:
    """Return the rows below the headings as a table, in which error cells are blanks that `broken` describes."""
    names = name_columns(found.rows.head, found.headings)
    header = names.header
    start = found.rows.position_below(found.headings.end - 1)
    lines = np.arange(start, found.end) + 1
    columns = []
    broken: dict[str, dict[int, str]] = {}
    for index, (_, *cells) in enumerate(zip(*sheet[start - 1 : found.end], strict=True)):
        if CellError in map(type, cells):
            broken[header[index]] = broken.get(header[index], {}) | {
                int(line): f"{name}, cell {_column_letters(index)}{line} holds {cell.value}"
                for line, cell in zip(lines, cells, strict=True)
                if type(cell) is CellError and cell.type != CellErrorType.NA
            }
            cells = ["" if type(cell) is CellError else cell for cell in cells]
        columns.append(_to_array(cells))
    return Table(name, columns=columns, lines=lines, options=options, broken=broken, **names._asdict())


def _texts(cells: Sequence[object]) -> list[str]:
    return [_text(cell) for cell in cells]


def _text(cell: object) -> str:
    if type(cell) is CellError:
        return ""
    return str(cell).removesuffix(".0") if type(cell) is float else str(cell).strip()


def _to_array(cells: Sequence[object]) -> pa.Array:
    """Return a column as numbers if it has nothing else, and otherwise as text."""
    try:
        return pa.array([None if cell == "" or cell == "#N/A" else cell for cell in cells], pa.float64())
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array(_texts(cells), pa.string())


def _uncalculated_cells(zipped: zipfile.ZipFile, parts: dict[str, bytes]) -> Iterator[tuple[str, str]]:
    """Yield the sheet and address of each formula that was saved without a result.

    Programs other than spreadsheets save them so. `parts` are the sheets' XML, by path.
    """
    for path, xml in parts.items():
        if not pc.match_substring_regex(pa.scalar(xml), _FORMULA_WITHOUT_RESULT).as_py():
            continue
        sheet = _sheet_names(zipped).get(path.rpartition("/")[2], "")
        for cell in ElementTree.fromstring(xml).iterfind(".//{*}c[{*}f]"):
            is_empty_text = cell.get("t") == "str" and cell.find("{*}v") is not None
            if not cell.findtext("{*}v") and not is_empty_text and re.fullmatch(r"[A-Z]+\d+", cell.get("r", "")):
                yield sheet, cell.attrib["r"]


def _sheet_names(zipped: zipfile.ZipFile) -> dict[str, str]:
    """Return each sheet's name, by the name of its XML file."""
    links = ElementTree.fromstring(zipped.read("xl/_rels/workbook.xml.rels"))
    files = {link.attrib["Id"]: link.attrib["Target"].rpartition("/")[2] for link in links}
    sheets = ElementTree.fromstring(zipped.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        files[value]: sheet.attrib["name"] for sheet in sheets for key, value in sheet.items() if key.endswith("}id")
    }
