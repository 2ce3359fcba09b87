"""Regressors that give all the quantiles from one fit, with ranges that depend on the features."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import GammaRegressor, Ridge


class QuantileForest(RegressorMixin, BaseEstimator):
    """A forest of extremely randomised trees that gives the quantiles of the outcomes in a row's leaves.

    `predict` gives a column for each of `quantiles`, or the median alone. No forecast lies outside the outcomes seen.
    """

    def __init__(
        self,
        quantiles: Sequence[float] | float = 0.5,
        n_estimators: int = 100,
        min_samples_leaf: int = 10,
        max_features: float = 0.33,
        random_state: int | None = None,
    ) -> None:
        self.quantiles = quantiles
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state

    def fit(self, table: ArrayLike, outcomes: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the forest, and note which training rows end in each leaf."""
        self.forest_ = ExtraTreesRegressor(
            self.n_estimators,
            min_samples_leaf=self.min_samples_leaf,
            max_features=self.max_features,
            random_state=self.random_state,
        ).fit(table, outcomes, sample_weight)
        order = np.argsort(np.asarray(outcomes), kind="stable")
        self.outcomes_ = np.asarray(outcomes, float)[order]
        in_leaf = self._leaves(table)[order]
        if sample_weight is not None:
            in_leaf = in_leaf.multiply(np.asarray(sample_weight, float)[order, None])
        # Each leaf has one vote, which its training rows share.
        totals = in_leaf.sum(axis=0)
        self.shares_ = in_leaf.multiply(1 / np.where(totals > 0, totals, 1)).T.tocsr()
        return self

    def predict(self, table: ArrayLike) -> np.ndarray:
        """Return the quantiles of each row."""
        weights = self._leaves(table) @ self.shares_
        weights.sort_indices()
        found = []
        for first, stop in zip(weights.indptr[:-1], weights.indptr[1:], strict=True):
            outcomes = self.outcomes_[weights.indices[first:stop]]
            running = np.cumsum(weights.data[first:stop])
            found.append(outcomes[np.searchsorted(running / running[-1], self.quantiles)])
        return np.array(found)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The forest's importances."""
        return self.forest_.feature_importances_

    def _leaves(self, table: ArrayLike) -> sparse.csr_array:
        """Return a matrix by row and node of the whole forest, with a 1 at each leaf in which the row ends."""
        starts = np.cumsum([0, *(tree.tree_.node_count for tree in self.forest_.estimators_)])
        nodes = self.forest_.apply(table) + starts[:-1]
        rows = np.repeat(np.arange(len(nodes)), self.n_estimators)
        return sparse.csr_array((np.ones(nodes.size), (rows, nodes.ravel())), shape=(len(nodes), starts[-1]))


class LocationScale(RegressorMixin, BaseEstimator):
    """One regressor for the centre, and one for the size of its errors, which stretches their quantiles.

    `predict` gives a column for each of `quantiles`, or the median alone. The errors are those on the training rows, so
    `location` should be too stiff to memorise them. The defaults are a ridge and a gamma regression.
    """

    def __init__(
        self,
        quantiles: Sequence[float] | float = 0.5,
        location: BaseEstimator | None = None,
        scale: BaseEstimator | None = None,
    ) -> None:
        self.quantiles = quantiles
        self.location = location
        self.scale = scale

    def fit(self, table: ArrayLike, outcomes: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the centre, then the size of its errors, then the quantiles of those errors over their size."""
        location = Ridge() if self.location is None else clone(self.location)
        scale = GammaRegressor(alpha=0.01, solver="newton-cholesky") if self.scale is None else clone(self.scale)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.location_ = location.fit(table, outcomes, **weights)
        errors = np.asarray(outcomes, float) - self.location_.predict(table)
        # A gamma regression takes no zeros.
        least = np.abs(errors).mean() / 1000 or np.finfo(float).eps
        self.scale_ = scale.fit(table, np.abs(errors) + least, **weights)
        sizes = np.maximum(self.scale_.predict(table), least)
        self.size_range_ = sizes.min(), sizes.max()
        if sample_weight is None:
            self.offsets_ = np.quantile(errors / sizes, self.quantiles)
        else:
            self.offsets_ = np.quantile(
                errors / sizes, self.quantiles, method="inverted_cdf", weights=np.asarray(sample_weight)
            )
        return self

    def predict(self, table: ArrayLike) -> np.ndarray:
        """Return the quantiles of each row."""
        # Otherwise one wild feature could stretch a range without limit.
        sizes = np.clip(self.scale_.predict(table), *self.size_range_)
        return (self.location_.predict(table) + np.multiply.outer(self.offsets_, sizes)).T

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients of the centre."""
        return self.location_.coef_

    @property
    def intercept_(self) -> float:
        """The intercept of the centre."""
        return self.location_.intercept_
