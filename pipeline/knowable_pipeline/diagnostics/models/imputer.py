"""A scikit-learn step that predicts missing values from the other columns."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

CELLS_IN_A_BATCH = 2_000_000
# How far past a column's fitted range, as a share of it, a regression is followed.
MAX_EXTRAPOLATION = 0.5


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
        rows = self._validate(X, reset=True)
        if unlabelled is not None and np.size(unlabelled):
            rows = np.vstack([rows, self._validate(unlabelled)])
        gaps = np.isnan(rows)
        counts = np.maximum((~gaps).sum(axis=0), 1)
        centre = np.nansum(rows, axis=0) / counts
        scale = np.sqrt(np.nansum((rows - centre) ** 2, axis=0) / counts)
        self.scale_ = np.where(scale > 1e-12 * np.abs(centre), scale, 1.0)
        standardised = (rows - centre) / self.scale_
        mean_filled = np.where(gaps, centre, rows)
        margin = MAX_EXTRAPOLATION * np.ptp(mean_filled, axis=0)
        self.low_ = mean_filled.min(axis=0) - margin
        self.high_ = mean_filled.max(axis=0) + margin

        width = rows.shape[1]
        prior = self.ridge * width
        mean = np.zeros(width)
        covariance = np.eye(width)
        for _ in range(self.passes):
            filled, fill_covariance = _expectation_step(standardised - mean, np.linalg.inv(covariance))
            shift = filled.mean(axis=0)
            filled -= shift
            # Filled values are smoother than real ones, so their own covariance is added back.
            updated = (filled.T @ filled + fill_covariance + prior * np.eye(width)) / (len(rows) + prior)
            has_converged = np.abs(updated - covariance).max() < 1e-3
            mean = mean + shift
            covariance = updated
            if has_converged or not gaps.any():
                break
        self.mean_ = centre + mean * self.scale_
        self.precision_ = np.linalg.inv(covariance)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return `X` with its gaps filled."""
        check_is_fitted(self)
        rows = self._validate(X)
        filled, _ = _expectation_step((rows.clip(self.low_, self.high_) - self.mean_) / self.scale_, self.precision_)
        return np.where(np.isnan(rows), (self.mean_ + filled * self.scale_).clip(self.low_, self.high_), rows)

    def _validate(self, X: ArrayLike, reset: bool = False) -> np.ndarray:
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")


def _expectation_step(rows: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill the gaps in centred rows with their expected values. Also return the sum of those values' covariances."""
    gaps = np.isnan(rows)
    filled = np.where(gaps, 0.0, rows)
    width = len(precision)
    fill_covariance = np.zeros(width * width)
    counts = gaps.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        # Rows with equally many gaps can be solved together.
        alike = np.flatnonzero(counts == count)
        for batch in np.array_split(alike, 1 + len(alike) * count * width // CELLS_IN_A_BATCH):
            gap_columns = np.nonzero(gaps[batch])[1].reshape(-1, count)
            cells = gap_columns[:, :, None] * width + gap_columns[:, None, :]
            covariance = np.linalg.inv(precision.ravel()[cells])
            # Sums within each row: a matrix product's last digit would depend on the rows beside it.
            evidence = (precision[gap_columns] * filled[batch, None, :]).sum(axis=2)
            filled[batch[:, None], gap_columns] = -(covariance * evidence[:, None, :]).sum(axis=2)
            fill_covariance += np.bincount(cells.ravel(), covariance.ravel(), width * width)
    return filled, fill_covariance.reshape(width, width)
