"""Any table as a DataFrame of numbers and text, for `knowable diagnose`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from knowable_vintages.connectors.local import read_file
from knowable_vintages.errors import InputError
from knowable_vintages.files.dates import looks_like_date
from knowable_vintages.files.header import naming
from knowable_vintages.files.numbers import NO_VALUE
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File, unpack
from knowable_vintages.readers.formats.fred_md import fred_md_months

# A column with at least this share of numbers is one of numbers, and a word in it is a mistake.
MOSTLY = 0.9
_NUMBER = "[-+\N{MINUS SIGN}]?[.,]?[0-9][0-9.,' \xa0\u202f]*([eE][-+]?[0-9]+)?"
# Where a time of day begins, after a date.
TIME_OF_DAY = re.compile(r"[ Tt](?=\d\d?:\d\d)")


def read_frame(
    path: Path, spelling: ParseOptions, target: str | None, time: str | None, entity: str | None = None
) -> tuple[pd.DataFrame, tuple[str | None, str | None, str | None]]:
    """The table, and the names that its header gives to the target, time and entity columns."""
    if not path.is_file():
        raise InputError(f"There is no file or study {path}.")
    try:
        file, *others = unpack(File(str(path), read_file(path)))
        if others:
            raise InputError(f"{path} holds several tables. Unpack it, and name one.")
        table = open_table(file, spelling, naming(filter(None, (target, time, entity, "sasdate"))))
        if table.find("sasdate") == 0:
            table, _ = fred_md_months(table)
            time = time or "sasdate"
        names = [name or f"column {place + 1}" for place, name in enumerate(table.header)]
        if len(set(names)) < len(names):
            raise InputError(f"{path} has two columns with one name. Rename one.")
        target, time, entity = (name and names[table.need(name)] for name in (target, time, entity))
        columns = {name: _column(table, place, name == time) for place, name in enumerate(names) if name != entity}
        if entity:
            # A name is text, even if it is 007, or Namibia's NA.
            columns[entity] = table.text(names.index(entity)).to_pandas().replace("", None)
        return pd.DataFrame(columns), (target, time, entity)
    except InputError as error:
        # The readers word their mends for a study file.
        problem = error.problem.replace(" on the source", "")
        for key in error.asks.keys() & {"encoding", "decimal", "date_format", "sheet"}:
            problem = re.sub(f"`{key}:?", f"`--{key.replace('_', '-')}", problem)
        raise InputError(problem) from None


def _column(table: Table, place: int, is_time: bool) -> np.ndarray | pd.Series:
    text = table.text(place).to_pandas()
    present = text[~text.isin(NO_VALUE)]
    is_code = present.str.fullmatch(r"0\d+|\d\d?\.\d\d?\.\d{4}").any()
    are_numbers = present.empty or (present.str.fullmatch(_NUMBER).mean() >= MOSTLY and not is_code)
    if is_time:
        format_applies = table.spelling.date_format is not None and not are_numbers
        if format_applies or sum(map(looks_like_date, present[:100])) > len(present[:100]) / 2:
            dated = table.keep(text.index.isin(present.index))
            return _times(dated, place, present).reindex(text.index)
    return table.numbers([place])[0] if are_numbers else present.reindex(text.index)


def _times(table: Table, place: int, text: pd.Series) -> pd.Series:
    """The archive's reader checks every cell, but keeps only the day, and a time of day orders rows too."""
    (dates,) = table.dates(place)
    stated = table.spelling.date_format or ""
    if re.search("%[HI]", stated):
        times = pd.to_datetime(text, format=stated, errors="coerce", utc="%z" in stated)
        # A cell that the stated format does not fit is in a standard one.
        return times.astype(str).where(times.notna(), text)
    if text.str.contains(TIME_OF_DAY).any():
        return text
    return pd.Series(dates.days.astype("M8[D]").astype("M8[s]"), text.index)
