"""A column of numbers or categories, and several columns as the design matrix that a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics.data.row_index import RowIndex
from knowable_pipeline.diagnostics.data.times import holds_dates

MAX_CATEGORIES = 20
# A target with at most this many distinct whole numbers is taken as classes.
MAX_NUMBERED_CLASSES = 10
WINSOR_SHARE = 0.01
# A gap is interpolated if a known value lies within this many origins.
INTERPOLATION_REACH = 6


@dataclass(frozen=True, eq=False)
class Column:
    """One column's values, as floats with NaN for gaps.

    In a categorical column they are positions in `categories`, which has the commonest first.
    """

    name: str
    values: np.ndarray
    categories: tuple[str, ...] = ()
    winsorised: bool = True

    @cached_property
    def known(self) -> np.ndarray:
        """Whether each row has a value."""
        return ~np.isnan(self.values)

    @cached_property
    def varies(self) -> bool:
        """Whether there are two different values."""
        present = self.values[self.known]
        return bool(present.size and present.min() < present.max())

    @property
    def metric(self) -> str:
        """The name of the score for predictions of this column."""
        return "roc_auc" if self.categories else "rmse"

    @property
    def is_sorted(self) -> bool:
        """Whether numbers only rise or only fall, or each category comes in one unbroken run."""
        present = self.values[self.known]
        changes = np.diff(present)
        if self.categories:
            return bool(np.count_nonzero(changes) == len(np.unique(present)) - 1)
        return bool((changes >= 0).all() or (changes <= 0).all())

    def take(self, rows: np.ndarray) -> "Column":
        """Return the column with only these rows."""
        return replace(self, values=self.values[rows])

    @cached_property
    def encoded(self) -> np.ndarray:
        """The values as a matrix: numbers winsorised and standardised, or categories as 0/1 columns. Gaps stay NaN."""
        if not self.categories:
            return self.standardise(np.clip(self.values, *self._limits))[:, None]
        count = min(len(self.categories), MAX_CATEGORIES)
        one_hot = (np.minimum(self.values, count - 1)[:, None] == np.arange(count)).astype(float)
        one_hot[~self.known] = np.nan
        return one_hot[:, 1:] if count == 2 else one_hot

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Standardise values by this column's own mean and standard deviation."""
        low, high = self._limits
        if not low < high:
            return values * 0.0
        # Through the unit interval, so that huge or tiny values survive squaring.
        unit = (np.clip(self.values[self.known], low, high) - low) / (high - low)
        return ((values - low) / (high - low) - unit.mean()) / unit.std()

    @cached_property
    def _limits(self) -> tuple[float, float]:
        """The range that the values are clipped to."""
        if not self.varies:
            return 0.0, 0.0
        low, high = np.nanquantile(self.values, [WINSOR_SHARE, 1 - WINSOR_SHARE])
        return (low, high) if self.winsorised and low < high else (np.nanmin(self.values), np.nanmax(self.values))


def parse_column(series: pd.Series, is_target: bool = False, categorical: bool = False) -> Column | str:
    """Return a series as a column of numbers or categories, or the reason why nothing can be learnt from it."""
    name = str(series.name)
    if isinstance(series.dtype, pd.CategoricalDtype):
        categorical = True
        series = series.astype(object)
    series = series.infer_objects()
    if series.dtype.kind in "mM":
        series = (series - series.min()).dt.total_seconds()
    is_numeric = series.dtype.kind in "iufb"
    if is_numeric:
        numbers = series.to_numpy(dtype=float, na_value=np.nan)
        series = pd.Series(np.where(np.isfinite(numbers), numbers, np.nan))
    else:
        series = series.astype(str).where(series.notna())
    # Equally common values stay in the order in which they first come.
    counts = series.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    if len(counts) < 2:
        return "constant" if len(counts) else "empty"
    if is_numeric:
        are_classes = is_target and len(counts) <= MAX_NUMBERED_CLASSES and (counts.index.to_numpy() % 1 == 0).all()
        if len(counts) > 2 and not (are_classes or categorical):
            return Column(name, series.to_numpy())
    elif holds_dates(series):
        return "dates, but not named as the time column"
    elif len(counts) > max(MAX_CATEGORIES, counts.sum() / 2):
        return "text that hardly repeats"
    codes = counts.index.get_indexer(pd.Index(series))
    categories = tuple(f"{value:.15g}" if is_numeric else value for value in counts.index)
    return Column(name, np.where(codes < 0, np.nan, codes), categories)


@dataclass(frozen=True)
class DesignMatrix:
    """Centred predictors without gaps."""

    values: np.ndarray
    # For each predictor, the name of the table's column that it comes from. A categorical column gives several.
    names: np.ndarray

    def without(self, *names: str) -> "DesignMatrix":
        """Return the predictors that do not come from these columns."""
        is_kept = ~np.isin(self.names, names)
        return DesignMatrix(self.values[:, is_kept], self.names[is_kept])

    def take(self, rows: np.ndarray) -> "DesignMatrix":
        """Return the matrix with only these rows."""
        return DesignMatrix(self.values[rows], self.names)


def design_matrix(
    columns: Sequence[Column], index: RowIndex | None, rng: np.random.Generator | None = None
) -> DesignMatrix:
    """Encode the columns that vary, fill their gaps and centre them.

    Short gaps in an ordered `index` are interpolated, and other gaps take the mean. With `rng` those take random
    known values instead, so that the fill does not betray the gap.
    """
    blocks = [np.empty((len(columns[0].values) if columns else 0, 0))]
    names = []
    for column in columns:
        if not column.varies:
            continue
        block = column.encoded.copy()
        known_rows = np.flatnonzero(column.known)
        gaps = ~column.known
        block[gaps] = block[rng.choice(known_rows, gaps.sum())] if rng else block[known_rows].mean(axis=0)
        if index and index.ordered and gaps.any():
            _interpolate_short_gaps(block, column.known, index)
        blocks.append(block - block.mean(axis=0))
        names += [column.name] * block.shape[1]
    return DesignMatrix(np.hstack(blocks), np.array(names, dtype=str))


def _interpolate_short_gaps(block: np.ndarray, known: np.ndarray, index: RowIndex) -> None:
    """Interpolate, in place, the gaps that lie near a known value of the same entity."""
    known_rows = index.rows_by_entity[known[index.rows_by_entity]]
    known_positions = index.positions[known_rows]
    first = known_positions.searchsorted(index.positions - INTERPOLATION_REACH)
    stop = known_positions.searchsorted(index.positions + INTERPOLATION_REACH, "right")
    is_near = ~known & (first < stop)
    for values in block.T:
        values[is_near] = np.interp(index.positions[is_near], known_positions, values[known_rows])
