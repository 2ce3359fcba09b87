"""One changed row as the evidence of a leak."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.keyed_rows import Rows, differing
from knowable_pipeline.audit.functions.timetable import Cutoff
from knowable_pipeline.audit.functions.trials import Trials
from knowable_pipeline.audit.leaks import Leak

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
        return changed_row(trials, trials.first_output([futures.without_rows(gone)]), leak.column, cutoff)

    if not (count := bisect_left(range(len(later)), True, key=lambda first: not change_without(first))):
        altered = trials.first_output(futures.altered(cutoff.moment, futures.names))
        change = changed_row(trials, altered, leak.column, cutoff)
        return replace(leak, example=f"{change} when the later rows are altered.") if change else leak
    _, name, row = later[count - 1]
    return replace(
        leak,
        example=f"{change_without(count - 1)} without the input row {in_cells(futures.row(name, row))} and later ones.",
    )


def changed_row(trials: Trials, output: Rows | None, column: str, cutoff: Cutoff) -> str | None:
    """Describe the first row up to the cutoff in which the column differs: its key, and both values."""
    if output is None or column not in output.values or column not in trials.honest.values:
        return None
    ours = trials.until(trials.honest, cutoff)
    places = output.values.index.get_indexer(ours.values.index)
    ours = ours.pick(places >= 0)
    theirs = output.values[column].iloc[places[places >= 0]]
    differs, _ = differing(ours.values[column], theirs, trials.tolerance)
    if not differs.any():
        return None
    row = int(differs.argmax())
    key = ", ".join(map(str, [*trials.timetable.names(ours.origins[[row]]), *ours.values.index[row][1:-1]]))
    return f"At ({key}) it is {_value(ours.values[column].iloc[row])}, but {_value(theirs.iloc[row])}"


def _value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def in_cells(row: pd.Series) -> str:
    return f"({', '.join(f'{name}={_value(value)}' for name, value in row.iloc[:MOST_CELLS_SHOWN].items())})"
