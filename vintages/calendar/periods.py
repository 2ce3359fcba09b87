"""Calendar arithmetic. Inside the code a day or a month is a whole number, counted from January 1970."""

import re
from datetime import date
from typing import Any, Literal

import numpy as np

from vintages.errors import InputError

DatedFrequency = Literal["daily", "weekly", "monthly", "quarterly", "half-yearly", "yearly"]
# An entity's attribute has no periods. Its facts are all stored under this one, 1970-01-01.
Frequency = Literal[DatedFrequency, "timeless"]
TIMELESS_PERIOD = 0
MONTHS_IN: dict[Frequency, int] = {"monthly": 1, "quarterly": 3, "half-yearly": 6, "yearly": 12}
DECEMBER = 12
# Fewer dates than this only suggest a frequency.
SETTLING_PERIODS = 3
_EPOCH = date(1970, 1, 1).toordinal()
_DAY_AND_TIME = re.compile(r"(?P<day>\d{4}-?\d\d-?\d\d)[ T](?P<time>\d[\d:.]*) ?(Z|UTC|[+-][\d:]+)?", re.IGNORECASE)


def to_day(when: date) -> int:
    return when.toordinal() - _EPOCH


def to_month(year: int, month: int) -> int:
    return (year - 1970) * 12 + month - 1


def to_date(day: int) -> date:
    return date.fromordinal(int(day) + _EPOCH)


def day_text(day: int) -> str:
    return str(np.datetime64(int(day), "D"))


def month_text(month: int) -> str:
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


def parse_day(text: str) -> int:
    """Read `2008-09-30`. A month stands for its last day."""
    text = without_midnight(text)
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            return int(last_day(parse_month(text)))
        return to_day(date.fromisoformat(text))
    except ValueError:
        raise InputError(f"{text!r} is not a day. Write it like 2008-09-30.") from None


def month_of(days: Any) -> Any:
    return _converted(np.asarray(days, "int64"), "M8[D]", "M8[M]")


def first_day(months: Any) -> Any:
    return _converted(np.asarray(months, "int64"), "M8[M]", "M8[D]")


def _converted(counts: np.ndarray, unit: str, other_unit: str) -> np.ndarray:
    """Millions of rows have few distinct dates, and looking one up is quicker than the calendar."""
    if counts.size > 100_000 and int(last := counts.max()) - int(first := counts.min()) < 100_000:
        return _converted(np.arange(first, last + 1), unit, other_unit)[counts - first]
    return counts.astype(unit).astype(other_unit).astype("int64")


def last_day(months: Any) -> Any:
    return first_day(np.asarray(months) + 1) - 1


def weekday(days: Any) -> Any:
    """Monday is 0."""
    return (days + 3) % 7


def months_in(frequency: Frequency) -> int:
    """How many months one period reaches over."""
    return MONTHS_IN.get(frequency, 1)


def period_start(days: np.ndarray, frequency: Frequency, year_ends: int = DECEMBER) -> np.ndarray:
    """The day that names the period that holds each day: its first, or the day or week's end itself."""
    if frequency in ("daily", "weekly"):
        return days
    months = month_of(days)
    return first_day(months - (months - year_ends) % months_in(frequency))


def period_end(periods: np.ndarray, frequency: Frequency) -> np.ndarray:
    return periods if frequency in ("daily", "weekly") else last_day(month_of(periods) + months_in(frequency) - 1)


def period_ending(ends: np.ndarray, frequency: Frequency) -> np.ndarray:
    """The reverse of `period_end`, in whatever month the year ends."""
    return ends if frequency in ("daily", "weekly") else first_day(month_of(ends) - months_in(frequency) + 1)


def later_end(ends: Any, frequency: Frequency, steps: Any) -> Any:
    """The last day of the period that comes so many after the one that ends on each day."""
    if frequency in ("daily", "weekly"):
        return ends + steps * (7 if frequency == "weekly" else 1)
    return last_day(month_of(ends) + steps * months_in(frequency))


def frequency_from_spacing(days: np.ndarray) -> Frequency | None:
    """The frequency of sorted, distinct days, or None where their spacing fits none."""
    if len(days) < 2:
        return "daily" if len(days) and 1 < to_date(days[0]).day < 28 else "monthly"
    months = month_of(days)
    if len(days) > 2 and ((days == first_day(months)) | (days == last_day(months))).all():
        days = first_day(np.unique(months))  # files may date a month by either end
    gaps, month_gaps = np.diff(days), np.diff(month_of(days))
    if month_gaps.min() > 0 and gaps.min() >= 20:
        return next(name for name in reversed(MONTHS_IN) if (month_gaps % MONTHS_IN[name] == 0).all())
    if (gaps % 7 == 0).all():
        return "weekly"
    return "daily" if np.median(gaps) < 10 else None
