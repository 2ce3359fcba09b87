"""Ranges for a forecast from the model's earlier errors: scaled to each entity, and widened where errors are few."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from knowable_pipeline.targets.number.error_statistics import EntityGroups, ratio_or_one
from knowable_pipeline.targets.training_set import TrainingSet

ERROR_BLOCKS = 4
# A block is forecast only from at least this share of the training origins, since a far smaller fit errs far more.
LEAST_TRAINING_SHARE = 0.35
LEAST_TRAINING_ORIGINS = 4
# The errors' own quantile and the normal distribution's weigh the same with this many independent errors beyond it.
ERRORS_IN_A_TAIL = 5
# A bias is corrected by as much as its square exceeds this many variances of its estimate.
BIAS_THRESHOLD = 6
# Fewer errors than these show neither a bias, nor that an entity is steadier than others of its size.
LEAST_ERRORS = 6
# By the share of its commonest value an entity is varying, intermittent or flat. Each class errs in its own way.
CLASS_BOUNDS = [0.5, 0.9]
LEAST_ENTITIES_TO_POOL = 5
# An entity borrows at most this many errors from the others, and this many for each of its own.
MOST_BORROWED = 50
MOST_BORROWED_EACH = 2
LEAST_DEGREES_OF_FREEDOM = 2.5
_SD_PER_MEAN_DEVIATION = np.sqrt(np.pi / 2)
MOST_STRETCH = 4
# At most this share of the errors' variance is put down to the gaps.
MOST_GAP_SHARE = 0.7


@dataclass(frozen=True)
class ErrorPredictors:
    """What is known when each forecast is made that says how large its error may be."""

    entities: np.ndarray
    # The target's newest known value, in its own units.
    sizes: np.ndarray
    # The width of the model's own range, or 1 if it gives only a value.
    widths: np.ndarray
    # The newest known value less the forecast, on the learnt scale, or 0.
    gaps: np.ndarray

    def pick(self, rows: np.ndarray) -> "ErrorPredictors":
        """Return those of some rows."""
        return ErrorPredictors(self.entities[rows], self.sizes[rows], self.widths[rows], self.gaps[rows])


@dataclass(frozen=True)
class Stretch:
    """A factor on each forecast's range, from the model's own width and its gap from the newest value.

    Each of those counts as far as earlier errors bore it out. The last of each array is for an unknown entity.
    """

    usual_widths: np.ndarray
    # Errors grow with this power of the width.
    width_power: float
    usual_gaps: np.ndarray
    # The share of the errors' variance that came from straying from the newest value.
    gap_share: float

    @classmethod
    def fit(cls, errors: np.ndarray, predictors: ErrorPredictors, groups: EntityGroups) -> "Stretch":
        """Estimate from earlier errors how far widths and gaps tell their size."""
        usual_widths = groups.mean(predictors.widths)
        usual_gaps = np.sqrt(groups.mean(predictors.gaps**2))
        widths = _relative(predictors.widths, usual_widths[groups.places])
        width_power = _width_power(errors, groups.centred(np.log(widths)), groups)
        sizes = np.sqrt(groups.mean(errors**2)) * usual_gaps
        correlation = np.average(
            np.where(sizes > 0, ratio_or_one(groups.mean(errors * predictors.gaps), sizes), 0), weights=groups.counts
        )
        gap_share = min(max(correlation, 0) ** 2, MOST_GAP_SHARE)
        return cls(np.append(usual_widths, 0), width_power, np.append(usual_gaps, 0), gap_share)

    def factors(self, predictors: ErrorPredictors, places: np.ndarray) -> np.ndarray:
        """Return each row's factor. `places` has the position of its entity in the arrays."""
        gaps = _relative(np.abs(predictors.gaps), self.usual_gaps[places])
        by_gaps = np.sqrt(1 - self.gap_share + self.gap_share * gaps**2)
        return by_gaps * _relative(predictors.widths, self.usual_widths[places]) ** self.width_power


