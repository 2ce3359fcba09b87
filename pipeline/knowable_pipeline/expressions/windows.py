"""The data that an expression is worked out on: as-of views, as arrays by view, entity and step."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import later_end
from knowable_vintages.queries.facts import COMMON, EVER, Facts


class LayOut(Protocol):
    """A function that lays some series out as `Windows`."""

    def __call__(
        self, names: Sequence[str], facts: Facts, cadence: Cadence, days: np.ndarray, last_steps: np.ndarray, width: int
    ) -> "Windows":
        """Return windows with these fields, and with `values` for these series."""


@dataclass(frozen=True)
class Windows:
    """Several as-of views on a study's grid. View i holds the `width` steps up to `last_steps[i]`, as of `days[i]`.

    A part of it is asked for as `back` and `count`: `count` steps, the last of them `back` steps before the end.
    """

    facts: Facts
    cadence: Cadence
    days: np.ndarray
    last_steps: np.ndarray
    width: int
    # For each series, an array by view, entity and step.
    values: dict[str, np.ndarray]
    # Makes other views in the way that these were made.
    lay_out: LayOut
    cache: dict[Hashable, np.ndarray] = field(default_factory=dict)
    other_views: dict[Hashable, "Windows"] = field(default_factory=dict)
    # By series, for all the entities.
    first_days: dict[str, np.ndarray] = field(default_factory=dict)
    # The entities that `values` holds. Functions that join entities or views need them all.
    entities: slice = field(default_factory=lambda: slice(None))

    def for_entities(self, entities: slice) -> "Windows":
        """Return the same views of a range of the entities."""
        values = {name: grid[:, entities] for name, grid in self.values.items()}
        held = range(len(self.facts.entities))[self.entities][entities]
        return replace(self, values=values, entities=slice(held.start, held.stop), cache={}, other_views={})

    @property
    def entity_names(self) -> np.ndarray:
        """The names of the entities that `values` holds."""
        return self.facts.entities[self.entities]

    @property
    def origins(self) -> np.ndarray:
        """The step in whose view each day falls. The windows of a plan reach beyond it."""
        return self.cadence.step_of(self.days - self.cadence.lag)

    def earlier(self, names: tuple[str, ...], steps: int) -> "Windows":
        """Return the same steps of some series, in the views of so many steps earlier."""
        days = self.cadence.as_of_day(self.origins - steps)
        return self._other_view(("earlier", names, steps), names, self.facts.as_published(), days)

    def at_release(self, names: tuple[str, ...], nth: int) -> "Windows":
        """Return the same steps of one series, with each period at its nth release."""
        (name,) = names
        facts = self.facts.as_published().at_release(name, nth)
        return self._other_view(("release", name, nth), names, facts, self.days)

    def _other_view(self, key: Hashable, names: Sequence[str], facts: Facts, days: np.ndarray) -> "Windows":
        if key not in self.other_views:
            self.other_views[key] = self.lay_out(names, facts, self.cadence, days, self.last_steps, self.width)
        return self.other_views[key]

    def columns(self, back: int, count: int) -> slice:
        """Return where these steps lie on the last axis of `values`."""
        return slice(self.width - back - count, self.width - back)

    def steps(self, back: int, count: int) -> np.ndarray:
        """Return the numbers of these steps, by view."""
        return self.last_steps[:, None] - back - np.arange(count)[::-1]

    def last_days(self, back: int, count: int) -> np.ndarray:
        """Return the last days of these steps, by view."""
        return self.cadence.last_day(self.steps(back, count))

    @cached_property
    def exists(self) -> np.ndarray:
        """Whether the entity has a dated fact of its own yet, by view and entity. A lone entity always exists."""
        if not self.facts.is_panel:
            return np.ones((len(self.days), 1), bool)
        return self.facts.has_entered(self.facts.series, self.days)

    def has_begun(self, names: Iterable[str], back: int, count: int) -> np.ndarray:
        """Mark, by view, entity and step, the steps from an entity's first period in any of these series on."""
        if not self.facts.is_panel:
            return np.ones((len(self.days), 1, count), bool)
        never = np.full((len(self.days), len(self.facts.entities)), EVER)
        began = reduce(np.minimum, map(self._first_days, self.facts.dated(names)), never)
        return self.last_days(back, count)[:, None] >= began[:, self.entities, None]

    def last_periods(self, name: str) -> np.ndarray:
        """Return the last day of the series' newest period, by view and entity."""
        key = ("last periods", name)
        if key not in self.cache:
            self.cache[key] = self.facts.last_periods(name, self.days)[:, :COMMON]
        return self.cache[key]

    def _first_days(self, name: str) -> np.ndarray:
        """Return a day in the series' first step, by view and entity."""
        if name not in self.first_days:
            days = self.facts.first_periods(name, self.days)
            frequency = self.facts.series[name].frequency
            if self.cadence.is_filled_by(frequency):  # a month that fills several weeks begins with the first
                days = np.where(days < EVER, later_end(days, frequency, -1) + 1, EVER)
            self.first_days[name] = days
        return self.first_days[name]
