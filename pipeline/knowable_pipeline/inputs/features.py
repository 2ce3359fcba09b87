"""Feature rows: each origin's, from the archive as of that origin, or all from one origin's view."""

from collections.abc import Iterator, Mapping

import numpy as np

from knowable_pipeline.inputs.evaluation import evaluate, has_window_inputs
from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.inputs.panel import AGES, Panel
from knowable_pipeline.inputs.partial_steps import PartialSteps
from knowable_pipeline.inputs.python_features import by_function
from knowable_pipeline.inputs.windows import Windows, batches, reach, windows_for
from knowable_pipeline.study.expressions import Node
from knowable_pipeline.study.procedure import ELIGIBLE, Procedure
from knowable_pipeline.study.resolving import Definition
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Facts

MAX_CELLS = 200_000_000
Columns = Mapping[str, Definition]


def build_features(facts: Facts, procedure: Procedure, origins: np.ndarray) -> Panel:
    sizes = len(facts.entities), len(origins), len(procedure.columns)
    if np.prod(sizes, dtype=float) > MAX_CELLS:
        raise InputError(
            f"{sizes[0]:,} entities, {sizes[1]:,} origins and {sizes[2]:,} features make more than the limit of "
            f"{MAX_CELLS:,} values. Move `start` later, or use fewer `entities` or features."
        )
    return newest_values(procedure.columns, facts, procedure, origins, only_rows=True)


def newest_values(
    columns: Columns, facts: Facts, procedure: Procedure, origins: np.ndarray, only_rows: bool = False
) -> Panel:
    """Each column's value in the newest step that has one, and that step's age."""
    parts = _newest_in_batches(columns, facts, procedure, origins, only_rows)
    return Panel.joined(list(columns), parts, len(origins) * len(facts.entities))


def _newest_in_batches(
    columns: Columns, facts: Facts, procedure: Procedure, origins: np.ndarray, only_rows: bool
) -> Iterator[Panel]:
    count = procedure.max_age + 1
    width = count + reach(_trees(columns), facts, procedure.cadence, origins.max(initial=procedure.start))
    for batch in batches(len(origins), len(facts.entities) * width * len(columns)):
        windows = _windows(columns, facts, procedure, origins[batch], count)
        shape = len(windows.days), len(facts.entities), len(columns)
        values = np.empty(shape)
        ages = np.empty(shape, AGES)
        for place, (name, column) in enumerate(columns.items()):
            recent = _recent(name, column, windows, procedure, count if _ages(column, facts) else 1)
            values[..., place], ages[..., place] = _newest(recent, _may_be_newest(column, windows, recent))
        _multiply_anchors(values, columns, facts, procedure, origins[batch])
        is_kept = _has_row(values, windows, procedure) if only_rows else np.isfinite(values).sum(axis=-1) > 0
        yield Panel.of_cells(list(columns), origins[batch], values, ages, is_kept)


def newest_vintage_rows(facts: Facts, procedure: Procedure, origins: np.ndarray, now: int) -> Panel:
    """Rows for earlier origins, all from the view as of `now`. Each column is as old in them as it is now."""
    columns = procedure.columns
    max_age = procedure.max_age
    count = now - procedure.start + max_age + 1
    windows = _windows(columns, facts, procedure, np.array([now]), count)
    values = np.full((len(origins), len(facts.entities), len(columns)), np.nan)
    ages = np.zeros(len(columns), AGES)
    steps = count - 1 - (now - origins)
    partial = PartialSteps(windows)
    for place, (name, column) in enumerate(columns.items()):
        recent = _recent(name, column, windows, procedure, count, needs_history=True)
        by_entity = _may_be_newest(column, windows, recent[..., -max_age - 1 :])[0]
        by_age = by_entity[windows.exists[0] & by_entity.any(axis=1), ::-1]
        if not len(by_age):
            continue
        ages[place] = age = int(np.quantile(by_age.argmax(axis=1), 0.5, method="lower"))
        if column.tree and partial.cut.keys() & column.series:
            values[..., place] = _from_partial_steps(column.tree, partial, origins, age)
        else:
            values[..., place] = recent[0][:, steps - age].T
    _multiply_anchors(values, columns, facts, procedure, origins)
    has_begun = windows.has_begun(facts.series, 0, count)[0, :, steps]
    is_kept = _has_row(values, windows, procedure) & has_begun
    return Panel.of_cells(list(columns), origins, values, np.where(np.isnan(values), np.nan, ages), is_kept)


