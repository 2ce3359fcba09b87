"""Read the file that is given to `knowable diagnose` into a DataFrame of numbers, text and times."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics.data.times import TIME_OF_DAY
from knowable_vintages.connectors.local import read_file
from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.dates import looks_like_date
from knowable_vintages.files.cells.numbers import NO_VALUE
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File, unpack
from knowable_vintages.readers.formats.fred_md import fred_md_months

# A column with at least this share of numbers is numeric, and a word in it is a mistake.
MIN_NUMERIC_SHARE = 0.9
_NUMBER = "[-+\N{MINUS SIGN}]?[.,]?[0-9][0-9.,' \xa0\u202f]*([eE][-+]?[0-9]+)?"
# Text such as 007 or 1.2.2020, which only looks like a number.
_CODE = r"0[0-9]+|[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{4}"
# The command's option for each key of a source that a reader may ask for.
_COMMAND_OPTIONS = {
    "encoding": "--encoding",
    "decimal": "--decimal",
    "date_format": "--date-format",
    "sheet": "--sheet",
}

# The names of the target, time and entity columns.
RoleNames = tuple[str | None, str | None, str | None]


def read_frame(
    path: Path, options: ParseOptions, target: str | None, time: str | None, entity: str | None = None
) -> tuple[pd.DataFrame, RoleNames]:
    """Return a file's table, and its target, time and entity columns as its header spells them."""
    if not path.is_file():
        raise InputError(f"There is no file or study {path}.")
    try:
        return _read_frame(path, options, target, time, entity)
    except InputError as error:
        # The readers' advice is for a study file, and there is none here.
        advice = [
            f"With `knowable diagnose`, give `{key}` as `{option}`."
            for key, option in _COMMAND_OPTIONS.items()
            if key in error.asks
        ]
        raise InputError(" ".join([error.problem, *advice]), asks=error.asks) from None


def _read_frame(
    path: Path, options: ParseOptions, target: str | None, time: str | None, entity: str | None
) -> tuple[pd.DataFrame, RoleNames]:
    file, *others = unpack(File(str(path), read_file(path)))
    if others:
        raise InputError(f"{path} holds several tables. Unpack it, and name one.")
    options = replace(options, has_dated_rows=False)
    table = open_table(file, options, header_with(filter(None, (target, time, entity, "sasdate"))))
    if table.find("sasdate") == 0:
        table, _ = fred_md_months(table)
        time = time or "sasdate"
    names = [name or f"column {position + 1}" for position, name in enumerate(table.header)]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns with one name. Rename one.")
    target, time, entity = (names[table.need(name)] if name else name for name in (target, time, entity))
    columns = {
        name: _read_column(table, position, options, is_time=name == time)
        for position, name in enumerate(names)
        if name != entity
    }
    if entity:
        # A name is text, even if it is 007, or Namibia's NA.
        text = table.text(names.index(entity)).to_pandas()
        columns[entity] = text.where(text != "")
    return pd.DataFrame(columns), (target, time, entity)


def _read_column(table: Table, position: int, options: ParseOptions, is_time: bool) -> np.ndarray | pd.Series:
    """Read a column as times, numbers or text, by what most of its cells look like."""
    text = table.text(position).to_pandas()
    is_present = ~text.isin(NO_VALUE)
    present = text[is_present]
    is_numeric = present.empty or (
        present.str.fullmatch(_NUMBER).mean() >= MIN_NUMERIC_SHARE and not present.str.fullmatch(_CODE).any()
    )
    if is_time:
        first_cells = present.head(100)
        format_applies = options.date_format is not None and not is_numeric
        if format_applies or sum(map(looks_like_date, first_cells)) > len(first_cells) / 2:
            dated = table.keep(is_present.to_numpy())
            return _read_times(dated, position, present, options.date_format or "").reindex(text.index)
    return table.numbers([position])[0] if is_numeric else present.reindex(text.index)


def _read_times(table: Table, position: int, text: pd.Series, date_format: str) -> pd.Series:
    """Read a column of dates, keeping any time of day, which orders the rows within a day."""
    # This checks every cell, but keeps only the day.
    (dates,) = table.dates(position)
    if re.search("%[HI]", date_format):
        times = pd.to_datetime(text, format=date_format, errors="coerce", utc="%z" in date_format)
        # A cell that the stated format does not fit is in a standard one.
        return times.astype(str).where(times.notna(), text)
    if text.str.contains(TIME_OF_DAY).any():
        return text
    return pd.Series(dates.days.astype("M8[D]").astype("M8[s]"), text.index)
