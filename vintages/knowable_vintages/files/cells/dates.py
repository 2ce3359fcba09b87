"""Parse days, weeks, months and longer periods in the ways that people write them."""

import calendar
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

import numpy as np
import pandas as pd
from epiweeks import Week
from numpy.typing import ArrayLike

from knowable_vintages.calendar.periods import MONTHS_IN, Day, Frequency, first_day, last_day, month_of, to_day
from knowable_vintages.errors import BadCell, Offer
from knowable_vintages.files.cells.numbered_periods import NUMBERED, YEAR, disambiguate
from knowable_vintages.files.cells.time_zones import move_to_zone
from knowable_vintages.files.cells.year_parts import MONTHS
from knowable_vintages.files.parse_options import ParseOptions

_YEAR = r"(?P<year>\d{4})"
_NAME = r"(?P<name>[a-zäéû]{3,10})\.?"
_TIME = r"(?:[ t]\d\d?:\d\d[\d:.]* ?(?:[ap]m ?)?(?:z|utc|gmt)?(?:[+-]\d\d:?\d*)?)?"
_FORMS = [
    re.compile(form)
    for form in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d){_TIME}",
        rf"{_YEAR}[-: ]?(?P<whole>m13)",  # the year's own figure, after its twelve months
        rf"{_YEAR}(?:[-/:]|[-: ]?mm?)(?P<month>\d\d?)",
        rf"(?P<month>\d\d?)[-/.]{_YEAR}",
        rf"{_YEAR}[-/: ]?[qtk]0?(?P<quarter>[1-4])",
        rf"{_YEAR} (?P<quarter>[1-4])\. quartal",
        rf"{_YEAR}[-/: ]?[hs](?P<half>[12])",
        rf"[hs](?P<half>[12])[-/ ]?{_YEAR}",
        rf"{_YEAR}-?(?P<whole>a1)",
        rf"{_YEAR}d(?P<day_of_year>\d{{1,3}})",
        rf"{_YEAR}[-/:_ ]?w(?P<week>\d\d?)",
        rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
        rf"(?P<day>\d\d?)\.?[- ]?{_NAME}[- ,]*{_YEAR}{_TIME}",
        rf"{_NAME} (?P<day>\d\d?),? {_YEAR}{_TIME}",
        rf"{_NAME}[- ]?{_YEAR}",
        rf"{_YEAR}[- ]?{_NAME}",
    )
]
_EITHER_ORDER = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}){_TIME}")
# Such as the mark in `Mar*`, `2021p` or `2021 (e)`, or a code in square brackets.
FOOTNOTE = re.compile(r" *([*†]+|\(\w{1,3}\)|\[\w+\]|(?<=\d) ?[eprEPR])$")
# These leave the century or the order open, so they are offered and never assumed.
_OTHER_PATTERNS = ("%b-%y", "%d-%b-%y", "%d %b %y", "%d%b%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%m/%d/%y %H:%M")
_LOOKS_LIKE = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")


@dataclass(frozen=True)
class Dates:
    """A column of parsed dates. A month or a longer period is held as its first day."""

    days: np.ndarray
    # For each cell, 0 where it names a day or a week, 1 a month, 3 a quarter, and so on.
    months_spanned: np.ndarray
    # Whether the cells are week numbers, and the days those weeks' last.
    are_weeks: bool = False

    @classmethod
    def of_days(cls, days: ArrayLike) -> "Dates":
        """Return the dates that name these days."""
        days = np.asarray(days, "int64")
        return cls(days, np.zeros_like(days))

    @classmethod
    def of_months(cls, months: ArrayLike) -> "Dates":
        """Return the dates that name these whole months."""
        days = first_day(np.asarray(months, "int64"))
        return cls(days, np.ones_like(days))

    @property
    def last_days(self) -> np.ndarray:
        """The last day that each date covers."""
        return np.where(self.months_spanned > 0, last_day(month_of(self.days) + self.months_spanned - 1), self.days)

    def take(self, positions: np.ndarray) -> "Dates":
        """Return the dates at these positions."""
        return Dates(self.days[positions], self.months_spanned[positions], self.are_weeks)


def parse_dates(
    texts: Sequence[str], options: ParseOptions, day_first: bool | None = None, are_periods: bool = False
) -> Dates:
    """Parse one column's dates. A date with a time gets the day on which that time falls."""
    unfitting = [text for text in texts if not (options.date_format and _parse_with_format(text, options.date_format))]
    try:
        rewritten = disambiguate(unfitting, options, are_periods)
    except BadCell as bad:
        raise BadCell(texts.index(unfitting[bad.position]), bad.problem, bad.asks, bad.offers) from None
    days = []
    frequencies = []
    for position, text in enumerate(texts):
        date_format = None if text in rewritten else options.date_format
        try:
            day, frequency = parse_date(rewritten.get(text, text), date_format, day_first, options.weeks)
        except BadCell as bad:
            raise BadCell(position, bad.problem, bad.asks, bad.offers) from None
        days.append(day)
        frequencies.append(frequency or "daily")
    spans = np.array([MONTHS_IN.get(frequency, 0) for frequency in frequencies], "int64")
    return Dates(
        np.array(move_to_zone(texts, days, options, are_periods), "int64"), spans, set(frequencies) == {"weekly"}
    )


def looks_like_date(text: str) -> bool:
    """Tell whether a text has the shape of a date, even if it is no valid one."""
    text = text.strip().lower()
    return bool(_LOOKS_LIKE.match(text)) or any(form.fullmatch(text) for form in _FORMS)


def is_date(text: str, date_format: str | None = None) -> bool:
    """Tell whether a text is a date. This is stricter than `looks_like_date`, which takes `GDP 2020` for one."""
    try:
        parse_date(text, date_format, True)
    except ValueError:
        return bool(_LOOKS_LIKE.match(text))
    return True


