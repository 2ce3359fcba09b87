"""Parse a table's time column and its split, which may come as text, dates or numbers."""

import re
from datetime import date
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import Day, day_text
from knowable_vintages.errors import BadCell, InputError
from knowable_vintages.files.cells.dates import day_comes_first, parse_date

# The time of the first test row.
Split: TypeAlias = str | float | date | np.datetime64 | pd.Period
# Where a time of day begins, after a date.
TIME_OF_DAY = re.compile(r"[ Tt](?=\d\d?:\d\d)")


class ParsedTimes(NamedTuple):
    """For each time: a value to sort by, what findings call it, and whether it comes before the split, if any."""

    sort_keys: np.ndarray
    names: np.ndarray
    is_before_split: np.ndarray | None


def parse_times(column: pd.Series, split: Split | None) -> ParsedTimes:
    """Parse a column without gaps: as numbers if most of it is numbers, and otherwise as dates."""
    text = column.astype(str).str.strip()
    numbers = pd.to_numeric(column if column.dtype.kind in "iuf" else text, errors="coerce")
    if numbers.notna().mean() <= 0.5:
        return _parse_dates(text, split, was_text=column.dtype.kind != "M")
    if numbers.isna().any():
        raise InputError(f"The time column {column.name!r} holds {text[numbers.isna()].iloc[0]!r} among numbers.")
    names = np.array([f"{number:.15g}" for number in numbers], dtype=object)
    if split is None:
        return ParsedTimes(numbers.to_numpy(), names, None)
    first_test = pd.to_numeric(str(split), errors="coerce")
    if np.isnan(first_test):
        raise InputError(f"The split {split!r} does not match the time column. Give a number.")
    return ParsedTimes(numbers.to_numpy(), names, (numbers < first_test).to_numpy())


def holds_dates(column: pd.Series) -> bool:
    """Tell whether the first values of a text column are all dates."""
    try:
        for text in column.dropna().head(50):
            _parse_timestamp(text, day_first=bool(day_comes_first([text])))
    except ValueError:
        return False
    return True


def _parse_dates(text: pd.Series, split: Split | None, was_text: bool) -> ParsedTimes:
    day_first = day_comes_first(text)
    timestamps = []
    for cell in text:
        try:
            timestamps.append(_parse_timestamp(cell, day_first))
        except ValueError as problem:
            raise InputError(
                f"The time column {text.name!r} holds {cell!r}, which {problem}. Write times as numbers or like "
                "2008-09-30, or state their format: with pandas.to_datetime, or --date-format for a file."
            ) from None
    # Through NumPy, since pandas 2 would convert to nanoseconds, which cannot hold the years before 1677.
    utc = np.array([timestamp.to_datetime64() for timestamp in timestamps])
    local = np.array([timestamp.tz_localize(None).to_datetime64() for timestamp in timestamps])
    # Text such as 2008-09 and 2008Q3 is clear as it stands.
    is_clear = was_text and text.str.fullmatch(r"\d{4}\S{2,6}").all()
    names = text.to_numpy(dtype=object) if is_clear else _format_briefly(pd.DatetimeIndex(local))
    if split is None:
        return ParsedTimes(utc, names, None)
    try:
        # A year alone stands for its start.
        first_test = _parse_timestamp(re.sub(r"^\d{4}$", r"\g<0>-01", str(split).strip()), day_first)
    except ValueError as problem:
        raise InputError(f"The split {split!r} {problem}. Give a date such as 2008-09.") from None
    # A split without a time zone is read on the column's own clock.
    times = utc if first_test.tzinfo else local
    return ParsedTimes(utc, names, times < first_test.to_datetime64())


def _parse_timestamp(text: str, day_first: bool | None) -> pd.Timestamp:
    """Parse a date as the archive does, and add any time of day. A ValueError says what is wrong with the text."""
    date_text, *time_of_day = TIME_OF_DAY.split(text, maxsplit=1)
    try:
        day, _ = parse_date(date_text, None, day_first)
    except BadCell as error:
        raise ValueError(_describe_bad_date(error)) from None
    try:
        return pd.Timestamp(" ".join([day_text(Day(day)), *time_of_day]))
    except ValueError:
        raise ValueError("has no clear time of day") from None


def _describe_bad_date(error: BadCell) -> str:
    """Say what is wrong with a date, from the keys that the error asks for. Its own advice is for a study file."""
    asks = InputError(error.problem, asks=error.asks, offers=error.offers).asks
    if "weeks" in asks:
        return "is not a week of that year"
    if "date_format" not in asks:
        return "is not a day of the calendar"
    if asks["date_format"] in (None, "excel"):
        return "is not a date"
    return "could be day first or month first"


def _format_briefly(times: pd.DatetimeIndex) -> np.ndarray:
    """Write times as months, days or seconds, whichever is the shortest that loses nothing."""
    if not times.is_normalized:
        pattern = "%Y-%m-%d %H:%M:%S"
    elif times.is_month_start.all():
        pattern = "%Y-%m"
    else:
        pattern = "%Y-%m-%d"
    return times.strftime(pattern).to_numpy(dtype=object)
