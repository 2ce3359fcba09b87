"""Reading the time column and the split, which may come as text, dates or numbers."""

import re
from datetime import date
from typing import TypeAlias

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics.data.files import TIME_OF_DAY
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.files.dates import day_comes_first, parse_date

Split: TypeAlias = str | float | date | np.datetime64 | pd.Period


def read_times(column: pd.Series, split: Split | None) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """For a column without gaps: sortable times, what findings call each, and which come before the split."""
    text = column.astype(str).str.strip()
    numbers = pd.to_numeric(column if column.dtype.kind in "iuf" else text, errors="coerce")
    if numbers.notna().mean() <= 0.5:
        return _read_dates(column, split)
    if numbers.isna().any():
        raise InputError(f"The time column {column.name!r} holds {text[numbers.isna()].iloc[0]!r} among numbers.")
    labels = np.array([f"{number:.15g}" for number in numbers], dtype=object)
    if split is None:
        return numbers.to_numpy(), labels, None
    first_test = pd.to_numeric(str(split), errors="coerce")
    if np.isnan(first_test):
        raise InputError(f"The split {split!r} does not match the time column. Give a number.")
    return numbers.to_numpy(), labels, (numbers < first_test).to_numpy()


def holds_dates(column: pd.Series) -> bool:
    try:
        for text in column.dropna().head(50):
            _moment(text, day_first=bool(day_comes_first([text])))
    except ValueError:
        return False
    return True


def _read_dates(column: pd.Series, split: Split | None) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    text = column.astype(str).str.strip()
    day_first = day_comes_first(text)
    moments = []
    for cell in text:
        try:
            moments.append(_moment(cell, day_first))
        except ValueError as problem:
            raise InputError(
                f"The time column {text.name!r} holds {cell!r}, which {problem}. Write times as numbers or like "
                "2008-09-30, or state their format: with pandas.to_datetime, or --date-format for a file."
            ) from None
    instants = pd.to_datetime(moments, utc=True)
    local = pd.DatetimeIndex([moment.replace(tzinfo=None) for moment in moments])
    # Text such as 2008-09 and 2008Q3 is clear as it stands.
    is_clear = column.dtype.kind != "M" and text.str.fullmatch(r"\d{4}\S{2,6}").all()
    labels = text if is_clear else local.strftime(_shortest_format(local))
    if split is None:
        return instants.asi8, labels.to_numpy(dtype=object), None
    try:
        # A year alone stands for its start.
        first_test = _moment(re.sub(r"^\d{4}$", r"\g<0>-01", str(split).strip()), day_first)
    except ValueError as problem:
        raise InputError(f"The split {split!r} {problem}. Give a date such as 2008-09.") from None
    # A split without a time zone is read on the column's own clock.
    earlier = (instants if first_test.tzinfo else local) < first_test
    return instants.asi8, labels.to_numpy(dtype=object), earlier


def _moment(text: str, day_first: bool | None) -> pd.Timestamp:
    """The archive reads the day. It has no use for the time of day, which here orders rows."""
    day, *clock = TIME_OF_DAY.split(text, maxsplit=1)
    try:
        days, _ = parse_date(day, None, day_first)
    except ValueError as problem:
        # The archive's advice, in its second sentence, is for a study file.
        raise ValueError(str(problem).partition(". ")[0]) from None
    try:
        return pd.Timestamp(" ".join([day_text(days), *clock]))
    except ValueError:
        raise ValueError("has no clear time of day") from None


def _shortest_format(times: pd.DatetimeIndex) -> str:
    if not times.is_normalized:
        return "%Y-%m-%d %H:%M:%S"
    return "%Y-%m" if times.is_month_start.all() else "%Y-%m-%d"
