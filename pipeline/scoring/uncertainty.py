"""How sure a difference in loss is, when neighbouring months move together."""

import math

import numpy as np
from scipy.special import stdtr

# With fewer episodes than this, the usual tests reject far too often.
LEAST_EPISODES = 10
RESAMPLES = 2000
LEVEL = 0.95


def block_length(differences: np.ndarray) -> int:
    """Andrews' rule for the Bartlett kernel, from the losses' first autocorrelation.

    It is also the best length of a circular block for such a series, so one number serves both.
    """
    centred = differences - differences.mean()
    if len(centred) < 3 or not centred.any():
        return 1
    rho = np.clip(centred[1:] @ centred[:-1] / (centred @ centred), 0, 0.97)
    return int(
        np.clip(
            math.ceil((6 * rho**2 / (1 - rho**2) ** 2 * len(centred)) ** (1 / 3)),
            1,
            max(len(centred) // 3, 1),
        )
    )


def long_run_variance(differences: np.ndarray, bandwidth: int) -> float:
    centred = differences - differences.mean()
    lagged = sum(2 * (1 - lag / bandwidth) * (centred[lag:] @ centred[:-lag]) for lag in range(1, bandwidth))
    return float(centred @ centred + lagged) / len(centred)


def diebold_mariano(differences: np.ndarray) -> tuple[float, float]:
    """The statistic and two-sided p-value for a mean loss difference of zero."""
    if len(differences) < 3 or np.ptp(differences) == 0:
        return np.nan, np.nan
    bandwidth = block_length(differences)
    statistic = differences.mean() / math.sqrt(long_run_variance(differences, bandwidth) / len(differences))
    # The variance rests on about n / bandwidth independent blocks, hence Student's t.
    freedom = max(len(differences) / bandwidth - 1, 1)
    return float(statistic), float(2 * stdtr(freedom, -abs(statistic)))


def skill_interval(losses: np.ndarray, baseline_losses: np.ndarray) -> tuple[float, float]:
    """A percentile interval, from a seeded circular block bootstrap."""
    count = len(losses)
    if count < 3:
        return np.nan, np.nan
    length = block_length(losses - baseline_losses)
    starts = np.random.default_rng(0).integers(count, size=(RESAMPLES, math.ceil(count / length), 1))
    rows = (starts + np.arange(length)).reshape(RESAMPLES, -1)[:, :count] % count
    baselines = baseline_losses[rows].sum(axis=1)
    if not baselines.all():
        return np.nan, np.nan
    low, high = np.quantile(1 - losses[rows].sum(axis=1) / baselines, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)
