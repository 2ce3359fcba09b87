"""Reading the time column and the split, which may come as text, dates or numbers."""

from typing import Any

import numpy as np
import pandas as pd

from vintages.errors import InputError

DATE_FORMATS = ("ISO8601", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M")


def read_times(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Sortable times for a column without gaps, and the text that findings call each by."""
    if not pd.api.types.is_datetime64_any_dtype(column):
        numbers = pd.to_numeric(column if column.dtype.kind in "iuf" else column.astype(str), errors="coerce")
        if numbers.notna().all():
            return numbers, np.array([f"{number:.15g}" for number in numbers], dtype=object)
    text = column.astype(str).str.strip()
    readings = _readings(text)
    complete = {form: dates for form, dates in readings.items() if dates.notna().all()}
    if not complete:
        nearest = max([*readings.values(), pd.to_numeric(text, errors="coerce")], key=pd.Series.count)
        raise InputError(
            f"The time column {column.name!r} holds {text[nearest.isna()].iloc[0]!r}, which does not read as "
            "a time. Remove that row, or write all times as numbers or as dates such as 2008-09-30."
        )
    # 01/02/2008 reads two ways: trust the one that leaves the file in order.
    form = max(complete, key=lambda form: complete[form].is_monotonic_increasing)
    dates = complete[form]
    if form != "ISO8601" or column.dtype.kind == "M":
        clock = column if column.dtype.kind == "M" else dates
        daily = (clock == clock.dt.normalize()).all()
        monthly = daily and clock.dt.is_month_start.all()
        text = clock.dt.strftime("%Y-%m" if monthly else "%Y-%m-%d" if daily else "%Y-%m-%d %H:%M:%S")
    return dates, text.to_numpy(dtype=object)


def rows_before(split: Any, times: pd.Series) -> int:
    """How many of the times come before the split, and so are training rows."""
    text = pd.Series([str(split).strip()])
    if times.dtype.kind == "M":
        readings, example = list(_readings(text).values()), "a date such as 2008-09"
    else:
        readings, example = [pd.to_numeric(text, errors="coerce")], "a number"
    for reading in readings:
        if reading.notna().all():
            return int((times < reading.iloc[0]).sum())
    raise InputError(f"The split {split!r} does not match the time column. Give {example}.")


def holds_dates(column: pd.Series) -> bool:
    text = column.dropna().head(50).astype(str)
    return text.str.len().min() >= 6 and any(dates.notna().all() for dates in _readings(text).values())


def _readings(text: pd.Series) -> dict[str, pd.Series]:
    """The text as dates in each format, stopping at once if it is all ISO."""
    quarters = {f"-?Q{quarter}$": f"-{3 * quarter - 2:02}" for quarter in range(1, 5)}
    text = text.replace(quarters, regex=True) if text.str.contains("Q").any() else text
    readings = {}
    for form in DATE_FORMATS:
        readings[form] = pd.to_datetime(text, format=form, errors="coerce", utc=True)
        if readings["ISO8601"].notna().all():
            break
    return readings