def _from_partial_steps(tree: Node, partial: PartialSteps, origins: np.ndarray, age: int) -> np.ndarray:
    """Work a feature out by origin and entity, as if each origin's newest step were as incomplete as today's."""
    whole = partial.whole
    width = age + 1 + reach([tree], whole.facts, whole.cadence, whole.last_steps[0])
    values = np.empty((len(origins), len(whole.facts.entities)))
    for batch in batches(len(origins), len(whole.facts.entities) * width):
        values[batch] = evaluate(tree, partial.windows(tree.series, origins[batch], width), age + 1, strict=False)[
            ..., 0
        ]
    return values


def _multiply_anchors(
    values: np.ndarray, columns: Columns, facts: Facts, procedure: Procedure, origins: np.ndarray
) -> None:
    """Make each anchor of a sum cover as many periods as its origin's label does."""
    for place, column in enumerate(columns.values()):
        if column.summed_over:
            _, counts = LabelPeriods.of(facts, procedure).covered(origins, column.summed_over)
            values[..., place] *= counts.sum(axis=0)[:, None]


def _trees(columns: Columns) -> list:
    return [column.tree for column in columns.values() if column.tree]


def _windows(columns: Columns, facts: Facts, procedure: Procedure, origins: np.ndarray, count: int) -> Windows:
    return windows_for(_trees(columns), facts, procedure.cadence, procedure.cadence.as_of_day(origins), origins, count)


def _ages(column: Definition, facts: Facts) -> bool:
    """What reads no dated series has age 0."""
    return bool(facts.dated(column.series))


def _recent(
    name: str, column: Definition, windows: Windows, procedure: Procedure, count: int, needs_history: bool = False
) -> np.ndarray:
    if column.tree is None:
        entities = windows.exists | _is_named(windows, procedure)
        return by_function(name, column, procedure.code, windows, entities, count, needs_history)
    try:
        return evaluate(column.tree, windows, count)
    except InputError as error:
        raise InputError(f"Cannot work out {name!r}: {error}") from None


def _may_be_newest(column: Definition, windows: Windows, recent: np.ndarray) -> np.ndarray:
    """Mark the steps that have a value, or would have had one but for a window that falls short."""
    has_value = ~np.isnan(recent)
    return has_value | has_window_inputs(column.tree, windows, recent.shape[-1]) if column.tree else has_value


def _newest(recent: np.ndarray, may_be_newest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    newest_first = recent[..., ::-1]
    ages = may_be_newest[..., ::-1].argmax(axis=-1)
    values = np.take_along_axis(newest_first, ages[..., None], axis=-1)[..., 0]
    return values, np.where(np.isnan(values), np.nan, ages)


def _has_row(values: np.ndarray, windows: Windows, procedure: Procedure) -> np.ndarray:
    """An entity has a row where a feature of its own dated series has a value. Alone, any series will do."""
    facts = windows.facts
    has_row = _is_named(windows, procedure)
    for place, column in enumerate(procedure.features.values()):
        own = column.tree.own_series if column.tree else column.series
        counts = facts.has_entered(own, windows.days) if facts.is_panel else bool(column.series)
        has_row = has_row | (counts & ~np.isnan(values[..., place]))
    if ELIGIBLE in procedure.aids:
        has_row &= values[..., list(procedure.columns).index(ELIGIBLE)] == 1
    return has_row & ~facts.is_withheld(windows.days)


def _is_named(windows: Windows, procedure: Procedure) -> np.ndarray:
    """Mark the entities that have had no event yet, and that a dated attribute makes `eligible` all the same."""
    facts = windows.facts
    eligible = procedure.aids.get(ELIGIBLE)
    has_events = any(facts.series[name].has_quiet_entities for name in procedure.feature_series)
    if not (facts.is_panel and has_events and eligible and eligible.series) or facts.dated(eligible.series):
        return np.zeros_like(windows.exists)
    return ~windows.exists & facts.is_named(windows.days)
