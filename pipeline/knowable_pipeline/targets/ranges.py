"""Quantiles from a forecaster's earlier errors: scaled to each entity, and widened where the errors are few."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from knowable_pipeline.targets.error_statistics import ByEntity, ratio_or_one
from knowable_pipeline.targets.stretch import ErrorPredictors, Stretch
from knowable_pipeline.targets.training_set import TrainingSet

ERROR_BLOCKS = 4
# A block is forecast only from at least this share of the training origins, since a far smaller fit errs far more.
LEAST_TRAINING_SHARE = 0.35
LEAST_TRAINING_ORIGINS = 4
# The errors' own quantile and the normal distribution's weigh the same with this many independent errors beyond it.
ERRORS_IN_A_TAIL = 5
# A bias is corrected by as much as its square exceeds this many variances of its estimate.
BIAS_DOUBT = 6
# Fewer errors than these show neither a bias, nor that an entity is steadier than others of its size.
LEAST_ERRORS = 6
# By the share of its commonest value an entity is varying, intermittent or flat. Each sort errs in its own way.
SORTS = [0.5, 0.9]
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
    gap_slopes: np.ndarray
    scales: np.ndarray
    shapes: np.ndarray
    stretch: Stretch
    # For an entity with no errors yet: the slope and intercept of the log of a scale on the log of a size.
    by_size: np.ndarray
    size_range: tuple[float, float]

    def offsets(self, predictors: ErrorPredictors) -> np.ndarray:
        """Return an array by row and level."""
        places = np.searchsorted(self.entities, predictors.entities).clip(max=len(self.entities) - 1)
        is_known = self.entities[places] == predictors.entities
        places = np.where(is_known, places, -1)
        usual = np.exp(np.polyval(self.by_size, _log_sizes(predictors.sizes, self.size_range)))
        scales = np.where(is_known, self.scales[places], usual) * self.stretch.of(predictors, places)
        centres = self.biases[places] + self.gap_slopes[places] * predictors.gaps
        return centres[:, None] + scales[:, None] * self.shapes[places]


@dataclass(frozen=True)
class Spreads:
    """A spread for each sort of entity. The first, of those that vary most, also serves any unknown entity."""

    by_sort: list[Spread]

    def offsets(self, predictors: ErrorPredictors) -> np.ndarray:
        offsets = self.by_sort[0].offsets(predictors)
        for spread in self.by_sort[1:]:
            is_its = np.isin(predictors.entities, spread.entities)
            offsets[is_its] = spread.offsets(predictors.pick(is_its))
        return offsets


def spreads_of(
    errors: np.ndarray, origins: np.ndarray, predictors: ErrorPredictors, levels: np.ndarray, are_out_of_sample: bool
) -> Spreads:
    """Estimate spreads from errors that are ordered by origin. Stand-ins for those count as a single one."""
    groups = ByEntity(predictors.entities)
    shares = np.where(groups.counts < LEAST_ERRORS, 0, groups.commonest_share(predictors.sizes))
    sorts = np.digitize(shares, SORTS, right=True)[groups.places]
    return Spreads(
        [
            _spread_of(errors[rows], origins[rows], predictors.pick(rows), levels, are_out_of_sample)
            for rows in (sorts == sort for sort in np.unique(sorts))
        ]
    )


def _spread_of(
    errors: np.ndarray, origins: np.ndarray, predictors: ErrorPredictors, levels: np.ndarray, are_out_of_sample: bool
) -> Spread:
    groups = ByEntity(predictors.entities)
    most_independent = np.inf if are_out_of_sample else 1
    gap_slopes = _gap_slopes(errors, predictors.gaps, groups)
    errors = errors - gap_slopes[groups.places] * predictors.gaps
    biases = _biases(errors, groups) if are_out_of_sample else np.zeros(len(groups.entities))
    independent = np.minimum(groups.independent(errors, power=2), most_independent)
    errors = errors - biases[groups.places]
    stretch = Stretch.fitted(errors, predictors, groups)
    errors = errors / stretch.of(predictors, groups.places)

    sizes = groups.mean(np.nan_to_num(np.abs(predictors.sizes)))
    size_range = (sizes[sizes > 0].min(), sizes.max()) if sizes.any() else (1.0, 1.0)
    # An entity that has never erred still gets a scale, so that it has a logarithm.
    own = np.maximum(groups.mean(np.abs(errors)), 1e-6 * np.abs(errors).mean() + np.finfo(float).tiny)
    is_new = groups.counts < min(LEAST_ERRORS, groups.counts.max())
    log_sizes = _log_sizes(sizes, size_range)
    scales = np.empty(len(own))
    by_size, scales[~is_new], borrowed = _pooled(np.log(own[~is_new]), log_sizes[~is_new], independent[~is_new])
    scales[is_new] = np.maximum(own, np.exp(np.polyval(by_size, log_sizes)))[is_new]

    standard = errors / scales[groups.places]
    in_all = min(np.median(independent) * _independent_entities(standard, origins), most_independent)
    freedom = np.append(independent + np.minimum(borrowed, MOST_BORROWED_EACH * independent), borrowed)
    freedom = np.minimum(freedom, max(in_all, independent.max()))
    shapes = _shape(standard, levels, in_all) * _widening(levels, freedom)
    return Spread(
        groups.entities,
        np.append(biases, 0),
        np.append(gap_slopes, 0),
        np.append(scales, np.nan),
        shapes,
        stretch,
        by_size,
        size_range,
    )


def _gap_slopes(errors: np.ndarray, gaps: np.ndarray, groups: ByEntity) -> np.ndarray:
    """Return how far each entity's slope of errors on gaps exceeds the panel's, less what chance could explain.

    A fit to many entities follows the large ones, and may miss a small one by several times its size.
    """
    squares = groups.mean(gaps**2)
    slopes = np.where(squares > 0, ratio_or_one(groups.mean(errors * gaps), squares), 0)
    left = errors - slopes[groups.places] * gaps
    variances = ratio_or_one(groups.mean(left**2), squares * (groups.independent(left, power=1) - 1))
    excess = slopes - ratio_or_one(errors @ gaps, gaps @ gaps).clip(0)
    return _shrunk_to_zero(excess, variances, groups.counts).clip(0, 1)


def _biases(errors: np.ndarray, groups: ByEntity) -> np.ndarray:
    """Return each entity's mean error, less what chance could explain of it."""
    centred = groups.centred(errors)
    variances = groups.mean(centred**2) / np.maximum(groups.independent(centred, power=1) - 1, 1e-9)
    return _shrunk_to_zero(groups.mean(errors), variances, groups.counts)


