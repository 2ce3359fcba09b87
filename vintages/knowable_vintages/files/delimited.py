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

from knowable_vintages.errors import InputError, Offer
from knowable_vintages.files.column_names import name_columns
from knowable_vintages.files.header import ROWS_SEARCHED, IsHeader, find_run
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.rows import count_filled, is_comment
from knowable_vintages.files.table import Table
from knowable_vintages.files.table_finder import RawRow, RawRows, count_comments, find_table
from knowable_vintages.files.unpack import File

DELIMITERS = ",;\t|"
_BLOCK_BYTES = 2**24
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n)|[^\r\n]+")
# A line, with any that a quoted cell runs on into.
_ROW = re.compile(r'(?!\Z)(?:[^\r\n"]++|(?<![^,;\t|\r\n])"(?:[^"]|""){0,2000}+"(?![^,;\t|\r\n])|")*+(?:\r\n?|\n|\Z)')


def read_delimited(file: File, options: ParseOptions, is_header: IsHeader) -> Table:
    """Return the table in a text file, with every cell as text."""
    try:
        text = file.data.decode(options.encoding)
    except (UnicodeError, LookupError):
        raise InputError(
            f"{file.name} is not {options.encoding.removesuffix('-sig').upper()} text. Save it as UTF-8.",
            offers=[Offer({"encoding": name}, "To read it as it is") for name in ("cp1252", "utf-16", "latin-1")],
        ) from None
    beginning = text[:1000].strip().lower()
    if not beginning and not text.strip():
        raise InputError(f"{file.name} is empty. Fetch or save it again.")
    if beginning.startswith(("<!doctype", "<html", "<?xml", "<head", "<body")):
        raise InputError(f"{file.name} is a web page, not a table. Check its address and fetch it again.")
    if beginning.startswith("version https://git-lfs."):
        raise InputError(
            f"{file.name} is a Git LFS pointer, and not the file itself. Fetch it with `git lfs pull` in a clone, and "
            "name it in `path`. For its history, save each version under a name with its date."
        )
    try:
        found = find_table(file.name, _TextRows(text, is_header), options, is_header)
        rows = found.rows
        names = name_columns(rows.head, found.headings)
        body = rows.text[rows.position_below(found.headings.end - 1) : found.end]
        first_line = rows.rows_before + found.headings.end + 1
        columns, lines = _parse_body(file.name, body, names.header, rows.delimiter, first_line)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{file.name} is not a readable table ({str(error)[:100]}). Save it again.") from None
    has_semicolons = rows.delimiter == ";"
    return Table(
        file.name, columns=columns, lines=lines, options=options, has_semicolons=has_semicolons, **names._asdict()
    )


class _TextRows(RawRows):
    """The lines of a text. Each table in it may have a delimiter of its own."""

    def __init__(self, text: str, is_header: IsHeader, rows_before: int = 0) -> None:
        self.text = text
        self.end = len(text)
        self._is_header = is_header
        self._newline = "\n" if "\n" in text else "\r"
        self._rows_before_text = rows_before
        comments = count_comments([line[0].strip(f'"\r\n{DELIMITERS}')] for line in _ROW.finditer(text))
        self.rows_before = rows_before + comments
        lines = list(islice(_ROW.finditer(text), comments, comments + ROWS_SEARCHED))
        self._line_ends = [line.end() for line in lines]
        self.delimiter = _find_delimiter([line[0] for line in lines], is_header)
        self.head = [_split(line[0], self.delimiter) for line in lines]

    @override
    def rest(self, position: int) -> Self:
        rows_before = self._rows_before_text + self.text.count(self._newline, 0, position)
        return type(self)(self.text[position:], self._is_header, rows_before)

    @override
    def position_below(self, index: int) -> int:
        return self._line_ends[index]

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


def _find_delimiter(lines: list[str], is_header: IsHeader) -> str:
    """Return the delimiter that makes a line a header, or else the one that is on most lines."""
    for line in sorted(lines, key=lambda line: is_comment([line])):
        for delimiter in DELIMITERS:
            if delimiter in line and is_header(_split(line, delimiter)):
                return delimiter
    # In a tie, commas are the likeliest to be inside the cells.
    delimiter = max(reversed(DELIMITERS), key=lambda mark: sum(mark in line for line in lines))
    if 2 * sum(delimiter in line for line in lines) > sum(bool(line.strip()) for line in lines):
        return delimiter
    if find_run([_split(line, delimiter) for line in lines], None):
        return delimiter
    spaced = [_split(line, " ") for line in lines]
    return " " if any(map(is_header, spaced)) or find_run(spaced, None) else delimiter


def _parse_body(
    name: str, body: str, header: list[str], delimiter: str, first_line: int
) -> tuple[list[pa.Array], np.ndarray]:
    """Return the columns under the header, and each row's number in the file."""
    if delimiter == " ":
        body = _single_spaced(body)
    has_quotes = '"' in body
    if has_quotes:
        body = body.replace(f'{delimiter} "', f'{delimiter}"')
    data = body.encode() or b"\n"
    table, skipped = _parse_csv(data, len(header), delimiter, has_quotes, use_threads=len(data) > _BLOCK_BYTES)
    blank = [row.number - 1 for row in skipped]
    ragged = [row for row in skipped if count_filled(row.text.split(delimiter))]
    if ragged:
        raise InputError(
            f"{name}, row {ragged[0].number + first_line - 1}: {ragged[0].actual_columns} cells, but the header "
            f"has {len(header)}: {ragged[0].text[:60]!r}. Mend or remove the row, or mend the header."
        )
    lines = np.delete(np.arange(first_line, first_line + table.num_rows + len(blank)), blank)
    columns = [column.combine_chunks() for column in table.columns]
    if has_quotes:
        _refuse_open_quote(name, columns, lines, delimiter)
    return columns, lines


def _parse_csv(
    data: bytes, width: int, delimiter: str, has_quotes: bool, use_threads: bool
) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    """Return the rows that have this many cells, as text, and the others."""
    skipped = []

    def skip_row(row: pyarrow.csv.InvalidRow) -> str:
        skipped.append(row)
        return "skip"

    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=use_threads, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=None if use_threads else skip_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not use_threads:
            raise
        return _parse_csv(data, width, delimiter, has_quotes, use_threads=False)  # only then are the rows numbered
    return table, skipped


def _refuse_open_quote(name: str, columns: list[pa.Array], lines: np.ndarray, delimiter: str) -> None:
    """Refuse a cell that holds a whole row. A cell may hold several lines, but that comes from a quote left open."""
    whole_row = rf"[\r\n]([^\r\n]*[{delimiter}]){{{min(max(len(columns) - 1, 1), 100)}}}"
    for cells in columns:
        if (row := pc.index(pc.match_substring_regex(cells, whole_row), True).as_py()) >= 0:
            raise InputError(f"{name}, row {lines[row]}: a quote is never closed, and swallows later rows. Close it.")
