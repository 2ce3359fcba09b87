"""Calendar arithmetic. Inside the code a day or a month is a whole number, counted from January 1970."""

import re
from datetime import date
from typing import Literal, NewType, TypeVar, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from knowable_vintages.errors import InputError

# Days since 1970-01-01.
Day = NewType("Day", int)
# A period of a study's grid, numbered from 1970. Its `Cadence` converts between steps and days.
Step = NewType("Step", int)
_OneOrMany = TypeVar("_OneOrMany", int, np.ndarray)

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
Month = Literal[
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
MONTH_NAMES: tuple[Month, ...] = get_args(Month)
DatedFrequency = Literal["daily", "weekly", "monthly", "quarterly", "half-yearly", "yearly"]
# An entity's attribute has no periods. Its facts are all stored under this one, 1970-01-01.
Frequency = Literal[DatedFrequency, "timeless"]
# The usual length of a period.
PERIOD_DAYS = {"daily": 1, "weekly": 7, "monthly": 30, "quarterly": 91, "half-yearly": 183, "yearly": 365}
TIMELESS_PERIOD = Day(0)
MONTHS_IN: dict[Frequency, int] = {"monthly": 1, "quarterly": 3, "half-yearly": 6, "yearly": 12}
DECEMBER = 12
# Fewer dates than this only suggest a frequency.
SETTLING_PERIODS = 3
_EPOCH = date(1970, 1, 1).toordinal()
_DAY_AND_TIME = re.compile(r"(?P<day>\d{4}-?\d\d-?\d\d)[ T](?P<time>\d[\d:.]*) ?(Z|UTC|[+-][\d:]+)?", re.IGNORECASE)


def to_day(when: date) -> Day:
    """Return the number of a date."""
    return Day(when.toordinal() - _EPOCH)


def to_month(year: int, month: int) -> int:
    """Return the number of a month, where January 1970 is 0."""
    return (year - 1970) * 12 + month - 1


def to_date(day: Day) -> date:
    """Return the date of a day's number."""
    return date.fromordinal(int(day) + _EPOCH)


def day_text(day: Day) -> str:
    """Write a day like `2008-09-30`."""
    return str(np.datetime64(int(day), "D"))


def month_text(month: int) -> str:
    """Write a month like `2008-09`."""
    return str(np.datetime64(int(month), "M"))


def without_midnight(text: str) -> str:
    """Drop the time from a midnight, which is how programs write a day. Refuse any other time of day."""
    match = _DAY_AND_TIME.fullmatch(text.strip())
    if match and match["time"].strip("0:."):
        raise InputError(
            f"{text!r} has a time of day, but releases count by the day. Give {match['day']} for all that was known "
            "at that day's end, or the day before to leave its releases out."
        )
    return match["day"] if match else text.strip()


def parse_month(text: str) -> int:
    """Read `2008-09`, or a day in that month such as a partition key."""
    match = re.fullmatch(r"(\d{4})-(0?[1-9]|1[0-2])(-\d\d)?", without_midnight(text))
    if not match:
        raise InputError(f"{text!r} is not a month. Write it like 2008-09.")
    return to_month(int(match[1]), int(match[2]))


def parse_day(text: str) -> Day:
    """Read `2008-09-30`. A month stands for its last day."""
    text = without_midnight(text)
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            return last_day(parse_month(text))
        return to_day(date.fromisoformat(text))
    except ValueError:
        raise InputError(f"{text!r} is not a day. Write it like 2008-09-30.") from None


def unwrapped(values: np.ndarray) -> int | np.ndarray:
    """Return an array as it is, and a single NumPy number as a Python one."""
    return values if np.ndim(values) else int(values)


@overload
def month_of(days: Day) -> int: ...
@overload
def month_of(days: np.ndarray) -> np.ndarray: ...
def month_of(days: ArrayLike) -> int | np.ndarray:
    """Return the month that holds each day."""
    return unwrapped(_converted(np.asarray(days, "int64"), "M8[D]", "M8[M]"))


@overload
def first_day(months: int) -> Day: ...
@overload
def first_day(months: np.ndarray) -> np.ndarray: ...
def first_day(months: ArrayLike) -> int | np.ndarray:
    """Return the first day of each month."""
    return unwrapped(_converted(np.asarray(months, "int64"), "M8[M]", "M8[D]"))


@overload
def last_day(months: int) -> Day: ...
@overload
def last_day(months: np.ndarray) -> np.ndarray: ...
def last_day(months: ArrayLike) -> int | np.ndarray:
    """Return the last day of each month."""
    return first_day(np.asarray(months) + 1) - 1


def _converted(counts: np.ndarray, unit: str, other_unit: str) -> np.ndarray:
    """Convert counts of one NumPy unit of time to counts of another."""
    # Millions of rows have few distinct dates, and looking one up is quicker than the calendar.
    if counts.size > 100_000 and int(last := counts.max()) - int(first := counts.min()) < 100_000:
        return _converted(np.arange(first, last + 1), unit, other_unit)[counts - first]
    return counts.astype(unit).astype(other_unit).astype("int64")


def weekday(days: _OneOrMany) -> _OneOrMany:
    """Return the day of the week, where Monday is 0."""
    return (days + 3) % 7


def months_in(frequency: Frequency) -> int:
    """Return how many months one period reaches over."""
    return MONTHS_IN.get(frequency, 1)


def period_start(days: np.ndarray, frequency: Frequency, year_ends: int = DECEMBER) -> np.ndarray:
    """Return the day that names the period that holds each day: its first, or the day or week's end itself."""
    if frequency in ("daily", "weekly"):
        return days
    months = month_of(days)
    return first_day(months - (months - year_ends) % months_in(frequency))


def period_end(periods: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Return the last day of each period."""
    return periods if frequency in ("daily", "weekly") else last_day(month_of(periods) + months_in(frequency) - 1)


def end_of_period_holding(days: np.ndarray, frequency: Frequency, one_end: Day) -> np.ndarray:
    """Return the last day of the period that holds each day, where one period ends on `one_end`."""
    if frequency in ("daily", "weekly"):
        return days + (one_end - days) % PERIOD_DAYS[frequency]
    months = month_of(days)
    return last_day(months + (month_of(one_end) - months) % months_in(frequency))


def period_ending(ends: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Return the day that names the period ending on each day, in whatever month the year ends."""
    return ends if frequency in ("daily", "weekly") else first_day(month_of(ends) - months_in(frequency) + 1)


@overload
def later_end(ends: Day, frequency: Frequency, count: int) -> Day: ...
@overload
def later_end(ends: np.ndarray, frequency: Frequency, count: int | np.ndarray) -> np.ndarray: ...
def later_end(ends: Day | np.ndarray, frequency: Frequency, count: int | np.ndarray) -> int | np.ndarray:
    """Return the last day of the period that comes `count` periods after the one that ends on each day."""
    if frequency in ("daily", "weekly"):
        return ends + count * PERIOD_DAYS[frequency]
    return last_day(month_of(ends) + count * months_in(frequency))


def frequency_from_spacing(days: np.ndarray) -> Frequency | None:
    """Return the frequency of sorted, distinct days, or None where their spacing fits none."""
    if len(days) < 2:
        return "daily" if len(days) and 1 < to_date(days[0]).day < 28 else "monthly"
    months = month_of(days)
    if len(days) > 2 and ((days == first_day(months)) | (days == last_day(months))).all():
        days = first_day(np.unique(months))  # files may date a month by either end
    gaps = np.diff(days)
    month_gaps = np.diff(month_of(days))
    if month_gaps.min() > 0 and gaps.min() >= 20:
        return next(name for name in reversed(MONTHS_IN) if (month_gaps % MONTHS_IN[name] == 0).all())
    if (gaps % 7 == 0).all():
        return "weekly"
    return "daily" if np.median(gaps) < 10 else None
