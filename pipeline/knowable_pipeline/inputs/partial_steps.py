"""Make past weeks or months as incomplete as the current one, so that a model trains on what it will be shown.

If this month has only ten days so far, each earlier origin's newest month is made of its first ten days too.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from knowable_pipeline.expressions.tree import series_node
from knowable_pipeline.expressions.windows import Windows
from knowable_pipeline.inputs.grids import build_windows, is_summarised
from knowable_vintages.calendar.cadence import Cadence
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
        # For each such series, every step cut at the same day, and the age of each entity's newest step.
        self._cut_grids: dict[str, np.ndarray] = {}
        self._ages: dict[str, np.ndarray] = {}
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
            is_newest = np.arange(width)[::-1] == self._ages[name][:, None]
            values[name] = np.where(is_newest, at_origins(self._cut_grids[name]), values[name])
        days = today.days.repeat(len(origins))
        return Windows(today.facts, today.cadence, days, origins, width, values, today.lay_out)

    def _cut_if_partial(self, name: str) -> None:
        today = self.today
        cadence = today.cadence
        series = today.facts.as_seen(name)
        if not is_summarised(series, cadence) or series.summary[cadence.frequency] == "sum":  # a sum waits for them all
            return
        newest = np.minimum(today.facts.last_periods(name, today.days)[0], cadence.last_day(today.last_steps))
        period_days = 7 if series.frequency == "weekly" else 1
        is_kept = is_within_cut(series.history.end, newest[series.history.entity], period_days, cadence)
        if is_kept[is_released_by(series.history, today.days[0])].all():
            return
        facts = Facts({name: replace(series, history=series.history.pick(is_kept))}, today.facts.entities)
        cut = build_windows([series_node(name)], facts, cadence, today.days, today.last_steps, today.width)
        self._cut_grids[name] = cut.values[name]
        self._ages[name] = today.last_steps[0] - cadence.step_of(newest[:COMMON])