def _shrunk_to_zero(estimates: np.ndarray, variances: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    kept = np.clip(1 - ratio_or_one(BIAS_DOUBT * variances, estimates**2), 0, 1)
    return np.where(counts < LEAST_ERRORS, 0, kept * estimates)


def _log_sizes(sizes: np.ndarray, size_range: tuple[float, float]) -> np.ndarray:
    low, high = size_range
    return np.log(np.nan_to_num(np.abs(sizes), nan=np.sqrt(low * high)).clip(low, high))


def _independent_entities(standard: np.ndarray, origins: np.ndarray) -> float:
    """Return how many entities count as independent at one origin, given how far their errors move together."""
    _, places, counts = np.unique(origins, return_inverse=True, return_counts=True)
    common = ratio_or_one(np.mean((np.bincount(places, standard) / counts)[places] ** 2), np.mean(standard**2))
    return float(np.clip(ratio_or_one(1, common**2), 1, np.median(counts)))


def _pooled(logs: np.ndarray, log_sizes: np.ndarray, independent: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Shrink each entity's scale towards that of others of its size, as far as they differ only by chance.

    Returns the line that they are shrunk to, the scales, and how many errors each has so borrowed.
    """
    has_slope = np.ptp(log_sizes) > 0.1
    line = np.polyfit(log_sizes, logs, 1, w=np.sqrt(independent)) if has_slope else np.array([0, logs.mean()])
    if len(logs) < LEAST_ENTITIES_TO_POOL:
        return line, np.exp(logs), 0.0
    # The logarithm of a scale from n errors has a variance of about 1 / 2n.
    departures = logs - np.polyval(line, log_sizes)
    by_chance = 0.5 / independent
    real = max(np.mean(departures**2 - by_chance), 0.5 / MOST_BORROWED)
    return line, np.exp(logs - departures * by_chance / (real + by_chance)), 0.5 / real


def _shape(standard: np.ndarray, levels: np.ndarray, independent: float) -> np.ndarray:
    """Return the errors' quantiles, which give way to the normal distribution's where few errors lie beyond."""
    beyond = independent * np.minimum(levels, 1 - levels)
    weights = beyond / (beyond + ERRORS_IN_A_TAIL)
    normal = scipy.special.ndtri(levels) * _SD_PER_MEAN_DEVIATION * np.abs(standard).mean()
    median = np.median(standard)
    centre = _shrunk_to_zero(median, _SD_PER_MEAN_DEVIATION**2 * standard.var() / independent, len(standard))
    return centre + weights * (np.quantile(standard, levels) - median) + (1 - weights) * normal


def _widening(levels: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """By entity and level: how much wider Student's t is than the normal distribution."""
    distinct, places = np.unique(np.maximum(freedom, LEAST_DEGREES_OF_FREEDOM).round(1), return_inverse=True)
    students = scipy.special.stdtrit(distinct[:, None], levels)
    normal = scipy.special.ndtri(levels)
    return ratio_or_one(np.abs(students), np.abs(normal))[places]
