"""Read the days and the entities of a user's own rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.readers.column_roles import USUAL_NAMES

_USUAL_DAYS = ("day", "as_of", "date", "time", "timestamp")


def row_days(rows: pd.DataFrame, heading: str | None, timezone: str) -> np.ndarray:
    """Return the last day that each row may see. If any row has a time of day, that is the day before."""
    if isinstance(rows.index, pd.DatetimeIndex) and heading in (None, rows.index.name):
        rows = rows.assign(**{str(rows.index.name or "index"): rows.index})
    dated = [name for name in rows if is_datetime64_any_dtype(rows[name]) or rows[name].dtype == "period[D]"]
    likely = [name for name in _USUAL_DAYS if name in rows] or dated
    if heading is None and (len(likely) != 1 or len(dated) > 1):
        raise InputError(f"Name the column of the rows' days with `day=`. {suggest('', map(str, rows.columns))}")
    heading = heading or str(likely[0])
    _check_columns(rows, [heading])
    cells = rows[heading]
    moments = cells.dt.to_timestamp() if cells.dtype == "period[D]" else _parse_moments(cells)
    for row in np.flatnonzero(moments.isna() | is_numeric_dtype(cells))[:1]:
        raise InputError(f"Row {rows.index[row]} has {cells.iloc[row]!r} under {heading!r}. Give a day, as 2024-03-09.")
    if moments.dt.tz:
        moments = moments.dt.tz_convert(timezone).dt.tz_localize(None)
    days = moments.to_numpy("M8[D]")
    return days.astype("int64") - int((days != moments.to_numpy()).any())


def _parse_moments(cells: pd.Series) -> pd.Series:
    """Parse ISO days and times. Either all have a zone, or none has."""
    if is_datetime64_any_dtype(cells):
        return cells
    has_zone = cells.astype(str).str.contains(r":\d\d.*(?:Z|[+-]\d\d:?\d\d)$")
    if has_zone.nunique() > 1:
        raise InputError(f"Some days under {cells.name!r} have a time zone, and some have none. Write them alike.")
    return pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=bool(has_zone.any()))


def row_entities(rows: pd.DataFrame, given: str | list[str] | None, study: StudyFile) -> "pd.Categorical[str] | None":
    """Return each row's entity: from the columns given, or `entity`, or those that a source has. There may be none."""
    if given is None:
        named = [list(source.entity_headings) for source in study.sources.values() if source.entity_heading]
        usual = [["entity"], *named, *([name] for name in USUAL_NAMES["entity"])]
        given = next((names for names in usual if set(names) <= set(rows.columns)), None)
    if not given:
        return None
    headings = [given] if isinstance(given, str) else given
    _check_columns(rows, headings)
    if len(headings) == 1:
        codes, distinct = rows[headings[0]].factorize()
        parts = pd.DataFrame({"only": distinct})
    else:
        codes = rows.groupby(headings, dropna=False, sort=False, observed=True).ngroup().to_numpy()
        parts = rows[headings].drop_duplicates()
    texts = parts.convert_dtypes().astype("string").fillna("").to_numpy()
    names = pd.Categorical(["/".join(filter(None, map(str.strip, row))) for row in texts])
    return names.take(codes, allow_fill=True)


def _check_columns(rows: pd.DataFrame, headings: Iterable[str]) -> None:
    for heading in headings:
        if heading not in rows:
            raise InputError(f"The rows have no column {heading!r}. {suggest(heading, map(str, rows.columns))}")
