"""Quantiles from a forecaster's earlier errors: scaled to each entity, and widened where the errors are few."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from pipeline.targets.error_statistics import ByEntity, ratio
from pipeline.targets.stretch import Clues, Stretch
from pipeline.targets.training_set import TrainingSet

ERROR_BLOCKS = 4
# A block is forecast only from at least this share of the training origins, since a far smaller fit errs far more.
LEAST_TRAINING_SHARE = 0.35
LEAST_TRAINING_ORIGINS = 4
# The errors' own quantile and the normal distribution's weigh the same with this many independent errors beyond it.
ERRORS_IN_A_TAIL = 5
# A bias is corrected by as much as its square exceeds this many variances of its estimate.
BIAS_DOUBT = 6
LEAST_ENTITIES_TO_POOL = 5
# An entity borrows at most this many errors from the others, and this many for each of its own.
MOST_BORROWED = 50
MOST_BORROWED_EACH = 2
LEAST_DEGREES_OF_FREEDOM = 2.5
_SD_PER_MEAN_DEVIATION = np.sqrt(np.pi / 2)


def forward_blocks(training: TrainingSet) -> Iterator[tuple[TrainingSet, TrainingSet]]:
    """Yield blocks of the later origins, each after the rows whose labels were known when it began."""
    origins = np.unique(training.rows.origins)
    needed = max(int(LEAST_TRAINING_SHARE * len(origins)), LEAST_TRAINING_ORIGINS)
    if len(origins) <= needed:
        return
    first = np.median(training.labelled_from[training.rows.origins == origins[needed - 1]])
    for block in filter(len, np.array_split(origins[origins >= first], ERROR_BLOCKS)):
        yield training.known_at(block[0]), training.during(block)


@dataclass(frozen=True)
class Spread:
    """What to add to a forecast at each level. Its arrays have a row for each entity, and a last for any other."""

    entities: np.ndarray
    biases: np.ndarray
    # The share of its gap from the newest value by which an entity is off, more than the others are.
    pulls: np.ndarray
    scales: np.ndarray
    shapes: np.ndarray
    stretch: Stretch
    # For an entity with no errors yet: the slope and intercept of the log of a scale on the log of a size.
    by_size: np.ndarray
    size_range: tuple[float, float]

    def offsets(self, clues: Clues) -> np.ndarray:
        """Return an array by row and level."""
        places = np.searchsorted(self.entities, clues.entities).clip(max=len(self.entities) - 1)
        is_known = self.entities[places] == clues.entities
        places = np.where(is_known, places, -1)
        usual = np.exp(np.polyval(self.by_size, _log_sizes(clues.sizes, self.size_range)))
        scales = np.where(is_known, self.scales[places], usual) * self.stretch.of(clues, places)
        centres = self.biases[places] + self.pulls[places] * clues.gaps
        return centres[:, None] + scales[:, None] * self.shapes[places]


def spread_of(errors: np.ndarray, origins: np.ndarray, clues: Clues, levels: np.ndarray, are_own: bool) -> Spread:
    """Estimate a spread from errors that are ordered by origin. Another forecaster's count as a single one."""
    groups, most_independent = ByEntity(clues.entities), np.inf if are_own else 1
    pulls = _pulls(errors, clues.gaps, groups)
    errors = errors - pulls[groups.places] * clues.gaps
    biases = _biases(errors, groups) if are_own else np.zeros(len(groups.entities))
    independent = np.minimum(groups.independent(errors, power=2), most_independent)
    errors = errors - biases[groups.places]
    stretch = Stretch.fitted(errors, clues, groups)
    errors = errors / stretch.of(clues, groups.places)

    sizes = groups.mean(np.nan_to_num(np.abs(clues.sizes)))
    size_range = (sizes[sizes > 0].min(), sizes.max()) if sizes.any() else (1.0, 1.0)
    # An entity that has never erred still gets a scale, so that it has a logarithm.
    own = np.maximum(groups.mean(np.abs(errors)), 1e-6 * np.abs(errors).mean() + np.finfo(float).tiny)
    by_size, scales, borrowed = _pooled(np.log(own), _log_sizes(sizes, size_range), independent)

    standard = errors / scales[groups.places]
    in_all = min(np.median(independent) * _independent_entities(standard, origins), most_independent)
    freedom = np.append(independent + np.minimum(borrowed, MOST_BORROWED_EACH * independent), borrowed)
    freedom = np.minimum(freedom, max(in_all, independent.max()))
    shapes = _shape(standard, levels, in_all) * _widening(levels, freedom)
    return Spread(
        groups.entities,
        np.append(biases, 0),
        np.append(pulls, 0),
        np.append(scales, np.nan),
        shapes,
        stretch,
        by_size,
        size_range,
    )


