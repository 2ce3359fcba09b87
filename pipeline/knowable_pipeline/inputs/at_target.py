"""Work out `at_target` columns: in an origin's view, at the period that its label is about."""

from collections.abc import Mapping

import numpy as np

from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.inputs.grids import batches, build_windows, steps_read
from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.resolving import ColumnDefinition
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Facts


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
