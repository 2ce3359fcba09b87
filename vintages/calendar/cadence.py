"""The grid that a study lives on. A slot is one of its periods, numbered from 1970, and an origin is a slot."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from vintages.calendar import periods
from vintages.calendar.periods import Frequency
from vintages.errors import InputError

_SLOTS_IN: dict[str, dict[str, int]] = {
    "month": {"quarterly": 3, "half-yearly": 6, "yearly": 12},
    "week": {"monthly": 5, "quarterly": 14, "half-yearly": 27, "yearly": 53},
}


@dataclass(frozen=True)
class Cadence(ABC):
    """Each method that takes slots or days takes one or an array."""

    unit: ClassVar[str]
    frequency: ClassVar[Frequency]
    # The NumPy unit in which a slot's name is a date.
    _named_by: ClassVar[str]

    # Days from an origin's last day to its as-of day.
    lag: int = 0
    # Slots from one origin to the next.
    stride: int = 1
    # For months, an origin's slot. For weeks, the last day of slot 0.
    anchor: int = 0

    @abstractmethod
    def slot_of(self, days: Any) -> Any: ...

    @abstractmethod
    def last_day(self, slots: Any) -> Any: ...

    @abstractmethod
    def parse(self, text: str) -> int:
        """The slot that a name, or a day in it, stands for."""

    @abstractmethod
    def partition_key(self, origin: int) -> str: ...

    @property
    def every(self) -> str:
        return "quarter" if self.stride > 1 else self.unit

    def slots_in(self, frequency: Frequency) -> int:
        """The most slots that one period of a series reaches into."""
        return _SLOTS_IN[self.unit].get(frequency, 1)

    def is_filled_by(self, frequency: Frequency) -> bool:
        """Whether such a period fills every slot in it, where otherwise it sits on its last."""
        return self.unit == "week" and self.slots_in(frequency) > 1

    def on_or_after(self, slots: Any) -> Any:
        """The first origin that is not before each slot."""
        return slots + (self.anchor - slots) % self.stride

    def last_complete(self, today: int) -> int:
        """The newest origin whose as-of day has ended."""
        return int(self.first_to_see(today)) - self.stride

    def first_day(self, slots: Any) -> Any:
        return self.last_day(slots - 1) + 1

    def as_of_day(self, origins: Any) -> Any:
        return self.last_day(origins) + self.lag

    def first_to_see(self, days: Any) -> Any:
        """The first origin whose as-of day is not before each day."""
        return self.on_or_after(self.slot_of(days - self.lag))

    def names(self, slots: Any) -> np.ndarray:
        distinct, places = np.unique(np.asarray(slots, "int64"), return_inverse=True)
        return self.last_day(distinct).astype("M8[D]").astype(self._named_by).astype(str).astype(object)[places]

    def name(self, slot: int) -> str:
        return self.names([slot])[0]

    def slots_named(self, names: Iterable[str]) -> np.ndarray:
        places, distinct = pd.factorize(pd.Series(names if isinstance(names, pd.Series) else list(names), dtype="str"))
        return self.slot_of(np.array(list(distinct), self._named_by).astype("M8[D]").astype("int64"))[places]

    def unbroken_runs(self, origins: Iterable[int]) -> list[list[int]]:
        distinct = np.array(sorted(set(origins)), "int64")
        return [
            run.tolist() for run in np.split(distinct, np.flatnonzero(np.diff(distinct) > self.stride) + 1) if len(run)
        ]

    def spans(self, origins: Iterable[int]) -> str:
        """Such as `2008-01 to 2008-03, 2009-05`."""
        ends = (dict.fromkeys(self.names([run[0], run[-1]])) for run in self.unbroken_runs(origins))
        return ", ".join(map(" to ".join, ends))


@dataclass(frozen=True)
class Months(Cadence):
    unit = "month"
    frequency = "monthly"
    _named_by = "M8[M]"

    def slot_of(self, days: Any) -> Any:
        return periods.month_of(days)

    def last_day(self, slots: Any) -> Any:
        return periods.last_day(slots)

    def parse(self, text: str) -> int:
        return periods.parse_month(text)

    def partition_key(self, origin: int) -> str:
        return periods.day_text(self.first_day(origin))


@dataclass(frozen=True)
class Weeks(Cadence):
    """A week is named by its last day."""

    unit = "week"
    frequency = "weekly"
    _named_by = "M8[D]"

    def slot_of(self, days: Any) -> Any:
        return (np.asarray(days, "int64") - self.anchor + 6) // 7

    def last_day(self, slots: Any) -> Any:
        return np.asarray(slots, "int64") * 7 + self.anchor

    @staticmethod
    def day_in(text: str) -> int:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", periods.without_midnight(text)):
            raise InputError(f"{text!r} is not a day. A week is named by its last, like 2024-11-16.")
        return periods.parse_day(text)

    def parse(self, text: str) -> int:
        return int(self.slot_of(self.day_in(text)))

    def partition_key(self, origin: int) -> str:
        return self.name(origin)
