"""Build feature rows: each origin's from the archive as of that origin, or all of them from one origin's view."""

from collections.abc import Iterator, Mapping

import numpy as np

from knowable_pipeline.expressions.evaluation import evaluate, has_window_inputs
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.expressions.windows import Windows
from knowable_pipeline.inputs.at_target import fill_at_target
from knowable_pipeline.inputs.grids import batches, build_windows, steps_read
from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.inputs.newest_vintage import NewestVintage
from knowable_pipeline.inputs.one_pass import newest_in_one_pass
from knowable_pipeline.inputs.panel import AGE_DTYPE, Panel
from knowable_pipeline.inputs.partial_steps import PartialSteps
from knowable_pipeline.inputs.python_features import evaluate_python_feature
from knowable_pipeline.study.candidates import WEIGHT_PREFIX
from knowable_pipeline.study.procedure import ELIGIBLE, Procedure
from knowable_pipeline.study.resolving import ColumnDefinition
from knowable_vintages.calendar.periods import Step
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Facts

MAX_CELLS = 200_000_000
Columns = Mapping[str, ColumnDefinition]


def build_features(facts: Facts, procedure: Procedure, origins: np.ndarray) -> Panel:
    """Build the row of each origin and entity that has one, from what was known at that origin."""
    columns = procedure.columns
    if len(facts.entities) * len(origins) * len(columns) > MAX_CELLS:
        raise InputError(
            f"{len(facts.entities):,} entities, {len(origins):,} origins and {len(columns):,} features make more than "
            f"the limit of {MAX_CELLS:,} values. Move `start` later, or use fewer `entities` or features. "
            "An `at_target` feature counts once for each horizon."
        )
    rows = newest_values(columns, facts, procedure, origins, only_rows=True)
    _check_weights(rows, facts, procedure)
    return rows


def newest_values(
    columns: Columns, facts: Facts, procedure: Procedure, origins: np.ndarray, only_rows: bool = False
) -> Panel:
    """Return, at each origin, each column's value in the newest step that has one, and that step's age.

    An origin and entity is kept if any column has a value or, with `only_rows`, if the study gives it a row.
    """
    parts = _newest_in_batches(columns, facts, procedure, origins, only_rows)
    return Panel.concat(list(columns), parts, len(origins) * len(facts.entities))


def newest_vintage_rows(facts: Facts, procedure: Procedure, origins: np.ndarray, now: Step) -> Panel:
    """Build rows for earlier origins, all from the view as of `now`. Each column is as old in them as it is now."""
    columns = procedure.columns
    count = now - procedure.start + procedure.max_age + 1
    windows = _build_windows(columns, facts, procedure, np.array([now]), count)
    partial_steps = PartialSteps(windows)
    values = np.full((len(origins), len(facts.entities), len(columns)), np.nan)
    ages = np.zeros(len(columns), AGE_DTYPE)
    origin_places = count - 1 - (now - origins)
    for place, name, column in _read_at_origin(columns):
        history = _evaluate_column(name, column, windows, procedure, count, needs_history=True)
        age = _median_age(column, windows, history[..., -procedure.max_age - 1 :])
        if age is None:
            continue
        ages[place] = age
        if column.tree and partial_steps.affects(column.series):
            values[..., place] = _evaluate_on_partial_steps(column.tree, partial_steps, origins, age)
        else:
            values[..., place] = history[0][:, origin_places - age].T
    if any(column.is_at_target for column in columns.values()):
        fill_at_target(values, columns, NewestVintage(facts, procedure, now), procedure, origins)
    _scale_anchors(values, columns, facts, procedure, origins)
    has_begun = windows.has_begun(facts.series, 0, count)[0, :, origin_places]
    is_kept = _has_row(values, windows, procedure) & has_begun
    rows = Panel.from_cells(list(columns), origins, values, np.where(np.isnan(values), np.nan, ages), is_kept)
    _check_weights(rows, facts, procedure)
    return rows


