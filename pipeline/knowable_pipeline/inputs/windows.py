"""As-of views laid out on a study's grid, as arrays by view, entity and step."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from knowable_pipeline.inputs.grids import attribute_grid, filled_grid, summarised_grid
from knowable_pipeline.study.expressions import OF_ALL_HISTORY, Node
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import period_ending
from knowable_vintages.queries.as_of import views
from knowable_vintages.queries.facts import COMMON, EVER, Facts

CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Windows:
    """View i holds the `width` steps up to `last_steps[i]`, as of `days[i]`."""

    facts: Facts
    cadence: Cadence
    days: np.ndarray
    last_steps: np.ndarray
    width: int
    values: dict[str, np.ndarray]
    worked_out: dict[tuple, np.ndarray] = field(default_factory=dict)

    def columns(self, back: int, count: int) -> slice:
        return slice(self.width - back - count, self.width - back)

    def steps(self, back: int, count: int) -> np.ndarray:
        return self.last_steps[:, None] - back - np.arange(count)[::-1]

    @cached_property
    def exists(self) -> np.ndarray:
        """By view and entity: whether it has a dated fact of its own yet. A lone entity always exists."""
        if not self.facts.is_panel:
            return np.ones((len(self.days), 1), bool)
        return self.facts.has_entered(self.facts.series, self.days)

    def has_begun(self, names: Iterable[str], back: int, count: int) -> np.ndarray:
        """Mark, by view, entity and step, the steps from an entity's first period in any of these series on."""
        if not self.facts.is_panel:
            return np.ones((len(self.days), 1, count), bool)
        never = np.full(self.exists.shape, EVER)
        began = reduce(np.minimum, map(self._first_periods, self.facts.dated(names)), never)
        return self.cadence.last_day(self.steps(back, count))[:, None] >= began[..., None]

    def _first_periods(self, name: str) -> np.ndarray:
        """By view and entity: a day in its first step. A month that fills several weeks begins with the first."""
        if (key := ("first periods", name)) not in self.worked_out:
            ends = self.facts.first_periods(name, self.days)
            frequency = self.facts.series[name].frequency
            is_longer = self.cadence.is_filled_by(frequency)
            self.worked_out[key] = np.where(ends < EVER, period_ending(ends, frequency), EVER) if is_longer else ends
        return self.worked_out[key]

    def last_periods(self, name: str) -> np.ndarray:
        """By view and entity: the last day of its newest period."""
        if (key := ("last periods", name)) not in self.worked_out:
            self.worked_out[key] = self.facts.last_periods(name, self.days)[:, :COMMON]
        return self.worked_out[key]


def reach(trees: Iterable[Node], facts: Facts, cadence: Cadence, last_step: int) -> int:
    """How many earlier steps these expressions read for one value."""
    furthest = 0
    for tree in trees:
        history = 0
        if tree.forms.intersection(OF_ALL_HISTORY):
            first = cadence.step_of(facts.span(facts.dated(tree.series))[0]) - cadence.steps_in("yearly")
            history = max(int(last_step - first), 0)
        furthest = max(furthest, tree.lookback + history)
    return furthest


def batches(count: int, cells_of_each: int) -> Iterator[slice]:
    """Cut many views into parts that fit in memory."""
    step = max(CELLS_AT_ONCE // max(cells_of_each, 1), 1)
    return (slice(done, done + step) for done in range(0, count, step))


def windows_for(
    trees: Sequence[Node],
    facts: Facts,
    cadence: Cadence,
    days: np.ndarray,
    last_steps: np.ndarray,
    count: int,
    for_labels: bool = False,
) -> Windows:
    """Wide enough for `count` steps of these expressions. For labels, a step has no value until it is complete."""
    names = list(dict.fromkeys(name for tree in trees for name in tree.series))
    width = count + reach(trees, facts, cadence, last_steps.max())
    steps = last_steps[:, None] - np.arange(width)[::-1]
    dated = facts.dated(names)
    longer = [name for name in dated if cadence.is_filled_by(facts.series[name].frequency)]
    grids = {name: filled_grid(facts, name, cadence, days, steps) for name in longer}
    for name in set(names) - set(dated):
        grids[name] = attribute_grid(facts, name, cadence, days, steps, is_whole_target=for_labels and not dated)
    if shorter := [name for name in dated if name not in longer]:
        # A step that ends on a holiday is only seen to be complete once the next has begun.
        ahead = int(any(facts.series[name].frequency == "daily" for name in shorter))
        wider = (last_steps + ahead)[:, None] - np.arange(width + ahead)[::-1]
        for name, view in views(facts, shorter, cadence, days, last_steps + ahead, width + ahead).items():
            grids[name] = summarised_grid(facts.series[name], view, cadence, wider, for_labels)[..., :width]
    values = {name: _own_or_common(facts, name, grids[name], days) for name in names}
    return Windows(facts, cadence, days, last_steps, width, values)


def _own_or_common(facts: Facts, name: str, grid: np.ndarray, days: np.ndarray) -> np.ndarray:
    """From an entity's first fact on, the common ones are not its own. The zeros of a list of events always are."""
    own = grid[:, :COMMON]
    common = grid[:, COMMON:]
    if facts.series[name].fills_with_zero:
        np.copyto(own, common, where=np.isnan(own))
        return own
    if np.isnan(common).all():
        return own
    return np.where((facts.entered(name) <= days[:, None])[..., None], own, common)
