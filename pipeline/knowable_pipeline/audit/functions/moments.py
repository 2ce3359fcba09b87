"""Times as users write them, and as moments: whole microseconds since 1970, which compare across types and zones."""

import re
from datetime import date, tzinfo
from typing import TypeAlias

import numpy as np
import pandas as pd

DAY = 86_400_000_000
NEVER = np.iinfo("int64").min
Times: TypeAlias = pd.DatetimeIndex | pd.PeriodIndex


def holds_times(column: pd.Series) -> bool:
    first = next(iter(column.dropna().head(1)), None)
    if isinstance(first, str):
        return bool(re.match(r"\d{4}-?Q[1-4]$|[12]\d{3}-[01]\d($|-[0-3]\d)", first))
    return isinstance(first, date | pd.Period)


def read_times(column: pd.Series) -> Times:
    """Text such as `2020-03` or `2020Q1` is a period. Raises ValueError unless every value is a time."""
    codes, distinct = pd.factorize(column)
    if (codes < 0).any():
        raise ValueError("some are missing")
    if isinstance(distinct, Times):
        return distinct[codes]
    values = list(distinct)
    if not all(isinstance(value, str | date | pd.Period) for value in values):
        raise ValueError(f"it holds {values[0]!r}")
    if values and all(
        isinstance(value, pd.Period) or re.fullmatch(r"\d{4}(-\d\d|-?Q\d)", str(value)) for value in values
    ):
        return pd.PeriodIndex([pd.Period(value) for value in values])[codes]
    # Summer time gives one column several offsets.
    offsets = {pd.Timestamp(value).utcoffset() for value in values}
    return pd.to_datetime(values, format="ISO8601", utc=len(offsets) > 1)[codes]


def starts(times: Times) -> pd.DatetimeIndex:
    return times.start_time if isinstance(times, pd.PeriodIndex) else times


def ends(times: Times) -> pd.DatetimeIndex:
    return times.end_time if isinstance(times, pd.PeriodIndex) else times


def moments(times: pd.DatetimeIndex, zone: tzinfo | None) -> np.ndarray:
    """Times without a zone are in the one given. Where none is given, every time is read off its own clock."""
    if zone is None:
        times = times.tz_localize(None)
    elif times.tz is None:
        times = times.tz_localize(zone, ambiguous=np.zeros(len(times), bool), nonexistent="shift_forward")
    return times.as_unit("us").asi8
