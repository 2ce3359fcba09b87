"""Read text with commas, semicolons, tabs, bars or runs of spaces between the cells."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from typing_extensions import override

from knowable_vintages.errors import InputError
from knowable_vintages.files.header import ROWS_SEARCHED, IsHeader, column_names, count_filled, dates_above
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table
from knowable_vintages.files.table_finder import RawRow, RawRows, find_table
from knowable_vintages.files.unpack import File

DELIMITERS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n)|[^\r\n]+")


def read_delimited(file: File, options: ParseOptions, is_header: IsHeader) -> Table:
    """Return the table in a text file, with every cell as text."""
    try:
        text = file.data.decode(options.encoding)
    except (UnicodeError, LookupError):
        raise InputError(
            f"{file.name} is not {options.encoding.removesuffix('-sig').upper()} text. Name its encoding on "
            "the source, such as `encoding: cp1252` or `encoding: utf-16`, or save it as UTF-8.",
            asks={"encoding": "cp1252"},
        ) from None
    beginning = "".join(_first_lines(text)).strip().lower()
    if not beginning:
        raise InputError(f"{file.name} is empty. Fetch or save it again.")
    if beginning.startswith(("<!doctype", "<html", "<?xml", "<head", "<body")):
        raise InputError(f"{file.name} is a web page, not a table. Check its address and fetch it again.")
    try:
        found = find_table(file.name, _TextRows(text, is_header), options, is_header)
        delimiter = found.rows.delimiter
        top = found.rows.head[: found.header + 1]
        header = column_names(top)
        body = found.rows.text[found.rows.position_below(found.header) : found.end]
        columns, lines = _parse_body(file.name, body, header, delimiter, found.header_line + 1)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{file.name} is not a readable table ({str(error)[:100]}). Save it again.") from None
    return Table(file.name, header, columns, lines, options, delimiter == ";", dates_above=dates_above(top))


def _first_lines(text: str) -> list[str]:
    return [line[0] for line in islice(_LINE.finditer(text), ROWS_SEARCHED)]


class _TextRows(RawRows):
    """The lines of a text. Each table in it may have a delimiter of its own."""

    def __init__(self, text: str, is_header: IsHeader, rows_before: int = 0) -> None:
        self.text = text
        self.rows_before = rows_before
        self.end = len(text)
        self._is_header = is_header
        self._newline = "\n" if "\n" in text else "\r"
        self._first_lines = _first_lines(text)
        self.delimiter, self.first_named = _find_delimiter(self._first_lines, is_header)
        self.head = [_split(line, self.delimiter) for line in self._first_lines]

    @override
    def rest(self, position: int) -> Self:
        rows_before = self.rows_before + self.text.count(self._newline, 0, position)
        return type(self)(self.text[position:], self._is_header, rows_before)

    @override
    def position_below(self, index: int) -> int:
        return sum(map(len, self._first_lines[: index + 1]))

    @override
    def forwards(self, position: int) -> Iterator[RawRow]:
        for line in _LINE.finditer(self.text, position):
            yield RawRow(line.start(), _split(line[0], self.delimiter))

    @override
    def backwards(self, position: int) -> Iterator[RawRow]:
        while position:
            start = _line_start(self.text, position)
            yield RawRow(start, _split(self.text[start:position], self.delimiter))
            position = start

    @override
    def after_gaps(self, position: int) -> Iterator[RawRow]:
        for gap in re.compile(rf'{self._newline}[\s,;|"]*{self._newline}').finditer(self.text, position):
            if line := _LINE.match(self.text, gap.end()):
                yield RawRow(gap.start() + 1, _split(line[0], self.delimiter))

    @override
    def has_open_quote(self, start: int, end: int) -> bool:
        return self.text.count('"', start, end) % 2 == 1


def _line_start(text: str, end: int) -> int:
    """Return where the line that stops at `end` begins."""
    stop = end - (2 if text.endswith("\r\n", 0, end) else 1)
    start = text.rfind("\n", 0, stop) + 1
    return max(start, text.rfind("\r", start, stop) + 1)


def _single_spaced(text: str) -> str:
    """Leave one space between cells, and none at the ends of lines."""
    inside = pc.replace_substring_regex(pa.scalar(text, pa.large_string()), "  +", " ").as_py()
    return inside.replace("\n ", "\n").replace("\r ", "\r").replace(" \n", "\n").replace(" \r", "\r").strip(" ")


def _split(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_delimiter(lines: list[str], is_header: IsHeader) -> tuple[str, int | None]:
    """Return the delimiter, and the index of the first line that it splits into a header, if there is one."""
    for index, line in enumerate(lines):
        for delimiter in DELIMITERS:
            if delimiter in line and is_header(_split(line, delimiter)):
                return delimiter, index
    # The true delimiter is on the most lines. In a tie, commas are the likeliest to be inside the cells.
    delimiter = max(reversed(DELIMITERS), key=lambda mark: sum(mark in line for line in lines))
    if 2 * sum(delimiter in line for line in lines) <= sum(bool(line.strip()) for line in lines):
        for index, line in enumerate(lines):
            if is_header(_split(line, " ")) or line.lower().split()[:1] == ["year"]:
                return " ", index
    return delimiter, None


def _parse_body(
    name: str, body: str, header: list[str], delimiter: str, first_line: int
) -> tuple[list[pa.Array], np.ndarray]:
    """Return the columns under the header, and each row's number in the file."""
    blank = []
    ragged = []

    def skip_row(row: pyarrow.csv.InvalidRow) -> str:
        if count_filled(row.text.split(delimiter)):
            ragged.append(row)
        blank.append(row.number - 1)
        return "skip"

    if delimiter == " ":
        body = _single_spaced(body)
    has_quotes = '"' in body
    if has_quotes:
        body = body.replace(f'{delimiter} "', f'{delimiter}"')
    names = [str(column) for column in range(len(header))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode() or b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=skip_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if ragged:
        raise InputError(
            f"{name}, row {ragged[0].number + first_line - 1}: {ragged[0].actual_columns} cells, but the header "
            f"has {len(header)}: {ragged[0].text[:60]!r}. Mend or remove the row, or mend the header."
        )
    lines = np.delete(np.arange(table.num_rows + len(blank)), blank) + first_line
    columns = [column.combine_chunks() for column in table.columns]
    if has_quotes:
        _refuse_open_quote(name, columns, lines, delimiter)
    return columns, lines


def _refuse_open_quote(name: str, columns: list[pa.Array], lines: np.ndarray, delimiter: str) -> None:
    """Refuse a cell that holds a whole row. A cell may hold several lines, but that comes from a quote left open."""
    whole_row = rf"[\r\n]([^\r\n]*[{delimiter}]){{{min(max(len(columns) - 1, 1), 100)}}}"
    for cells in columns:
        if (row := pc.index(pc.match_substring_regex(cells, whole_row), True).as_py()) >= 0:
            raise InputError(f"{name}, row {lines[row]}: a quote is never closed, and swallows later rows. Close it.")
