"""Turn a user's DataFrame into a `Dataset`: check it, sample a large panel, sort it by time and type its columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from knowable_pipeline.diagnostics.data.columns import Column, parse_column
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.row_index import RowIndex, lag_one_correlation, sample_entities
from knowable_pipeline.diagnostics.data.times import Split, parse_times
from knowable_pipeline.diagnostics.diagnosis import MIN_ROWS, DiagnosticOptions
from knowable_pipeline.diagnostics.phrases import join_names
from knowable_pipeline.scoring.sentences import counted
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
    """Return the table as a dataset, with a note on each thing that was left out or assumed."""
    options = options or DiagnosticOptions()
    # A DataFrame's columns may be named by numbers.
    target, time, entity = (None if name is None else str(name) for name in (target, time, entity))
    table = _check_table(table, {"target": target, "time": time, "entity": entity})
    categorical = _check_categorical(table, options.categorical)
    notes: list[str] = []
    if time is None:
        if entity is not None and not options.unordered and table[entity].dropna().duplicated().any():
            raise InputError(f"Several rows have the same {entity}. Name the time column too.")
        row_names = np.array([f"row {row}" for row in table.index], dtype=object)
        training_count = _parse_row_count(split)
        index = RowIndex.single_series(len(table), ordered=False)
    else:
        if entity is not None:
            table = _sample_large_panel(_drop_rows_without(table, entity, notes), entity, options, notes)
        table = _drop_rows_without(table, time, notes)
        table, row_names, training_count, index = _sort_by_time(table, time, split, entity)
        if options.unordered:
            index = RowIndex.single_series(len(table), ordered=False)
        if entity is None and index.is_panel:
            notes.append(
                f"Several rows share a {time}, so they were taken as a panel, with entities in the order of their "
                "rows. If a column names the entities, give it as the entity."
            )

    special = [name for name in (target, time, entity) if name is not None]
    features = _parse_features(table.drop(columns=special), categorical, notes)
    if infinite := [name for name in table.columns if table[name].dtype.kind == "f" and np.isinf(table[name]).any()]:
        notes.append(f"Infinite values count as missing in {join_names(infinite)}.")
    outcome = "no target was named" if target is None else _parse_target(table[target], target in categorical)
    may_infer_order = time is None and not options.unordered
    if may_infer_order and (persistent := find_persistent(features, outcome)):
        index = RowIndex.single_series(len(table), ordered=True)
        notes.append(
            f"No time column was named, but neighbouring rows are alike in {join_names(persistent, 3)}, "
            "so the rows are taken to be in time order."
        )
    return Dataset(features, outcome, table.index.to_numpy(), row_names, index, training_count, notes)


def find_persistent(features: list[Column], target: Column | str = "") -> list[str]:
    """Name the features whose neighbouring rows are too alike for the order to be arbitrary.

    A sorted column, such as an identifier, is no evidence. Nor is what follows from a sorted target.
    """
    names = []
    for column in features:
        count = int(column.known.sum())
        if count < MIN_ROWS or column.is_sorted:
            continue
        # In a rare category, one chance pair of neighbours would pass for persistence.
        if count - pd.Series(column.values).value_counts().max() < 10:
            continue
        ranks = pd.Series(column.values).rank()
        if isinstance(target, Column) and target.is_sorted:
            ranks = _remove_effect_of(target, ranks)
        threshold = max(0.2, stats.norm.isf(0.001 / len(features)) / np.sqrt(count))
        if lag_one_correlation(ranks.dropna().to_numpy()) > threshold:
            names.append(column.name)
    return names


def _remove_effect_of(sorted_target: Column, ranks: pd.Series) -> pd.Series:
    """Subtract from ranks their mean in each class of the target, or a smooth curve along the rows."""
    if sorted_target.categories:
        return ranks - ranks.groupby(sorted_target.values, dropna=False).transform("mean")
    known = ranks.dropna()
    rows = known.index.to_numpy()
    return known - np.polynomial.Legendre.fit(rows, known.to_numpy(), 5)(rows)


def _check_table(table: pd.DataFrame, roles: dict[str, str | None]) -> pd.DataFrame:
    """Check that each role names a column of its own. Return the table with text headings and numbered rows."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The table is of type {type(table).__name__}. Give a pandas DataFrame.")
    # A shallow copy, since pandas 2 would otherwise copy all of a large panel.
    table = table.copy(deep=False)
    table.columns = pd.Index([str(name) for name in table.columns])
    table.index = pd.RangeIndex(len(table))
    repeated = table.columns[table.columns.duplicated()]
    if len(repeated):
        raise InputError(f"The table has two columns named {repeated[0]!r}. Rename one.")
    role_of: dict[str, str] = {}
    for role, name in roles.items():
        if name is None:
            continue
        if name not in table:
            raise InputError(f"The table has no {role} column {name!r}. {suggest(name, table.columns)}")
        if name in role_of:
            raise InputError(
                f"{name!r} is named as both the {role_of[name]} and the {role}. Name two different columns."
            )
        role_of[name] = role
    return table


