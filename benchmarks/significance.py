"""How often the Diebold-Mariano test rejects when two forecasts are equally good."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from pipeline.scoring.uncertainty import diebold_mariano

TRIALS = 2000


def loss_differences(months: int, episodes: int, random: np.random.Generator) -> np.ndarray:
    """Nine-month episodes. Each forecast sees them through its own persistent noise."""
    outcome = np.zeros(months)
    for start in random.choice(months // 18, episodes, replace=False) * 18:
        outcome[start : start + 9] = 1
    noise = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], random.standard_normal((2, months)))
    first, second = (expit(-3 + 3 * outcome + noise) - outcome) ** 2
    return first - second


def main() -> None:
    random = np.random.default_rng(0)
    for months, episodes in ((291, 3), (291, 10), (700, 20)):
        trials = [loss_differences(months, episodes, random) for _ in range(TRIALS)]
        usual = np.mean([2 * ndtr(-abs(d.mean()) / d.std() * np.sqrt(months)) < 0.05 for d in trials])
        ours = np.mean([diebold_mariano(d)[1] < 0.05 for d in trials])
        print(f"  {months} months, {episodes} episodes, 5% level: ours rejects {ours:.1%}, no lags {usual:.1%}")
