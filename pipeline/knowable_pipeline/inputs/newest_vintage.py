"""Redate the newest vintage, so that `at_target` reads it no further ahead in training than in the forecast."""

from dataclasses import replace

import numpy as np
from typing_extensions import override

from knowable_pipeline.inputs.grids import is_summarised
from knowable_pipeline.inputs.partial_steps import is_within_cut
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import PERIOD_DAYS, Step
from knowable_vintages.queries.as_of import facts_as_of
from knowable_vintages.queries.facts import EVER, NO_START, Facts, History, Series


class NewestVintage(Facts):
    """The facts for `training: newest_vintage`: every earlier origin gets the values as revised by `now`.

    They are redated, so that each origin sees a series only as far ahead as `now` does.
    """

    def __init__(self, facts: Facts, procedure: Procedure, now: Step) -> None:
        super().__init__({name: _redated(facts, name, procedure, now) for name in facts.series}, facts.entities)
        self._real = facts
        self._procedure = procedure
        self._now = now

    @override
    def at_release(self, name: str, nth: int) -> Facts:
        return NewestVintage(self._real.as_published().at_release(name, nth), self._procedure, self._now)


def _redated(facts: Facts, name: str, procedure: Procedure, now: Step) -> Series:
    """Return a series as of an origin, with each value as early or as late as the newest period is now."""
    cadence = procedure.cadence
    day = cadence.as_of_day(now)
    series = facts.as_seen(name)
    if not series.is_dated:  # its first copy reaches back, as in any one view
        history = series.history
        is_first_copy = (history.released == series.first_copy) & (history.released <= day)
        return replace(series, history=history._replace(released=np.where(is_first_copy, NO_START, history.released)))

    known = facts_as_of(series.history, day)
    newest = _median_newest_period(facts.last_periods(name, np.array([day]))[0], cadence, Step(now - procedure.max_age))
    steps_ahead = cadence.step_of(newest) - now  # negative for a series that comes late
    first_to_see = cadence.step_of(known.end) - steps_ahead
    if is_summarised(series, cadence):
        first_to_see += ~is_within_cut(known.end, newest, PERIOD_DAYS[series.frequency], cadence)
    history = History.from_ordered(known.entity, known.end, cadence.as_of_day(first_to_see), known.value)
    vintages = np.unique(history.released)
    transforms = np.zeros_like(vintages)
    if series.transforms.any():
        transforms = facts.transforms(name, np.full(len(vintages), day))
    return replace(
        series,
        history=history,
        vintages=vintages,
        entered=np.where(series.entered <= day, NO_START, EVER),
        transforms=transforms,
    )


def _median_newest_period(newest: np.ndarray, cadence: Cadence, oldest_step: Step) -> np.ndarray:
    """Return the median of the entities' newest periods, leaving out those that have stopped unless all have."""
    is_active = newest >= cadence.first_day(oldest_step)
    return np.quantile(newest[is_active] if is_active.any() else newest.max(keepdims=True), [0.5], method="lower")
