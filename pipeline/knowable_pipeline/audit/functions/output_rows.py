"""Read a function's output as rows with an origin and keys, so that two outputs can be compared in any order."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.moments import Times, holds_times, read_times, start_times, to_moments
from knowable_vintages.errors import InputError, suggest

FunctionOutput: TypeAlias = pd.DataFrame | pd.Series


@dataclass(frozen=True)
class OutputRows:
    """A function's output, with an index that identifies each row."""

    origins: Times
    # Indexed by the origin's moment, the keys, and a count among rows that share those.
    values: pd.DataFrame

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def moments(self) -> np.ndarray:
        """The moment at which each row's origin begins."""
        return self.values.index.get_level_values(0).to_numpy("int64")

    def keys_of(self, row: int) -> tuple[Hashable, ...]:
        """Return the values of a row's keys."""
        return self.values.index[row][1:-1]

    def pick(self, rows: np.ndarray) -> "OutputRows":
        """Return the rows that are flagged, or that are at these positions."""
        return OutputRows(self.origins[rows], self.values.iloc[rows])

    def missing_from(self, other: "OutputRows") -> "OutputRows":
        """Return the rows that the other output lacks. A row that holds no value does not count."""
        is_missing = other.values.index.get_indexer(self.values.index) < 0
        return self.pick(is_missing & self.values.notna().to_numpy().any(axis=1))

    def align(self, other: "OutputRows") -> tuple["OutputRows", "OutputRows"]:
        """Return the rows that both outputs have, from each of them, in this one's order."""
        positions = other.values.index.get_indexer(self.values.index)
        is_shared = positions >= 0
        return self.pick(is_shared), other.pick(positions[is_shared])


@dataclass(frozen=True)
class OutputLayout:
    """Which columns of a function's output date its rows, which tell them apart, and which are not compared."""

    origin: str
    keys: list[str]
    left_out: list[str]

    def read(self, output: FunctionOutput) -> OutputRows:
        """Index an output's rows by their origins and keys."""
        table, _ = _flatten(output)
        if table.empty:
            table = table.reindex(columns=[self.origin, *self.keys])
        try:
            origins = read_times(table[self.origin])
        except ValueError as error:
            raise InputError(f"The origins in {self.origin!r} must be times, such as 2008-09, but {error}.") from None
        values = table.drop(columns=[self.origin, *self.keys, *self.left_out], errors="ignore")
        starts = start_times(origins)
        keys = [pd.Series(to_moments(starts, starts.tz)), *(table[key] for key in self.keys)]
        index = pd.MultiIndex.from_arrays([*keys, pd.Series(np.zeros(len(table), int))])
        if index.has_duplicates:  # such rows are paired by their values, since their order may mean nothing
            in_order = values.sort_values(list(values.columns), key=_sortable)
            counts = in_order.groupby(keys, dropna=False, observed=True).cumcount().sort_index()
            index = pd.MultiIndex.from_arrays([*keys, counts])
        return OutputRows(origins, values.set_axis(index))


def _sortable(column: pd.Series) -> pd.Series:
    return column.map(str, na_action="ignore") if column.dtype == object else column


def infer_layout(
    output: FunctionOutput,
    origin: str | None,
    keys: list[str] | None,
    ignore: list[str],
    input_columns: Collection[Hashable],
) -> OutputLayout:
    """Check the columns that the user has named, and infer the origin and the keys where they are None."""
    table, levels = _flatten(output)
    named = {"origin": [origin] if origin else [], "keys": keys or [], "ignore": ignore}
    for keyword, names in named.items():
        for name in names:
            if name not in table:
                raise InputError(f"`{keyword}` names no column {name!r}. {suggest(name, table.columns)}")
    if table.empty:
        raise InputError("The function returned no rows.")
    origin = origin or _infer_origin(table.drop(columns=ignore), levels)
    # An index of numbers without a name mostly counts rows, and shifts when some are deleted.
    counters = [name for name in levels if name.startswith("level_") and table[name].dtype.kind == "i"]
    if keys is None:
        keys = [name for name in levels if name not in (origin, *counters)]
        keys += _infer_more_keys(table.drop(columns=[*counters, *ignore]), [origin, *keys], input_columns)
        if not keys and table[origin].duplicated().any():
            if not counters or len(levels) == 1:
                raise InputError(
                    "Several rows share an origin. Name the columns that tell them apart, as in keys=['customer'], "
                    "or write keys=[] to compare each origin's rows as a set."
                )
            keys = counters
    if set(table) <= {origin, *keys, *ignore, *counters}:
        raise InputError("The function returned no columns to audit.")
    return OutputLayout(origin, [key for key in keys if key != origin], [*ignore, *counters])


