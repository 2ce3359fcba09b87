"""Scores of values and of quantiles. One that is undefined is NaN."""

import numpy as np
import pandas as pd

# In percent. Their coverage is always among the metrics, as NaN where the levels do not bound them.
USUAL_RANGES = (50, 95)


def _mean(values: np.ndarray) -> float:
    """Return the mean, or NaN without a warning where there are no values."""
    return float(pd.Series(values, dtype=float).mean())


def interval_scores(quantiles: np.ndarray, levels: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return each row's weighted interval score: twice the mean pinball loss over the levels."""
    misses = outcomes[:, None] - quantiles
    return 2 * np.maximum(levels * misses, (levels - 1) * misses).mean(axis=1)


def value_scores(values: np.ndarray, outcomes: np.ndarray) -> dict[str, float]:
    """Return the RMSE, the mean absolute error and the bias of point forecasts."""
    errors = values - outcomes
    return {"rmse": _mean(errors**2) ** 0.5, "mae": _mean(np.abs(errors)), "bias": _mean(errors)}


def range_scores(quantiles: np.ndarray, levels: np.ndarray, outcomes: np.ndarray) -> dict[str, float]:
    """Return the coverage of each range, and the weighted interval score in three parts.

    The parts are the ranges' width, and how far outcomes fell below them and above them.
    """
    misses = outcomes[:, None] - quantiles
    is_lower = np.sign(0.5 - levels) / 2 + 0.5
    over = _mean(2 * (is_lower * np.maximum(-misses, 0)).mean(axis=1))
    under = _mean(2 * ((1 - is_lower) * np.maximum(misses, 0)).mean(axis=1))
    spread = _mean(interval_scores(quantiles, levels, outcomes)) - over - under
    covered = coverage(quantiles, levels, outcomes)
    coverages = {f"coverage_{percent:g}": covered.get(percent, np.nan) for percent in sorted({*USUAL_RANGES, *covered})}
    return {
        "wis": spread + over + under,
        "spread": spread,
        "overprediction": over,
        "underprediction": under,
        **coverages,
    }


def central_ranges(levels: np.ndarray) -> dict[float, tuple[int, int]]:
    """Return each central range that the levels bound, in percent, with the positions of its two levels."""
    places = {round(level, 9): place for place, level in enumerate(levels.tolist())}
    lower = {level: place for level, place in places.items() if level < 0.5 and round(1 - level, 9) in places}
    return {round(100 - 200 * level, 6): (place, places[round(1 - level, 9)]) for level, place in lower.items()}


def is_covered(quantiles: np.ndarray, levels: np.ndarray, outcomes: np.ndarray) -> dict[float, np.ndarray]:
    """Tell which outcomes lie inside each central range."""
    return {
        percent: (quantiles[:, low] <= outcomes) & (outcomes <= quantiles[:, high])
        for percent, (low, high) in central_ranges(levels).items()
    }


def coverage(quantiles: np.ndarray, levels: np.ndarray, outcomes: np.ndarray) -> dict[float, float]:
    """Return the share of outcomes inside each central range."""
    return {percent: _mean(is_inside) for percent, is_inside in is_covered(quantiles, levels, outcomes).items()}


def chance_above(quantiles: np.ndarray, levels: np.ndarray, bound: float) -> np.ndarray:
    """Return each row's probability of an outcome above `bound`.

    The quantiles are joined by straight lines, and the outer two lines are carried on.
    """
    upper = (quantiles <= bound).sum(axis=1).clip(1, len(levels) - 1)
    rows = np.arange(len(quantiles))
    low, high = quantiles[rows, upper - 1], quantiles[rows, upper]
    with np.errstate(all="ignore"):
        share = np.where(high > low, (bound - low) / (high - low), np.where(bound >= high, np.inf, -np.inf))
    return 1 - (levels[upper - 1] + share * (levels[upper] - levels[upper - 1])).clip(0, 1)
