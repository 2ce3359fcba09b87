"""Every persistence that a series could have, and how likely each is.

The candidates are autoregressions of order one, up to a random walk, each seen through more or less noise. As sums
of cosine waves they all have nearly independent amplitudes, so a candidate is just a variance for each wave.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct
from scipy.special import softmax

from knowable_pipeline.diagnostics.persistence import TINY

# Correlations between neighbouring rows, closer together where they matter more. The last is a random walk's.
MEMORIES = 1 - np.linspace(1, 0, 40) ** 2
# The noise's variance beside the shocks'. Noise makes a slow swing look like little memory.
NOISES = np.array([0, 0.3, 1, 3, 10, 30, 100])
# The chances before any row is seen, and how many series' worth of evidence they are.
WALK_CHANCE = 0.3
NO_MEMORY_CHANCE = 0.4
NOISE_CHANCE = 0.3
BELIEF_IN_SERIES = 3
PASSES = 5


def to_waves(rows: np.ndarray) -> np.ndarray:
    """Amplitudes along the first axis, from the slowest wave on. The mean is dropped."""
    return dct(rows, axis=0, norm="ortho")[1:]


def to_rows(waves: np.ndarray) -> np.ndarray:
    return idct(np.insert(waves, 0, 0, axis=0), axis=0, norm="ortho")


@dataclass(frozen=True)
class Spectra:
    # Waves by candidates.
    variances: np.ndarray
    # Candidates by series: each one's chance, and the factor that fits it to the series.
    chances: np.ndarray
    scales: np.ndarray
    # Rows by series: what the likeliest candidate leaves unexplained, with a variance of 1.
    shocks: np.ndarray
    freedom: int

    @classmethod
    def fit(cls, series: np.ndarray, terms: np.ndarray) -> "Spectra":
        """By restricted likelihood, net of `terms`: the changes under test would otherwise pass for memory."""
        variances = _variances(len(series))
        y = to_waves(series)
        x = to_waves(terms)
        freedom = len(y) - x.shape[1]
        # Weighted least squares, for every candidate and series at once.
        weighted = x.T / variances.T[:, None, :]
        information = weighted @ x
        shared = weighted @ y
        slopes = np.linalg.solve(information, shared)
        total = (1 / variances.T) @ y**2
        errors = np.maximum(total - (shared * slopes).sum(axis=1), 1e-9 * total + TINY)
        chances = _chances(-(np.linalg.slogdet(information)[1][:, None] + freedom * np.log(errors)) / 2)

        best = chances.argmax(axis=0)
        residuals = y - x @ slopes[best, :, np.arange(len(best))].T
        shocks = to_rows(residuals / np.sqrt(variances[:, best]))
        return cls(variances, chances, np.sqrt(errors / freedom), shocks / (shocks.std(axis=0) + TINY), freedom)


def _variances(rows: int) -> np.ndarray:
    cosines = np.cos(np.pi * np.arange(1, rows) / rows)[:, None]
    of_memories = 1 / (1 + MEMORIES**2 - 2 * MEMORIES * cosines)
    variances = (of_memories[:, :, None] + NOISES).reshape(rows - 1, -1)
    # With a geometric mean of 1, they drop out of the likelihood.
    return variances / np.exp(np.log(variances).mean(axis=0))


def _chances(likelihood: np.ndarray) -> np.ndarray:
    """From log-likelihoods. A table's series tend to be alike, so the others inform each one's prior."""
    of_memories = np.full(len(MEMORIES), (1 - NO_MEMORY_CHANCE - WALK_CHANCE) / (len(MEMORIES) - 2))
    of_memories[[0, -1]] = NO_MEMORY_CHANCE, WALK_CHANCE
    noisy = NOISES > 0
    of_noises = np.where(noisy, NOISE_CHANCE / noisy.sum(), 1 - NOISE_CHANCE)
    belief = np.outer(of_memories, of_noises).reshape(-1, 1)
    chances = softmax(likelihood + np.log(belief), axis=0)
    for _ in range(PASSES):
        others = chances.sum(axis=1, keepdims=True) - chances
        chances = softmax(likelihood + np.log(BELIEF_IN_SERIES * belief + others), axis=0)
    return chances
