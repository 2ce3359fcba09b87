"""Print tables as text, csv or JSON. Users' text stays text, in a terminal and in a spreadsheet."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TextIO

from knowable_vintages.progress import printable, tell

if TYPE_CHECKING:  # help loads this module, and pandas would slow it
    import numpy as np
    import pandas as pd
    import pyarrow as pa

_ROWS_AT_ONCE = 500_000
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
SCREEN_LINES = 50
# Text that a spreadsheet would run as a formula.
_FORMULA = re.compile(r"[\t\r]|\s*([=@]|[+-](?![\d.]*$))")


def plain_values(column: pd.Series) -> list[object]:
    """Return a column as plain Python values, with None for whatever is missing and dates as ISO days."""
    import numpy as np

    if column.dtype.kind == "M":
        column = column.dt.strftime("%Y-%m-%d")
    elif column.dtype.kind == "f":
        column = column + 0.0  # -0.0 becomes 0.0
    values = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype == object:
        return [value.item() if isinstance(value, np.generic) else value for value in values]
    return values


def records(table: pd.DataFrame) -> list[dict[str, object]]:
    """Return the rows of a table as dictionaries that JSON can hold."""
    columns = [plain_values(column) for _, column in table.items()]
    return [dict(zip(map(str, table.columns), row, strict=True)) for row in zip(*columns, strict=True)]


def print_json(value: object) -> None:
    """Print a value as JSON. Whatever JSON cannot hold is written as text."""
    print(json.dumps(value, indent=1, default=str))


def _format_distinct(column: pd.Series, write: Callable[[object], str]) -> tuple[np.ndarray, list[str]]:
    """Write each distinct value of a column once. Return each cell's index among those texts, and the texts."""
    import pandas as pd

    if column.dtype == object:  # its values may be lists, or equal and yet written differently, as 1 and True are
        column = pd.Series(map(write, plain_values(column)), dtype="str")
        write = str
    places, distinct = pd.factorize(column, use_na_sentinel=False)
    return places, list(map(write, plain_values(pd.Series(distinct))))


def _csv_cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, bool):
        return str(value).lower()
    text = "" if value is None else str(value)
    if isinstance(value, str) and _FORMULA.match(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _join_cells(columns: Iterable[tuple[np.ndarray, list[str]]], separator: str) -> pa.Array:
    """Join columns, each given as `_format_distinct` returns it, into a line for each row."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = [pa.array(texts, pa.large_string()).take(places) for places, texts in columns]
    return pc.binary_join_element_wise(*cells, pa.scalar(separator, pa.large_string())) if cells else pa.array([])


def write_csv(table: pd.DataFrame, stream: TextIO) -> None:
    """Write a table as csv, with an apostrophe before any text that starts like a formula."""
    stream.write(",".join(map(_csv_cell, table.columns)) + "\n")
    for first in range(0, len(table), _ROWS_AT_ONCE):
        columns = table.iloc[first : first + _ROWS_AT_ONCE].items()
        lines = _join_cells((_format_distinct(column, _csv_cell) for _, column in columns), ",")
        stream.write("\n".join(line or '""' for line in lines.to_pylist()) + "\n")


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
    header = []
    columns = []
    for name, column in table.items():
        places, texts = _format_distinct(column, lambda value: _text_cell(value, absent))
        texts.append(_text_cell(str(name), absent))
        width = max(map(len, texts))
        pad = str.rjust if column.dtype.kind in "iuf" else str.ljust
        texts = [pad(text, width) for text in texts]
        header.append(texts[-1])
        columns.append((places, texts))
    lines = ["  ".join(header), *_join_cells(columns, "  ").to_pylist()] if columns else []
    return [line.rstrip() for line in lines]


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
