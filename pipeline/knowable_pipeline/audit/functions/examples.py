"""Illustrate a leak with one output row that changes, and the input row behind it."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.deadlines import Cutoff
from knowable_pipeline.audit.functions.output_rows import OutputRows, compare_columns
from knowable_pipeline.audit.functions.trials import FunctionTrials
from knowable_pipeline.audit.leaks import Leak

MOST_CELLS_SHOWN = 8


def add_example(trials: FunctionTrials, leak: Leak, cutoff: Cutoff) -> Leak:
    """Return the leak with an output row that changes, and the latest input row whose deletion changes it."""
    perturber = trials.perturber
    later_rows = sorted(
        (int(group.known[row]), name, int(row))
        for name, group in perturber.groups.items()
        for row in np.flatnonzero(group.known > cutoff.moment)
    )

    def change_without_rows_from(first: int) -> str | None:
        deleted = {name: np.zeros(len(group.known), bool) for name, group in perturber.groups.items()}
        for _, name, row in later_rows[first:]:
            deleted[name][row] = True
        return describe_change(trials, trials.first_output([perturber.without(deleted)]), leak.column, cutoff)

    # From this row on, the later rows can be deleted with no effect.
    first_harmless = bisect_left(range(len(later_rows)), True, key=lambda first: not change_without_rows_from(first))
    if first_harmless == 0:
        output = trials.first_output(perturber.altered(cutoff.moment, perturber.names))
        change = describe_change(trials, output, leak.column, cutoff)
        return replace(leak, example=f"{change} when the later rows are altered.") if change else leak
    _, name, row = later_rows[first_harmless - 1]
    change = change_without_rows_from(first_harmless - 1)
    cause = describe_row(perturber.row(name, row))
    return replace(leak, example=f"{change} without the input row {cause} and later ones.")


def describe_change(trials: FunctionTrials, output: OutputRows | None, column: str, cutoff: Cutoff) -> str | None:
    """Describe the first row up to the cutoff in which the column differs, if any: its key, and both values."""
    if output is None or column not in output.values or column not in trials.honest.values:
        return None
    honest, changed = trials.honest_until(cutoff).align(output)
    before = honest.values[column]
    after = changed.values[column]
    differs, _ = compare_columns(before, after, trials.tolerance)
    if not differs.any():
        return None
    row = int(differs.argmax())
    key = ", ".join([trials.origin_name(honest, row), *map(str, honest.keys_of(row))])
    return f"At ({key}) it is {_format_value(before.iloc[row])}, but {_format_value(after.iloc[row])}"


def describe_row(row: pd.Series) -> str:
    """Write the first cells of an input row, as in `(store=a, sales=3)`."""
    cells = [f"{name}={_format_value(value)}" for name, value in row.iloc[:MOST_CELLS_SHOWN].items()]
    return f"({', '.join(cells)})"


def _format_value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
