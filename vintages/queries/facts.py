"""The facts of the series that a study uses, for all its entities, held in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from vintages.calendar.lags import Lag
from vintages.calendar.periods import Frequency, last_day, month_of, months_in

EVER = 10**7
# The entity of a fact that names none, and so holds for them all.
COMMON = -1


class History(NamedTuple):
    """Facts of one series, ordered by period, entity and release. NaN withdraws a value.

    Each holds from the day it is `released` until the day it is `superseded`. `end` is its period's last day.
    """

    entity: np.ndarray
    end: np.ndarray
    released: np.ndarray
    superseded: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, entity: np.ndarray, end: np.ndarray, released: np.ndarray, value: np.ndarray) -> "History":
        order = np.lexsort((released, entity, end))
        return cls.of_ordered(entity[order], end[order], released[order], value[order])

    @classmethod
    def of_ordered(cls, entity: np.ndarray, end: np.ndarray, released: np.ndarray, value: np.ndarray) -> "History":
        superseded = np.full(len(value), EVER, "int32")
        is_revised = (entity[1:] == entity[:-1]) & (end[1:] == end[:-1])
        superseded[:-1][is_revised] = released[1:][is_revised]
        entity, end, released = (np.asarray(column, "int32") for column in (entity, end, released))
        return cls(entity, end, released, superseded, value)

    def pick(self, rows: Any) -> "History":
        return History(*(column[rows] for column in self))

    def only(self, rows: np.ndarray) -> "History":
        """As if the other facts had never been released."""
        return History.of_ordered(self.entity[rows], self.end[rows], self.released[rows], self.value[rows])

    @property
    def is_first(self) -> np.ndarray:
        """Whether each fact is the first for its entity and period."""
        return np.append(True, self.superseded[:-1] == EVER)[: len(self.value)]


@dataclass(frozen=True)
class Series:
    history: History
    frequency: Frequency
    vintages: np.ndarray
    # The name of each entity, and last the empty name of COMMON.
    entity_names: np.ndarray
    # The day of each entity's first fact, or EVER.
    entered: np.ndarray
    # How days or weeks become a longer period, by its frequency.
    summary: dict[str, str] = field(default_factory=dict)
    # FRED-MD's transformation code in each vintage, or 0.
    transforms: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    # Whether its common facts are zeros, which stand for every entity that has no figure of its own.
    fills_with_zero: bool = False
    has_quiet_entities: bool = False
    has_projections: bool = False
    # For a source with no vintages, how long after a period's last day its value is due.
    lag: Lag | None = None
    # For an attribute, the day of its source's first copy, if a commit or the day seen dates that.
    first_copy: int | None = None
    # From this day on, its periods have only been supposed, and for one entity.
    supposed_from: int = EVER
    # For a series of text, the text that each value stands for.
    categories: dict[float, str] = field(default_factory=dict)

    @property
    def is_dated(self) -> bool:
        return self.frequency != "timeless"

    def end_of_period_holding(self, days: np.ndarray) -> np.ndarray:
        """For a series of months or longer periods, which need not be the calendar's."""
        months = month_of(days)
        if (length := months_in(self.frequency)) > 1:
            months = months + (month_of(self.history.end[0] if len(self.history.end) else -1) - months) % length
        return last_day(months)

    @classmethod
    def of(
        cls, history: History, frequency: Frequency, entities: np.ndarray, vintages: np.ndarray, **more: Any
    ) -> "Series":
        entered = np.full(len(entities) + 1, EVER, "int32")
        np.minimum.at(entered, history.entity, history.released)
        return cls(history, frequency, vintages, np.append(entities, ""), entered[:-1], **more)


