"""Finding the stretches in which an error is too large, for too long, to be chance."""

from dataclasses import dataclass

import numpy as np

from knowable_pipeline.diagnostics.persistence import Persistence
from knowable_pipeline.targets.event_scores import runs

SHORTEST = 5
MOST_SPANS = 5
# A fault is taken to triple the error. The cap keeps one wild value from making a span.
FAULT_RATIO = 3.0
CAP = 4.0
LEAST_RATIO = 2.5
SIMULATIONS = 200
LONGEST_SIMULATION = 2000
MAD_IN_SDS = 0.6745
# Errors below this share of the column's own spread are rounding, however exact the rest.
LEAST_SCALE = 0.01


@dataclass(frozen=True)
class Span:
    start: int
    stop: int
    p_value: float

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    def overlaps(self, other: "Span") -> bool:
        shared = min(self.stop, other.stop) - max(self.start, other.start)
        return shared > 0.5 * min(self.stop - self.start, other.stop - other.start)


def in_usual_errors(errors: np.ndarray) -> np.ndarray:
    """Errors in multiples of their usual size, by medians, so that a fault does not set the scale."""
    median = np.nanmedian if np.isnan(errors).any() else np.median
    centred = errors - median(errors, axis=0)
    return centred / np.maximum(median(np.abs(centred), axis=0) / MAD_IN_SDS, LEAST_SCALE)


def error_ratio(errors: np.ndarray) -> float:
    """The typical size of these errors, where usual ones give 1."""
    known = errors[~np.isnan(errors)]
    return float(np.median(np.abs(known)) / MAD_IN_SDS) if len(known) else np.nan


def error_spans(errors: np.ndarray, rng: np.random.Generator) -> list[Span]:
    """The worst stretches, each with its p-value against errors as persistent as the remaining ones."""
    evidence = np.nan_to_num(_evidence(errors), nan=-0.1)
    found: list[tuple[int, int, float]] = []
    for _ in range(4 * MOST_SPANS):
        total = np.concatenate([[0], np.cumsum(evidence)])
        stop = int((total - np.minimum.accumulate(total)).argmax())
        if stop == 0 or len(found) == MOST_SPANS:
            break
        start = int(total[:stop].argmin())
        strength = total[stop] - total[start]
        if strength < 2 * _evidence(np.array(CAP)):
            break
        if SHORTEST <= stop - start < len(errors) / 2 and error_ratio(errors[start:stop]) >= LEAST_RATIO:
            found.append((start, stop, strength))
        evidence[start:stop] = -strength
    if not found:
        return []

    # Leaving out every suspect would make the null too calm: only those near the worst go.
    calm = errors.copy()
    for start, stop, strength in found:
        if strength >= found[0][2] / 3:
            calm[start:stop] = np.nan
    if np.count_nonzero(~np.isnan(calm)) < 2 * SHORTEST:
        return []
    rows = min(len(errors), LONGEST_SIMULATION)
    batches = Persistence.fit((calm - np.nanmean(calm))[:, None]).simulate(rows, SIMULATIONS, rng)
    totals = np.cumsum(_evidence(in_usual_errors(np.hstack([batch[:, :, 0] for batch in batches]))), axis=0)
    worst = np.sort((totals - np.minimum(np.minimum.accumulate(totals), 0)).max(axis=0))
    return [Span(start, stop, _tail(strength, worst) * len(errors) / rows) for start, stop, strength in found]


def stuck_spans(values: np.ndarray) -> list[Span]:
    """Runs of one value, too long for how seldom the series repeats itself elsewhere."""
    stretches = runs(values[1:] == values[:-1])
    lengths = np.array([last - first + 1 for first, last in stretches])
    found = []
    for index in np.argsort(-lengths)[:MOST_SPANS]:
        start, _ = stretches[index]
        length = int(lengths[index])
        if length + 1 < SHORTEST:
            break
        # Series that rest at a floor repeat in runs, so ask how often a repeat goes on to another.
        others = lengths[lengths < length / 2] if length >= 10 else np.delete(lengths, index)
        begins = (len(others) + 1) / (len(values) - length + 1)
        continues = max((others.sum() - len(others) + 1) / (others.sum() + 10), begins)
        resting = np.count_nonzero(values == values[start]) > 2 * (length + 1)
        if not resting:
            found.append(Span(start, start + length + 1, len(values) * begins * continues ** (length - 1)))
    return found


def _evidence(errors: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio of a fault against none, row by row."""
    return np.minimum(errors**2, CAP**2) * (1 - FAULT_RATIO**-2) / 2 - np.log(FAULT_RATIO)


def _tail(strength: float, simulated: np.ndarray) -> float:
    """The share of sorted simulations that reach a strength, with an exponential tail past the last few."""
    top = simulated[-len(simulated) // 10 :]
    if strength <= top[0]:
        return float((simulated >= strength).mean())
    return float(0.1 * np.exp(-(strength - top[0]) / (top.mean() - top[0] + 1e-9)))