def _newest_in_batches(
    columns: Columns, facts: Facts, procedure: Procedure, origins: np.ndarray, only_rows: bool
) -> Iterator[Panel]:
    count = procedure.max_age + 1
    trees = {name: column.tree for _, name, column in _read_at_origin(columns) if column.tree}
    found = newest_in_one_pass(trees, facts, procedure, origins)
    by_view = {name: column for _, name, column in _read_at_origin(columns) if name not in found}
    width = count + steps_read(_trees(by_view), facts, procedure.cadence, origins.max(initial=procedure.start))
    for batch in batches(len(origins), len(facts.entities) * (width * len(by_view) + len(columns))):
        windows = _build_windows(by_view, facts, procedure, origins[batch], count)
        shape = len(columns), len(windows.days), len(facts.entities)
        # Each column's cells lie together, as they do in a `Panel`.
        values = np.moveaxis(np.empty(shape), 0, -1)
        ages = np.moveaxis(np.zeros(shape, AGE_DTYPE), 0, -1)
        for place, name, column in _read_at_origin(columns):
            if name in found:
                values[..., place], ages[..., place] = (cells[batch] for cells in found[name])
                continue
            # A column that reads no dated series has age 0.
            recent = _evaluate_column(name, column, windows, procedure, count if facts.dated(column.series) else 1)
            values[..., place], ages[..., place] = newest_and_age(column, windows, recent)
        fill_at_target(values, columns, facts, procedure, origins[batch])
        ages[np.isnan(values)] = np.nan
        _scale_anchors(values, columns, facts, procedure, origins[batch])
        is_kept = _has_row(values, windows, procedure) if only_rows else np.isfinite(values).sum(axis=-1) > 0
        yield Panel.from_cells(list(columns), origins[batch], values, ages, is_kept)


def _read_at_origin(columns: Columns) -> list[tuple[int, str, ColumnDefinition]]:
    """Return the place, the name and the definition of each column that is not `at_target`."""
    return [(place, name, column) for place, (name, column) in enumerate(columns.items()) if not column.is_at_target]


def _trees(columns: Columns) -> list[Node]:
    return [column.tree for _, _, column in _read_at_origin(columns) if column.tree]


def _build_windows(columns: Columns, facts: Facts, procedure: Procedure, origins: np.ndarray, count: int) -> Windows:
    return build_windows(
        _trees(columns), facts, procedure.cadence, procedure.cadence.as_of_day(origins), origins, count
    )


def _evaluate_column(
    name: str, column: ColumnDefinition, windows: Windows, procedure: Procedure, count: int, needs_history: bool = False
) -> np.ndarray:
    """Return a column's last `count` steps by view, entity and step, whether it is an expression or a function."""
    if column.tree is None:
        is_wanted = windows.exists | _is_eligible_before_any_event(windows, procedure)
        return evaluate_python_feature(name, column, procedure.code, windows, is_wanted, count, needs_history)
    try:
        return evaluate(column.tree, windows, count)
    except InputError as error:
        raise InputError(f"Cannot work out {name!r}: {error}") from None


def _evaluate_on_partial_steps(tree: Node, partial_steps: PartialSteps, origins: np.ndarray, age: int) -> np.ndarray:
    """Work a feature out by origin and entity, as if each origin's newest step were as incomplete as today's."""
    today = partial_steps.today
    width = age + 1 + steps_read([tree], today.facts, today.cadence, today.last_steps[0])
    values = np.empty((len(origins), len(today.facts.entities)))
    for batch in batches(len(origins), len(today.facts.entities) * width):
        windows = partial_steps.windows_at(origins[batch], tree.series, width)
        values[batch] = evaluate(tree, windows, age + 1, strict=False)[..., 0]
    return values


