"""A user's table made ready for the parts: checked, sampled if it is a large panel, put in time order and typed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from knowable_pipeline.diagnostics.columns import Column, read_column
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, DiagnosticOptions
from knowable_pipeline.diagnostics.layout import Layout, of_some_entities
from knowable_pipeline.diagnostics.persistence import neighbour_correlation
from knowable_pipeline.diagnostics.phrases import counted, listed
from knowable_pipeline.diagnostics.timeline import Split, read_times
from knowable_vintages.errors import InputError, suggest

# A panel keeps this many times `max_rows`, since counts and means cost less than models.
PANEL_ALLOWANCE = 4


def prepare(
    table: pd.DataFrame,
    target: str | None = None,
    time: str | None = None,
    split: Split | None = None,
    entity: str | None = None,
    options: DiagnosticOptions | None = None,
) -> Dataset:
    options = options or DiagnosticOptions()
    # A DataFrame's columns may be named by numbers.
    target, time, entity = (None if name is None else str(name) for name in (target, time, entity))
    table = _checked(table, {"target": target, "time": time, "entity": entity})
    categorical = _categorical(table, options.categorical)
    notes: list[str] = []
    if entity is not None and time is not None:
        table = _some_entities(_having(table, entity, notes), entity, options, notes)
    if time is None:
        if entity is not None and not options.unordered and table[entity].dropna().duplicated().any():
            raise InputError(f"Several rows have the same {entity}. Name the time column too.")
        labels = np.array([f"row {row}" for row in table.index], dtype=object)
        training = _row_number(split)
        layout = Layout.series(len(table), ordered=False)
    else:
        table, labels, training, layout = _in_time_order(_having(table, time, notes), time, split, entity)
        if options.unordered:
            layout = Layout.series(len(table), ordered=False)
        if entity is None and layout.is_panel:
            notes.append(
                f"Several rows share a {time}, so they were taken as a panel, with entities in the order of their "
                "rows. If a column names the entities, give it as the entity."
            )

    roles = [name for name in (target, time, entity) if name is not None]
    features = _features(table.drop(columns=roles), categorical, notes)
    if infinite := [name for name in table if table[name].dtype.kind == "f" and np.isinf(table[name]).any()]:
        notes.append(f"Infinite values count as missing in {listed(infinite)}.")
    outcome = "no target was named" if target is None else _target(table[target], target in categorical)
    if time is None and not options.unordered and (alike := persistent(features, outcome)):
        layout = Layout.series(len(table), ordered=True)
        notes.append(
            f"No time column was named, but neighbouring rows are alike in {listed(alike, 3)}, "
            "so the rows are taken to be in time order."
        )
    return Dataset(features, outcome, table.index.to_numpy(), labels, layout, training, notes)


def _checked(table: pd.DataFrame, roles: dict[str, str | None]) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The table is of type {type(table).__name__}. Give a pandas DataFrame.")
    table = table.set_axis([str(name) for name in table.columns], axis=1).reset_index(drop=True)
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise InputError(f"The table has two columns named {repeated[0]!r}. Rename one.")
    named: dict[str, str] = {}
    for role, name in roles.items():
        if name is None:
            continue
        if name not in table:
            raise InputError(f"The table has no {role} column {name!r}. {suggest(name, table.columns)}")
        if name in named:
            raise InputError(f"{name!r} is named as both the {named[name]} and the {role}. Name two different columns.")
        named[name] = role
    return table


def _categorical(table: pd.DataFrame, given: str | Sequence[str]) -> list[str]:
    names = [str(name) for name in np.atleast_1d(given)]
    for name in names:
        if name not in table:
            raise InputError(f"The table has no column {name!r} to treat as categories. {suggest(name, table.columns)}")
    return names


def _having(table: pd.DataFrame, key: str, notes: list[str]) -> pd.DataFrame:
    missing = table[key].isna()
    if not missing.any():
        return table
    notes.append(f"Left out for having no {key}: {counted(int(missing.sum()), 'row')}.")
    return table[~missing]


def _some_entities(table: pd.DataFrame, entity: str, options: DiagnosticOptions, notes: list[str]) -> pd.DataFrame:
    # Sorted, so that the sample does not depend on the order of the rows.
    entities, names = pd.factorize(table[entity], sort=True)
    rows = of_some_entities(entities, PANEL_ALLOWANCE * options.max_rows, options.generator())
    if len(rows) < len(table):
        kept = len(np.unique(entities[rows]))
        notes.append(
            f"Every part used a random sample of {kept:,} of the {len(names):,} entities, and counts only those."
        )
    return table.iloc[rows]


def _row_number(split: Split | None) -> int | None:
    if split is None:
        return None
    if not str(split).strip().isdecimal():
        raise InputError(f"The split {split!r} needs a time column. Name one, or give the number of training rows.")
    return int(str(split))


def _in_time_order(
    table: pd.DataFrame, time: str, split: Split | None, entity: str | None
) -> tuple[pd.DataFrame, np.ndarray, int | None, Layout]:
    """The rows by origin and entity, what findings call each, how many are training rows, and their layout."""
    # A panel repeats its times, and reading one is slow.
    codes, distinct = pd.factorize(table[time])
    times, labels, earlier = read_times(pd.Series(distinct, name=time), split)
    origins = np.unique(times, return_inverse=True)[1][codes]
    if entity is None:
        # Rows that share a time are a panel even if nothing names their entities.
        entities = pd.Series(origins).groupby(origins).cumcount().to_numpy()
    else:
        entities, names = pd.factorize(table[entity], sort=True)
        if len(repeats := np.flatnonzero(pd.MultiIndex.from_arrays([origins, entities]).duplicated())):
            where = f"{entity} {names[entities[repeats[0]]]} at {labels[codes[repeats[0]]]}"
            raise InputError(f"There are several rows for {where}. Keep one for each entity and time.")
    order = np.lexsort((entities, origins))
    training = None if earlier is None else int(earlier[codes].sum())
    layout = Layout(origins[order], entities[order], ordered=True)
    if layout.length == 1:
        layout = Layout.series(len(table), ordered=False)
    return table.iloc[order], labels[codes[order]], training, layout


def _features(table: pd.DataFrame, categorical: list[str], notes: list[str]) -> list[Column]:
    read = {name: read_column(table[name], categorical=name in categorical) for name in table}
    for reason in dict.fromkeys(reason for reason in read.values() if isinstance(reason, str)):
        notes.append(f"Left out as {reason}: {listed([name for name in read if read[name] == reason])}.")
    return [column for column in read.values() if isinstance(column, Column)]


def _target(series: pd.Series, categorical: bool) -> Column | str:
    column = read_column(series, is_target=True, categorical=categorical)
    if column == "constant":
        return f"the target {series.name} has a single class or value"
    return column if isinstance(column, Column) else f"the target {series.name} is {column}"


def _net_of(sorted_target: Column, ranks: pd.Series) -> pd.Series:
    if sorted_target.levels:
        return ranks - ranks.groupby(sorted_target.values, dropna=False).transform("mean")
    known = ranks.dropna()
    return known - np.polynomial.Legendre.fit(known.index, known, 5)(known.index.to_numpy())


def persistent(features: list[Column], target: Column | str = "") -> list[str]:
    """The features whose neighbouring rows are too alike for the order to be arbitrary.

    A sorted column, such as an identifier, is no evidence. Nor is what follows from a sorted target.
    """
    names = []
    for column in features:
        count = int(column.known.sum())
        if count < FEWEST_ROWS or column.is_sorted:
            continue
        ranks = pd.Series(column.values).rank()
        if isinstance(target, Column) and target.is_sorted:
            ranks = _net_of(target, ranks)
        bound = max(0.2, stats.norm.isf(0.001 / len(features)) / np.sqrt(count))
        # In a rare category, one chance pair of neighbours would pass for persistence.
        common = count - pd.Series(column.values).value_counts().iloc[0] >= 10
        if common and neighbour_correlation(ranks.dropna().to_numpy()) > bound:
            names.append(column.name)
    return names
