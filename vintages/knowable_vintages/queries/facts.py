"""The facts of the series that a study uses, held in memory as arrays.

A fact is one value of one series, for one entity and period, with the day on which it was released.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knowable_vintages.calendar.lags import Lag
from knowable_vintages.calendar.periods import Day, Frequency, end_of_period_holding
from knowable_vintages.packed_keys import pack_keys, sorting_order, unpack_keys
from knowable_vintages.readers.formats.attributes import BEFORE_ANY_ORIGIN

# A day later than any real one.
EVER = Day(10**7)
NO_START = Day(-EVER)
# The entity of a fact that names none, and so holds for them all.
COMMON = -1


class History(NamedTuple):
    """The facts of one series, ordered by period, entity and release. NaN withdraws a value.

    Each holds from the day it is `released` until the day it is `superseded`. `end` is its period's last day.
    """

    entity: np.ndarray
    end: np.ndarray
    released: np.ndarray
    superseded: np.ndarray
    value: np.ndarray

    @classmethod
    def from_unordered(cls, entity: np.ndarray, end: np.ndarray, released: np.ndarray, value: np.ndarray) -> "History":
        """Make a history from facts in any order."""
        order = sorting_order(end, entity, released)
        return cls.from_ordered(entity[order], end[order], released[order], value[order])

    @classmethod
    def from_ordered(cls, entity: np.ndarray, end: np.ndarray, released: np.ndarray, value: np.ndarray) -> "History":
        """Make a history from facts that are already in order, working out when each is superseded."""
        superseded = np.full(len(value), EVER, "int32")
        is_revised = (entity[1:] == entity[:-1]) & (end[1:] == end[:-1])
        superseded[:-1][is_revised] = released[1:][is_revised]
        return cls(
            np.asarray(entity, "int32"), np.asarray(end, "int32"), np.asarray(released, "int32"), superseded, value
        )

    @classmethod
    def empty(cls) -> "History":
        """Make a history with no facts."""
        days = np.zeros(0, "int32")
        return cls(days, days, days, days, np.zeros(0))

    def pick(self, rows: np.ndarray | slice) -> "History":
        """Return these rows as they are, still superseded by any that are left out."""
        return History(*(column[rows] for column in self))

    def only(self, rows: np.ndarray) -> "History":
        """Return these rows as if the other facts had never been released."""
        return History.from_ordered(self.entity[rows], self.end[rows], self.released[rows], self.value[rows])

    def values_on(self, cells: "History", days: np.ndarray) -> np.ndarray:
        """Return the value that held on each day for the entity and period beside it, which must have facts here."""
        numbers = np.cumsum(self.is_first) - 1
        wanted = numbers[np.searchsorted(pack_keys(self.end, self.entity), pack_keys(cells.end, cells.entity))]
        rows = np.searchsorted(pack_keys(numbers, self.released), pack_keys(wanted, days), "right") - 1
        return np.where((rows >= 0) & (numbers[rows] == wanted), self.value[rows], np.nan)

    @property
    def is_first(self) -> np.ndarray:
        """Whether each fact is the first for its entity and period."""
        return np.append(True, self.superseded[:-1] == EVER)[: len(self.value)]


@dataclass(frozen=True)
class Series:
    """One series' history, with what its source says about it."""

    history: History
    frequency: Frequency
    # Its release days, in order.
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
    # Whether an entity has no facts in the periods in which nothing happened to it.
    has_quiet_entities: bool = False
    # Whether values may be released before their periods end.
    has_projections: bool = False
    # For a source with no vintages, how long after a period's last day its value is due.
    lag: Lag | None = None
    # For an attribute, the day of its source's first copy, if a commit or the day seen dates that.
    first_copy: Day | None = None
    # The releases that change nothing for an entity and yet speak for it: its own, and days that count for them all.
    repeats: History = field(default_factory=History.empty)
    shared_days: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    # The entities whose facts may be in other units, each with the day from which those are held back.
    withheld: dict[str, Day] = field(default_factory=dict)
    # From this day on, its periods have only been supposed, and for one entity.
    supposed_from: Day = EVER
    # For a series of text, the text that each value stands for.
    categories: dict[float, str] = field(default_factory=dict)

    @property
    def is_dated(self) -> bool:
        """Whether it has periods, unlike an entity's attribute."""
        return self.frequency != "timeless"

    def end_of_period_holding(self, days: np.ndarray) -> np.ndarray:
        """Return the last day of the period that holds each day. The periods need not be the calendar's."""
        # Any period's end shows where they all end. With no facts, they follow the calendar.
        one_end = self.history.end[0] if len(self.history.end) else Day(-1)
        return end_of_period_holding(days, self.frequency, one_end)

    def first_releases(self) -> History:
        """Return the first value of each entity and period. One that took the place of a zero has the zero's day."""
        valued = self.history.only(~np.isnan(self.history.value))
        first = valued.pick(valued.is_first)
        if not self.fills_with_zero:
            return first
        zeros = first.pick(first.entity == COMMON)
        zero_days = pd.Series(zeros.released, zeros.end).reindex(first.end, fill_value=EVER).to_numpy()
        return first._replace(released=np.minimum(first.released, zero_days))

    @classmethod
    def from_history(
        cls, history: History, frequency: Frequency, entities: np.ndarray, vintages: np.ndarray, **more: Any
    ) -> "Series":
        """Make a series, working out the day on which each entity entered it."""
        entered = np.full(len(entities) + 1, EVER, "int32")
        np.minimum.at(entered, history.entity, history.released)
        return cls(history, frequency, vintages, np.append(entities, ""), entered[:-1], **more)


