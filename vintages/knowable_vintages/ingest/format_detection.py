"""Guess a file's format from its name and header, for `knowable init`. A trial read may correct the guess."""

from collections.abc import Sequence
from pathlib import Path

from knowable_vintages.connectors.local import read_file
from knowable_vintages.files.cells.headings import SHORT_VINTAGE
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.rows import is_row_of_dates
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File, unpack
from knowable_vintages.files.workbook import is_workbook, read_sheets, sheet_tables
from knowable_vintages.readers.column_roles import REPORTED, USUAL_NAMES, is_reported
from knowable_vintages.readers.formats import alfred
from knowable_vintages.readers.formats.snapshots import dates_in_name


def _is_header(row: Sequence[str]) -> bool:
    has_known_name = header_with([*USUAL_NAMES["period"], "sasdate", "kind", REPORTED[0]])
    # A row of dates after any other word, such as `Series Start`, only describes the columns.
    has_plain_corner = any(fold(cell) in ("", *USUAL_NAMES["period"], *USUAL_NAMES["released"]) for cell in row[:1])
    return has_known_name(row) or (has_plain_corner and len(set(row[1:]) - {""}) > 1 and is_row_of_dates(row))


def open_first_table(path: Path, options: ParseOptions) -> Table:
    """Return the table in a file, or in the first file of an archive. Of a workbook's tables it is the last."""
    return _open(_first_file(path), options)


def _first_file(path: Path) -> File:
    return next(unpack(File(path.name, read_file(path))))


def _open(file: File, options: ParseOptions) -> Table:
    if is_workbook(file):
        return sheet_tables(file, read_sheets(file, None), options, _is_header)[-1]
    return open_table(File(file.name, file.data.removeprefix(b"\xef\xbb\xbf")), options, _is_header)


def detect_format(path: Path, has_dated_siblings: bool) -> str:
    """Return the name of the format that a file most likely has."""
    file = _first_file(path)
    # Latin-1 reads any bytes, and the names looked for are ASCII.
    table = _open(file, ParseOptions(encoding="latin-1", table=1))
    header = table.header
    names = {fold(name) for name in header}
    vintages = [name for name in header[1:] if name]
    if "sasdate" in names:
        return "fred-md"
    if {"output_type", "output_type_id"} <= names:
        return "hubverse"
    if {"year", "quarter"} <= names and any(f"{name[:-1]}4" in names for name in names if name.endswith("3")):
        return "spf"
    if {"kind", "announced"} <= names:
        return "chronology"
    if "realtime_start_date" in names or (vintages and all(map(alfred.VINTAGE_COLUMN.fullmatch, vintages))):
        return "alfred"
    if is_row_of_dates(header) and table.holds_dates(0) and fold(header[0]) not in USUAL_NAMES["released"]:
        return "triangle"
    if not is_row_of_dates(header) and vintages and all(map(SHORT_VINTAGE.fullmatch, vintages)):
        return "rtdsm"
    if names & set(USUAL_NAMES["released"]) or is_reported(table):
        return "releases"
    is_one_of_many = has_dated_siblings or file.name != path.name
    return "snapshots" if is_one_of_many and dates_in_name(file.name) else "table"