class Facts:
    """Every read goes through these methods, so that an overlay can stand in for the archive."""

    def __init__(self, series: dict[str, Series], entities: np.ndarray) -> None:
        self.series = series
        # In order. A study of one entity has the single name "".
        self.entities = entities

    @property
    def is_panel(self) -> bool:
        return self.entities[:1].tolist() != [""]

    def dated(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.series[name].is_dated]

    def history(self, name: str, first_day: int = -EVER, last_day: int = EVER) -> History:
        """The facts about the periods that end in these days."""
        history = self.series[name].history
        bounds = np.searchsorted(history.end, np.array([first_day, last_day + 1], "int32"))
        return history.pick(slice(*bounds))

    def vintages(self, name: str) -> np.ndarray:
        return self.series[name].vintages

    def entered(self, name: str) -> np.ndarray:
        return self.series[name].entered

    def has_entered(self, names: Iterable[str], days: np.ndarray) -> np.ndarray:
        """By day and entity: whether it has a fact of its own in any of these series that is dated."""
        first = np.min([np.full(len(self.entities), EVER), *map(self.entered, self.dated(names))], axis=0)
        return first <= days[:, None]

    def first_periods(self, name: str, days: np.ndarray) -> np.ndarray:
        """By day and entity: the last day of the first period that it is known to have, or EVER."""
        history = self.history(name)
        found = np.full((len(days), len(self.entities) + 1), EVER, "int32")
        for place, day in enumerate(days):
            np.minimum.at(found[place], history.entity, np.where(history.released <= day, history.end, EVER))
        return found[:, :COMMON]

    def as_seen(self, name: str) -> Series:
        """A series as these methods give it."""
        return replace(
            self.series[name], history=self.history(name), vintages=self.vintages(name), entered=self.entered(name)
        )

    def of_some(self, places: np.ndarray) -> "Facts":
        """Only these entities, which are given in order."""
        codes, series = np.full(len(self.entities) + 1, -2), {}
        codes[places], codes[COMMON] = np.arange(len(places)), COMMON
        for name, held in self.series.items():
            history = held.history._replace(entity=codes[held.history.entity].astype("int32"))
            series[name] = replace(
                held,
                history=history.pick(history.entity >= COMMON),
                entity_names=held.entity_names[[*places, COMMON]],
                entered=held.entered[places],
            )
        return Facts(series, self.entities[places])

    def alone(self, place: int) -> "Facts":
        """One entity, as a study of that entity alone has it."""
        return Facts(self.of_some(np.array([place])).series, np.array([""], object))

    def transforms(self, name: str, days: np.ndarray) -> np.ndarray:
        """The transformation code in force on each day, or 0."""
        codes = np.append(0, self.series[name].transforms)
        return codes[np.searchsorted(self.series[name].vintages, days, "right")]

    def span(self, names: Iterable[str]) -> tuple[int, int]:
        """The last days of the first and of the last period of these series."""
        ends = [end for name in names if len(end := self.history(name).end)]
        return int(min((end[0] for end in ends), default=0)), int(max((end[-1] for end in ends), default=0))

    def of_one(self, name: str, entity: int) -> "Facts":
        """One series for one entity: its own facts, or if it has none the common ones."""
        series, history = self.series[name], self.history(name)
        owner = entity if self.entered(name)[entity] < EVER else COMMON
        own = history.pick(history.entity == owner)
        if series.fills_with_zero and owner != COMMON:
            own = _with_zeros(own, history.pick((history.entity == COMMON) & (history.end >= own.end[0])))
        return Facts({name: replace(series, history=own)}, self.entities)


def _with_zeros(own: History, zeros: History) -> History:
    """One entity's facts, and a zero for each period that was released without a figure for it."""
    first_own = own.pick(own.is_first)
    place = np.searchsorted(first_own.end, zeros.end).clip(max=len(first_own.end) - 1)
    zeros = zeros.pick((first_own.end[place] != zeros.end) | (first_own.released[place] > zeros.released))
    both = History(*map(np.append, own, zeros))
    return History.of(np.full(len(both.end), own.entity[0]), both.end, both.released, both.value)
