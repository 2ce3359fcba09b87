"""Autoregressions that measure a series' persistence, remove it, and simulate series that share it.

They are held as partial autocorrelations: any values between -1 and 1 give a stationary series, so
each simulation can draw its own and carry the uncertainty of the estimate into the null.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

LONGEST_LAG = 13
BURN_IN = 100
CELLS_IN_A_BATCH = 8_000_000
TINY = 1e-12


def neighbour_correlation(values: np.ndarray) -> float:
    """Pairs that touch a NaN are skipped."""
    whole = ~np.isnan(values[:-1] + values[1:])
    if whole.sum() < 2:
        return 0.0
    earlier, later = values[:-1][whole], values[1:][whole]
    earlier, later = earlier - earlier.mean(), later - later.mean()
    return float(earlier @ later / (np.sqrt((earlier @ earlier) * (later @ later)) + TINY))


def partial_autocorrelations(series: np.ndarray, origins: int | None = None) -> np.ndarray:
    """Burg's estimates, lags by columns, for centred series. Pairs that touch a NaN are skipped.

    Lags beyond the order that the Hannan-Quinn criterion picks for a column are zero. For entities laid end to end,
    `origins` is the length of one.
    """
    counts = np.maximum((~np.isnan(series)).sum(axis=0), 3)
    longest = int(np.clip((origins or len(series)) // 10, 1, LONGEST_LAG))
    partials = np.zeros((longest, series.shape[1]))
    forward = backward = series
    for lag in range(longest):
        forward = forward[1:]
        backward = backward[:-1]
        energy = np.nansum(forward**2 + backward**2, axis=0)
        partials[lag] = np.clip(2 * np.nansum(forward * backward, axis=0) / (energy + TINY), -0.9999, 0.9999)
        forward, backward = forward - partials[lag] * backward, backward - partials[lag] * forward
    cost = np.cumsum(counts * np.log1p(-(partials**2)) + 2 * np.log(np.log(counts)), axis=0)
    orders = cost.argmin(axis=0) + 1
    return np.where(np.arange(longest)[:, None] < orders, partials, 0.0)[: orders.max()]


def coefficients(partials: np.ndarray) -> np.ndarray:
    """The autoregression's coefficients, by the Levinson recursion along the first axis."""
    result = partials.copy()
    for lag in range(1, len(partials)):
        result[:lag] = result[:lag] - partials[lag] * result[:lag][::-1]
    return result


def whiten(series: np.ndarray, partials: np.ndarray) -> np.ndarray:
    """What is new in each row, given the rows before. The first rows have no past, and are dropped."""
    order = len(partials)
    news = series[order:].copy()
    for lag, weight in enumerate(coefficients(partials), 1):
        news -= weight * series[order - lag : len(series) - lag]
    return news


def variance_inflation(partials: np.ndarray) -> np.ndarray:
    """How many rows of each series are worth one independent row, for estimating a mean."""
    return np.maximum(np.prod((1 + partials) / (1 - partials), axis=0), 1.0)


@dataclass(frozen=True)
class Persistence:
    """Stationary series with the memory, shocks and cross-correlation of some columns."""

    partials: np.ndarray
    shocks: np.ndarray

    @classmethod
    def fit(cls, residuals: np.ndarray) -> "Persistence":
        """From centred series. NaN marks a break."""
        partials = partial_autocorrelations(residuals)
        # The first rows have no past, so their shocks come from running the same filter backwards.
        opening = whiten(residuals[: 2 * len(partials)][::-1], partials)
        shocks = np.vstack([opening, whiten(residuals, partials)])
        shocks = shocks[~np.isnan(shocks).any(axis=1)]
        if len(shocks) < 5:
            shocks = whiten(np.nan_to_num(residuals), partials)
        # Removing the mean takes some slow movement with it, which biases the estimates down.
        bias = 1 + 3 * partials
        # That first-order correction falls short for a series that hardly returns to its mean.
        bias += 6 * np.exp(-((len(shocks) * (1 - partials) / 25) ** 2))
        partials = np.where(partials != 0, np.clip(partials + bias / len(shocks), -0.999, 0.999), 0.0)
        return cls(partials, shocks - shocks.mean(axis=0))

    def simulate(self, rows: int, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Batches shaped rows by simulations by columns."""
        order, width = self.partials.shape
        partials = self.partials[:, None, :]
        error = np.sqrt((1 - partials**2) / len(self.shocks)) * (partials != 0)
        shocks = self.shocks.astype(np.float32)
        for size in batch_sizes(count, (rows + BURN_IN) * width):
            drawn = np.clip(partials + error * rng.standard_normal((order, size, width)), -0.999, 0.999)
            weights = coefficients(drawn)[::-1].astype(np.float32)
            series = shocks[rng.integers(len(shocks), size=(rows + BURN_IN, size))]
            for row in range(order, len(series)):
                series[row] += np.einsum("lsc,lsc->sc", weights, series[row - order : row])
            yield series[BURN_IN:]


def batch_sizes(count: int, cells_each: int) -> list[int]:
    size = max(1, CELLS_IN_A_BATCH // cells_each)
    return [min(size, count - done) for done in range(0, count, size)]
