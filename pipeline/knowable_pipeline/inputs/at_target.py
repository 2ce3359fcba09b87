"""Work out `at_target` columns: in an origin's view, at the period that its label is about."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from typing_extensions import override

from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.inputs.grids import batches, build_windows, is_summarised, steps_read
from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.inputs.partial_steps import is_within_cut
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.resolving import ColumnDefinition
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import InputError
from knowable_vintages.queries.as_of import facts_as_of
from knowable_vintages.queries.facts import EVER, NO_START, Facts, History, Series


def fill_at_target(
    values: np.ndarray, columns: Mapping[str, ColumnDefinition], facts: Facts, procedure: Procedure, origins: np.ndarray
) -> None:
    """Fill in the `at_target` columns of an array by origin, entity and column."""
    # By expression, the name, place and horizon of each of its columns.
    uses: dict[Node, list[tuple[str, int, int]]] = {}
    for place, (name, column) in enumerate(columns.items()):
        if column.tree and column.horizon is not None:
            uses.setdefault(column.tree, []).append((name, place, column.horizon))
    if not uses or not len(origins):
        return
    periods = LabelPeriods.from_facts(facts, procedure)
    for tree, used in uses.items():
        names, places, horizons = zip(*used, strict=True)
        steps = np.column_stack([periods.target_steps(origins, horizon) for horizon in horizons])
        width = np.ptp(steps, axis=1).max() + 1 + steps_read([tree], facts, procedure.cadence, steps.max())
        for batch in batches(len(origins), len(facts.entities) * width):
            values[batch, :, places] = values_at(names[0], tree, facts, procedure.cadence, origins[batch], steps[batch])


def values_at(
    name: str, tree: Node, facts: Facts, cadence: Cadence, origins: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Return a feature by origin, entity and step: in each origin's view, at that origin's row of `steps`."""
    last_steps = steps.max(axis=1)
    steps_back = last_steps[:, None] - steps
    count = steps_back.max() + 1
    windows = build_windows([tree], facts, cadence, cadence.as_of_day(origins), last_steps, count)
    try:
        values = evaluate(tree, windows, count)
    except InputError as error:
        raise InputError(f"Cannot work out {name!r}: {error}") from None
    return np.take_along_axis(values, (count - 1 - steps_back)[:, None], axis=-1)


class NewestVintage(Facts):
    """One origin's view, dated so that each earlier origin sees a series only as far ahead as that one does."""

    def __init__(self, facts: Facts, procedure: Procedure, now: Step) -> None:
        super().__init__({name: _redated(facts, name, procedure, now) for name in facts.series}, facts.entities)
        self._real = facts
        self._procedure = procedure
        self._now = now

    @override
    def at_release(self, name: str, nth: int) -> Facts:
        return NewestVintage(self._real.at_release(name, nth), self._procedure, self._now)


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
    first_to_see = cadence.step_of(known.end) - (cadence.step_of(newest) - now)
    if is_summarised(series, cadence):
        first_to_see += ~is_within_cut(known.end, newest, 7 if series.frequency == "weekly" else 1, cadence)
    history = History.from_ordered(known.entity, known.end, cadence.as_of_day(first_to_see), known.value)
    vintages = np.unique(history.released)
    return replace(
        series,
        history=history,
        vintages=vintages,
        entered=np.where(series.entered <= day, NO_START, EVER),
        transforms=facts.transforms(name, np.full(len(vintages), day)) if series.transforms.any() else vintages * 0,
    )


def _median_newest_period(newest: np.ndarray, cadence: Cadence, oldest_step: Step) -> np.ndarray:
    """Return the median of the entities' newest periods, leaving out those that have stopped unless all have."""
    is_active = newest >= cadence.first_day(oldest_step)
    return np.quantile(newest[is_active] if is_active.any() else newest.max(keepdims=True), [0.5], method="lower")