def is_period(text: str, date_format: str | None = None) -> bool:
    """Tell whether a text is a date, a year, or a year with a number such as `202003`."""
    return bool(YEAR.fullmatch(text) or NUMBERED.fullmatch(text)) or is_date(text, date_format)


def parse_times(texts: pd.Series, date_format: str | None) -> pd.Series:
    """Return each time in seconds, to order the releases of one day. A date with no time is NaN."""
    if date_format == "excel":
        return pd.to_numeric(texts.where(texts.str.contains(".", regex=False)), errors="coerce") * 86400
    timed = texts.where(texts.str.contains(":", regex=False) | ("%H" in (date_format or "")))
    seconds = pd.Series(np.nan, texts.index)
    for pattern in filter(None, (date_format, "ISO8601", "mixed")):
        with suppress(ValueError, re.error):
            times = pd.to_datetime(timed[seconds.isna()], format=pattern, utc=True, errors="coerce")
            seconds = seconds.fillna((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
    return seconds


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Tell whether dates such as 31/01/2020 prove that the day comes first, or return None if it is unclear."""
    matches = [match for text in texts if (match := _EITHER_ORDER.fullmatch(text.lower()))]
    first, second = (any(int(match[group]) > 12 for match in matches) for group in (1, 3))
    return None if first == second else first


@lru_cache(maxsize=2**16)
def parse_date(
    text: str, date_format: str | None, day_first: bool | None, weeks: str | None = None
) -> tuple[Day, Frequency | None]:
    """Return a date's day, and its frequency if the text states one. Raise `BadCell` if it is no date."""
    if date_format and (stated := _parse_with_format(text, date_format)):
        return stated
    lowered = (text if ":" in text else FOOTNOTE.sub("", text)).lower()
    for form in _FORMS:
        if match := form.fullmatch(lowered):
            return _parse_fields(match.groupdict(), weeks)
    if match := _EITHER_ORDER.fullmatch(lowered):
        first = int(match[1])
        mark = match[2]
        second = int(match[3])
        year = int(match[4])
        if date_format or (day_first is None and first != second):
            problem = "does not fit `date_format`" if date_format else "could be day first or month first"
            patterns = [f"%d{mark}%m{mark}%Y", f"%m{mark}%d{mark}%Y"]
            raise BadCell(0, problem, offers=[Offer({"date_format": pattern}) for pattern in patterns])
        day, month = (first, second) if day_first else (second, first)
        return _checked_day(year, month, day), None
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        raise BadCell(
            0, "is not a date", offers=[Offer({"date_format": "excel"}, "If it is a spreadsheet's day number")]
        )
    patterns = patterns_that_fit(text)
    problem = "is not a date. Write it like 2020-03-31, 2020-03 or 2020Q1"
    if not patterns and re.search(r"\d.*\d.*\d", text) and re.search(r"\D", text):
        problem += ", or describe it with a pattern in `date_format`"
    raise BadCell(0, problem, {"date_format": None}, [Offer({"date_format": pattern}) for pattern in patterns])


def patterns_that_fit(text: str) -> list[str]:
    """Return the values of `date_format` to offer for a text such as `Jan-23`."""
    return [pattern for pattern in _OTHER_PATTERNS if _parse_with_format(text, pattern)]


@lru_cache(maxsize=10_000)  # each vintage's file repeats the dates of the last
def _parse_with_format(text: str, date_format: str) -> tuple[Day, Frequency | None] | None:
    """Parse a date by the source's `date_format`, or return None if it does not fit."""
    try:
        if date_format == "excel":
            return to_day(date(1899, 12, 30) + timedelta(days=int(float(text)))), None
        if not re.search("%[mbBj]", date_format):  # a year alone needs no pattern
            return None
        when = datetime.strptime(text, date_format).date()
        if "%y" in date_format and when.year >= 2050:
            when = when.replace(year=when.year - 100)
        return to_day(when), None if re.search("%[dj]", date_format) else "monthly"
    except (ValueError, OverflowError, re.error):
        return None


def _parse_fields(fields: dict[str, str], weeks: str | None) -> tuple[Day, Frequency | None]:
    """Return the day and frequency that the named groups of one of `_FORMS` stand for."""
    year = int(fields["year"])
    if "week" in fields:
        try:
            return to_day(Week(year, int(fields["week"]), "cdc" if weeks == "epi" else "iso").enddate()), "weekly"
        except ValueError:
            raise BadCell(0, "is not a week of that year. Correct it, or change `weeks`", {"weeks": None}) from None
    if "day_of_year" in fields:
        if not 1 <= int(fields["day_of_year"]) <= 365 + calendar.isleap(year):
            raise BadCell(0, "is not a day of that year. Correct it")
        return Day(_checked_day(year, 1, 1) + int(fields["day_of_year"]) - 1), None
    if "whole" in fields:
        return _checked_day(year, 1, 1), "yearly"
    if "half" in fields:
        return _checked_day(year, 6 * int(fields["half"]) - 5, 1), "half-yearly"
    if "quarter" in fields:
        return _checked_day(year, 3 * int(fields["quarter"]) - 2, 1), "quarterly"
    month = MONTHS.get(fields["name"], 0) if "name" in fields else int(fields["month"])
    if "day" in fields:
        return _checked_day(year, month, int(fields["day"])), None
    return _checked_day(year, month, 1), "monthly"


def _checked_day(year: int, month: int, day: int) -> Day:
    if not (year >= 1000 and 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]):
        raise BadCell(0, "is not a day of the calendar. Correct it")
    return to_day(date(year, month, day))