def _may_be_newest(column: ColumnDefinition, windows: Windows, recent: np.ndarray) -> np.ndarray:
    """Mark the steps that have a value, or would have had one but for a window that falls short."""
    has_value = ~np.isnan(recent)
    if column.tree is None:
        return has_value
    return has_value | has_window_inputs(column.tree, windows, recent.shape[-1])


def newest_and_age(column: ColumnDefinition, windows: Windows, recent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the newest of a column's recent values and its age, each by view and entity."""
    ages = _may_be_newest(column, windows, recent)[..., ::-1].argmax(axis=-1)
    values = np.take_along_axis(recent[..., ::-1], ages[..., None], axis=-1)[..., 0]
    return values, ages


def _median_age(column: ColumnDefinition, windows: Windows, recent: np.ndarray) -> int | None:
    """Return the median over the entities of a column's age in a single view, or None if no entity has a value."""
    by_entity = _may_be_newest(column, windows, recent)[0]
    newest_first = by_entity[windows.exists[0] & by_entity.any(axis=1), ::-1]
    if not len(newest_first):
        return None
    return int(np.quantile(newest_first.argmax(axis=1), 0.5, method="lower"))


def _scale_anchors(
    values: np.ndarray, columns: Columns, facts: Facts, procedure: Procedure, origins: np.ndarray
) -> None:
    """For a target that is a sum, multiply its newest known value by the periods that each label covers, in place."""
    for place, column in enumerate(columns.values()):
        if column.summed_over:
            _, is_counted = LabelPeriods.from_facts(facts, procedure).covered(origins, column.summed_over)
            values[..., place] *= is_counted.sum(axis=0)[:, None]


def _has_row(values: np.ndarray, windows: Windows, procedure: Procedure) -> np.ndarray:
    """Mark the origins and entities that get a row: those that are eligible, and have a value of some feature.

    In a panel, that feature must read one of the entity's own dated series. For a lone entity any series will do.
    One that is `at_target` does not count, so that the rows are the same at every horizon.
    """
    facts = windows.facts
    has_row = _is_eligible_before_any_event(windows, procedure)
    for place, _, column in _read_at_origin(procedure.feature_columns):
        own_series = column.tree.own_series if column.tree else column.series
        can_make_row = facts.has_entered(own_series, windows.days) if facts.is_panel else bool(column.series)
        has_row = has_row | (can_make_row & ~np.isnan(values[..., place]))
    if ELIGIBLE in procedure.auxiliary_columns:
        has_row &= values[..., list(procedure.columns).index(ELIGIBLE)] == 1
    return has_row & ~facts.is_withheld(windows.days)


def _is_eligible_before_any_event(windows: Windows, procedure: Procedure) -> np.ndarray:
    """Mark the entities that have had no event yet, and that a dated attribute can make `eligible` all the same."""
    facts = windows.facts
    eligible = procedure.auxiliary_columns.get(ELIGIBLE)
    goes_by_attributes = eligible is not None and bool(eligible.series) and not facts.dated(eligible.series)
    has_events = any(facts.series[name].has_quiet_entities for name in procedure.feature_series)
    if facts.is_panel and has_events and goes_by_attributes:
        return ~windows.exists & facts.is_named(windows.days)
    return np.zeros_like(windows.exists)


def _check_weights(rows: Panel, facts: Facts, procedure: Procedure) -> None:
    """Check that no candidate's `weight` is negative."""
    for place, (name, column) in enumerate(procedure.columns.items()):
        if not name.startswith(WEIGHT_PREFIX):
            continue
        for row in np.flatnonzero(rows.values[:, place] < 0)[:1]:
            where = procedure.cadence.name(rows.origins[row])
            if facts.is_panel:
                where += f" in {facts.entities[rows.entities[row]]!r}"
            raise InputError(
                f"A `weight` cannot be negative, but {column.text} is {rows.values[row, place]:g} at origin {where}. "
                "Change it, or put it in `clip`."
            )
