"""Simulate tables in which nothing changes, and measure a change in the real table against them.

Rows in no order are shuffled. Ordered rows are simulated as autoregressions of order one, up to a random walk, each
seen through more or less noise. A random walk often looks like a trend or a step with little persistence around it,
so one estimate of the persistence would call it a change. Every candidate is weighed instead, by its posterior
probability. In the cosine transform all candidates have nearly independent coefficients, so each is just a spectrum.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy.fft import dct, idct
from scipy.special import ndtri, softmax, stdtr
from typing_extensions import override

from knowable_pipeline.diagnostics.data.row_index import EPSILON, RowIndex

SIMULATIONS = 199
CELLS_IN_A_BATCH = 8_000_000

# The candidates' coefficients, closer together where they matter more. The last is a random walk's.
AR_COEFFICIENTS = 1 - np.linspace(1, 0, 40) ** 2
# The noise's variance beside the shocks'. Noise makes a slow swing look like little persistence.
NOISE_RATIOS = np.array([0, 0.3, 1, 3, 10, 30, 100])
# The prior probabilities, and how many series' worth of evidence they are.
RANDOM_WALK_PRIOR = 0.3
NO_PERSISTENCE_PRIOR = 0.4
NOISE_PRIOR = 0.3
PRIOR_WEIGHT = 3
POOLING_PASSES = 5


class NullModel(ABC):
    """A source of tables that are like a real one, except that nothing in them changes along the rows."""

    @abstractmethod
    def simulate(self) -> Iterator[np.ndarray]:
        """Yield the simulated tables in batches, each shaped rows by simulations by columns."""

    @abstractmethod
    def z_scores(
        self, contrast: np.ndarray, observed: np.ndarray, simulated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Turn observed and simulated sums of the rows, weighted by `contrast`, into z-scores without a sign."""


