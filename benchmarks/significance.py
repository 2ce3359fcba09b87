"""How often the Diebold-Mariano test rejects and the skill interval covers, in simulations where the truth is known."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from knowable_pipeline.scoring.uncertainty import diebold_mariano, uncertainty_scores

TRIALS = 2000


class Case(NamedTuple):
    """The settings of a simulated test period: its length, and how its episodes fall."""

    months: int
    episodes: int
    persistence: float = 0.9
    # How far an episode lifts a forecast's log-odds.
    signal: float = 3
    # Episodes last nine months: each of them, or if uneven on average.
    uneven: bool = False


CASES = [
    Case(291, 3),
    Case(291, 10),
    Case(700, 20),
    Case(180, 10),
    Case(700, 10),
    Case(291, 10, persistence=0.5),
    Case(291, 10, persistence=0.97),
    Case(291, 10, signal=5),
    Case(291, 3, signal=5, uneven=True),
    Case(291, 10, uneven=True),
    Case(291, 10, signal=1.5, uneven=True),
    Case(700, 20, uneven=True),
]


def outcomes(case: Case, random: np.random.Generator) -> np.ndarray:
    """Simulate one test period's outcomes."""
    outcome = np.zeros(case.months)
    if case.uneven:
        room = case.months // case.episodes
        lengths = np.minimum(random.geometric(1 / 9, case.episodes), room - 1)
        starts = np.arange(case.episodes) * room + random.integers(room - lengths)
    else:
        lengths = np.full(case.episodes, 9)
        starts = random.choice(case.months // 18, case.episodes, replace=False) * 18
    for start, length in zip(starts, lengths, strict=True):
        outcome[start : start + length] = 1
    return outcome


def losses(case: Case, outcome: np.ndarray, random: np.random.Generator, lead: float = 0) -> np.ndarray:
    """Return the losses of a forecaster that sees each row of outcomes through its own persistent noise."""
    shocks = random.standard_normal(outcome.shape)
    noise = lfilter([np.sqrt(1 - case.persistence**2)], [1, -case.persistence], shocks)
    return (expit(-3 + (case.signal + lead) * outcome + noise) - outcome) ** 2


def measure(case: Case, trials: int, random: np.random.Generator) -> dict[str, float]:
    """Return shares of the trials. The interval is asked for even where it would be withheld."""
    outcome = np.array([outcomes(case, random) for _ in range(trials)])
    ours, equal, better = (losses(case, outcome, random, lead) for lead in (0, 0, 1))
    baseline = (outcome.mean() - outcome) ** 2
    skill = 1 - ours.mean() / baseline.mean()
    scores = [uncertainty_scores(*pair, True) for pair in zip(ours, baseline, strict=True)]
    shown = [score for score in scores if not np.isnan(score["skill_low"])]
    results = {
        "rejects": [diebold_mariano(d)[1] < 0.05 for d in ours - equal],
        "with no lags": [2 * ndtr(-abs(d.mean()) / d.std() * np.sqrt(case.months)) < 0.05 for d in ours - equal],
        "finds a better one": [diebold_mariano(d)[1] < 0.05 for d in ours - better],
        "beats the baseline": [score["dm_p_value"] < 0.05 for score in scores],
        "covers": [score["skill_low"] <= skill <= score["skill_high"] for score in shown],
    }
    shares = {name: float(np.mean(result)) for name, result in results.items()}
    return {"skill": skill, **shares, "unbounded": 1 - len(shown) / trials}


def main() -> None:
    """Print how often the test rejects, and the interval covers, in each case."""
    random = np.random.default_rng(0)
    for case in CASES:
        shares = measure(case, TRIALS, random)
        print(f"  {case}\n    " + ", ".join(f"{name} {share:.1%}" for name, share in shares.items()))
