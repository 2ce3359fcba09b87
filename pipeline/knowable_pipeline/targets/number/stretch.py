"""How much wider or narrower one forecast's range should be than is usual for its entity."""

from dataclasses import dataclass

import numpy as np

from knowable_pipeline.targets.number.error_statistics import EntityGroups, ratio_or_one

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
    """Return the slope of the errors' relative size on the logarithm of the width, less its standardised error."""
    if not (squares := log_widths @ log_widths) > 1e-9:
        return 0.0
    sizes = ratio_or_one(np.abs(errors), groups.mean(np.abs(errors))[groups.places])
    repeats = len(sizes) / groups.effective_counts(errors, power=2).sum()
    return float(np.clip((log_widths @ sizes) / squares - np.sqrt(repeats * sizes.var() / squares), 0, 1))
