"""Fit autoregressions, to measure the persistence of series, to remove it, and to simulate series that share it.

An autoregression is held as its partial autocorrelations, since any values between -1 and 1 give a stationary series.
Burg's method is written out because it must skip the NaN between a panel's entities. statsmodels' cannot, and joining
the entities hides real relations in short panels.
"""

import numpy as np

from knowable_pipeline.diagnostics.data.row_index import EPSILON

MAX_LAG = 13
BURN_IN = 100


def partial_autocorrelations(series: np.ndarray, origin_count: int | None = None) -> np.ndarray:
    """Return Burg's estimates for centred series, lags by columns. Pairs that touch a NaN are skipped.

    Lags beyond the order that the Hannan-Quinn criterion picks for a column are zero. For stacked entities,
    `origin_count` is the length of one.
    """
    counts = np.maximum((~np.isnan(series)).sum(axis=0), 3)
    max_lag = int(np.clip((origin_count or len(series)) // 10, 1, MAX_LAG))
    partials = np.zeros((max_lag, series.shape[1]))
    forward = backward = series
    for lag in range(max_lag):
        forward = forward[1:]
        backward = backward[:-1]
        energy = np.nansum(forward**2 + backward**2, axis=0)
        partials[lag] = np.clip(2 * np.nansum(forward * backward, axis=0) / (energy + EPSILON), -0.9999, 0.9999)
        forward, backward = forward - partials[lag] * backward, backward - partials[lag] * forward
    criterion = np.cumsum(counts * np.log1p(-(partials**2)) + 2 * np.log(np.log(counts)), axis=0)
    orders = criterion.argmin(axis=0) + 1
    return np.where(np.arange(max_lag)[:, None] < orders, partials, 0.0)[: orders.max()]


def correct_bias(partials: np.ndarray, row_count: int) -> np.ndarray:
    """Raise estimates that are too low because removing the mean took some slow movement with it."""
    first_order = 1 + 3 * partials
    # That falls short for a series that hardly returns to its mean.
    near_unit_root = 6 * np.exp(-((row_count * (1 - partials) / 25) ** 2))
    corrected = np.clip(partials + (first_order + near_unit_root) / row_count, -0.999, 0.999)
    return np.where(partials != 0, corrected, 0.0)


def whiten(series: np.ndarray, partials: np.ndarray) -> np.ndarray:
    """Subtract from each row what the rows before it predict. The first rows have no past, and are dropped."""
    order = len(partials)
    residuals = series[order:].copy()
    for lag, coefficient in enumerate(_coefficients(partials), 1):
        residuals -= coefficient * series[order - lag : len(series) - lag]
    return residuals


def variance_inflation(partials: np.ndarray) -> np.ndarray:
    """Return how many rows of each series are worth one independent row, for estimating a mean."""
    return np.maximum(np.prod((1 + partials) / (1 - partials), axis=0), 1.0)


def sieve_bootstrap(series: np.ndarray, row_count: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Simulate stationary series with the persistence, shocks and cross-correlation of some centred ones.

    NaN marks a break in `series`. The result is shaped rows by simulations by columns.
    """
    partials = partial_autocorrelations(series)
    order, width = partials.shape
    # The first rows have no past, so their shocks come from running the same filter backwards.
    shocks = np.vstack([whiten(series[: 2 * order][::-1], partials), whiten(series, partials)])
    shocks = shocks[~np.isnan(shocks).any(axis=1)]
    if len(shocks) < 5:
        shocks = whiten(np.nan_to_num(series), partials)
    shocks = (shocks - shocks.mean(axis=0)).astype(np.float32)

    # Each simulation draws its own autoregression, which carries the uncertainty of the estimate into the null.
    estimates = correct_bias(partials, len(shocks))[:, None, :]
    standard_errors = np.sqrt((1 - estimates**2) / len(shocks)) * (estimates != 0)
    drawn = np.clip(estimates + standard_errors * rng.standard_normal((order, count, width)), -0.999, 0.999)
    weights = _coefficients(drawn)[::-1].astype(np.float32)
    simulated = shocks[rng.integers(len(shocks), size=(row_count + BURN_IN, count))]
    for row in range(order, len(simulated)):
        simulated[row] += np.einsum("lsc,lsc->sc", weights, simulated[row - order : row])
    return simulated[BURN_IN:]


def _coefficients(partials: np.ndarray) -> np.ndarray:
    """Return the autoregressions' coefficients, by the Levinson recursion along the first axis."""
    coefficients = partials.copy()
    for lag in range(1, len(partials)):
        coefficients[:lag] = coefficients[:lag] - partials[lag] * coefficients[:lag][::-1]
    return coefficients
