"""The leak of a row's own outcome into its features, as when a rolling window is not shifted."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from knowable_pipeline.audit.functions.examples import changed_row, in_cells
from knowable_pipeline.audit.functions.keyed_rows import Rows
from knowable_pipeline.audit.functions.timed_tables import Tables, TimedTables
from knowable_pipeline.audit.functions.timetable import Cutoff, chosen_cutoffs
from knowable_pipeline.audit.functions.trials import Trials
from knowable_pipeline.audit.leaks import Leak

CUTOFFS = 3


def own_outcome_leaks(trials: Trials, with_outcomes: Callable[[Tables], Rows], outcomes: list[str]) -> Iterator[Leak]:
    """Find the features that move with their own row's outcome, where that is known at its origin.

    `with_outcomes` calls the function and keeps the columns that are otherwise ignored.
    """
    if not outcomes or not isinstance(futures := trials.futures, TimedTables):
        return
    whole = replace(trials, call=with_outcomes, honest=with_outcomes(futures.tables))
    every = trials.timetable.cutoffs(trials.honest.origins)
    for cutoff in chosen_cutoffs(every[1:], CUTOFFS) if every[1:] else ():
        before = every[every.index(cutoff) - 1].moment
        own_rows = {name: (before < known) & (known <= cutoff.moment) for name, known in futures.known.items()}
        from_later = whole.columns_moved_by(futures.altered(cutoff.moment, futures.names), cutoff)
        from_own = whole.columns_moved_by([futures.redrawing(own_rows, futures.measures)], cutoff)
        if settled := set(outcomes) & set(from_own) - set(from_later):
            yield from _moved_with_outcome(whole, futures, own_rows, settled, outcomes, cutoff)


def _moved_with_outcome(
    trials: Trials,
    futures: TimedTables,
    rows: dict[str, np.ndarray],
    settled: set[str],
    outcomes: list[str],
    cutoff: Cutoff,
) -> Iterator[Leak]:
    """Yield the features that move with the one input column behind an outcome.

    An outcome of several inputs, such as price times units, may rightly share one of them with a feature.
    """
    moved = {
        (name, column): trials.columns_moved_by(_variants(futures, name, column, rows[name]), cutoff)
        for name, columns in futures.measures.items()
        for column in columns
    }
    for outcome in sorted(settled):
        if len(behind := [key for key, columns in moved.items() if outcome in columns]) != 1:
            continue
        ((name, column),) = behind
        for feature in moved[name, column]:
            if feature in outcomes or feature not in trials.honest.values:
                continue
            if change := next(_changes(trials, futures, name, column, rows[name], feature, cutoff), None):
                example = f"A row's own outcome, {outcome!r}, moves it. {change} Shift it by a period first."
                yield Leak("output", feature, cutoff.name, cutoff.name, example=example)


def _changes(
    trials: Trials, futures: TimedTables, name: str, column: str, rows: np.ndarray, feature: str, cutoff: Cutoff
) -> Iterator[str]:
    """Describe how the feature changes when one of these input rows alone takes another value."""
    for row in np.flatnonzero(rows).tolist():
        for tables in _variants(futures, name, column, np.arange(len(rows)) == row):
            if change := changed_row(trials, trials.first_output([tables]), feature, cutoff):
                yield f"{change} with another {column!r} in the input row {in_cells(futures.row(name, row))}."


def _variants(futures: TimedTables, name: str, column: str, rows: np.ndarray) -> Iterator[Tables]:
    """Yield the tables with other values in these rows. Only an extreme one is sure to move a maximum or a flag."""
    yield futures.redrawing({name: rows}, {name: [column]})
    table = futures.tables[name]
    if table[column].dtype.kind in "iuf":
        values = table[column].astype(float)
        for extreme in (values.max() + 1, values.min() - 1):
            yield futures.tables | {name: table.assign(**{column: values.mask(rows, extreme)})}
