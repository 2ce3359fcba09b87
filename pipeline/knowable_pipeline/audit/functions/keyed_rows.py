"""A function's output as rows with an origin and keys, so that two outputs can be compared in any order."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.moments import Times, holds_times, moments, read_times, starts
from knowable_vintages.errors import InputError, suggest


@dataclass(frozen=True)
class Rows:
    origins: Times
    # Indexed by the origin's moment, the keys, and a count among rows that share those.
    values: pd.DataFrame

    @property
    def stamps(self) -> np.ndarray:
        return self.values.index.get_level_values(0).to_numpy("int64")

    def pick(self, chosen: np.ndarray) -> "Rows":
        return Rows(self.origins[chosen], self.values[chosen])

    def missing_from(self, other: "Rows") -> "Rows":
        """A row that holds no value does not count."""
        return self.pick(
            (other.values.index.get_indexer(self.values.index) < 0) & self.values.notna().to_numpy().any(axis=1)
        )


@dataclass(frozen=True)
class Layout:
    origin: str
    keys: list[str]
    left_out: list[str]

    def rows(self, result: pd.DataFrame | pd.Series) -> Rows:
        table, _ = _flattened(result)
        if table.empty:
            table = table.reindex(columns=[self.origin, *self.keys])
        try:
            origins = read_times(table[self.origin])
        except ValueError as error:
            raise InputError(f"The origins in {self.origin!r} must be times, such as 2008-09, but {error}.") from None
        values = table.drop(columns=[self.origin, *self.keys, *self.left_out], errors="ignore")
        keys = [moments(starts(origins), starts(origins).tz), *(table[key] for key in self.keys)]
        index = pd.MultiIndex.from_arrays([*keys, np.zeros(len(table), int)])
        if index.has_duplicates:  # such rows are paired by their values, since their order may mean nothing
            in_order = values.sort_values(list(values), key=lambda c: c.map(str) if c.dtype == object else c)
            by = [pd.Series(key, table.index) for key in keys]
            count = in_order.groupby(by, dropna=False, observed=True).cumcount().sort_index()
            index = pd.MultiIndex.from_arrays([*keys, count])
        return Rows(origins, values.set_axis(index))


def layout_of(
    result: pd.DataFrame | pd.Series,
    origin: str | None,
    keys: list[str] | None,
    ignore: list[str],
    given: Collection[str],
) -> Layout:
    """Infer what is not stated. `given` has the names of the input's columns."""
    table, levels = _flattened(result)
    for keyword, names in (("origin", [origin] if origin else []), ("keys", keys or []), ("ignore", ignore)):
        for name in names:
            if name not in table:
                raise InputError(f"`{keyword}` names no column {name!r}. {suggest(name, table.columns)}")
    if table.empty:
        raise InputError("The function returned no rows.")
    origin = origin or _origin_of(table.drop(columns=ignore), levels)
    # An index of numbers without a name mostly counts rows, and shifts when some are deleted.
    counters = [name for name in levels if name.startswith("level_") and table[name].dtype.kind == "i"]
    if keys is None:
        keys = [name for name in levels if name not in (origin, *counters)]
        keys += _keys_among_columns(table.drop(columns=[*counters, *ignore]), [origin, *keys], given)
        if not keys and table[origin].duplicated().any():
            if not counters or len(levels) == 1:
                raise InputError(
                    "Several rows share an origin. Name the columns that tell them apart, as in keys=['customer'], "
                    "or write keys=[] to compare each origin's rows as a set."
                )
            keys = counters
    if set(table) <= {origin, *keys, *ignore, *counters}:
        raise InputError("The function returned no columns to audit.")
    return Layout(origin, [key for key in keys if key != origin], [*ignore, *counters])


def _flattened(result: pd.DataFrame | pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """The output with its index levels as columns, and their names."""
    if not isinstance(result, pd.DataFrame | pd.Series):
        raise InputError(f"The function must return a DataFrame with origins, not {type(result).__name__}.")
    table = pd.DataFrame(result)
    columns = [".".join(map(str, name)).strip(".") if isinstance(name, tuple) else str(name) for name in table]
    levels = [f"level_{place}" if name is None else str(name) for place, name in enumerate(table.index.names)]
    levels = [f"{name} (index)" if name in columns else name for name in levels]
    if len({*columns, *levels}) < len(columns) + len(levels):
        raise InputError("The function returned two columns with one name. Rename one.")
    return table.set_axis(columns, axis=1).reset_index(names=levels), levels


def _origin_of(table: pd.DataFrame, levels: list[str]) -> str:
    if "origin" in table and holds_times(table["origin"]):
        return "origin"
    dated = [name for name in table if holds_times(table[name])]
    candidates = [name for name in dated if name in levels] or dated
    if not candidates:
        raise InputError("The function's output must be indexed by origin, such as 2008-09, or have a column of them.")
    if len(candidates) > 1:
        raise InputError(f"Which of {candidates} says when a row is made? Write, say, origin={candidates[0]!r}.")
    return candidates[0]


def _keys_among_columns(table: pd.DataFrame, taken: list[str], given: Collection[str]) -> list[str]:
    """Text, and whole numbers or times that the input has too, for as long as they tell more rows apart."""
    candidates = [
        name
        for name in table
        if table[name].dtype.kind not in "fb"
        and (name in given or pd.api.types.infer_dtype(table[name]) in ("string", "categorical"))
    ]
    labels = table.astype(dict.fromkeys(candidates, str))  # lists cannot be counted
    keys: list[str] = []
    repeats = labels.duplicated(taken).sum()
    for name in sorted(candidates, key=lambda name: (name not in given, -labels[name].nunique())):
        fewer = labels.duplicated([*taken, *keys, name]).sum()
        if fewer < repeats and len(taken) + len(keys) + 1 < table.shape[1]:
            keys.append(name)
            repeats = fewer
    return keys


def differing(left: pd.Series | None, right: pd.Series | None, tolerance: float) -> tuple[np.ndarray, float | None]:
    """Which rows of a column differ, and by how much at most. The tolerance is relative to its usual size."""
    if left is None or right is None:
        # A series that has not begun, or the dummy of a month to come, says nothing while it is empty or zero.
        present = pd.concat([left, right])
        return (present.notna() & ~present.isin([0, False])).to_numpy(), None
    if left.equals(right):
        return np.zeros(len(left), bool), None
    left, right = (side.convert_dtypes() if side.dtype == object else side for side in (left, right))
    both_empty = (left.isna() & right.isna()).to_numpy()
    if not all(pd.api.types.is_numeric_dtype(side) for side in (left, right)):
        unequal = [str(one) != str(other) for one, other in zip(left, right, strict=True)]
        return np.array(unequal, bool) & ~both_empty, None
    ours, theirs = (side.to_numpy(float, na_value=np.nan) for side in (left, right))
    finite = np.isfinite(ours) & np.isfinite(theirs)
    change = np.abs(np.subtract(ours, theirs, out=np.zeros(len(ours)), where=finite))
    usual = np.abs(ours[finite]).mean() if finite.any() else 0.0
    differs = np.where(finite, change > tolerance * np.maximum(np.abs(ours), usual), (ours != theirs) & ~both_empty)
    return differs, float(change[differs].max()) if (differs & finite).any() else None
