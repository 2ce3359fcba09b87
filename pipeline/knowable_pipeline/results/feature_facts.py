"""The tables of `explain` that list one row's features, and the facts that each was computed from."""

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.provisional import series_known_on
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.resolving import ColumnDefinition
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Day, Step, day_text, period_ending
from knowable_vintages.queries.as_of import facts_as_of
from knowable_vintages.queries.facts import Facts, History, Series


def feature_table(read: dict[str, ColumnDefinition], row: Panel) -> pd.DataFrame:
    """List the definition, the value and the age of each column of one row."""
    definitions = read.values()
    values = [column.categories.get(value, value) for column, value in zip(definitions, row.values[0], strict=True)]
    columns = {
        "feature": row.names,
        "definition": [column.text for column in definitions],
        "value": values,
        "age": pd.array(row.ages[0].astype(float), "Int64"),
    }
    return pd.DataFrame(columns)


def fact_table(inputs: Inputs, read: dict[str, ColumnDefinition], row: Panel) -> pd.DataFrame:
    """List the entity's own facts behind each feature of one row. For a feature of revisions, every release is listed.

    A Python feature may read anything in its view, so for that it lists the newest fact of each series.
    """
    procedure = inputs.procedure
    day = procedure.cadence.as_of_day(Step(int(row.origins[0])))
    facts = inputs.facts.alone(row.entities[0])
    auxiliary_names = procedure.auxiliary_names
    rows = []
    for (name, feature), age in zip(read.items(), row.ages[0], strict=True):
        if name in auxiliary_names:
            continue
        if feature.horizon is None:
            step = row.origins[0] - float(age)
        else:
            step = inputs.labels.periods.target_steps(row.origins, feature.horizon)[0]
        for series in feature.series:
            behind = _facts_behind(facts, series, feature.tree, step, day, procedure.cadence)
            rows += [(name, series, *fact) for fact in _describe(behind, facts.series[series])]
    return pd.DataFrame(rows, columns=["feature", "series", "period", "value", "released"])


def _facts_behind(facts: Facts, name: str, tree: Node | None, step: float, day: Day, cadence: Cadence) -> History:
    """Return the facts of a series that go into an expression at a step. Where that cannot be told, its newest."""
    series = facts.series[name]
    history = Facts({name: series_known_on(series, day)}, facts.entities).for_series_and_entity(name, 0).history(name)
    known = facts_as_of(history, day)
    if tree is None or np.isnan(step) or not series.is_dated:
        return known.pick(slice(-1, None))
    if tree.reads_revisions:
        known = history
    steps = int(step) - np.array([lag for read, lag in tree.reads() if read == name])
    if cadence.is_filled_by(series.frequency):
        return known.pick(np.isin(known.end, series.end_of_period_holding(cadence.last_day(steps))))
    return known.pick(np.isin(cadence.step_of(known.end), steps))


def _describe(history: History, series: Series) -> list[tuple[str | None, float | str, str]]:
    """Return the period, the value and the release day of each fact, as users see them."""
    periods = period_ending(history.end, series.frequency)
    return [
        (day_text(period) if series.is_dated else None, series.categories.get(value, value), day_text(released))
        for period, value, released in zip(periods, history.value.tolist(), history.released, strict=True)
    ]
