"""A scikit-learn splitter that stratifies on a continuous target."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from knowable_pipeline.diagnostics.diagnosis import check_bins, check_whole_number
from knowable_pipeline.diagnostics.models.folds import RowFold, stratified_folds
from knowable_vintages.errors import InputError

Seed = int | np.random.RandomState | None


class StratifiedTargetKFold(BaseCrossValidator):
    """Shuffled folds that each get their share of every range of the target, rare large values included.

    `bins` is a number of clusters to find by k-means, or the edges to cut at. Text targets are
    stratified by class. Do not use it on rows that are ordered in time.
    """

    def __init__(self, n_splits: int = 5, *, bins: int | Sequence[float] = 5, random_state: Seed = 0) -> None:
        check_whole_number("n_splits", n_splits, 2)
        check_bins(bins)
        self.n_splits = n_splits
        self.bins = bins
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: ArrayLike, y: ArrayLike | None = None, groups: object = None) -> Iterator[RowFold]:
        """Yield the positions of each fold's training rows and test rows."""
        strata = self.strata(y)
        rows = len(X) if isinstance(X, Sequence) else np.shape(X)[0]
        if len(strata) != rows:
            raise InputError(f"X has {rows} rows and y has {len(strata)}. Give one target for each row.")
        if rows < self.n_splits:
            raise InputError(f"{rows} rows cannot make {self.n_splits} folds. Lower n_splits.")
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        yield from stratified_folds(strata, self.n_splits, np.random.default_rng(seed))

    def strata(self, y: ArrayLike | None) -> np.ndarray:
        """Return each row's stratum, numbered from the lowest values up. Rows without a label get -1."""
        column = np.asarray(y)
        if column.ndim == 0 or column.size != len(column):
            raise InputError("The splitter needs the target. Pass one column of values as y.")
        target = pd.Series(column.ravel()).infer_objects()
        if target.dtype.kind not in "iuf":
            return pd.factorize(target, sort=True)[0]
        values = target.to_numpy(dtype=float)
        known = np.isfinite(values)
        bins = np.asarray(self.bins)
        edges = bins if bins.ndim else _cluster_edges(values[known], bins.item())
        return np.where(known, np.digitize(values, edges), -1)


def _cluster_edges(values: np.ndarray, count: int) -> np.ndarray:
    """Return the points midway between the centres of `count` k-means clusters."""
    centres = np.unique(values)
    if len(centres) > count:
        low = centres[0]
        width = np.ptp(centres)
        model = KMeans(count, n_init=3, random_state=0).fit((values[:, None] - low) / width)
        centres = np.sort(model.cluster_centers_[:, 0]) * width + low
    return (centres[1:] + centres[:-1]) / 2
