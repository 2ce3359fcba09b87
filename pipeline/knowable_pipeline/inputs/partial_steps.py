"""Make past weeks or months as incomplete as the current one, so that a model trains on what it will be shown.

If this month has only ten days so far, each earlier origin's newest month is made of its first ten days too.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from knowable_pipeline.expressions.windows import Windows
from knowable_pipeline.inputs.grids import is_summarised
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import PERIOD_DAYS
from knowable_vintages.queries.as_of import is_released_by
from knowable_vintages.queries.facts import COMMON, Facts


def is_within_cut(ends: np.ndarray, newest: np.ndarray, period_days: int, cadence: Cadence) -> np.ndarray:
    """Mark the days or weeks that lie no further into their steps than the `newest` does into its own."""

    def place_in_step(days: np.ndarray) -> np.ndarray:
        return (days - cadence.first_day(cadence.step_of(days))) // period_days

    is_whole = cadence.step_of(newest + period_days) > cadence.step_of(newest)
    return is_whole | (place_in_step(ends) <= place_in_step(newest))


class PartialSteps:
    """The series of today's view whose newest step holds only some of its days or weeks."""

    def __init__(self, today: Windows) -> None:
        self.today = today
        # For each such series, each entity's newest period, and every step cut at the same day as that one's.
        self._newest: dict[str, np.ndarray] = {}
        self._cut_grids: dict[str, np.ndarray] = {}
        for name in today.values:
            self._cut_if_partial(name)

    def affects(self, names: Collection[str]) -> bool:
        """Tell whether any of these series has a partial newest step."""
        return any(name in self._cut_grids for name in names)

    def windows_at(self, origins: np.ndarray, names: Collection[str], width: int) -> Windows:
        """Return a view for each earlier origin, in which the step that is as old as the newest is now is cut."""
        today = self.today

        def at_origins(grid: np.ndarray) -> np.ndarray:
            return sliding_window_view(grid[0], width, axis=-1).swapaxes(0, 1)[origins - today.last_steps[0] - 1]

        values = {name: at_origins(today.values[name]) for name in names}
        for name in self._cut_grids.keys() & names:
            values[name] = np.where(self._is_newest(name, width), at_origins(self._cut_grids[name]), values[name])
        days = today.days.repeat(len(origins))
        return Windows(today.facts, today.cadence, days, origins, width, values, self._lay_out)

    def _lay_out(
        self, names: Sequence[str], facts: Facts, cadence: Cadence, days: np.ndarray, last_steps: np.ndarray, width: int
    ) -> Windows:
        """Lay out the views behind `before` and `release`, with the same step cut."""
        whole = self.today.lay_out(names, facts, cadence, days, last_steps, width)
        for name in self._cut_grids.keys() & names:
            cut = self.today.lay_out([name], self._cut(facts, name), cadence, days, last_steps, width)
            whole.values[name] = np.where(self._is_newest(name, width), cut.values[name], whole.values[name])
        return replace(whole, lay_out=self._lay_out)

    def _is_newest(self, name: str, width: int) -> np.ndarray:
        """Mark, by entity and step, the step of a window that is as old as the series' newest is now."""
        ages = self.today.last_steps[0] - self.today.cadence.step_of(self._newest[name][:COMMON])
        return np.arange(width)[::-1] == ages[:, None]

    def _cut(self, facts: Facts, name: str) -> Facts:
        """Return a series without the periods that lie further into their steps than the newest does."""
        series = facts.as_seen(name)
        history = series.history
        newest = self._newest[name][history.entity]
        is_kept = is_within_cut(history.end, newest, PERIOD_DAYS[series.frequency], self.today.cadence)
        return Facts({name: replace(series, history=history.pick(is_kept))}, facts.entities)

    def _cut_if_partial(self, name: str) -> None:
        today = self.today
        cadence = today.cadence
        series = today.facts.as_seen(name)
        if not is_summarised(series, cadence) or series.summary[cadence.frequency] == "sum":  # a sum waits for them all
            return
        newest = today.facts.last_periods(name, today.days)[0]
        self._newest[name] = np.minimum(newest, cadence.last_day(today.last_steps))
        cut = self._cut(today.facts, name)
        known, kept = (is_released_by(history, today.days[0]).sum() for history in (series.history, cut.history(name)))
        if kept < known:
            windows = today.lay_out([name], cut, cadence, today.days, today.last_steps, today.width)
            self._cut_grids[name] = windows.values[name]
