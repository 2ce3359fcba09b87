"""The facts of the series that a study uses, for all its entities, held in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from knowable_vintages.calendar.lags import Lag
from knowable_vintages.calendar.periods import Frequency, last_day, month_of, months_in
from knowable_vintages.packed_keys import paired
from knowable_vintages.readers.formats.attributes import BEFORE_ANY_ORIGIN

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

    @classmethod
    def empty(cls) -> "History":
        days = np.zeros(0, "int32")
        return cls(days, days, days, days, np.zeros(0))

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
    # The releases that change nothing for an entity and yet speak for it: its own, and days that count for them all.
    repeats: History = field(default_factory=History.empty)
    shared_days: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    # The entities whose facts may be in other units, each with the day from which those are held back.
    withheld: dict[str, int] = field(default_factory=dict)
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
        self._advances: dict[tuple[str, bool], History] = {}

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

    def is_named(self, days: np.ndarray) -> np.ndarray:
        """By day and entity: whether a dated attribute has named it. An `unchanging` one may list later customers."""
        entered = [self.entered(name) for name in self.series if not self.series[name].is_dated]
        dated = [np.where(days_of > BEFORE_ANY_ORIGIN, days_of, EVER) for days_of in entered]
        return np.min([np.full(len(self.entities), EVER), *dated], axis=0) <= days[:, None]

    def is_withheld(self, days: np.ndarray) -> np.ndarray:
        """By day and entity: whether any of its facts are held back by then."""
        first = np.full(len(self.entities), EVER)
        for series in self.series.values():
            for entity, day in series.withheld.items():
                np.minimum(first, day, out=first, where=(self.entities == entity) | (entity == ""))
        return first <= days[:, None]

    def withholding(self, withheld: Mapping[str, dict[str, int]]) -> "Facts":
        """Hold back, for each series, what each entity released from a day on. The empty name stands for all."""
        series = dict(self.series)
        for name, days in ((name, days) for name, days in withheld.items() if days):
            held = series[name]
            every = days.get("", EVER)
            first = np.array([min(days.get(entity, EVER), every) for entity in [*self.entities, ""]])
            history = held.history.only(held.history.released < first[held.history.entity])
            series[name] = replace(held, history=history, withheld=days)
        return Facts(series, self.entities)

    def first_periods(self, name: str, days: np.ndarray) -> np.ndarray:
        """By day and entity: the last day of the first period that it is known to have, or EVER."""
        return self._known_periods(self.advances(name, backwards=True), days, np.minimum, EVER)[:, :COMMON]

    def last_periods(self, name: str, days: np.ndarray) -> np.ndarray:
        """By day and entity, with COMMON last: the last day of the newest period that holds for it, or -EVER."""
        found = self._known_periods(self.advances(name), days, np.maximum, -EVER)
        return np.where((found == -EVER) | self.series[name].fills_with_zero, found[:, COMMON:], found)

    def _known_periods(self, history: History, days: np.ndarray, extreme: np.ufunc, none: int) -> np.ndarray:
        distinct, places = np.unique(days, return_inverse=True)
        found = np.full((len(distinct) + 1, len(self.entities) + 1), none, "int32")
        extreme.at(found, (np.searchsorted(distinct, history.released), history.entity), history.end)
        return extreme.accumulate(found[:-1])[places]

    def advances(self, name: str, backwards: bool = False) -> History:
        """Return the facts that gave an entity a newest period, or a first one, ordered by entity and release."""
        if (name, backwards) not in self._advances:
            history = self.history(name)
            news = history.pick(~np.isnan(history.value))
            # A period is an advance if it came before all those that lie beyond it.
            news = news.pick(np.argsort(paired(news.entity, news.end if backwards else -news.end), kind="stable"))
            cells = paired(-news.entity, news.released)
            news = news.pick(np.append(True, cells[1:] < np.minimum.accumulate(cells)[:-1])[: len(cells)])
            self._advances[name, backwards] = news.pick(np.lexsort((news.released, news.entity)))
        return self._advances[name, backwards]

    def has_release(self, name: str) -> np.ndarray:
        """By vintage and entity: whether the vintage speaks for the entity, even if it changes nothing."""
        series = self.series[name]
        vintages = self.vintages(name)
        history = self.history(name)
        found = np.zeros((len(vintages), len(self.entities) + 1), bool)
        for rows in (history, series.repeats.pick(np.isin(series.repeats.released, vintages))):
            found[np.searchsorted(vintages, rows.released), rows.entity] = True
        takes_common = (self.entered(name) > vintages[:, None]) | series.fills_with_zero
        return found[:, :COMMON] | (found[:, COMMON:] & takes_common) | np.isin(vintages, series.shared_days)[:, None]

    def as_seen(self, name: str) -> Series:
        """A series as these methods give it."""
        return replace(
            self.series[name], history=self.history(name), vintages=self.vintages(name), entered=self.entered(name)
        )

    def of_some(self, places: np.ndarray) -> "Facts":
        """Only these entities, which are given in order."""
        codes = np.full(len(self.entities) + 1, -2, "int32")
        codes[places] = np.arange(len(places))
        codes[COMMON] = COMMON

        def renumbered(history: History) -> History:
            history = history._replace(entity=codes[history.entity])
            return history.pick(history.entity >= COMMON)

        series = {
            name: replace(
                held,
                history=renumbered(held.history),
                repeats=renumbered(held.repeats),
                entity_names=held.entity_names[[*places, COMMON]],
                entered=held.entered[places],
            )
            for name, held in self.series.items()
        }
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
        """One series for one entity: its own facts and releases, or if it has none the common ones."""
        series = self.series[name]
        history = self.history(name)
        owner = entity if self.entered(name)[entity] < EVER else COMMON
        own = history.pick(history.entity == owner)
        if series.fills_with_zero and owner != COMMON:
            own = _with_zeros(own, history.pick((history.entity == COMMON) & (history.end >= own.end[0])))
        vintages = self.vintages(name)[self.has_release(name)[:, entity]]
        return Facts({name: replace(series, history=own, vintages=vintages)}, self.entities)


def _with_zeros(own: History, zeros: History) -> History:
    """One entity's facts, and a zero for each period that was released without a figure for it."""
    first_own = own.pick(own.is_first)
    place = np.searchsorted(first_own.end, zeros.end).clip(max=len(first_own.end) - 1)
    zeros = zeros.pick((first_own.end[place] != zeros.end) | (first_own.released[place] > zeros.released))
    both = History(*map(np.append, own, zeros))
    return History.of(np.full(len(both.end), own.entity[0]), both.end, both.released, both.value)