def _relative(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return values as multiples of the usual ones, within the limits of a stretch."""
    return ratio_or_one(values, usual).clip(1 / MOST_STRETCH, MOST_STRETCH)


def _width_power(errors: np.ndarray, log_widths: np.ndarray, groups: EntityGroups) -> float:
    """Return the slope of the errors' relative size on the logarithm of the width, less its standard error."""
    squares = log_widths @ log_widths
    if not squares > 1e-9:
        return 0.0
    sizes = ratio_or_one(np.abs(errors), groups.mean(np.abs(errors))[groups.places])
    repeats = len(sizes) / groups.effective_counts(errors, power=2).sum()
    return float(np.clip((log_widths @ sizes) / squares - np.sqrt(repeats * sizes.var() / squares), 0, 1))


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
    """The distribution of errors for one class of entities.

    Its arrays have a row for each entity, and a last for any other.
    """

    entities: np.ndarray
    biases: np.ndarray
    # The share of its gap from the newest value by which an entity is off, more than the others are.
    gap_slopes: np.ndarray
    # The mean absolute error, and by level the quantiles of an error of that size.
    scales: np.ndarray
    shapes: np.ndarray
    stretch: Stretch
    # For an entity with no errors yet: the slope and intercept of the log of a scale on the log of a size.
    size_line: np.ndarray
    size_range: tuple[float, float]

    def offsets(self, predictors: ErrorPredictors) -> np.ndarray:
        """Return what to add to each median to get its quantiles, as an array by row and level."""
        places = np.searchsorted(self.entities, predictors.entities).clip(max=len(self.entities) - 1)
        is_known = self.entities[places] == predictors.entities
        places = np.where(is_known, places, -1)
        usual = np.exp(np.polyval(self.size_line, _log_sizes(predictors.sizes, self.size_range)))
        scales = np.where(is_known, self.scales[places], usual) * self.stretch.factors(predictors, places)
        centres = self.biases[places] + self.gap_slopes[places] * predictors.gaps
        return centres[:, None] + scales[:, None] * self.shapes[places]


@dataclass(frozen=True)
class Spreads:
    """A spread for each class of entity. The first, of those that vary most, also serves any unknown entity."""

    by_class: list[Spread]

    def offsets(self, predictors: ErrorPredictors) -> np.ndarray:
        """Return what to add to each median to get its quantiles, as an array by row and level."""
        offsets = self.by_class[0].offsets(predictors)
        for spread in self.by_class[1:]:
            is_in_class = np.isin(predictors.entities, spread.entities)
            offsets[is_in_class] = spread.offsets(predictors.pick(is_in_class))
        return offsets


def fit_spreads(
    errors: np.ndarray, origins: np.ndarray, predictors: ErrorPredictors, levels: np.ndarray, are_out_of_sample: bool
) -> Spreads:
    """Estimate the spreads from errors that are ordered by origin.

    Errors that are not out of sample only stand in for real ones, so together they count as a single error.
    """
    groups = EntityGroups(predictors.entities)
    shares = np.where(groups.counts < LEAST_ERRORS, 0, groups.commonest_share(predictors.sizes))
    classes = np.digitize(shares, CLASS_BOUNDS, right=True)[groups.places]
    spreads = []
    for entity_class in np.unique(classes):
        rows = classes == entity_class
        spreads.append(_fit_spread(errors[rows], origins[rows], predictors.pick(rows), levels, are_out_of_sample))
    return Spreads(spreads)


def _fit_spread(
    errors: np.ndarray, origins: np.ndarray, predictors: ErrorPredictors, levels: np.ndarray, are_out_of_sample: bool
) -> Spread:
    """Estimate the spread of one class of entities."""
    groups = EntityGroups(predictors.entities)
    most_independent = np.inf if are_out_of_sample else 1

    # Take out what is systematic in the errors.
    gap_slopes = _gap_slopes(errors, predictors.gaps, groups)
    errors = errors - gap_slopes[groups.places] * predictors.gaps
    biases = _biases(errors, groups) if are_out_of_sample else np.zeros(len(groups.entities))
    independent = np.minimum(groups.effective_counts(errors, power=2), most_independent)
    errors = errors - biases[groups.places]
    stretch = Stretch.fit(errors, predictors, groups)
    errors = errors / stretch.factors(predictors, groups.places)

    # Find the usual size of each entity's errors.
    sizes = groups.mean(np.nan_to_num(np.abs(predictors.sizes)))
    size_range = (sizes[sizes > 0].min(), sizes.max()) if sizes.any() else (1.0, 1.0)
    # An entity that has never erred still gets a scale, so that it has a logarithm.
    own = np.maximum(groups.mean(np.abs(errors)), 1e-6 * np.abs(errors).mean() + np.finfo(float).tiny)
    is_new = groups.counts < min(LEAST_ERRORS, groups.counts.max())
    log_sizes = _log_sizes(sizes, size_range)
    scales = np.empty(len(own))
    size_line, scales[~is_new], borrowed = _pool_scales(np.log(own[~is_new]), log_sizes[~is_new], independent[~is_new])
    scales[is_new] = np.maximum(own, np.exp(np.polyval(size_line, log_sizes)))[is_new]

    # Take the shape from all the entities together, and widen it for those with few errors.
    standardised = errors / scales[groups.places]
    total_independent = min(np.median(independent) * _independent_entities(standardised, origins), most_independent)
    freedom = np.append(independent + np.minimum(borrowed, MOST_BORROWED_EACH * independent), borrowed)
    freedom = np.minimum(freedom, max(total_independent, independent.max()))
    shapes = _shape(standardised, levels, total_independent) * _widening(levels, freedom)
    return Spread(
        groups.entities,
        np.append(biases, 0),
        np.append(gap_slopes, 0),
        np.append(scales, np.nan),
        shapes,
        stretch,
        size_line,
        size_range,
    )


def _gap_slopes(errors: np.ndarray, gaps: np.ndarray, groups: EntityGroups) -> np.ndarray:
    """Return how far each entity's slope of errors on gaps exceeds the panel's, less what chance could explain.

    A fit to many entities follows the large ones, and may miss a small one by several times its size.
    """
    squares = groups.mean(gaps**2)
    slopes = np.where(squares > 0, ratio_or_one(groups.mean(errors * gaps), squares), 0)
    left = errors - slopes[groups.places] * gaps
    variances = ratio_or_one(groups.mean(left**2), squares * (groups.effective_counts(left, power=1) - 1))
    excess = slopes - ratio_or_one(errors @ gaps, gaps @ gaps).clip(0)
    return _shrunk_to_zero(excess, variances, groups.counts).clip(0, 1)


def _biases(errors: np.ndarray, groups: EntityGroups) -> np.ndarray:
    """Return each entity's mean error, less what chance could explain of it."""
    centred = groups.centred(errors)
    variances = groups.mean(centred**2) / np.maximum(groups.effective_counts(centred, power=1) - 1, 1e-9)
    return _shrunk_to_zero(groups.mean(errors), variances, groups.counts)


def _shrunk_to_zero(estimates: np.ndarray, variances: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """Shrink estimates towards 0 by their variances. One from too few errors is 0."""
    kept = np.clip(1 - ratio_or_one(BIAS_THRESHOLD * variances, estimates**2), 0, 1)
    return np.where(counts < LEAST_ERRORS, 0, kept * estimates)


def _log_sizes(sizes: np.ndarray, size_range: tuple[float, float]) -> np.ndarray:
    """Return the logarithms of sizes, clipped to the range. An unknown size takes the middle."""
    low, high = size_range
    return np.log(np.nan_to_num(np.abs(sizes), nan=np.sqrt(low * high)).clip(low, high))


def _independent_entities(standardised: np.ndarray, origins: np.ndarray) -> float:
    """Return how many entities count as independent at one origin, given how far their errors move together."""
    _, places, counts = np.unique(origins, return_inverse=True, return_counts=True)
    common = ratio_or_one(np.mean((np.bincount(places, standardised) / counts)[places] ** 2), np.mean(standardised**2))
    return float(np.clip(ratio_or_one(1, common**2), 1, np.median(counts)))


def _pool_scales(
    logs: np.ndarray, log_sizes: np.ndarray, independent: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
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
    true_variance = max(np.mean(departures**2 - by_chance), 0.5 / MOST_BORROWED)
    return line, np.exp(logs - departures * by_chance / (true_variance + by_chance)), 0.5 / true_variance


def _shape(standardised: np.ndarray, levels: np.ndarray, independent: float) -> np.ndarray:
    """Return the errors' quantiles, which give way to the normal distribution's where few errors lie beyond."""
    beyond = independent * np.minimum(levels, 1 - levels)
    weights = beyond / (beyond + ERRORS_IN_A_TAIL)
    normal = scipy.special.ndtri(levels) * _SD_PER_MEAN_DEVIATION * np.abs(standardised).mean()
    median = np.median(standardised)
    centre = _shrunk_to_zero(median, _SD_PER_MEAN_DEVIATION**2 * standardised.var() / independent, len(standardised))
    return centre + weights * (np.quantile(standardised, levels) - median) + (1 - weights) * normal


def _widening(levels: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Return how much wider Student's t is than the normal distribution, by entity and level."""
    distinct, places = np.unique(np.maximum(freedom, LEAST_DEGREES_OF_FREEDOM).round(1), return_inverse=True)
    students = scipy.special.stdtrit(distinct[:, None], levels)
    normal = scipy.special.ndtri(levels)
    return ratio_or_one(np.abs(students), np.abs(normal))[places]
