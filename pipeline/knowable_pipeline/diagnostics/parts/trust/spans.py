"""Find the spans of rows in which an error is too large, or a value too still, for too long to be chance."""

from dataclasses import dataclass

import numpy as np

from knowable_pipeline.diagnostics.data.row_index import find_runs
from knowable_pipeline.diagnostics.statistics.autoregression import sieve_bootstrap

MIN_LENGTH = 5
MAX_SPANS = 5
# The search takes a fault to triple the error. The cap keeps one wild value from making a span.
FAULT_RATIO = 3.0
ERROR_CAP = 4.0
# A span is reported only if its errors are this many times the usual.
MIN_ERROR_RATIO = 2.5
SIMULATIONS = 200
MAX_SIMULATED_ROWS = 2000
MAD_IN_SDS = 0.6745
# Errors below this share of the column's own spread are rounding, however exact the rest.
MIN_ERROR_SCALE = 0.01


@dataclass(frozen=True)
class SuspectSpan:
    """The rows from `start` up to `stop`, with the chance that a sound series has a span as odd."""

    start: int
    stop: int
    p_value: float

    @property
    def rows(self) -> slice:
        """The rows, as a slice."""
        return slice(self.start, self.stop)

    @property
    def length(self) -> int:
        """The number of rows."""
        return self.stop - self.start

    def overlaps(self, other: "SuspectSpan") -> bool:
        """Tell whether two spans share more than half of the shorter."""
        shared = min(self.stop, other.stop) - max(self.start, other.start)
        return shared > 0.5 * min(self.length, other.length)


def standardise_errors(errors: np.ndarray) -> np.ndarray:
    """Express errors in multiples of their usual size. That is found by medians, so that a fault does not set it."""
    median = np.nanmedian if np.isnan(errors).any() else np.median
    centred = errors - median(errors, axis=0)
    return centred / np.maximum(median(np.abs(centred), axis=0) / MAD_IN_SDS, MIN_ERROR_SCALE)


def error_ratio(errors: np.ndarray) -> float:
    """Return the typical size of some standardised errors, where usual ones give 1."""
    known = errors[~np.isnan(errors)]
    return float(np.median(np.abs(known)) / MAD_IN_SDS) if len(known) else np.nan


def find_error_spans(errors: np.ndarray, rng: np.random.Generator) -> list[SuspectSpan]:
    """Find the worst spans of standardised errors, and test each against errors as persistent as the remaining ones."""
    candidates = _strongest_stretches(errors)
    if not candidates:
        return []
    # Leaving out every suspect would make the null too calm: only those nearly as bad as the worst go.
    _, _, worst_evidence = candidates[0]
    calm = errors.copy()
    for start, stop, evidence in candidates:
        if evidence >= worst_evidence / 3:
            calm[start:stop] = np.nan
    if np.count_nonzero(~np.isnan(calm)) < 2 * MIN_LENGTH:
        return []
    # The null is stationary, as a reliable reconstruction's errors are. One that allows a random walk misses faults.
    # A long series is simulated shorter, and its p-values are scaled up.
    row_count = min(len(errors), MAX_SIMULATED_ROWS)
    simulated = sieve_bootstrap((calm - np.nanmean(calm))[:, None], row_count, SIMULATIONS, rng)[:, :, 0]
    totals = np.cumsum(_fault_evidence(standardise_errors(simulated)), axis=0)
    null_evidence = np.sort((totals - np.minimum(np.minimum.accumulate(totals), 0)).max(axis=0))
    return [
        SuspectSpan(start, stop, _tail_probability(evidence, null_evidence) * len(errors) / row_count)
        for start, stop, evidence in candidates
    ]


def find_stuck_spans(values: np.ndarray) -> list[SuspectSpan]:
    """Find the runs of one value, and test each against how seldom the series repeats itself elsewhere."""
    repeats = find_runs(values[1:] == values[:-1])
    lengths = np.array([last - first + 1 for first, last in repeats])
    spans = []
    for position in np.argsort(-lengths)[:MAX_SPANS]:
        start, _ = repeats[position]
        length = int(lengths[position])
        if length + 1 < MIN_LENGTH:
            break
        # A series that often takes this value rests there, as at a floor.
        if np.count_nonzero(values == values[start]) > 2 * (length + 1):
            continue
        # Some series repeat in runs, so ask both how often a run begins and how often it goes on.
        others = lengths[lengths < length / 2] if length >= 10 else np.delete(lengths, position)
        p_begins = (len(others) + 1) / (len(values) - length + 1)
        p_continues = max((others.sum() - len(others) + 1) / (others.sum() + 10), p_begins)
        spans.append(SuspectSpan(start, start + length + 1, len(values) * p_begins * p_continues ** (length - 1)))
    return spans


def _strongest_stretches(errors: np.ndarray) -> list[tuple[int, int, float]]:
    """Return the start, stop and total evidence of the stretches that look most like a fault, strongest first."""
    evidence = np.nan_to_num(_fault_evidence(errors), nan=-0.1)
    found: list[tuple[int, int, float]] = []
    for _ in range(4 * MAX_SPANS):
        totals = np.concatenate([[0], np.cumsum(evidence)])
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        if stop == 0 or len(found) == MAX_SPANS:
            break
        start = int(totals[:stop].argmin())
        strength = totals[stop] - totals[start]
        if strength < 2 * _fault_evidence(np.array(ERROR_CAP)):
            break
        if MIN_LENGTH <= stop - start < len(errors) / 2 and error_ratio(errors[start:stop]) >= MIN_ERROR_RATIO:
            found.append((start, stop, strength))
        # No later stretch can now reach across this one.
        evidence[start:stop] = -strength
    return found


def _fault_evidence(errors: np.ndarray) -> np.ndarray:
    """Return the log-likelihood ratio of a fault against none, row by row."""
    return np.minimum(errors**2, ERROR_CAP**2) * (1 - FAULT_RATIO**-2) / 2 - np.log(FAULT_RATIO)


def _tail_probability(value: float, simulated: np.ndarray) -> float:
    """Return the share of sorted simulations that reach a value, with an exponential tail for the top tenth."""
    top = simulated[-len(simulated) // 10 :]
    if value <= top[0]:
        return float((simulated >= value).mean())
    return float(0.1 * np.exp(-(value - top[0]) / (top.mean() - top[0] + 1e-9)))
