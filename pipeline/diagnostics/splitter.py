"""A scikit-learn splitter that stratifies on a continuous target."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from pipeline.diagnostics.diagnosis import require_bins, require_whole
from pipeline.diagnostics.folds import Fold, dealt
from vintages.errors import InputError


class StratifiedTargetKFold(BaseCrossValidator):
    """Shuffled folds that each get their share of every range of the target, rare large values included.

    `bins` is a number of clusters to find by k-means, or the edges to cut at. Text targets are
    stratified by class. Do not use it on rows that are ordered in time.
    """

    def __init__(self, n_splits: int = 5, *, bins: int | Sequence[float] = 5, random_state: Any = 0) -> None:
        require_whole("n_splits", n_splits, 2)
        require_bins(bins)
        self.n_splits = n_splits
        self.bins = bins
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        strata = self.strata(y)
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if len(strata) != rows:
            raise InputError(f"X has {rows} rows and y has {len(strata)}. Give one target for each row.")
        if rows < self.n_splits:
            raise InputError(f"{rows} rows cannot make {self.n_splits} folds. Lower n_splits.")
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        yield from dealt(strata, self.n_splits, np.random.default_rng(seed))

    def strata(self, y: Any) -> np.ndarray:
        """Each row's stratum, numbered from the lowest values up. Rows without a label get -1."""
        if np.ndim(y) == 0 or np.size(y) != len(y):
            raise InputError("The splitter needs the target. Pass one column of values as y.")
        target = pd.Series(np.asarray(y).ravel()).infer_objects()
        if target.dtype.kind not in "iuf":
            return pd.factorize(target, sort=True)[0]
        values = target.to_numpy(dtype=float)
        known = np.isfinite(values)
        edges = _cluster_edges(values[known], self.bins) if np.ndim(self.bins) == 0 else self.bins
        return np.where(known, np.digitize(values, edges), -1)


def _cluster_edges(values: np.ndarray, count: Any) -> np.ndarray:
    centres = np.unique(values)
    if len(centres) > count:
        low, width = centres[0], np.ptp(centres)
        model = KMeans(count, n_init=3, random_state=0).fit((values[:, None] - low) / width)
        centres = np.sort(model.cluster_centers_[:, 0]) * width + low
    return (centres[1:] + centres[:-1]) / 2
