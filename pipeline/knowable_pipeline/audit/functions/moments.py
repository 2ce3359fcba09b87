"""Read times as users write them, and turn them into moments, which compare across types and zones.

A moment is a whole number of microseconds since 1970.
"""

import re
from datetime import date, tzinfo
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

MICROSECONDS_IN_DAY = 86_400_000_000
BEFORE_ALL = int(np.iinfo("int64").min)
Times: TypeAlias = pd.DatetimeIndex | pd.PeriodIndex


def holds_times(column: pd.Series) -> bool:
    """Tell, from its first value, whether a column holds dates, times or periods, or text that names them."""
    first = next(iter(column.dropna().head(1)), None)
    if isinstance(first, str):
        return bool(re.match(r"\d{4}-?Q[1-4]$|[12]\d{3}-[01]\d($|-[0-3]\d)", first))
    return isinstance(first, date | pd.Period)


def read_times(column: pd.Series | pd.Index) -> Times:
    """Read a column as times, or raise ValueError. Text such as `2020-03` or `2020Q1` is a period."""
    codes, distinct = pd.factorize(column)
    if (codes < 0).any():
        raise ValueError("some are missing")
    if isinstance(distinct, Times):
        return distinct[codes]
    values = list(distinct)
    if not all(isinstance(value, str | date | pd.Period) for value in values):
        raise ValueError(f"it holds {values[0]!r}")
    if values and all(map(_is_period, values)):
        return pd.PeriodIndex([pd.Period(value) for value in values])[codes]
    # Summer time gives one column several offsets.
    offsets = {pd.Timestamp(value).utcoffset() for value in values}
    try:
        return pd.to_datetime(values, format="ISO8601", utc=len(offsets) > 1)[codes]
    except pd.errors.OutOfBoundsDatetime:  # pandas 2 reads nanoseconds, which reach only from 1677 to 2262
        return pd.DatetimeIndex(values, dtype="M8[us]")[codes]


def _is_period(value: object) -> bool:
    return isinstance(value, pd.Period) or bool(re.fullmatch(r"\d{4}(-\d\d|-?Q\d)", str(value)))


def start_times(times: Times) -> pd.DatetimeIndex:
    """Return the first instant of each period. Other times come back as they are."""
    return _instants(times, "START")


def end_times(times: Times) -> pd.DatetimeIndex:
    """Return the last instant of each period. Other times come back as they are."""
    return _instants(times, "END")


def _instants(times: Times, side: Literal["START", "END"]) -> pd.DatetimeIndex:
    if isinstance(times, pd.DatetimeIndex):
        return times
    # Not `end_time`, which in pandas 2 is in nanoseconds and so cannot reach before 1677.
    return pd.DatetimeIndex(times.asfreq("us", side).astype("int64").to_numpy("M8[us]"))


def to_moments(times: pd.DatetimeIndex, zone: tzinfo | None) -> np.ndarray:
    """Return each time as a moment.

    Times without a zone are in the one given. Where none is given, every time is read off its own clock.
    """
    if zone is None:
        times = times.tz_localize(None)
    elif times.tz is None:
        times = times.tz_localize(zone, ambiguous=np.zeros(len(times), bool), nonexistent="shift_forward")
    return times.as_unit("us").asi8