def _check_categorical(table: pd.DataFrame, given: str | Sequence[str]) -> list[str]:
    names = [str(name) for name in np.atleast_1d(given)]
    for name in names:
        if name not in table:
            raise InputError(f"The table has no column {name!r} to treat as categories. {suggest(name, table.columns)}")
    return names


def _drop_rows_without(table: pd.DataFrame, key: str, notes: list[str]) -> pd.DataFrame:
    missing = table[key].isna()
    if not missing.any():
        return table
    notes.append(f"Left out for having no {key}: {counted(int(missing.sum()), 'row')}.")
    return table[~missing]


def _sample_large_panel(table: pd.DataFrame, entity: str, options: DiagnosticOptions, notes: list[str]) -> pd.DataFrame:
    # Sorted, so that the sample does not depend on the order of the rows.
    entities, names = pd.factorize(table[entity], sort=True)
    rows = sample_entities(entities, PANEL_ALLOWANCE * options.max_rows, options.new_rng())
    if len(rows) < len(table):
        kept = len(np.unique(entities[rows]))
        notes.append(
            f"Every part used a random sample of {kept:,} of the {len(names):,} entities, and counts only those."
        )
    return table.iloc[rows]


def _parse_row_count(split: Split | None) -> int | None:
    """Read the split of a table without a time column as its number of training rows."""
    if split is None:
        return None
    if not str(split).strip().isdecimal():
        raise InputError(f"The split {split!r} needs a time column. Name one, or give the number of training rows.")
    return int(str(split))


def _sort_by_time(
    table: pd.DataFrame, time: str, split: Split | None, entity: str | None
) -> tuple[pd.DataFrame, np.ndarray, int | None, RowIndex]:
    """Sort by origin and entity. Return the table, its rows' names, its number of training rows and its index."""
    # A panel repeats its times, and parsing one is slow.
    codes, distinct = pd.factorize(table[time])
    times = parse_times(pd.Series(distinct, name=time), split)
    origins = np.unique(times.sort_keys, return_inverse=True)[1][codes]
    row_names = times.names[codes]
    if entity is None:
        # Rows that share a time are a panel even if nothing names their entities.
        entities = pd.Series(origins).groupby(origins).cumcount().to_numpy()
    else:
        entities, entity_names = pd.factorize(table[entity], sort=True)
        repeats = np.flatnonzero(pd.MultiIndex.from_arrays([origins, entities]).duplicated())
        if len(repeats):
            where = f"{entity} {entity_names[entities[repeats[0]]]} at {row_names[repeats[0]]}"
            raise InputError(f"There are several rows for {where}. Keep one for each entity and time.")
    order = np.lexsort((entities, origins))
    training_count = None if times.is_before_split is None else int(times.is_before_split[codes].sum())
    index = RowIndex(origins[order], entities[order], ordered=True)
    if index.origin_count == 1:
        index = RowIndex.single_series(len(table), ordered=False)
    return table.iloc[order], row_names[order], training_count, index


def _parse_features(table: pd.DataFrame, categorical: list[str], notes: list[str]) -> list[Column]:
    """Return the usable columns, and note why each other one was left out."""
    features = []
    left_out: dict[str, list[str]] = {}
    for name in table.columns:
        parsed = parse_column(table[name], categorical=name in categorical)
        if isinstance(parsed, Column):
            features.append(parsed)
        else:
            left_out.setdefault(parsed, []).append(name)
    notes.extend(f"Left out as {reason}: {join_names(names)}." for reason, names in left_out.items())
    return features


def _parse_target(series: pd.Series, categorical: bool) -> Column | str:
    parsed = parse_column(series, is_target=True, categorical=categorical)
    if parsed == "constant":
        return f"the target {series.name} has a single class or value"
    return parsed if isinstance(parsed, Column) else f"the target {series.name} is {parsed}"
