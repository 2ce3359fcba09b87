"""Text with commas, semicolons, tabs, bars or runs of spaces between the cells."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from knowable_vintages.errors import InputError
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
    width,
)
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File

DELIMITERS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n)|[^\r\n]+")


class _Block(NamedTuple):
    """`top` has the header, last, and the rows above it."""

    top: list[list[str]]
    header_line: int
    delimiter: str
    body: str


def read_delimited(file: File, spelling: ParseOptions, is_header: IsHeader) -> Table:
    try:
        text = file.data.decode(spelling.encoding)
    except (UnicodeError, LookupError):
        raise InputError(
            f"{file.name} is not {spelling.encoding.removesuffix('-sig').upper()} text. Name its encoding on "
            "the source, such as `encoding: cp1252` or `encoding: utf-16`, or save it as UTF-8.",
            asks={"encoding": "cp1252"},
        ) from None
    head = _head(text)
    if not "".join(head).strip():
        raise InputError(f"{file.name} is empty. Fetch or save it again.")
    if "".join(head).lstrip().lower().startswith(("<!doctype", "<html", "<?xml", "<head", "<body")):
        raise InputError(f"{file.name} is a web page, not a table. Check its address and fetch it again.")
    try:
        blocks = list(_blocks(text, is_header, spelling.may_have_notes or spelling.table is not None))
        top, line, delimiter, body = blocks[chosen_table(file.name, [b.header_line for b in blocks], spelling.table)]
        header = headings(top)
        columns, lines = _parse(
            file.name, _single_spaced(body) if delimiter == " " else body, header, delimiter, line + 1
        )
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{file.name} is not a readable table ({str(error)[:100]}). Save it again.") from None
    return Table(file.name, header, columns, lines, spelling, delimiter == ";", dates_above=dates_above(top))


def _head(text: str) -> list[str]:
    return [line[0] for line in islice(_LINE.finditer(text), ROWS_SEARCHED)]


def _blocks(text: str, is_header: IsHeader, may_have_more: bool) -> Iterator[_Block]:
    lines_before = 0
    while True:
        head = _head(text)
        line, delimiter = _find_header(head, is_header)
        start = sum(map(len, head[: line + 1]))
        end = _end_of_data(text, start, delimiter, is_header) if may_have_more else len(text)
        top = [_split(above, delimiter) for above in head[: line + 1]]
        yield _Block(top, lines_before + line + 1, delimiter, text[start:end])
        if _first_data(text, end, delimiter) is None:
            return
        lines_before += text.count(_newline(text), 0, end)
        text = text[end:]


def _newline(text: str) -> str:
    return "\n" if "\n" in text else "\r"


def _first_data(text: str, start: int, delimiter: str) -> int | None:
    return next((line.start() for line in _LINE.finditer(text, start) if is_data(_split(line[0], delimiter))), None)


def _end_of_data(text: str, start: int, delimiter: str, is_header: IsHeader) -> int:
    """A file may be huge, so only the lines after an empty one and the last are looked at."""
    first = _first_data(text, start, delimiter)
    end = len(text)
    newline = _newline(text)
    if first is None:
        return end
    for gap in re.compile(rf'{newline}[\s,;|"]*{newline}').finditer(text, first):
        line = _LINE.match(text, gap.end())
        is_after_data = line and follows_table(_split(line[0], delimiter), is_header)
        if is_after_data and text.count('"', first, gap.start()) % 2 == 0:  # or else it is inside a cell
            end = gap.start() + 1
            break
    whole = end
    while is_note(_split(text[(last := _last_line(text, end)) : end], delimiter)):
        end = last
    return whole if text.count('"', end, whole) % 2 else end


def _last_line(text: str, end: int) -> int:
    """Where the line that stops here begins."""
    stop = end - (2 if text.endswith("\r\n", 0, end) else 1)
    start = text.rfind("\n", 0, stop) + 1
    return max(start, text.rfind("\r", start, stop) + 1)


def _single_spaced(text: str) -> str:
    inside = pc.replace_substring_regex(pa.scalar(text, pa.large_string()), "  +", " ").as_py()
    return inside.replace("\n ", "\n").replace("\r ", "\r").replace(" \n", "\n").replace(" \r", "\r").strip(" ")


def _split(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(head: list[str], is_header: IsHeader) -> tuple[int, str]:
    def found(number: int, delimiter: str) -> tuple[int, str]:
        return header_at([_split(line, delimiter) for line in head], number, is_header), delimiter

    for number, line in enumerate(head):
        for delimiter in DELIMITERS:
            if delimiter in line and is_header(_split(line, delimiter)):
                return found(number, delimiter)
    # The true delimiter is on the most lines. In a tie, commas are the likeliest to be inside the cells.
    delimiter = max(reversed(DELIMITERS), key=lambda mark: sum(mark in line for line in head))
    if 2 * sum(delimiter in line for line in head) <= sum(bool(line.strip()) for line in head):
        for number, line in enumerate(head):
            if is_header(_split(line, " ")) or line.lower().split()[:1] == ["year"]:
                return found(number, " ")
    return widest([_split(line, delimiter) for line in head]), delimiter


def _parse(
    name: str, body: str, header: list[str], delimiter: str, first_line: int
) -> tuple[list[pa.Array], np.ndarray]:
    blank = []
    ragged = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if width(row.text.split(delimiter)):
            ragged.append(row)
        blank.append(row.number - 1)
        return "skip"

    has_quotes = '"' in body
    body = body.replace(f'{delimiter} "', f'{delimiter}"') if has_quotes else body or "\n"
    names = [str(place) for place in range(len(header))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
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
    # A cell may hold several lines, but one that holds a whole row comes from a quote left open.
    whole_row = rf"[\r\n]([^\r\n]*[{delimiter}]){{{min(max(len(header) - 1, 1), 100)}}}"
    for cells in columns if has_quotes else ():
        if (row := pc.index(pc.match_substring_regex(cells, whole_row), True).as_py()) >= 0:
            raise InputError(f"{name}, row {lines[row]}: a quote is never closed, and swallows later rows. Close it.")
    return columns, lines
