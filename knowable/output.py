"""Tables as text, csv or JSON. Users' text stays text, in a terminal and in a spreadsheet."""

import csv
import json
import re
import sys
from collections.abc import Mapping
from typing import Any, TextIO

import pandas as pd

from knowable_vintages.progress import printable, tell

_FORMULA = re.compile(r"[\t\r]|\s*([=@]|[+-](?![\d.]*$))")


def _columns(table: pd.DataFrame) -> list[list[Any]]:
    """Plain Python values, with None for whatever is missing and dates as ISO days."""
    plain = (c.dt.strftime("%Y-%m-%d") if pd.api.types.is_datetime64_any_dtype(c) else c for _, c in table.items())
    return [column.astype(object).where(column.notna(), None).tolist() for column in plain]


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [dict(zip(map(str, table.columns), row, strict=True)) for row in zip(*_columns(table), strict=True)]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, default=str))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(table: pd.DataFrame, stream: TextIO) -> None:
    rows = [list(table.columns), *zip(*_columns(table), strict=True)]
    csv.writer(stream, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)


def _text_cell(value: Any, absent: str) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() or abs(value) >= 1e6 else f"{value:.6g}"
    return (
        absent
        if value is None
        else printable(str(value).lower() if isinstance(value, bool) else str(value)).replace("\n", " ")
    )


def print_table(table: pd.DataFrame, format: str = "table", absent: str = "") -> None:
    if format == "json":
        print_json(records(table))
    elif format == "csv":
        write_csv(table, sys.stdout)
    else:
        padded = []
        for (name, kind), values in zip(table.dtypes.items(), _columns(table), strict=True):
            cells = [_text_cell(value, absent) for value in (str(name), *values)]
            width = max(map(len, cells))
            is_number = kind.kind in "iuf"
            padded.append([cell.rjust(width) if is_number else cell.ljust(width) for cell in cells])
        print("\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True)))


def say(text: str, format: str) -> None:
    """Words go with a table for people, and out of the way of one for programs."""
    if format == "table":
        print(printable(text))
    else:
        tell(text)


def print_sections(sections: Mapping[str, pd.DataFrame], format: str) -> None:
    """Several tables under headings. As csv, only the first fits."""
    for place, (heading, table) in enumerate(sections.items()):
        if format == "table" or place == 0:
            say(f"{heading}" if place == 0 else f"\n{heading}", format)
            print_table(table, format)
