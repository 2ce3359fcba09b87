"""The cadence of a study: its grid of steps, its origins, and all that differs between days, weeks and months.

A step is one period of the grid, numbered from 1970. An origin is a step from which forecasts are made.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from typing_extensions import override

from knowable_vintages.calendar import periods
from knowable_vintages.calendar.periods import Day, Frequency, Step
from knowable_vintages.errors import InputError


@dataclass(frozen=True)
class Cadence(ABC):
    """A grid of steps. Methods that convert between steps and days take one, or an array."""

    # The words for the time between origins, for one step, and for a series with a value at each step.
    every: ClassVar[str]
    how_often: ClassVar[str]
    unit: ClassVar[str]
    frequency: ClassVar[Frequency]
    # A step's name is a date: as `strftime` writes it, and as a NumPy type.
    name_format: ClassVar[str]
    _name_type: ClassVar[str]

    # The steps in its `every`.
    steps_in_every: ClassVar[int] = 1
    # Steps in one seasonal cycle.
    season_length: ClassVar[int]
    most_days_in_step: ClassVar[int]
    # The most steps that one period of each longer frequency reaches into.
    _steps_in: ClassVar[dict[Frequency, int]]
    # Whether a longer period's value fills each of its steps. Otherwise it sits on the last.
    is_filled_by_longer_periods: ClassVar[bool]

    max_decision_lag: ClassVar[int]
    max_horizon: ClassVar[int] = 120
    default_max_age: ClassVar[int]
    # How much history a chart shows before an origin.
    steps_in_chart: ClassVar[int]

    # Days from an origin's last day to its as-of day.
    lag: int = 0
    # For weeks, the last day of step 0.
    anchor: int = 0
    # It has every nth origin, of which one is this step.
    nth: int = 1
    phase: int = 0

    @property
    def stride(self) -> int:
        """The steps from one origin to the next."""
        return self.steps_in_every * self.nth

    def every_nth(self, nth: int, first: Step) -> Self:
        """Return the cadence that has only every nth of these origins, counted from `first`."""
        return replace(self, nth=nth, phase=first)

    @classmethod
    @abstractmethod
    def starting(cls, start: str, lag: int) -> Self:
        """Return the cadence that has an origin named `start`."""

    @classmethod
    @abstractmethod
    def origin_name(cls, text: str) -> str:
        """Rewrite an origin as the user typed it in the standard form."""

    @classmethod
    def event_source_defaults(cls, start: str) -> dict[str, str]:
        """Return the keys that make a source of events count by these steps, where its own defaults would not."""
        return {}

    def schedule_day(self, wanted: int) -> int:
        """Return how many days after its last day an origin is forecast: the nearest to `wanted` while it is live."""
        return min(max(wanted, self.lag + 1), self.max_decision_lag + 1)

    @abstractmethod
    def parse(self, text: str) -> Step:
        """Return the step that a name, or a day in it, stands for."""

    @abstractmethod
    def partition_key(self, origin: Step) -> str:
        """Return the key of an origin's partition in Dagster."""

    @abstractmethod
    def cron(self, origin: Step, days_after: int, hour: int) -> str:
        """Return the cron line for this many days after the last day of `origin`, and of every other origin."""

    @abstractmethod
    def _steps_of(self, days: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _last_days(self, steps: np.ndarray) -> np.ndarray: ...

    @overload
    def step_of(self, days: Day) -> Step: ...
    @overload
    def step_of(self, days: np.ndarray) -> np.ndarray: ...
    def step_of(self, days: ArrayLike) -> int | np.ndarray:
        """Return the step that holds each day."""
        return periods.unwrapped(self._steps_of(np.asarray(days, "int64")))

    @overload
    def last_day(self, steps: Step) -> Day: ...
    @overload
    def last_day(self, steps: np.ndarray) -> np.ndarray: ...
    def last_day(self, steps: ArrayLike) -> int | np.ndarray:
        """Return the last day of each step."""
        return periods.unwrapped(self._last_days(np.asarray(steps, "int64")))

    @overload
    def first_day(self, steps: Step) -> Day: ...
    @overload
    def first_day(self, steps: np.ndarray) -> np.ndarray: ...
    def first_day(self, steps: ArrayLike) -> int | np.ndarray:
        """Return the first day of each step."""
        return self.last_day(np.asarray(steps) - 1) + 1

    @overload
    def as_of_day(self, origins: Step) -> Day: ...
    @overload
    def as_of_day(self, origins: np.ndarray) -> np.ndarray: ...
    def as_of_day(self, origins: ArrayLike) -> int | np.ndarray:
        """Return the last day whose releases each origin may use."""
        return self.last_day(np.asarray(origins)) + self.lag

    @overload
    def on_or_after(self, steps: Step) -> Step: ...
    @overload
    def on_or_after(self, steps: np.ndarray) -> np.ndarray: ...
    def on_or_after(self, steps: int | np.ndarray) -> int | np.ndarray:
        """Return the first origin that is not before each step."""
        return steps + (self.phase - steps) % self.stride

    def on_or_before(self, step: Step) -> Step:
        """Return the last origin that is not after a step."""
        return Step(step - (step - self.phase) % self.stride)

    @overload
    def first_to_see(self, days: Day) -> Step: ...
    @overload
    def first_to_see(self, days: np.ndarray) -> np.ndarray: ...
    def first_to_see(self, days: ArrayLike) -> int | np.ndarray:
        """Return the first origin whose as-of day is not before each day."""
        return self.on_or_after(self.step_of(np.asarray(days) - self.lag))

    def last_complete(self, today: Day) -> Step:
        """Return the newest origin whose as-of day has ended."""
        return Step(self.first_to_see(today) - self.stride)

    def steps_in(self, frequency: Frequency) -> int:
        """Return the most steps that one period of a series reaches into."""
        return self._steps_in.get(frequency, 1)

    def is_filled_by(self, frequency: Frequency) -> bool:
        """Tell whether one period's value is repeated over several steps."""
        return self.is_filled_by_longer_periods and self.steps_in(frequency) > 1

    def spacing_of(self, frequency: Frequency) -> int:
        """Return the number of steps from one value of a series on the grid to the next."""
        return 1 if self.is_filled_by_longer_periods else self.steps_in(frequency)

    def names(self, steps: ArrayLike) -> np.ndarray:
        """Return the name of each step, such as `2008-09` or `2024-11-16`."""
        distinct, codes = np.unique(np.asarray(steps, "int64"), return_inverse=True)
        return self.last_day(distinct).astype("M8[D]").astype(self._name_type).astype(str).astype(object)[codes]

    def name(self, step: Step) -> str:
        """Return the name of one step."""
        return self.names([step])[0]

    def steps_named(self, names: Iterable[str]) -> np.ndarray:
        """Return the step that each name stands for."""
        codes, distinct = pd.factorize(names if isinstance(names, pd.Series) else np.array(list(names), object))
        return self.step_of(np.array(list(distinct), self._name_type).astype("M8[D]").astype("int64"))[codes]

    def unbroken_runs(self, origins: Iterable[Step]) -> list[list[Step]]:
        """Split origins into runs in which none is skipped."""
        distinct = np.array(sorted(set(origins)), "int64")
        breaks = np.flatnonzero(np.diff(distinct) > self.stride) + 1
        return [run.tolist() for run in np.split(distinct, breaks) if len(run)]

    def spans(self, origins: Iterable[Step]) -> str:
        """Describe origins in short, such as `2008-01 to 2008-03, 2009-05`."""
        ends = (dict.fromkeys(self.names([run[0], run[-1]])) for run in self.unbroken_runs(origins))
        return ", ".join(map(" to ".join, ends))


class _NamedByLastDay(Cadence):
    """A cadence whose steps are named by their last days."""

    name_format = "%Y-%m-%d"
    _name_type = "M8[D]"
    is_filled_by_longer_periods = True
    # How to write an origin, for messages.
    _naming_rule: ClassVar[str]

    @classmethod
    @override
    def origin_name(cls, text: str) -> str:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", periods.without_midnight(text)):
            raise InputError(f"{text!r} is not a day. {cls._naming_rule} like 2024-11-16.")
        return periods.day_text(periods.parse_day(text))

    @override
    def parse(self, text: str) -> Step:
        return self.step_of(periods.parse_day(self.origin_name(text)))

    @override
    def partition_key(self, origin: Step) -> str:
        return self.name(origin)


@dataclass(frozen=True)
class Days(_NamedByLastDay):
    """An origin each day."""

    every = "day"
    how_often = "daily"
    unit = "day"
    frequency = "daily"
    _naming_rule = "Write it"
    season_length = 7
    most_days_in_step = 1
    _steps_in = {"weekly": 7, "monthly": 31, "quarterly": 92, "half-yearly": 184, "yearly": 366}
    max_decision_lag = 6
    max_horizon = 366
    default_max_age = 28
    steps_in_chart = 56

    @classmethod
    @override
    def starting(cls, start: str, lag: int) -> Self:
        return cls(lag)

    @classmethod
    @override
    def event_source_defaults(cls, start: str) -> dict[str, str]:
        return {"frequency": cls.frequency}

    @override
    def schedule_day(self, wanted: int) -> int:
        return self.lag + 1  # an origin is live for one day only

    @override
    def cron(self, origin: Step, days_after: int, hour: int) -> str:
        return f"0 {hour} * * *"

    @override
    def _steps_of(self, days: np.ndarray) -> np.ndarray:
        return days.copy()

    @override
    def _last_days(self, steps: np.ndarray) -> np.ndarray:
        return steps.copy()


@dataclass(frozen=True)
class Weeks(_NamedByLastDay):
    """An origin each week. A week is named by its last day."""

    every = "week"
    how_often = "weekly"
    unit = "week"
    frequency = "weekly"
    _naming_rule = "A week is named by its last,"
    season_length = 52
    most_days_in_step = 7
    _steps_in = {"monthly": 5, "quarterly": 14, "half-yearly": 27, "yearly": 53}
    max_decision_lag = 6
    default_max_age = 26
    steps_in_chart = 40

    @classmethod
    @override
    def starting(cls, start: str, lag: int) -> Self:
        return cls(lag, anchor=periods.parse_day(start) % 7)

    @classmethod
    @override
    def event_source_defaults(cls, start: str) -> dict[str, str]:
        try:
            week_ends = periods.WEEKDAYS[periods.weekday(periods.parse_day(start))]
        except InputError:  # the calendar's own check says what is wrong
            week_ends = "sunday"
        return {"frequency": cls.frequency, "week_ends": week_ends}

    @override
    def cron(self, origin: Step, days_after: int, hour: int) -> str:
        day = periods.to_date(Day(self.last_day(origin) + days_after))
        return f"0 {hour} * * {day.isoweekday() % 7}"

    @override
    def _steps_of(self, days: np.ndarray) -> np.ndarray:
        return (days - self.anchor + 6) // 7

    @override
    def _last_days(self, steps: np.ndarray) -> np.ndarray:
        return steps * 7 + self.anchor


@dataclass(frozen=True)
class Months(Cadence):
    """An origin each month."""

    every = "month"
    how_often = "monthly"
    unit = "month"
    frequency = "monthly"
    name_format = "%Y-%m"
    _name_type = "M8[M]"
    season_length = 12
    most_days_in_step = 31
    _steps_in = {"quarterly": 3, "half-yearly": 6, "yearly": 12}
    is_filled_by_longer_periods = False
    max_decision_lag = 27
    default_max_age = 6
    steps_in_chart = 48

    @classmethod
    @override
    def starting(cls, start: str, lag: int) -> Self:
        return cls(lag, phase=periods.parse_month(start) % cls.steps_in_every)

    @classmethod
    @override
    def origin_name(cls, text: str) -> str:
        if quarter := re.fullmatch(r"(\d{4})-?Q([1-4])", text.strip(), re.IGNORECASE):
            return f"{quarter[1]}-{3 * int(quarter[2]):02}"
        return periods.month_text(periods.parse_month(text))

    @override
    def parse(self, text: str) -> Step:
        return Step(periods.parse_month(text))

    @override
    def partition_key(self, origin: Step) -> str:
        return periods.day_text(self.first_day(origin))

    @override
    def cron(self, origin: Step, days_after: int, hour: int) -> str:
        day = periods.to_date(Day(self.last_day(origin) + days_after))
        months = ",".join(str(month) for month in range(1, 13) if (month - day.month) % self.stride == 0)
        return f"0 {hour} {day.day} {months if self.stride > 1 else '*'} *"

    @override
    def _steps_of(self, days: np.ndarray) -> np.ndarray:
        return periods.month_of(days)

    @override
    def _last_days(self, steps: np.ndarray) -> np.ndarray:
        return periods.last_day(steps)


@dataclass(frozen=True)
class Quarters(Months):
    """An origin every third month. Steps are still months."""

    every = "quarter"
    how_often = "quarterly"
    steps_in_every = 3
    steps_in_chart = 72


# By the value of `calendar.every`.
CADENCES: dict[str, type[Cadence]] = {cadence.every: cadence for cadence in (Days, Weeks, Months, Quarters)}