def _pulls(errors: np.ndarray, gaps: np.ndarray, groups: ByEntity) -> np.ndarray:
    """Return how far each entity's slope of errors on gaps exceeds the panel's, less what chance could explain.

    A fit to many entities follows the large ones, and may miss a small one by several times its size.
    """
    squares = groups.mean(gaps**2)
    slopes = np.where(squares > 0, ratio(groups.mean(errors * gaps), squares), 0)
    left = errors - slopes[groups.places] * gaps
    variances = ratio(groups.mean(left**2), squares * (groups.independent(left, power=1) - 1))
    return _beyond_doubt(slopes - ratio(errors @ gaps, gaps @ gaps).clip(0), variances).clip(0, 1)


def _biases(errors: np.ndarray, groups: ByEntity) -> np.ndarray:
    """Return each entity's mean error, less what chance could explain of it."""
    centred = groups.centred(errors)
    variances = groups.mean(centred**2) / np.maximum(groups.independent(centred, power=1) - 1, 1e-9)
    return _beyond_doubt(groups.mean(errors), variances)


def _beyond_doubt(estimates: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return estimates * np.clip(1 - ratio(BIAS_DOUBT * variances, estimates**2), 0, 1)


def _log_sizes(sizes: np.ndarray, size_range: tuple[float, float]) -> np.ndarray:
    low, high = size_range
    return np.log(np.nan_to_num(np.abs(sizes), nan=np.sqrt(low * high)).clip(low, high))


def _independent_entities(standard: np.ndarray, origins: np.ndarray) -> float:
    """Return how many entities count as independent at one origin, given how far their errors move together."""
    _, places, counts = np.unique(origins, return_inverse=True, return_counts=True)
    common = ratio(np.mean((np.bincount(places, standard) / counts)[places] ** 2), np.mean(standard**2))
    return float(np.clip(ratio(1, common**2), 1, np.median(counts)))


def _pooled(logs: np.ndarray, log_sizes: np.ndarray, independent: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Shrink each entity's scale towards that of others of its size, as far as they differ only by chance.

    Returns the line that they are shrunk to, the scales, and how many errors each has so borrowed.
    """
    has_slope = np.ptp(log_sizes) > 0.1
    line = np.polyfit(log_sizes, logs, 1, w=np.sqrt(independent)) if has_slope else np.array([0, logs.mean()])
    if len(logs) < LEAST_ENTITIES_TO_POOL:
        return line, np.exp(logs), 0.0
    # The logarithm of a scale from n errors has a variance of about 1 / 2n.
    departures, by_chance = logs - np.polyval(line, log_sizes), 0.5 / independent
    real = max(np.mean(departures**2 - by_chance), 0.5 / MOST_BORROWED)
    return line, np.exp(logs - departures * by_chance / (real + by_chance)), 0.5 / real


def _shape(standard: np.ndarray, levels: np.ndarray, independent: float) -> np.ndarray:
    """Return the errors' quantiles, which give way to the normal distribution's where few errors lie beyond."""
    beyond = independent * np.minimum(levels, 1 - levels)
    weights = beyond / (beyond + ERRORS_IN_A_TAIL)
    normal = scipy.special.ndtri(levels) * _SD_PER_MEAN_DEVIATION * np.abs(standard).mean()
    median = np.median(standard)
    centre = _beyond_doubt(median, _SD_PER_MEAN_DEVIATION**2 * standard.var() / independent)
    return centre + weights * (np.quantile(standard, levels) - median) + (1 - weights) * normal


def _widening(levels: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """By entity and level: how much wider Student's t is than the normal distribution."""
    distinct, places = np.unique(np.maximum(freedom, LEAST_DEGREES_OF_FREEDOM).round(1), return_inverse=True)
    return ratio(np.abs(scipy.special.stdtrit(distinct[:, None], levels)), np.abs(scipy.special.ndtri(levels)))[places]
