"""Cut past steps at the day that the newest has reached, so that a model trains on what it will be shown."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from knowable_pipeline.inputs.windows import Windows, windows_for
from knowable_pipeline.study.expressions import series_node
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.queries.facts import Facts


def is_within_cut(ends: np.ndarray, newest: np.ndarray, period_days: int, cadence: Cadence) -> np.ndarray:
    """Mark the days or weeks that lie no further into their steps than the `newest` does into its own."""

    def place_in_step(days: np.ndarray) -> np.ndarray:
        return (days - cadence.first_day(cadence.step_of(days))) // period_days

    is_whole = cadence.step_of(newest + period_days) > cadence.step_of(newest)
    return is_whole | (place_in_step(ends) <= place_in_step(newest))


class PartialSteps:
    """The series of one view whose newest step holds only some of its days or weeks."""

    def __init__(self, whole: Windows) -> None:
        self.whole = whole
        # For each such series, every step cut at the same day, and the age of each entity's newest step.
        self.cut: dict[str, np.ndarray] = {}
        self.ages: dict[str, np.ndarray] = {}
        for name in whole.values:
            self._cut(name)

    def _cut(self, name: str) -> None:
        whole = self.whole
        cadence = self.whole.cadence
        series = whole.facts.as_seen(name)
        is_shorter = series.frequency in ("daily", "weekly") and series.frequency != cadence.frequency
        if not is_shorter or series.summary[cadence.frequency] == "sum":  # a sum waits for the whole step
            return
        newest = np.minimum(whole.facts.last_periods(name, whole.days)[0], cadence.last_day(whole.last_steps))
        period_days = 7 if series.frequency == "weekly" else 1
        is_kept = is_within_cut(series.history.end, newest[series.history.entity], period_days, cadence)
        if is_kept[series.history.released <= whole.days[0]].all():
            return
        facts = Facts({name: replace(series, history=series.history.pick(is_kept))}, whole.facts.entities)
        cut = windows_for([series_node(name)], facts, cadence, whole.days, whole.last_steps, whole.width)
        self.cut[name] = cut.values[name]
        self.ages[name] = whole.last_steps[0] - cadence.step_of(newest[:-1])

    def windows(self, names: tuple[str, ...], origins: np.ndarray, width: int) -> Windows:
        """Return a view for each earlier origin, in which the step that is as old as the newest is now is cut."""
        whole = self.whole

        def at_origins(grid: np.ndarray) -> np.ndarray:
            return sliding_window_view(grid[0], width, axis=-1).swapaxes(0, 1)[origins - whole.last_steps[0] - 1]

        values = {name: at_origins(whole.values[name]) for name in names}
        for name in self.cut.keys() & names:
            is_newest = np.arange(width)[::-1] == self.ages[name][:, None]
            values[name] = np.where(is_newest, at_origins(self.cut[name]), values[name])
        return Windows(whole.facts, whole.cadence, whole.days.repeat(len(origins)), origins, width, values)
