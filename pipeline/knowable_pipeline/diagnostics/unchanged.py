"""Simulated tables in which nothing changes, and how large a change in the real one is beside them.

A random walk often looks like a trend or a step with little memory around it, so one estimate of the memory
would call it a change. Every memory that a series could have is weighed instead.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri, stdtr

from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.persistence import batch_sizes
from knowable_pipeline.diagnostics.spectra import Spectra, to_rows, to_waves

SIMULATIONS = 199


class Shuffled:
    """For rows in no order."""

    def __init__(self, series: np.ndarray, rng: np.random.Generator) -> None:
        self.series = series
        self.rng = rng

    def tables(self) -> Iterator[np.ndarray]:
        """Batches shaped rows by simulations by columns."""
        compact = self.series.astype(np.float32)
        for size in batch_sizes(SIMULATIONS, compact.size):
            yield compact[np.column_stack([self.rng.permutation(len(compact)) for _ in range(size)])]

    def sizes(self, contrast: np.ndarray, observed: np.ndarray, simulated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Observed and simulated sums of the rows, weighted by `contrast`, as z-scores without a sign."""
        usual = np.sqrt((simulated**2).mean(axis=0)) + 1e-6
        return np.abs(observed) / usual, np.abs(simulated) / usual


class Autoregressions:
    """For ordered rows. Each simulated series draws its own persistence, and takes the table's own shocks."""

    def __init__(self, series: np.ndarray, terms: np.ndarray, rng: np.random.Generator) -> None:
        self.rng = rng
        self.spectra = Spectra.fit(series, terms)
        self.drawn = np.column_stack([rng.choice(len(p), SIMULATIONS, p=p) for p in self.spectra.chances.T])

    def tables(self) -> Iterator[np.ndarray]:
        shocks = self.spectra.shocks.astype(np.float32)
        amplitudes = np.sqrt(self.spectra.variances).astype(np.float32)
        for drawn in np.array_split(self.drawn, len(batch_sizes(SIMULATIONS, shocks.size))):
            # Whole rows are drawn, which keeps the columns' relations.
            waves = to_waves(shocks[self.rng.integers(len(shocks), size=(len(shocks), len(drawn)))])
            waves *= amplitudes[:, drawn]
            waves *= np.take_along_axis(self.spectra.scales, drawn, axis=0)
            yield to_rows(waves)

    def sizes(self, contrast: np.ndarray, observed: np.ndarray, simulated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A simulation's persistence is known. The table's is not, so its p-value is averaged over them all."""
        spectra = self.spectra
        swings = np.sqrt(to_waves(contrast) ** 2 @ spectra.variances)[:, None] * spectra.scales
        tails = (spectra.chances * stdtr(spectra.freedom, -np.abs(observed) / swings)).sum(axis=0)
        return -ndtri(np.maximum(tails, 1e-300)), np.abs(simulated) / np.take_along_axis(swings, self.drawn, axis=0)


def unchanged(
    series: np.ndarray, terms: np.ndarray, ordered: bool, rng: np.random.Generator
) -> Autoregressions | Shuffled:
    return Autoregressions(series, terms, rng) if ordered else Shuffled(series, rng)


def against_largest(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """For each statistic, the share of simulations whose largest statistic of all reaches it."""
    reached = simulated.max(axis=1)[:, None] >= observed - 1e-6
    return (1 + reached.sum(axis=0)) / (1 + len(simulated))


def trend_p_values(series: np.ndarray, degree: int, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """For each column, the p-value of a polynomial trend along the origins, allowing for all columns."""
    # Rounded, so that the mean of a column that never changes does not move in its last digit.
    series = layout.origin_means(series).round(9)
    terms = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(series)), degree)[:, 1:]
    terms = terms - terms.mean(axis=0)
    null = unchanged(series, terms, layout.ordered, rng)
    simulated = np.hstack([np.tensordot(terms.astype(np.float32), batch, (0, 0)) for batch in null.tables()])
    sizes = [null.sizes(term, term @ series, sums) for term, sums in zip(terms.T, simulated, strict=True)]
    observed = np.max([size for size, _ in sizes], axis=0)
    usual = np.max([size for _, size in sizes], axis=0)
    return against_largest(observed, usual)