class PermutationNull(NullModel):
    """The null model for rows in no order: the table's own rows, shuffled."""

    def __init__(self, series: np.ndarray, rng: np.random.Generator) -> None:
        self.series = series.astype(np.float32)
        self.rng = rng

    @override
    def simulate(self) -> Iterator[np.ndarray]:
        for batch in _batches(self.series.size):
            yield self.series[np.column_stack([self.rng.permutation(len(self.series)) for _ in batch])]

    @override
    def z_scores(
        self, contrast: np.ndarray, observed: np.ndarray, simulated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        standard_error = np.sqrt((simulated**2).mean(axis=0)) + 1e-6
        return np.abs(observed) / standard_error, np.abs(simulated) / standard_error


class AutoregressiveNull(NullModel):
    """The null model for ordered rows. Each simulated series draws its own persistence, and takes the table's shocks.

    It is fitted by restricted likelihood, net of `terms`, whose columns are the changes under test.
    Those would otherwise pass for persistence.
    """

    def __init__(self, series: np.ndarray, terms: np.ndarray, rng: np.random.Generator) -> None:
        self.rng = rng
        # Frequencies by candidates.
        self.spectra = _candidate_spectra(len(series))
        y = _to_frequencies(series)
        x = _to_frequencies(terms)
        self.freedom = len(y) - x.shape[1]

        # Weighted least squares, for every candidate and series at once.
        weighted_x = x.T / self.spectra.T[:, None, :]
        information = weighted_x @ x
        cross_products = weighted_x @ y
        slopes = np.linalg.solve(information, cross_products)
        total_squares = (1 / self.spectra.T) @ y**2
        explained_squares = (cross_products * slopes).sum(axis=1)
        residual_squares = np.maximum(total_squares - explained_squares, 1e-9 * total_squares + EPSILON)
        log_likelihood = -(np.linalg.slogdet(information)[1][:, None] + self.freedom * np.log(residual_squares)) / 2

        # Candidates by series: each one's probability, and the factor that fits it to the series.
        self.posterior = _pooled_posterior(log_likelihood)
        self.scales = np.sqrt(residual_squares / self.freedom)
        # Rows by series: what the likeliest candidate leaves unexplained, with a variance of 1.
        likeliest = self.posterior.argmax(axis=0)
        residuals = y - x @ slopes[likeliest, :, np.arange(len(likeliest))].T
        shocks = _to_rows(residuals / np.sqrt(self.spectra[:, likeliest]))
        self.shocks = (shocks / (shocks.std(axis=0) + EPSILON)).astype(np.float32)
        # Simulations by series: the candidate that each one follows.
        self.drawn = np.column_stack([rng.choice(len(chances), SIMULATIONS, p=chances) for chances in self.posterior.T])

    @override
    def simulate(self) -> Iterator[np.ndarray]:
        row_count = len(self.shocks)
        amplitudes = np.sqrt(self.spectra).astype(np.float32)
        for batch in _batches(self.shocks.size):
            candidates = self.drawn[batch]
            # Whole rows are drawn, which keeps the columns' relations.
            frequencies = _to_frequencies(self.shocks[self.rng.integers(row_count, size=(row_count, len(batch)))])
            frequencies *= amplitudes[:, candidates]
            frequencies *= np.take_along_axis(self.scales, candidates, axis=0)
            yield _to_rows(frequencies)

    @override
    def z_scores(
        self, contrast: np.ndarray, observed: np.ndarray, simulated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        standard_errors = np.sqrt(_to_frequencies(contrast) ** 2 @ self.spectra)[:, None] * self.scales
        # A simulation's persistence is known. The table's is not, so its p-value is averaged over the candidates.
        p_values = (self.posterior * stdtr(self.freedom, -np.abs(observed) / standard_errors)).sum(axis=0)
        observed_z = -ndtri(np.maximum(p_values, 1e-300))
        return observed_z, np.abs(simulated) / np.take_along_axis(standard_errors, self.drawn, axis=0)


def fit_null(series: np.ndarray, terms: np.ndarray, ordered: bool, rng: np.random.Generator) -> NullModel:
    """Fit the null model that suits the rows. The columns of `terms` are the changes under test."""
    return AutoregressiveNull(series, terms, rng) if ordered else PermutationNull(series, rng)


def max_statistic_p_values(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """Return, for each statistic, the share of simulations whose largest statistic of all reaches it."""
    reached = simulated.max(axis=1)[:, None] >= observed - 1e-6
    return (1 + reached.sum(axis=0)) / (1 + len(simulated))


def trend_p_values(series: np.ndarray, degree: int, index: RowIndex, rng: np.random.Generator) -> np.ndarray:
    """Test each column for a polynomial trend along the origins, allowing for the number of columns."""
    # Rounded, so that the mean of a column that never changes does not move in its last digit.
    series = index.origin_means(series).round(9)
    terms = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(series)), degree)[:, 1:]
    terms = terms - terms.mean(axis=0)
    null = fit_null(series, terms, index.ordered, rng)
    simulated_sums = np.hstack([np.tensordot(terms.astype(np.float32), batch, (0, 0)) for batch in null.simulate()])
    by_term = [null.z_scores(term, term @ series, sums) for term, sums in zip(terms.T, simulated_sums, strict=True)]
    observed, simulated = zip(*by_term, strict=True)
    return max_statistic_p_values(np.max(observed, axis=0), np.max(simulated, axis=0))


def _batches(cells_in_a_table: int) -> list[np.ndarray]:
    size = max(1, CELLS_IN_A_BATCH // cells_in_a_table)
    return np.array_split(np.arange(SIMULATIONS), int(np.ceil(SIMULATIONS / size)))


def _to_frequencies(rows: np.ndarray) -> np.ndarray:
    """Return the cosine transform along the first axis, from the lowest frequency on. The mean is dropped."""
    return dct(rows, axis=0, norm="ortho")[1:]


def _to_rows(frequencies: np.ndarray) -> np.ndarray:
    return idct(np.insert(frequencies, 0, 0, axis=0), axis=0, norm="ortho")


def _candidate_spectra(row_count: int) -> np.ndarray:
    """Return the variance at each frequency for each pair of a coefficient and a noise ratio."""
    cosines = np.cos(np.pi * np.arange(1, row_count) / row_count)[:, None]
    without_noise = 1 / (1 + AR_COEFFICIENTS**2 - 2 * AR_COEFFICIENTS * cosines)
    spectra = (without_noise[:, :, None] + NOISE_RATIOS).reshape(row_count - 1, -1)
    # With a geometric mean of 1, they drop out of the likelihood.
    return spectra / np.exp(np.log(spectra).mean(axis=0))


def _pooled_posterior(log_likelihood: np.ndarray) -> np.ndarray:
    """Return each candidate's probability for each series.

    A table's series tend to be alike, so the others inform each one's prior.
    """
    between_ends = (1 - NO_PERSISTENCE_PRIOR - RANDOM_WALK_PRIOR) / (len(AR_COEFFICIENTS) - 2)
    coefficient_prior = np.full(len(AR_COEFFICIENTS), between_ends)
    coefficient_prior[[0, -1]] = NO_PERSISTENCE_PRIOR, RANDOM_WALK_PRIOR
    is_noisy = NOISE_RATIOS > 0
    noise_prior = np.where(is_noisy, NOISE_PRIOR / is_noisy.sum(), 1 - NOISE_PRIOR)
    prior = np.outer(coefficient_prior, noise_prior).reshape(-1, 1)
    posterior = softmax(log_likelihood + np.log(prior), axis=0)
    for _ in range(POOLING_PASSES):
        of_other_series = posterior.sum(axis=1, keepdims=True) - posterior
        posterior = softmax(log_likelihood + np.log(PRIOR_WEIGHT * prior + of_other_series), axis=0)
    return posterior
