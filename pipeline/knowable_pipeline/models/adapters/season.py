"""Find a series' season by classical decomposition, and test whether it is more than noise."""

from dataclasses import dataclass

import numpy as np

MIN_CYCLES = 2
# Seasons drift, so older cycles are left out.
MAX_CYCLES = 10
SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Season:
    """A pattern that repeats. It multiplies a series or adds to it."""

    # One cycle, beginning at the step after the series' last value.
    pattern: np.ndarray
    multiplies: bool = False

    def remove(self, values: np.ndarray) -> np.ndarray:
        """Take the season out of the series in which it was found."""
        effects = self.pattern[np.arange(-len(values), 0) % len(self.pattern)]
        return values / effects if self.multiplies else values - effects

    def restore(self, path: np.ndarray) -> np.ndarray:
        """Put the season into a forecast."""
        effects = np.resize(self.pattern, len(path))
        return path * effects if self.multiplies else path + effects


def find_season(values: np.ndarray, length: int) -> Season:
    """Return the season of a series without gaps. It is flat unless there are two cycles and evidence of one."""
    from statsmodels.tsa.seasonal import seasonal_decompose

    flat = Season(np.zeros(1))
    if length == 1 or len(values) < MIN_CYCLES * length:
        return flat
    values = values[-MAX_CYCLES * length :]
    positions = np.arange(-len(values), 0) % length
    counts = np.bincount(positions)
    trend = seasonal_decompose(values, period=length, extrapolate_trend=length - 1).trend
    swings = values - trend

    pattern = np.bincount(positions, swings) / counts
    residuals = swings - pattern[positions]
    multiplies = False
    if values.min() > 0 and trend.min() > 0:
        shares = np.bincount(positions, swings / trend) / counts
        left_by_shares = swings - trend * shares[positions]
        multiplies = left_by_shares @ left_by_shares < residuals @ residuals
    if multiplies:
        pattern = shares
        swings = swings / trend
    pattern = (pattern - pattern.mean()) * _credibility(swings, pattern[positions], length)
    return Season(1 + pattern, multiplies=True) if multiplies else Season(pattern)


def _credibility(swings: np.ndarray, effects: np.ndarray, length: int) -> float:
    """Return the share of a pattern that is not noise, or 0 if an F-test cannot tell it from noise."""
    from scipy.special import fdtrc

    residuals = swings - effects
    if not effects.var() or not residuals.var():
        return float(effects.var() > 0)
    ratio = (effects.var() / (length - 1)) / (residuals.var() / (len(swings) - length))
    # Neighbours that move together are fewer independent values. Otherwise a random walk would often pass.
    correlation = residuals[1:] @ residuals[:-1] / (residuals @ residuals)
    independent = (1 - correlation**2) / (1 + correlation**2)
    p_value = fdtrc(independent * (length - 1), independent * (len(swings) - length), ratio)
    return 1 - 1 / ratio if p_value < SIGNIFICANCE else 0.0
