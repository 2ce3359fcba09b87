"""Judge whether a list of events could have been silent for so long, by its own rate on the days around."""

from functools import cached_property

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import first_day, month_of, weekday

# A long weekend may fall between two files, and a week's holiday with both its weekends inside one.
DAYS_OFF = {"before": 4, "between": 4, "after": 4, "inside": 10}
# A silence is compared with this many days with events, on either side.
NEIGHBOURS = 60
IMPLAUSIBLE = 1e-6
# With this many days with events, a weekday that has none is one on which the list is closed.
DAYS_THAT_SHOW_A_WEEK = 40
# Where this share of the gaps nearby are long, the list comes in bursts, and a silence must stand out from those.
BURSTY = 0.05
STANDS_OUT = 1.8
YEAR = 365
# A list is starting slowly while it has under this share of its later rate. Its events may then be months apart.
SLOW = 2 / 3
FIRST_DAYS = 14
LONGEST_SLOW_GAP = 120


def is_christmas(days: np.ndarray) -> np.ndarray:
    """Tell which days fall from 20 December to 6 January, when many close."""
    months = month_of(days)
    day_of_month = days - first_day(months) + 1
    return ((months % 12 == 11) & (day_of_month >= 20)) | ((months % 12 == 0) & (day_of_month <= 6))


class EventRate:
    """The days on which a list has events, and its rate on them. `events` has a `day` and an `entity` for each."""

    def __init__(self, events: pd.DataFrame) -> None:
        self.events = events
        self.days = np.sort(events["day"].unique()).astype("int64")

    @cached_property
    def _counts(self) -> np.ndarray:
        """How many entities had an event on each of `days`. The lines of one order are not independent."""
        return self.events.groupby("day")["entity"].nunique().to_numpy()

    @property
    def next_open_day(self) -> int:
        """The day after the newest event, or the first after it on whose weekday the list has ever had one."""
        following = self.days[-1] + 1 + np.arange(7)
        is_open = np.isin(weekday(following), weekday(self.days)) | (len(self.days) < DAYS_THAT_SHOW_A_WEEK)
        return int(following[is_open.argmax()])

    def is_implausible(self, silent: np.ndarray, place: str) -> bool:
        """Tell whether these days, which lie in one gap, are too many to have had no event."""
        if len(silent) <= DAYS_OFF[place]:
            return False
        length = int((~is_christmas(silent)).sum())
        if length <= DAYS_OFF[place]:
            return False
        following = int(np.searchsorted(self.days, silent[0]))
        near = slice(max(following - NEIGHBOURS, 0), following + NEIGHBOURS)
        gaps = np.diff(self.days[near]) - 1
        if following < len(self.days):
            gaps = gaps[self.days[near][1:] != self.days[following]]  # all but this one
        is_long = gaps > DAYS_OFF[place]
        if is_long.sum() > max(BURSTY * len(gaps), 2):
            if length < STANDS_OUT * gaps.max():
                return False
        else:
            gaps = gaps[~is_long]  # or one hole would excuse the next
        if self._is_slow_start(silent, following) or self._comes_every_year(silent):
            return False
        return _chance_of_silence(length, gaps, self._counts[near].mean()) < IMPLAUSIBLE

    def _is_slow_start(self, silent: np.ndarray, following: int) -> bool:
        """Tell whether the list was still so much quieter than it became that its later rate says nothing."""
        age = max(silent[0] - self.days[0], FIRST_DAYS)
        early_rate = self._counts[self.days < self.days[0] + age].sum() / age
        later = slice(following, following + NEIGHBOURS)
        later_rate = self._counts[later].sum() / (np.ptp(self.days[later]) + 1) if following < len(self.days) else 0
        is_likely = following == 0 or np.exp(-early_rate * len(silent)) > IMPLAUSIBLE
        return bool(early_rate < SLOW * later_rate and is_likely and len(silent) <= LONGEST_SLOW_GAP)

    def _comes_every_year(self, silent: np.ndarray) -> bool:
        """Tell whether most of the same days were silent a year earlier or later, as in a shop's summer break."""
        for other in (silent - YEAR, silent + YEAR):
            around = self.days[(self.days >= other[0]) & (self.days <= other[-1])]
            longest = np.diff([other[0] - 1, *around, other[-1] + 1]).max() - 1
            if self.days[0] < other[0] and other[-1] < self.days[-1] and longest >= 2 * len(silent) / 3:
                return True
        return False


def _chance_of_silence(length: int, gaps: np.ndarray, events_a_day: float) -> float:
    """Return the chance of so many silent days running, given the silent days before each nearby day with events.

    It is the lower of two predictive chances: by the rate of events, and by the share of days that have any.
    """
    if not len(gaps):
        return 1.0
    days = len(gaps) + gaps.sum()
    by_rate = (days / (days + length)) ** (len(gaps) * events_a_day)
    steps = np.arange(length)
    by_share = np.prod((gaps.sum() + 1 + steps) / (days + 2 + steps))
    return float(min(by_rate, by_share))
