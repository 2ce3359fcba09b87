"""The functions whose values come from the date alone. Each goes by a step's last day, but for `holiday`."""

import re
from functools import cache

import numpy as np
import pandas as pd

from knowable_pipeline.expressions.operation import Call
from knowable_vintages.calendar.periods import month_of, to_day, weekday
from knowable_vintages.errors import InputError, suggest


def time_of_year(call: Call) -> np.ndarray:
    """Return the share of the year that had gone by when the day began."""
    dates = call.last_days.astype("M8[D]")
    years = dates.astype("M8[Y]")
    new_year = years.astype("M8[D]")
    return (dates - new_year) / ((years + np.timedelta64(1, "Y")).astype("M8[D]") - new_year)


def day_of_week(call: Call) -> np.ndarray:
    """Return 1 for Monday, up to 7 for Sunday."""
    return weekday(call.last_days) + 1.0


def month(call: Call) -> np.ndarray:
    """Return 1 for January, up to 12 for December."""
    return month_of(call.last_days) % 12 + 1.0


def between(call: Call) -> np.ndarray:
    """Return 1 inside a span of dates, and 0 outside it."""
    first, last = parse_span(*call.texts)
    return ((first <= call.last_days) & (call.last_days <= last)).astype(float)


def holiday(call: Call) -> np.ndarray:
    """Count the public holidays in each step."""
    bounds = call.windows.last_days(call.back, call.count + 1)[:, None]
    first_year, last_year = 1970 + month_of(np.array([bounds.min(), bounds.max()])) // 12
    years = range(first_year, last_year + 1)
    days = sorted({day for year in years for day in _holidays_in(*parse_place(*call.texts), year)})
    return np.diff(np.searchsorted(days, bounds, "right")).astype(float)


@cache
def parse_span(start: str, end: str) -> tuple[int, int]:
    """Return the first day of one period and the last day of another, such as `2020-03` and `2020-08-15`."""
    first = _parse_period(start).asfreq("D", "start").ordinal
    last = _parse_period(end).asfreq("D", "end").ordinal
    if first > last:
        raise InputError(f"the span from {start} to {end} ends before it begins.")
    return first, last


def _parse_period(text: str) -> pd.Period:
    problem = f"{text!r} is no period. Write one like 2020, 2020Q1, 2020-03 or 2020-03-15."
    if not re.fullmatch(r"\d{4}(\D.*)?", text):  # pandas would guess at 01/02/2020 and 201203
        raise InputError(problem)
    try:
        return pd.Period(text)
    except ValueError:
        raise InputError(problem) from None


@cache
def parse_place(place: str) -> tuple[str, str | None]:
    """Return the country and any region of a code such as `ES-MD`, as the `holidays` library spells them."""
    import holidays

    country, _, region = place.strip().upper().partition("-")
    try:
        regions = {name.upper(): name for name in holidays.country_holidays(country).subdivisions}
    except (NotImplementedError, TypeError):
        raise InputError(
            f"no holidays are known for the country {place!r}. Write its ISO code, such as US, or with a region ES-MD."
        ) from None
    if region and region not in regions:
        raise InputError(f"no holidays are known for the region {region!r} of {country}. {suggest(region, regions)}")
    return country, regions.get(region)


@cache
def _holidays_in(country: str, region: str | None, year: int) -> list[int]:
    import holidays

    return [to_day(date) for date in holidays.country_holidays(country, region, years=year)]
