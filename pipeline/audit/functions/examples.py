"""One changed row as the evidence of a leak, and the leak of a row's own outcome into its features."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.audit.functions.keyed_rows import Rows, differing
from pipeline.audit.functions.timed_tables import Tables, TimedTables
from pipeline.audit.functions.timetable import Cutoff, chosen_cutoffs
from pipeline.audit.functions.trials import Trials
from pipeline.audit.leaks import Leak

CUTOFFS_FOR_OWN_OUTCOMES = 3
MOST_CELLS_SHOWN = 8


def with_example(trials: Trials, leak: Leak, cutoff: Cutoff) -> Leak:
    """Add an output row that changes, and by bisection the latest input row whose deletion changes it."""
    futures = trials.futures
    later = sorted(
        (int(known[row]), name, int(row))
        for name, known in futures.known.items()
        for row in np.flatnonzero(known > cutoff.moment)
    )

    def change_without(first: int) -> str | None:
        gone: dict[str, list[int]] = {}
        for _, name, row in later[first:]:
            gone.setdefault(name, []).append(row)
        return _changed_row(trials, trials.first_output([futures.without_rows(gone)]), leak.column, cutoff)

    if not (count := bisect_left(range(len(later)), True, key=lambda first: not change_without(first))):
        altered = trials.first_output(futures.altered(cutoff.moment, futures.names))
        change = _changed_row(trials, altered, leak.column, cutoff)
        return replace(leak, example=f"{change} when the later rows are altered.") if change else leak
    _, name, row = later[count - 1]
    return replace(
        leak,
        example=f"{change_without(count - 1)} without the input row {_cells(futures.row(name, row))} and later ones.",
    )


def own_outcome_leaks(trials: Trials, with_outcomes: Callable[[Tables], Rows], outcomes: list[str]) -> Iterator[Leak]:
    """Find the features that move with their own row's outcome, where that is known at its origin.

    `with_outcomes` calls the function and keeps the columns that are otherwise ignored.
    """
    if not outcomes or not isinstance(futures := trials.futures, TimedTables):
        return
    whole = replace(trials, call=with_outcomes, honest=with_outcomes(futures.tables))
    every = trials.timetable.cutoffs(trials.honest.origins)
    for cutoff in chosen_cutoffs(every[1:], CUTOFFS_FOR_OWN_OUTCOMES) if every[1:] else ():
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
    """An outcome of several inputs, such as price times units, may rightly share one of them with a feature."""
    inputs = [(name, column) for name, columns in futures.measures.items() for column in columns]
    altered = {(name, column): futures.redrawing({name: rows[name]}, {name: [column]}) for name, column in inputs}
    moved = {key: trials.columns_moved_by([tables], cutoff) for key, tables in altered.items()}
    for outcome in sorted(settled):
        if len(behind := [key for key in inputs if outcome in moved[key]]) != 1:
            continue
        ((name, column),) = behind
        for feature in (
            feature for feature in moved[name, column] if feature in trials.honest.values and feature not in outcomes
        ):
            for row in np.flatnonzero(rows[name]).tolist():
                alone = futures.redrawing({name: np.arange(len(rows[name])) == row}, {name: [column]})
                if change := _changed_row(trials, trials.first_output([alone]), feature, cutoff):
                    example = (
                        f"A row's own outcome, {outcome!r}, moves it. {change} with another {column!r} in the input "
                        f"row {_cells(futures.row(name, row))}. Shift it by a period first."
                    )
                    yield Leak("output", feature, cutoff.name, cutoff.name, example=example)
                    break


def _changed_row(trials: Trials, output: Rows | None, column: str, cutoff: Cutoff) -> str | None:
    """Describe the first row up to the cutoff in which the column differs: its key, and both values."""
    if output is None or column not in output.values or column not in trials.honest.values:
        return None
    ours = trials.until(trials.honest, cutoff)
    places = output.values.index.get_indexer(ours.values.index)
    ours, theirs = ours.pick(places >= 0), output.values[column].iloc[places[places >= 0]]
    differs, _ = differing(ours.values[column], theirs, trials.tolerance)
    if not differs.any():
        return None
    row = int(differs.argmax())
    key = ", ".join(map(str, [*trials.timetable.names(ours.origins[[row]]), *ours.values.index[row][1:-1]]))
    return f"At ({key}) it is {_value(ours.values[column].iloc[row])}, but {_value(theirs.iloc[row])}"


def _value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _cells(row: pd.Series) -> str:
    return f"({', '.join(f'{name}={_value(value)}' for name, value in row.iloc[:MOST_CELLS_SHOWN].items())})"
