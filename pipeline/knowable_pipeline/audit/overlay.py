"""A study's facts with another future or another past laid over them in memory. The archive is never touched."""

from collections.abc import Collection
from typing import Literal

import numpy as np
from typing_extensions import override

from knowable_pipeline.audit.redraw import domain_of, redraw
from knowable_vintages.calendar.periods import TIMELESS_PERIOD, Day, later_end, period_end
from knowable_vintages.packed_keys import pack_keys
from knowable_vintages.queries.facts import COMMON, EVER, NO_START, Facts, History

# `deleted` and `altered` change what is released after a day. `control` changes what came by then.
OverlayKind = Literal["deleted", "altered", "control"]
# An overlay fills in this many periods on either side of its day.
PERIODS_ADDED = 24
# A period's mean length is taken over this many, which for months takes in a leap year.
_PERIODS_MEASURED = 48


def domains_of(facts: Facts) -> dict[str, np.ndarray]:
    """Return the values that each series may be given."""
    return {name: domain_of(facts.history(name).value) for name in facts.series}


class Overlay(Facts):
    """Facts that are changed on one side of a day, in all series or `only` in some.

    Only the periods that are read are changed, as they are read, so that an overlay at every origin stays cheap.
    """

    def __init__(
        self,
        facts: Facts,
        domains: dict[str, np.ndarray],
        day: Day,
        kind: OverlayKind,
        only: Collection[str] | None = None,
    ) -> None:
        super().__init__(facts.series, facts.entities)
        self.domains = domains
        self.day = day
        self.kind = kind
        self.changed_series = facts.series if only is None else only
        # Unless facts are only deleted, every period gains one on this day.
        self.revision_day = day if kind == "control" else day + 1
        self._histories: dict[tuple[str, Day, Day], History] = {}

    @override
    def history(self, name: str, first_day: Day = NO_START, last_day: Day = EVER) -> History:
        if name not in self.changed_series:
            return super().history(name, first_day, last_day)
        key = name, first_day, last_day
        if key not in self._histories:
            self._histories[key] = self._changed(super().history(*key), *key)
        return self._histories[key]

    def _changed(self, history: History, name: str, first_day: Day, last_day: Day) -> History:
        """Change a series' facts, which are those of the periods between two days."""
        is_later = history.released > self.day
        if self.kind == "deleted":
            return history.only(~is_later)
        random = np.random.default_rng([abs(self.day), len(history.value)])
        redrawn = redraw(history.value, self.domains[name], random)
        is_changed = ~is_later if self.kind == "control" else is_later
        kept = history._replace(value=np.where(is_changed, redrawn, history.value))
        kept = kept.pick(history.released != self.revision_day)
        revised = history._replace(value=redrawn).pick(~is_later & (history.superseded > self.day))
        entities, ends = self._empty_cells(name, revised, first_day, last_day)
        return History.from_unordered(
            np.concatenate([kept.entity, revised.entity, entities]),
            np.concatenate([kept.end, revised.end, ends]),
            np.concatenate([kept.released, np.full(len(revised.end) + len(ends), self.revision_day)]),
            np.concatenate([kept.value, revised.value, random.choice(self.domains[name], len(ends))]),
        )

    @override
    def vintages(self, name: str) -> np.ndarray:
        days = super().vintages(name)
        if name not in self.changed_series:
            return days
        if self.kind == "deleted":
            return days[days <= self.day]
        return np.union1d(days, [self.revision_day])

    @override
    def entered(self, name: str) -> np.ndarray:
        days = super().entered(name)
        if name not in self.changed_series:
            return days
        if self.kind == "deleted":
            return np.where(days <= self.day, days, EVER)
        return np.where(days < EVER, np.minimum(days, self.revision_day), EVER)

    def _empty_cells(self, name: str, known: History, first_day: int, last_day: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the entity and the period's last day of each cell around the day that has no `known` fact."""
        ends = self._nearby_period_ends(name)
        ends = ends[(ends >= first_day) & (ends <= last_day)]
        owners = np.flatnonzero(self.series[name].entered < EVER)
        entities, ends = np.meshgrid(owners if len(owners) else COMMON, ends)
        is_empty = ~np.isin(pack_keys(ends, entities), pack_keys(known.end, known.entity))
        return entities[is_empty], ends[is_empty]

    def _nearby_period_ends(self, name: str) -> np.ndarray:
        """Return the last days of a series' periods around the day. An attribute has only one."""
        series = self.series[name]
        if not series.is_dated:
            return period_end(np.array([TIMELESS_PERIOD]), series.frequency)
        anchor = Day(int(series.history.end[0])) if len(series.history.end) else self.day
        mean_length = (later_end(anchor, series.frequency, _PERIODS_MEASURED) - anchor) / _PERIODS_MEASURED
        counts = round((self.day - anchor) / mean_length) + np.arange(-PERIODS_ADDED, PERIODS_ADDED + 1)
        return later_end(np.asarray(anchor), series.frequency, counts)
