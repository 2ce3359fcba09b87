"""Find a series' season by classical decomposition, and test whether it is more than noise."""

from dataclasses import dataclass

import numpy as np

MIN_CYCLES = 2
# Seasons drift, so each cycle weighs this much of the next, and older ones are left out.
CYCLE_WEIGHT = 0.75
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
    flat = Season(np.zeros(1))
    if length == 1 or len(values) < MIN_CYCLES * length:
        return flat
    values = values[-MAX_CYCLES * length :]
    positions = np.arange(-len(values), 0) % length
    weights = CYCLE_WEIGHT ** (np.arange(len(values))[::-1] // length)
    trend = _trend(values, length)

    def pattern_of(swings: np.ndarray) -> np.ndarray:
        return np.bincount(positions, weights * swings) / np.bincount(positions, weights)

    swings = values - trend
    multiplies = False
    if values.min() > 0 and trend.min() > 0:
        left_by_sums = swings - pattern_of(swings)[positions]
        left_by_shares = swings - trend * pattern_of(swings / trend)[positions]
        multiplies = left_by_shares @ left_by_shares < left_by_sums @ left_by_sums
    if multiplies:
        swings = swings / trend
    pattern = pattern_of(swings)
    pattern = (pattern - pattern.mean()) * _credibility(swings, positions, length)
    return Season(1 + pattern, multiplies=True) if multiplies else Season(pattern)


def line_slope(values: np.ndarray) -> float:
    """Return the slope of the least-squares line through evenly spaced values."""
    steps = np.arange(len(values)) - (len(values) - 1) / 2
    return float(steps @ values / (steps @ steps))


def _trend(values: np.ndarray, length: int) -> np.ndarray:
    """Return the centred mean of one cycle. At either end it goes on along the line through the nearest cycle."""
    weights = np.ones(length) if length % 2 else np.convolve(np.ones(length), [0.5, 0.5])
    middle = np.convolve(values, weights / length, "valid")
    first, last = middle[:length], middle[-length:]
    beyond = (length - 1) / 2 + np.arange(1, length // 2 + 1)
    before = first.mean() - line_slope(first) * beyond[::-1]
    after = last.mean() + line_slope(last) * beyond
    return np.concatenate([before, middle, after])


def _credibility(swings: np.ndarray, positions: np.ndarray, length: int) -> float:
    """Return the share of a pattern that is not noise, or 0 if an F-test cannot tell it from noise."""
    from scipy.special import fdtrc

    effects = (np.bincount(positions, swings) / np.bincount(positions))[positions] - swings.mean()
    residuals = swings - effects
    if not effects.var() or not residuals.var():
        return float(effects.var() > 0)
    ratio = (effects.var() / (length - 1)) / (residuals.var() / (len(swings) - length))
    # Neighbours that move together are fewer independent values. Otherwise a random walk would often pass.
    correlation = residuals[1:] @ residuals[:-1] / (residuals @ residuals)
    independent = (1 - correlation**2) / (1 + correlation**2)
    p_value = fdtrc(independent * (length - 1), independent * (len(swings) - length), ratio)
    return 1 - 1 / ratio if p_value < SIGNIFICANCE else 0.0
