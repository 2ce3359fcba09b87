"""Print tables as text, csv or JSON. Users' text stays text, in a terminal and in a spreadsheet."""

from __future__ import annotations

import csv
import json
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, TextIO

from knowable_vintages.progress import printable, tell

if TYPE_CHECKING:  # help loads this module, and pandas would slow it
    import pandas as pd

SCREEN_LINES = 50
# Text that a spreadsheet would run as a formula.
_FORMULA = re.compile(r"[\t\r]|\s*([=@]|[+-](?![\d.]*$))")


def _plain_columns(table: pd.DataFrame) -> list[list[object]]:
    """Return each column as plain Python values, with None for whatever is missing and dates as ISO days."""
    columns = []
    for _, column in table.items():
        if column.dtype.kind == "M":
            column = column.dt.strftime("%Y-%m-%d")
        columns.append(column.astype(object).where(column.notna(), None).tolist())
    return columns


def records(table: pd.DataFrame) -> list[dict[str, object]]:
    """Return the rows of a table as dictionaries that JSON can hold."""
    return [dict(zip(map(str, table.columns), row, strict=True)) for row in zip(*_plain_columns(table), strict=True)]


def print_json(value: object) -> None:
    """Print a value as JSON. Whatever JSON cannot hold is written as text."""
    print(json.dumps(value, indent=1, default=str))


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(table: pd.DataFrame, stream: TextIO) -> None:
    """Write a table as csv, with an apostrophe before any text that starts like a formula."""
    rows = [list(table.columns), *zip(*_plain_columns(table), strict=True)]
    csv.writer(stream, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)


def _text_cell(value: object, absent: str) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() or abs(value) >= 1e6 else f"{value:.6g}"
    if value is None:
        return absent
    if isinstance(value, bool):
        return str(value).lower()
    return printable(str(value)).replace("\n", " ")


def table_lines(table: pd.DataFrame, absent: str = "") -> list[str]:
    """Lay a table out in columns, with numbers to the right and text to the left."""
    padded = []
    for (name, dtype), values in zip(table.dtypes.items(), _plain_columns(table), strict=True):
        cells = [_text_cell(value, absent) for value in (str(name), *values)]
        width = max(map(len, cells))
        is_number = dtype.kind in "iuf"
        padded.append([cell.rjust(width) if is_number else cell.ljust(width) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def count_lines(sections: list[list[str]]) -> int:
    """Count the lines that sections take, with a blank one between them."""
    return sum(len(lines) + 1 for lines in sections) - 1


def fit_to_screen(sections: list[list[str]], room: int = SCREEN_LINES) -> list[list[str]]:
    """Cut the longest sections short until all fit on a screen. Each says how many lines it leaves out."""
    for most in range(room, 2, -1):
        cut = [
            lines if len(lines) <= most else [*lines[: most - 1], f"... and {len(lines) - most + 1:,} more"]
            for lines in sections
        ]
        if count_lines(cut) <= room:
            break
    return cut


def print_table(table: pd.DataFrame, format: str = "table", absent: str = "") -> None:
    """Print a table as `table`, `csv` or `json`. In the first, `absent` stands for a missing value."""
    if format == "json":
        print_json(records(table))
    elif format == "csv":
        write_csv(table, sys.stdout)
    else:
        print("\n".join(table_lines(table, absent)))


def say(text: str, format: str = "table") -> None:
    """Print words: on standard output beside a table for people, and on standard error beside csv or JSON."""
    if format == "table":
        print(printable(text))
    else:
        tell(text)


def print_sections(sections: Mapping[str, pd.DataFrame], format: str) -> None:
    """Print several tables under their headings. As csv or JSON, only the first is printed."""
    for position, (heading, table) in enumerate(sections.items()):
        if format == "table" or position == 0:
            say(heading if position == 0 else f"\n{heading}", format)
            print_table(table, format)
