"""A column of numbers or categories, and columns as a matrix that a learner can take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.timeline import holds_dates

MOST_LEVELS = 20
MOST_NUMBERED_CLASSES = 10
WINSOR_SHARE = 0.01
BRIDGED_ROWS = 6


@dataclass(frozen=True, eq=False)
class Column:
    """Floats with NaN for gaps. For a category they are positions in `levels`, commonest first."""

    name: str
    values: np.ndarray
    levels: tuple[str, ...] = ()
    winsorised: bool = True

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def varies(self) -> bool:
        present = self.values[self.known]
        return bool(present.size and present.min() < present.max())

    @property
    def metric(self) -> str:
        return "roc_auc" if self.levels else "rmse"

    @property
    def is_sorted(self) -> bool:
        """Whether numbers only rise or only fall, or each category comes in one unbroken run."""
        present = self.values[self.known]
        steps = np.diff(present)
        if self.levels:
            return bool(np.count_nonzero(steps) == len(np.unique(present)) - 1)
        return bool((steps >= 0).all() or (steps <= 0).all())

    def take(self, rows: np.ndarray) -> "Column":
        return replace(self, values=self.values[rows])

    @cached_property
    def encoded(self) -> np.ndarray:
        """Numbers winsorised and standardised, or categories as 0/1 columns. Gaps stay NaN."""
        if self.levels:
            count = min(len(self.levels), MOST_LEVELS)
            marks = (np.minimum(self.values, count - 1)[:, None] == np.arange(count)).astype(float)
            marks[~self.known] = np.nan
            return marks[:, 1:] if count == 2 else marks
        return self.on_scale(np.clip(self.values, *self._limits))[:, None]

    def on_scale(self, values: np.ndarray) -> np.ndarray:
        """Values standardised as this column's own are."""
        low, high = self._limits
        if not low < high:
            return values * 0.0
        # Through the unit interval, so that huge or tiny values survive squaring.
        unit = (np.clip(self.values[self.known], low, high) - low) / (high - low)
        return ((values - low) / (high - low) - unit.mean()) / unit.std()

    @property
    def _limits(self) -> tuple[float, float]:
        if not self.varies:
            return 0.0, 0.0
        low, high = np.nanquantile(self.values, [WINSOR_SHARE, 1 - WINSOR_SHARE])
        return (low, high) if self.winsorised and low < high else (np.nanmin(self.values), np.nanmax(self.values))


def read_column(series: pd.Series, is_target: bool = False, categorical: bool = False) -> Column | str:
    """The column, or the reason why nothing can be learnt from it."""
    name = str(series.name)
    if isinstance(series.dtype, pd.CategoricalDtype):
        categorical = True
        series = series.astype(object)
    series = series.infer_objects()
    if series.dtype.kind in "mM":
        series = (series - series.min()).dt.total_seconds()
    numeric = series.dtype.kind in "iufb"
    if numeric:
        series = pd.Series(series.to_numpy(dtype=float, na_value=np.nan)).replace([np.inf, -np.inf], np.nan)
    else:
        series = series.astype(str).where(series.notna())
    counts = series.value_counts()
    if len(counts) < 2:
        return "constant" if len(counts) else "empty"
    if numeric:
        classes = is_target and len(counts) <= MOST_NUMBERED_CLASSES and (counts.index % 1 == 0).all()
        if len(counts) > 2 and not (classes or categorical):
            return Column(name, series.to_numpy())
    elif holds_dates(series):
        return "dates, but not named as the time column"
    elif len(counts) > max(MOST_LEVELS, counts.sum() / 2):
        return "text that hardly repeats"
    codes = counts.index.get_indexer(series)
    levels = tuple(f"{level:.15g}" if numeric else level for level in counts.index)
    return Column(name, np.where(codes < 0, np.nan, codes), levels)


@dataclass(frozen=True)
class Design:
    """Centred predictors without gaps. `owners` names the table's column behind each."""

    matrix: np.ndarray
    owners: np.ndarray

    def without(self, *names: str) -> "Design":
        kept = ~np.isin(self.owners, names)
        return Design(self.matrix[:, kept], self.owners[kept])

    def take(self, rows: np.ndarray) -> "Design":
        return Design(self.matrix[rows], self.owners)


def design(columns: Sequence[Column], layout: Layout | None, rng: np.random.Generator | None = None) -> Design:
    """Short gaps in an ordered `layout` are bridged, and other gaps take the mean.

    With `rng` they take random known values instead, so that the fill does not betray the gap.
    """
    blocks = []
    owners = []
    for column in columns:
        if not column.varies:
            continue
        block = column.encoded.copy()
        known = np.flatnonzero(column.known)
        gaps = ~column.known
        block[gaps] = block[rng.choice(known, gaps.sum())] if rng else block[known].mean(axis=0)
        if layout and layout.ordered and gaps.any():
            _bridge(block, column.known, layout)
        blocks.append(block - block.mean(axis=0))
        owners += [column.name] * block.shape[1]
    empty = np.empty((len(columns[0].values) if columns else 0, 0))
    return Design(np.hstack([empty, *blocks]), np.array(owners, dtype=str))


def _bridge(block: np.ndarray, known: np.ndarray, layout: Layout) -> None:
    """Interpolate, in place, the gaps that lie near a known value of the same entity."""
    places = layout.places
    anchors = layout.by_entity[known[layout.by_entity]]
    first = places[anchors].searchsorted(places - BRIDGED_ROWS)
    stop = places[anchors].searchsorted(places + BRIDGED_ROWS, "right")
    near = ~known & (first < stop)
    for values in block.T:
        values[near] = np.interp(places[near], places[anchors], values[anchors])