class Facts:
    """Several series, for one list of entities.

    Every read goes through these methods, so that the audit's overlay can stand in for the archive.
    """

    def __init__(self, series: dict[str, Series], entities: np.ndarray) -> None:
        self.series = series
        # In order. A study of one entity has the single name "".
        self.entities = entities
        self._advances: dict[tuple[str, bool], History] = {}
        self._at_release: dict[tuple[str, int], Facts] = {}

    @property
    def is_panel(self) -> bool:
        """Whether the study is of many entities."""
        return self.entities[:1].tolist() != [""]

    def dated(self, names: Iterable[str]) -> list[str]:
        """Return those of these series that have periods."""
        return [name for name in names if self.series[name].is_dated]

    def history(self, name: str, first_day: Day = NO_START, last_day: Day = EVER) -> History:
        """Return a series' facts about the periods that end from the first day to the last."""
        history = self.series[name].history
        bounds = np.searchsorted(history.end, np.array([first_day, last_day + 1], "int32"))
        return history.pick(slice(*bounds))

    def vintages(self, name: str) -> np.ndarray:
        """Return a series' release days, in order."""
        return self.series[name].vintages

    def entered(self, name: str) -> np.ndarray:
        """Return the day of each entity's first fact in a series, or EVER."""
        return self.series[name].entered

    def has_entered(self, names: Iterable[str], days: np.ndarray) -> np.ndarray:
        """Tell, by day and entity, whether it has a fact of its own in any of these series that is dated."""
        first = np.min([np.full(len(self.entities), EVER), *map(self.entered, self.dated(names))], axis=0)
        return first <= days[:, None]

    def is_named(self, days: np.ndarray) -> np.ndarray:
        """Tell, by day and entity, whether an attribute with a release day has named it.

        An `unchanging` attribute does not count, since it may list later customers.
        """
        entered = [self.entered(name) for name in self.series if not self.series[name].is_dated]
        dated = [np.where(days_of > BEFORE_ANY_ORIGIN, days_of, EVER) for days_of in entered]
        return np.min([np.full(len(self.entities), EVER), *dated], axis=0) <= days[:, None]

    def is_withheld(self, days: np.ndarray) -> np.ndarray:
        """Tell, by day and entity, whether any of its facts are held back by then."""
        first = np.full(len(self.entities), EVER)
        for series in self.series.values():
            for entity, day in series.withheld.items():
                np.minimum(first, day, out=first, where=(self.entities == entity) | (entity == ""))
        return first <= days[:, None]

    def withhold(self, withheld: Mapping[str, dict[str, Day]]) -> "Facts":
        """Return the facts without what each entity released from a day on.

        `withheld` has those days by series and entity. The empty name stands for all entities.
        """
        series = dict(self.series)
        for name, days in withheld.items():
            if not days:
                continue
            original = series[name]
            every = days.get("", EVER)
            first = np.array([min(days.get(entity, EVER), every) for entity in [*self.entities, ""]])
            history = original.history.only(original.history.released < first[original.history.entity])
            series[name] = replace(original, history=history, withheld=days)
        return Facts(series, self.entities)

    def first_periods(self, name: str, days: np.ndarray) -> np.ndarray:
        """Return, by day and entity, the last day of the first period that it is known to have, or EVER."""
        return self._known_periods(self.advances(name, backwards=True), days, np.minimum, EVER)[:, :COMMON]

    def last_periods(self, name: str, days: np.ndarray) -> np.ndarray:
        """Return, by day and entity, the last day of the newest period that holds for it, or -EVER.

        The last column is for COMMON.
        """
        found = self._known_periods(self.advances(name), days, np.maximum, -EVER)
        return np.where((found == -EVER) | self.series[name].fills_with_zero, found[:, COMMON:], found)

    def _known_periods(self, history: History, days: np.ndarray, extreme: np.ufunc, default: int) -> np.ndarray:
        """Return, by day and entity, the least or greatest period end among the facts released by then."""
        distinct, positions = np.unique(days, return_inverse=True)
        found = np.full((len(distinct) + 1, len(self.entities) + 1), default, "int32")
        extreme.at(found, (np.searchsorted(distinct, history.released), history.entity), history.end)
        return extreme.accumulate(found[:-1])[positions]

    def advances(self, name: str, backwards: bool = False) -> History:
        """Return the facts that gave an entity a newest period, or a first one, ordered by entity and release."""
        if (name, backwards) not in self._advances:
            history = self.history(name)
            facts = history.pick(~np.isnan(history.value))
            # A period is an advance if it came before all those that lie beyond it.
            facts = facts.pick(sorting_order(facts.entity, facts.end if backwards else -facts.end))
            keys = pack_keys(-facts.entity, facts.released)
            is_advance = np.append(True, keys[1:] < np.minimum.accumulate(keys)[:-1])[: len(keys)]
            facts = facts.pick(is_advance)
            self._advances[name, backwards] = facts.pick(sorting_order(facts.entity, facts.released))
        return self._advances[name, backwards]

    def has_release(self, name: str) -> np.ndarray:
        """Tell, by vintage and entity, whether the vintage covers the entity, even if it changes nothing.

        The last column is for COMMON.
        """
        series = self.series[name]
        vintages = self.vintages(name)
        history = self.history(name)
        found = np.zeros((len(vintages), len(self.entities) + 1), bool)
        for rows in (history, series.repeats.pick(np.isin(series.repeats.released, vintages))):
            found[np.searchsorted(vintages, rows.released), rows.entity] = True
        takes_common = (np.append(self.entered(name), [EVER]) > vintages[:, None]) | series.fills_with_zero
        is_shared = np.isin(vintages, series.shared_days)[:, None]
        return found | (found[:, COMMON:] & takes_common) | is_shared

    def later_release_days(self, names: Iterable[str], first: History, later: int) -> np.ndarray:
        """Return, for each of these facts, the day of its entity's release that came so many after it, or EVER."""
        if not later or not len(first.entity):
            return first.released
        codes = np.append(np.arange(len(self.entities)), COMMON)
        pairs = []
        for name in names:
            places, columns = np.nonzero(self.has_release(name))
            pairs.append(pack_keys(codes[columns], self.vintages(name)[places]))
        releases = np.unique(np.concatenate(pairs))
        wanted = np.searchsorted(releases, pack_keys(first.entity, first.released)) + later
        entities, days = unpack_keys(releases[wanted.clip(max=len(releases) - 1)])
        return np.where((wanted < len(releases)) & (entities == first.entity), days, EVER)

    def as_published(self) -> "Facts":
        """Return the facts with their true revisions. Facts that have been given hindsight no longer hold those."""
        return self

    def at_release(self, name: str, nth: int) -> "Facts":
        """Return one series as if each period had come out only once, at its nth release."""
        if (name, nth) not in self._at_release:
            series = self.as_seen(name)
            first = series.first_releases()
            days = self.later_release_days([name], first, nth - 1)
            values = series.history.values_on(first, days)
            history = History.from_ordered(first.entity, first.end, days, values)
            history = history.pick((days < EVER) & ~np.isnan(values))
            self._at_release[name, nth] = Facts({name: replace(series, history=history)}, self.entities)
        return self._at_release[name, nth]

    def as_seen(self, name: str) -> Series:
        """Return a series as these methods give it, which under an overlay differs from the one that is held."""
        return replace(
            self.series[name], history=self.history(name), vintages=self.vintages(name), entered=self.entered(name)
        )

    def for_entities(self, positions: np.ndarray) -> "Facts":
        """Return the facts of only the entities at these positions, which must be in order."""
        codes = np.full(len(self.entities) + 1, -2, "int32")
        codes[positions] = np.arange(len(positions))
        codes[COMMON] = COMMON

        def renumber(history: History) -> History:
            history = history._replace(entity=codes[history.entity])
            return history.pick(history.entity >= COMMON)

        series = {
            name: replace(
                original,
                history=renumber(original.history),
                repeats=renumber(original.repeats),
                entity_names=original.entity_names[[*positions, COMMON]],
                entered=original.entered[positions],
            )
            for name, original in self.series.items()
        }
        return Facts(series, self.entities[positions])

    def alone(self, position: int) -> "Facts":
        """Return the facts of the entity at this position, as a study of that entity alone has them."""
        return Facts(self.for_entities(np.array([position])).series, np.array([""], object))

    def transforms(self, name: str, days: np.ndarray) -> np.ndarray:
        """Return FRED-MD's transformation code in force on each day, or 0."""
        codes = np.concatenate([[0], self.series[name].transforms])
        return codes[np.searchsorted(self.series[name].vintages, days, "right")]

    def span(self, names: Iterable[str]) -> tuple[Day, Day]:
        """Return the last days of the first and of the last period of these series."""
        ends = [self.history(name).end for name in names]
        first = min((days[0] for days in ends if len(days)), default=0)
        last = max((days[-1] for days in ends if len(days)), default=0)
        return Day(int(first)), Day(int(last))

    def for_series_and_entity(self, name: str, entity: int) -> "Facts":
        """Return one series for one entity: its own facts and releases or, if it has none, the common ones."""
        series = self.series[name]
        history = self.history(name)
        owner = entity if self.entered(name)[entity] < EVER else COMMON
        own = history.pick(history.entity == owner)
        if series.fills_with_zero and owner != COMMON:
            own = _add_zeros(own, history.pick((history.entity == COMMON) & (history.end >= own.end[0])))
        vintages = self.vintages(name)[self.has_release(name)[:, entity]]
        return Facts({name: replace(series, history=own, vintages=vintages)}, self.entities)


def _add_zeros(own: History, zeros: History) -> History:
    """Return one entity's facts, with a zero for each period that was released without a figure for it."""
    first_own = own.pick(own.is_first)
    position = np.searchsorted(first_own.end, zeros.end).clip(max=len(first_own.end) - 1)
    zeros = zeros.pick((first_own.end[position] != zeros.end) | (first_own.released[position] > zeros.released))
    both = History(*map(np.append, own, zeros))
    return History.from_unordered(np.full(len(both.end), own.entity[0]), both.end, both.released, both.value)