def _flatten(output: FunctionOutput) -> tuple[pd.DataFrame, list[str]]:
    """Return the output with its index's levels as columns and every name as text, and the names of those levels."""
    if not isinstance(output, FunctionOutput):
        raise InputError(f"The function must return a DataFrame with origins, not {type(output).__name__}.")
    table = pd.DataFrame(output)
    columns = [".".join(map(str, name)).strip(".") if isinstance(name, tuple) else str(name) for name in table]
    levels = [f"level_{number}" if name is None else str(name) for number, name in enumerate(table.index.names)]
    levels = [f"{name} (index)" if name in columns else name for name in levels]
    if len({*columns, *levels}) < len(columns) + len(levels):
        raise InputError("The function returned two columns with one name. Rename one.")
    return table.set_axis(columns, axis=1).reset_index(names=levels), levels


def _infer_origin(table: pd.DataFrame, levels: list[str]) -> str:
    """Return the column `origin`, or else the only level of times, or else the only column of them."""
    if "origin" in table and holds_times(table["origin"]):
        return "origin"
    dated = [name for name in table.columns if holds_times(table[name])]
    candidates = [name for name in dated if name in levels] or dated
    if not candidates:
        raise InputError("The function's output must be indexed by origin, such as 2008-09, or have a column of them.")
    if len(candidates) > 1:
        raise InputError(f"Which of {candidates} says when a row is made? Write, say, origin={candidates[0]!r}.")
    return candidates[0]


def _infer_more_keys(table: pd.DataFrame, taken: list[str], input_columns: Collection[Hashable]) -> list[str]:
    """Return the columns that tell more rows apart than those already taken do.

    A key is text, or whole numbers or times that the input has too. One column is always left to be audited.
    """
    candidates = [
        name
        for name in table.columns
        if table[name].dtype.kind not in "fb"
        and (name in input_columns or pd.api.types.infer_dtype(table[name]) in ("string", "categorical"))
    ]
    # As text, since lists cannot be counted. pandas 2 would also make text of a missing value.
    labels = table.assign(**{name: table[name].astype(str).mask(table[name].isna()) for name in candidates})
    keys: list[str] = []
    repeats = labels.duplicated(taken).sum()
    for name in sorted(candidates, key=lambda name: (name not in input_columns, -labels[name].nunique())):
        repeats_left = labels.duplicated([*taken, *keys, name]).sum()
        if repeats_left < repeats and len(taken) + len(keys) + 1 < table.shape[1]:
            keys.append(name)
            repeats = repeats_left
    return keys


def compare_columns(
    honest: pd.Series | None, changed: pd.Series | None, tolerance: float
) -> tuple[np.ndarray, float | None]:
    """Flag the rows in which two columns differ, and return the largest difference between numbers, if any.

    The tolerance is relative to a value, or to the column's mean size. A column is None if its output lacks it.
    """
    if honest is None or changed is None:
        # A series that has not begun, or the dummy of a month to come, says nothing while it is empty or zero.
        present = pd.concat([honest, changed])
        return (present.notna() & ~present.isin([0, False])).to_numpy(), None
    if honest.equals(changed):
        return np.zeros(len(honest), bool), None
    honest = _typed(honest)
    changed = _typed(changed)
    both_empty = honest.isna().to_numpy() & changed.isna().to_numpy()
    if not (pd.api.types.is_numeric_dtype(honest) and pd.api.types.is_numeric_dtype(changed)):
        unequal = [str(one) != str(other) for one, other in zip(honest, changed, strict=True)]
        return np.array(unequal, bool) & ~both_empty, None

    before = honest.to_numpy(float, na_value=np.nan)
    after = changed.to_numpy(float, na_value=np.nan)
    is_finite = np.isfinite(before) & np.isfinite(after)
    change = np.abs(np.subtract(before, after, out=np.zeros(len(before)), where=is_finite))
    mean_size = np.abs(before[is_finite]).mean() if is_finite.any() else 0.0
    is_too_far = change > tolerance * np.maximum(np.abs(before), mean_size)
    differs = np.where(is_finite, is_too_far, (before != after) & ~both_empty)
    return differs, float(change[differs].max()) if (differs & is_finite).any() else None


def _typed(column: pd.Series) -> pd.Series:
    return column.convert_dtypes() if column.dtype == object else column
