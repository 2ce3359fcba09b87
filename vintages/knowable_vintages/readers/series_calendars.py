"""Work out each series' frequency and the end of its year from the dates in a source's files."""

from collections.abc import Callable

import numpy as np

from knowable_vintages.calendar.periods import (
    DECEMBER,
    MONTHS_IN,
    SETTLING_PERIODS,
    Day,
    Frequency,
    day_text,
    first_day,
    frequency_from_spacing,
    last_day,
    month_of,
    months_in,
    period_end,
    period_start,
    weekday,
)
from knowable_vintages.errors import Asks, InputError
from knowable_vintages.files.cells.dates import Dates
from knowable_vintages.readers.source_keys import SourceKeys

_FREQUENCY_BY_MONTHS = {months: frequency for frequency, months in MONTHS_IN.items()}
_LAST_WEEKDAY = {"iso": 6, "epi": 5}


class SeriesCalendars:
    """The frequency and year's end of each series read so far.

    `overturned` is set when later dates change a frequency. `defer_error` takes the errors that this may cancel.
    """

    def __init__(self, source: SourceKeys, defer_error: Callable[[str, Asks], None]) -> None:
        self.source = source
        self.defer_error = defer_error
        self.frequencies: dict[str, Frequency] = {}
        self.overturned = False
        self._dates: dict[str, np.ndarray] = {}
        self._stated: dict[str, Frequency] = {}
        self._year_ends: dict[str, int] = {}

    @property
    def rests_on_few_dates(self) -> bool:
        """Whether any frequency was inferred from too few dates to be sure."""
        return any(len(days) < SETTLING_PERIODS for days in self._dates.values())

    @property
    def inferred(self) -> dict[str, Frequency]:
        """The frequencies that only the spacing of the dates shows."""
        return {series: self.frequencies[series] for series in self._dates if series not in self._stated}

    @property
    def weekly_by_day(self) -> list[str]:
        """The weekly series whose weeks are dated by a day, and not by a number."""
        return [name for name, found in self.frequencies.items() if found == "weekly" and name not in self._stated]

    def periods(self, file: str, series: str, dates: Dates) -> tuple[np.ndarray, np.ndarray]:
        """Learn from some of a series' dates, and return the day that names each one's period, and its last day."""
        frequency = self._infer_frequency(file, series, dates)
        self.overturned |= self.frequencies.get(series, frequency) != frequency
        self.frequencies[series] = frequency
        self._year_ends[series] = self._infer_year_end(file, series, dates)
        periods = self.period_names(series, dates.days)
        return periods, period_end(periods, frequency)

    def period_names(self, series: str, days: np.ndarray) -> np.ndarray:
        """Return the day that names the period of each of a series' dates."""
        frequency = self.frequencies.get(series, "daily")
        weeks = self.source.weeks
        if frequency == "weekly" and weeks in _LAST_WEEKDAY:
            return days + (_LAST_WEEKDAY[weeks] - weekday(days)) % 7
        if frequency == "weekly" and weeks == "starting" and series not in self._stated:
            return days + 6
        return period_start(days, frequency, self._year_ends.get(series, DECEMBER))

    def _infer_year_end(self, file: str, series: str, dates: Dates) -> int:
        """Return a month in which one of the series' periods ends. Those dated on a month's end sit on that month."""
        length = months_in(self.frequencies[series])
        is_labelled = (dates.months_spanned > 1).any()
        if is_labelled and self.source.last_month != DECEMBER:
            raise InputError(
                f"{file}: {series!r} has periods such as 2020 or 2020Q1, and fiscal years are not all named alike. "
                "Date each by its last day, if need be with `prepare`, or remove `year_ends`."
            )
        if self.source.year_ends or is_labelled or length == 1:
            return self.source.last_month
        months = month_of(dates.days)
        offsets = np.unique(months % length)
        if len(offsets) == 1 and (last_day(months) - dates.days < 7).all():
            return int(offsets[0]) + 1
        if len(offsets) == 1 and 0 < offsets[0] < length - 1 and (dates.days == first_day(months)).all():
            self.ask_about_years(file, series, dates.days[0])
        return DECEMBER

    def ask_about_years(self, file: str, series: str, day: Day) -> None:
        """Defer the question whether a series with such a date has a fiscal year."""
        self.defer_error(
            f"{file}: {series!r} is {self.frequencies[series]}, with dates such as {day_text(day)}, so its year may be "
            "a fiscal one. Give the year's last month, as `year_ends: december` on the source.",
            {"year_ends": "december"},
        )

    def _infer_frequency(self, file: str, series: str, dates: Dates) -> Frequency:
        """Return the frequency that is declared or that the dates state, or else the one that their spacing shows."""
        if dates.are_weeks or dates.months_spanned.any():
            self._note_stated_frequency(file, series, dates)
        if known := self.source.frequency or self._stated.get(series):
            return known
        days = np.union1d(self._dates.get(series, dates.days[:0]), dates.days)
        self._dates[series] = days
        frequency = frequency_from_spacing(days)
        if frequency is None:
            self.defer_error(
                f"{file}: the dates of {series!r} ({', '.join(map(day_text, days[:4]))}) are not spaced as days, "
                "weeks, months or longer periods. Correct them, or set `frequency` on the source.",
                {"frequency": None},
            )
        return frequency or "daily"

    def _note_stated_frequency(self, file: str, series: str, dates: Dates) -> None:
        """Note the frequency of dates such as 2020Q1. Refuse a mix, and one that is not the declared frequency."""
        spans = set(np.unique(dates.months_spanned).tolist())
        stated: Frequency = "weekly" if dates.are_weeks else _FREQUENCY_BY_MONTHS[max(spans)]
        is_mixed = len(spans - {0}) > 1 or (0 in spans and max(spans) > 3)
        if is_mixed or self._stated.setdefault(series, stated) != stated:
            shortest = _FREQUENCY_BY_MONTHS.get(min(spans), "monthly")
            raise InputError(
                f"{file}: {series!r} has periods of several lengths, such as both months and quarters. Keep one "
                f"kind, as with `frequency: {shortest}` on the source.",
                asks={"frequency": shortest},
            )
        declared = self.source.frequency or stated
        # A longer period may be dated by one of its months.
        if declared != stated and not (stated == "monthly" and declared in MONTHS_IN):
            raise InputError(f"{file}: {series!r} is written as {stated}. Remove `frequency: {declared}`.")
