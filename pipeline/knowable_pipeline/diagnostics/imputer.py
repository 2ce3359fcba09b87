"""A scikit-learn step that predicts missing values from the other columns."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

CELLS_IN_A_BATCH = 2_000_000
# How far past a column's fitted range, as a share of it, a regression is followed.
REACH = 0.5


class ModelImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill each gap by ridge regression on the values that its row does have.

    Fitting makes repeated passes: fill the gaps, then learn the regressions again from the filled
    rows (the EM algorithm for a normal distribution). A column that was empty in fitting is filled with 0.

    `passes` is the most passes made. `ridge` shrinks the regressions towards the column's mean: it counts
    as that many rows, for each column, in which the columns are unrelated.
    """

    learns_from_unlabelled = True

    def __init__(self, passes: int = 10, ridge: float = 0.25) -> None:
        self.passes = passes
        self.ridge = ridge

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, unlabelled: ArrayLike | None = None) -> Self:
        """Learn from `X`, and from any `unlabelled` rows with the same columns."""
        if self.passes < 1 or self.ridge <= 0:
            raise ValueError(f"passes ({self.passes}) must be 1 or more, and ridge ({self.ridge}) above 0.")
        rows = self._validated(X, reset=True)
        if unlabelled is not None and np.size(unlabelled):
            rows = np.vstack([rows, self._validated(unlabelled)])
        gaps = np.isnan(rows)
        counts = np.maximum((~gaps).sum(axis=0), 1)
        centre = np.nansum(rows, axis=0) / counts
        scale = np.sqrt(np.nansum((rows - centre) ** 2, axis=0) / counts)
        self.scale_ = np.where(scale > 1e-12 * np.abs(centre), scale, 1.0)
        standard = (rows - centre) / self.scale_
        seen = np.where(gaps, centre, rows)
        reach = REACH * np.ptp(seen, axis=0)
        self.low_ = seen.min(axis=0) - reach
        self.high_ = seen.max(axis=0) + reach

        width = rows.shape[1]
        prior = self.ridge * width
        mean = np.zeros(width)
        covariance = np.eye(width)
        for _ in range(self.passes):
            filled, doubt = _expected(standard - mean, np.linalg.inv(covariance))
            shift = filled.mean(axis=0)
            filled -= shift
            # Filled values are smoother than real ones, so their doubt is added back.
            updated = (filled.T @ filled + doubt + prior * np.eye(width)) / (len(rows) + prior)
            settled = np.abs(updated - covariance).max() < 1e-3
            mean = mean + shift
            covariance = updated
            if settled or not gaps.any():
                break
        self.mean_ = centre + mean * self.scale_
        self.precision_ = np.linalg.inv(covariance)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = self._validated(X)
        filled, _ = _expected((rows.clip(self.low_, self.high_) - self.mean_) / self.scale_, self.precision_)
        return np.where(np.isnan(rows), (self.mean_ + filled * self.scale_).clip(self.low_, self.high_), rows)

    def _validated(self, X: ArrayLike, reset: bool = False) -> np.ndarray:
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")


def _expected(rows: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centred rows with gaps at their expected values, and the sum of those values' covariances."""
    gaps = np.isnan(rows)
    filled = np.where(gaps, 0.0, rows)
    width = len(precision)
    doubt = np.zeros(width * width)
    counts = gaps.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for batch in np.array_split(alike, 1 + len(alike) * count * width // CELLS_IN_A_BATCH):
            holes = np.nonzero(gaps[batch])[1].reshape(-1, count)
            cells = holes[:, :, None] * width + holes[:, None, :]
            covariance = np.linalg.inv(precision.ravel()[cells])
            # Sums within each row: a matrix product's last digit would depend on the rows beside it.
            pull = (precision[holes] * filled[batch, None, :]).sum(axis=2)
            filled[batch[:, None], holes] = -(covariance * pull[:, None, :]).sum(axis=2)
            doubt += np.bincount(cells.ravel(), covariance.ravel(), width * width)
    return filled, doubt.reshape(width, width)
