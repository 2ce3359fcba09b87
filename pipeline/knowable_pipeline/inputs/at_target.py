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
    # A name for each distinct expression, and each column's place, expression and horizon.
    names: dict[Node, str] = {}
    places: list[tuple[int, Node, int]] = []
    for place, (name, column) in enumerate(columns.items()):
        if column.tree and column.horizon is not None:
            names.setdefault(column.tree, name)
            places.append((place, column.tree, column.horizon))
    if not places or not len(origins):
        return
    periods = LabelPeriods.from_facts(facts, procedure)
    horizons = sorted({horizon for _, _, horizon in places})
    steps = np.column_stack([periods.target_steps(origins, horizon) for horizon in horizons])
    width = np.ptp(steps, axis=1).max() + 1 + steps_read(names, facts, procedure.cadence, steps.max())
    trees = {name: tree for tree, name in names.items()}
    for batch in batches(len(origins), len(facts.entities) * width * len(trees)):
        found = values_at(trees, facts, procedure.cadence, origins[batch], steps[batch])
        for place, tree, horizon in places:
            values[batch, :, place] = found[names[tree]][..., horizons.index(horizon)]


def values_at(
    trees: Mapping[str, Node], facts: Facts, cadence: Cadence, origins: np.ndarray, steps: np.ndarray
) -> dict[str, np.ndarray]:
    """Return features by origin, entity and step: in each origin's view, at that origin's row of `steps`."""
    last_steps = steps.max(axis=1)
    steps_back = last_steps[:, None] - steps
    count = steps_back.max() + 1
    windows = build_windows(list(trees.values()), facts, cadence, cadence.as_of_day(origins), last_steps, count)
    found = {}
    for name, tree in trees.items():
        try:
            values = evaluate(tree, windows, count)
        except InputError as error:
            raise InputError(f"Cannot work out {name!r}: {error}") from None
        found[name] = np.take_along_axis(values, (count - 1 - steps_back)[:, None], axis=-1)
    return found
