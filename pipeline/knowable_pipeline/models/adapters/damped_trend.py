"""Fit damped-trend exponential smoothing to many series at once, by least squares over a grid of its weights.

The errors are linear in the first level and slope, so for each point of the grid the best of those have a closed form.
A series' fit never depends on the others that it is fitted with.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

# The arrays of so many series fit in the processor's cache.
SERIES_AT_ONCE = 128


class Weights(NamedTuple):
    """The points of a grid: the shares of an error that go to the level and to the slope, and the slope's damping."""

    level: np.ndarray
    slope: np.ndarray
    damping: np.ndarray


class Fit(NamedTuple):
    """A damped trend fitted to one series: its final level and slope, and the best smoothing parameters."""

    level: float
    slope: float
    level_weight: float
    damping: float


def _grid(levels: Sequence[float], slope_shares: Sequence[float], dampings: Sequence[float]) -> Weights:
    level, slope_share, damping = np.array(list(product(levels, slope_shares, dampings))).T
    return Weights(level, level * slope_share, damping)


LEVEL_ONLY = _grid(np.linspace(0, 1, 101).tolist(), [0], [0])
WITH_TREND = _grid([0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.75, 0.9, 1], [0, 0.05, 0.15, 0.4], [0.8, 0.9, 0.98])


def fit_all(all_series: Sequence[np.ndarray], weights: Weights) -> list[Fit]:
    """Fit each of some series that have no gaps."""
    longest_first = np.argsort([-len(values) for values in all_series], kind="stable")
    fits: dict[int, Fit] = {}
    for first in range(0, len(all_series), SERIES_AT_ONCE):
        places = longest_first[first : first + SERIES_AT_ONCE].tolist()
        fits |= zip(places, _fit_batch([all_series[place] for place in places], weights), strict=True)
    return [fits[place] for place in range(len(all_series))]


def _fit_batch(all_series: list[np.ndarray], weights: Weights) -> list[Fit]:
    """Fit series that come longest first.

    Each is smoothed from a level and slope of 0. Two rows of zeros go first, from a level of 1 and from a slope of 1.
    """
    lengths = np.array([len(values) for values in all_series])
    table = np.zeros((2 + len(lengths), lengths[0]))
    for row, values in zip(table[2:], all_series, strict=True):
        row[: len(values)] = values
    levels, slopes, squares, with_level, with_slope = np.zeros((5, len(table), len(weights.level)))
    levels[0] = slopes[1] = 1

    fits: list[Fit] = []
    for step in range(lengths[0]):
        going = 2 + np.count_nonzero(lengths > step)
        slopes[:going] *= weights.damping
        levels[:going] += slopes[:going]
        errors = table[:going, step, None] - levels[:going]
        levels[:going] += weights.level * errors
        slopes[:going] += weights.slope * errors
        squares[:going] += errors**2
        with_level[:going] += errors * errors[0]
        with_slope[:going] += errors * errors[1]
        ending = 2 + np.flatnonzero(lengths == step + 1)
        if len(ending):
            fits = _best_fits(ending, levels, slopes, (squares, with_level, with_slope), weights) + fits
    return fits


def _best_fits(
    rows: np.ndarray, levels: np.ndarray, slopes: np.ndarray, sums: tuple[np.ndarray, ...], weights: Weights
) -> list[Fit]:
    """Solve for the first level and slope of some rows, and return each row's best point of the grid.

    `sums` are those of the errors' squares, and of their products with the errors of the two rows of zeros.
    """
    squares, with_level, with_slope = sums
    slope_squares = squares[1] + 1e-9  # without a trend, the first slope makes no difference
    determinant = squares[0] * slope_squares - with_level[1] ** 2
    first_level = (with_level[1] * with_slope[rows] - slope_squares * with_level[rows]) / determinant
    first_slope = (with_level[1] * with_level[rows] - squares[0] * with_slope[rows]) / determinant
    best = np.argmin(squares[rows] + first_level * with_level[rows] + first_slope * with_slope[rows], axis=1)
    last_level, last_slope = (
        (states[rows] + first_level * states[0] + first_slope * states[1])[np.arange(len(rows)), best]
        for states in (levels, slopes)
    )
    return list(map(Fit, last_level, last_slope, weights.level[best], weights.damping[best]))
