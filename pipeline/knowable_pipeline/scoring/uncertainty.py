"""Tests and intervals for a difference in loss, which allow for neighbouring origins moving together.

The variance of a mean is estimated from the series' slowest cosine waves, equally weighted. With B of them, the mean
over its standard error follows Student's t with B degrees of freedom, which allows for the error of that estimate.
"""

import math

import numpy as np
import pandas as pd
import scipy

# The confidence of every interval and test.
LEVEL = 0.95
# The share by which persistence may make the variance too small.
_BIAS = 0.02
_LEAST_COSINES = 2


def mean_by_origin(rows: pd.DataFrame, losses: np.ndarray) -> np.ndarray:
    """Return each origin's mean loss, in time order.

    Entities move together, so tests take an origin as one observation.
    """
    return pd.Series(losses).groupby(rows["origin"].reset_index(drop=True)).mean().dropna().to_numpy()


def cosine_count(differences: np.ndarray) -> int:
    """Return how many cosine waves to estimate the variance from.

    Faster waves vary less than the mean does, so it takes as many as keep within `_BIAS`, were the series AR(1).
    """
    centred = differences - differences.mean()
    rho = centred[1:] @ centred[:-1] / (centred @ centred)
    # The first autocorrelation can miss slow persistence under fast noise, hence a limit whatever it says.
    count = 0.4 * len(centred) ** (2 / 3)
    if rho > 0:
        curvature = math.pi**2 / 3 * rho / (1 - rho) ** 2
        count = min(count, len(centred) * math.sqrt(_BIAS / curvature))
    return max(int(count), _LEAST_COSINES)


def diebold_mariano(differences: np.ndarray) -> tuple[float, float]:
    """Test for a mean loss difference of zero. Return the statistic and its two-sided p-value."""
    if not _can_be_tested(differences):
        return np.nan, np.nan
    count = cosine_count(differences)
    statistic = _studentised(differences.mean(), _waves(differences, count))
    return statistic, _p_value(statistic, count)


def uncertainty_scores(losses: np.ndarray, baseline_losses: np.ndarray, is_enough: bool) -> dict[str, float]:
    """Test against the baseline, and find the interval of the skills that the test would not reject.

    What is withheld is NaN. Losses are skewed: a sample that lacks the rare large ones looks both better and surer than
    it is. So a skill is rejected only if it is both as a difference of mean losses and as the logarithm of their ratio.
    """
    scores = dict.fromkeys(["skill_low", "skill_high", "block_length", "dm_statistic", "dm_p_value"], np.nan)
    differences = losses - baseline_losses
    if not _can_be_tested(differences):
        return scores
    count = cosine_count(differences)
    ours, theirs = _waves(losses, count), _waves(baseline_losses, count)
    loss = losses.mean()
    baseline_loss = baseline_losses.mean()
    statistic = _studentised(loss - baseline_loss, ours - theirs)
    ratios = np.full(2, np.nan)
    if loss > 0 and baseline_loss > 0:
        log_ratio = math.log(loss / baseline_loss)
        log_waves = ours / loss - theirs / baseline_loss
        statistic = min(statistic, _studentised(log_ratio, log_waves), key=abs)
        critical = scipy.special.stdtrit(count, (1 + LEVEL) / 2)
        by_logarithm = np.exp(log_ratio + np.array([-critical, critical]) * np.linalg.norm(log_waves))
        ratios = np.append(by_logarithm, _fieller(loss, baseline_loss, critical * ours, critical * theirs))
    scores["block_length"] = round(len(losses) / count)
    scores["dm_statistic"] = statistic
    if is_enough:
        scores["dm_p_value"] = _p_value(statistic, count)
        scores["skill_low"] = float(1 - ratios.max())
        scores["skill_high"] = float(1 - ratios.min().clip(0))
    return scores


def _can_be_tested(differences: np.ndarray) -> bool:
    return len(differences) > _LEAST_COSINES and bool(np.ptp(differences) > 0)


def _waves(series: np.ndarray, count: int) -> np.ndarray:
    """Return the weights of the slowest cosines, scaled so that their norm is the standard error of the mean."""
    return scipy.fft.dct(series, norm="ortho")[1 : count + 1] / math.sqrt(count * len(series))


def _studentised(estimate: float, waves: np.ndarray) -> float:
    error = float(np.linalg.norm(waves))
    return float(estimate / error) if error else np.nan


def _p_value(statistic: float, count: int) -> float:
    return float(2 * scipy.special.stdtr(count, -abs(statistic)))


def _fieller(loss: float, baseline_loss: float, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return Fieller's interval for the ratio of two mean losses.

    Its ends are the ratios r at which `loss - r * baseline_loss` is as large as the norm of `ours - r * theirs`.
    """
    square = baseline_loss**2 - theirs @ theirs
    if square <= 0:  # the baseline's own loss cannot be told from zero, so the ratio has no bound
        return np.full(2, np.nan)
    return np.roots([square, -2 * (loss * baseline_loss - ours @ theirs), loss**2 - ours @ ours]).real
