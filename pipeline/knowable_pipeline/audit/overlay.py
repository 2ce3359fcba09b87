"""Other futures and other pasts, laid over the facts in memory. The archive is never touched."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from knowable_vintages.calendar.periods import later_end
from knowable_vintages.packed_keys import paired
from knowable_vintages.queries.facts import COMMON, EVER, Facts, History

Trial = Literal["deleted", "altered", "control"]
PERIODS_ADDED = 24


def domain_of(values: np.ndarray) -> np.ndarray:
    """The values that a series may be given: those it has taken. There are always at least two."""
    seen = np.unique(values[~np.isnan(values)])
    if np.isin(seen, (0, 1)).all():
        return np.array([0.0, 1.0])
    return seen if len(seen) > 1 else np.sort([seen[0], 2 * seen[0]])


def other_values(values: np.ndarray, domain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each value another from its domain, so that a 0 or 1 is flipped and a count stays a count."""
    steps = random.integers(1, len(domain), len(values))
    return domain[(np.searchsorted(domain, values) + steps) % len(domain)]


def domains_of(facts: Facts) -> dict[str, np.ndarray]:
    return {name: domain_of(facts.history(name).value) for name in facts.series}


class Overlay(Facts):
    """`deleted` and `altered` change what is released after the day. `control` changes what came by then."""

    def __init__(
        self, facts: Facts, domains: dict[str, np.ndarray], day: int, trial: Trial, only: Collection[str] | None = None
    ) -> None:
        super().__init__(facts.series, facts.entities)
        self.domains = domains
        self.day = int(day)
        self.trial = trial
        self.touched = facts.series if only is None else only
        # Every period gains a fact on this day.
        self.news_day = self.day if trial == "control" else self.day + 1

    def history(self, name: str, first_day: int = -EVER, last_day: int = EVER) -> History:
        history = super().history(name, first_day, last_day)
        if name not in self.touched:
            return history
        is_later = history.released > self.day
        if self.trial == "deleted":
            return history.only(~is_later)
        random = np.random.default_rng([abs(self.day), len(history.value)])
        changed = other_values(history.value, self.domains[name], random)
        is_changed = ~is_later if self.trial == "control" else is_later
        kept = history._replace(value=np.where(is_changed, changed, history.value))
        kept = kept.pick(history.released != self.news_day)
        revised = history._replace(value=changed).pick(~is_later & (history.superseded > self.day))
        entities, ends = self._cells_without(name, revised, first_day, last_day)
        return History.of(
            np.concatenate([kept.entity, revised.entity, entities]),
            np.concatenate([kept.end, revised.end, ends]),
            np.concatenate([kept.released, np.full(len(revised.end) + len(ends), self.news_day)]),
            np.concatenate([kept.value, revised.value, random.choice(self.domains[name], len(ends))]),
        )

    def _cells_without(self, name: str, held: History, first_day: int, last_day: int) -> tuple[np.ndarray, np.ndarray]:
        """The entities and periods around the day that have no fact yet."""
        series = self.series[name]
        anchor = int(series.history.end[0]) if len(series.history.end) else self.day if series.is_dated else 30
        length = (later_end(anchor, series.frequency, 48) - anchor) / 48
        steps = round((self.day - anchor) / length) + np.arange(-PERIODS_ADDED, PERIODS_ADDED + 1)
        ends = later_end(anchor, series.frequency, steps if series.is_dated else np.zeros(1, int))
        owners = np.flatnonzero(series.entered < EVER)
        entities, ends = np.meshgrid(owners if len(owners) else COMMON, ends[(ends >= first_day) & (ends <= last_day)])
        is_held = np.isin(paired(ends, entities), paired(held.end, held.entity))
        return entities[~is_held], ends[~is_held]

    def vintages(self, name: str) -> np.ndarray:
        days = super().vintages(name)
        if name not in self.touched:
            return days
        return days[days <= self.day] if self.trial == "deleted" else np.union1d(days, [self.news_day])

    def entered(self, name: str) -> np.ndarray:
        days = super().entered(name)
        if name not in self.touched:
            return days
        if self.trial == "deleted":
            return np.where(days <= self.day, days, EVER)
        return np.where(days < EVER, np.minimum(days, self.news_day), EVER)
