"""The arrays that a model is fitted on and forecasts from: feature rows, and training sets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from knowable_pipeline.study.candidates import TrainingMode
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest

_LONG_AGO = Step(-(2**40))


@dataclass(frozen=True)
class FeatureRows:
    """Feature rows, ordered by origin. Which entity a row is about is hidden from a candidate's steps."""

    names: list[str]
    origins: np.ndarray
    # Each row's place in `Facts.entities`.
    entities: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.origins)

    def pick(self, rows: slice | np.ndarray) -> "FeatureRows":
        """Return some of the rows, by a slice, a mask or their positions."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            count = np.count_nonzero(rows)
            if rows[:count].all():
                rows = slice(count)  # mostly only the newest rows are left out, and a slice copies nothing
        return FeatureRows(self.names, self.origins[rows], self.entities[rows], self.values[rows])

    def by_origin(self) -> list["FeatureRows"]:
        """Split the rows into one set for each origin."""
        bounds = [*np.unique(self.origins, return_index=True)[1], len(self)]
        return [self.pick(slice(first, stop)) for first, stop in pairwise(bounds)]

    def column(self, name: str) -> np.ndarray:
        """Return the values of one feature."""
        return self.values[:, self.names.index(name)]

    def table(self, names: list[str]) -> pd.DataFrame:
        """Return some features as a table. It is a copy, since a step may change what it is given."""
        return pd.DataFrame(self.values[:, [self.names.index(name) for name in names]], columns=names, copy=False)


@dataclass(frozen=True)
class TrainingSet:
    """The feature rows of earlier origins, with the outcomes that were known when the fit was made."""

    rows: FeatureRows
    outcomes: np.ndarray
    # The rows of earlier origins whose labels are still unsettled.
    unlabelled: FeatureRows
    horizon: int
    mode: TrainingMode = "as_known"
    # For an average whose members train in different modes, the training sets of the other modes.
    other_modes: tuple["TrainingSet", ...] = ()
    # By entity, the steps from an origin until its label is known. Only quantiles need them.
    label_delays: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    # The least value that may be forecast.
    minimum: float = -np.inf

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its contents."""
        own = self.rows.origins, self.rows.values, self.outcomes, self.unlabelled.values, self.horizon
        return digest(*own, *(other.fingerprint for other in self.other_modes))

    @property
    def labelled_from(self) -> np.ndarray:
        """The origin at which each row's label became known."""
        return self.rows.origins + self.label_delays[self.rows.entities]

    def known_at(self, origin: Step) -> "TrainingSet":
        """Return the rows whose labels were known at an earlier origin."""
        return self.pick(self.labelled_from <= origin).without_unlabelled()

    def for_modes(self, modes: Sequence[TrainingMode]) -> "TrainingSet":
        """Return the training set for these training modes alone."""
        if not self.other_modes:
            return self
        first, *others = (replace(one, other_modes=()) for one in (self, *self.other_modes) if one.mode in modes)
        return replace(first, other_modes=tuple(others))

    def pick(self, rows: slice | np.ndarray) -> "TrainingSet":
        """Return some of its own labelled rows. Those of the other modes stay whole."""
        return replace(self, rows=self.rows.pick(rows), outcomes=self.outcomes[rows])

    def without_unlabelled(self) -> "TrainingSet":
        """Drop the unlabelled rows, in every mode."""
        others = tuple(other.without_unlabelled() for other in self.other_modes)
        return replace(self, unlabelled=self.unlabelled.pick(slice(0)), other_modes=others)

    def between(self, first: Step, last: Step) -> "TrainingSet":
        """Return the rows from one origin to another, both included, in every mode."""
        own = self.pick(slice(*np.searchsorted(self.rows.origins, [first, last + 1])))
        return replace(own, other_modes=tuple(other.between(first, last) for other in self.other_modes))

    def before(self, origin: Step) -> "TrainingSet":
        """Return the training set as it would have stood at an origin, had no label been late."""
        return self.between(_LONG_AGO, Step(origin - 1)).without_unlabelled()

    def during(self, origins: np.ndarray) -> "TrainingSet":
        """Return the rows from the first of these sorted origins to the last."""
        return self.between(origins[0], origins[-1])

    def newest(self, window: int | None) -> "TrainingSet":
        """Return the rows of the newest `window` origins, or all of them for None."""
        if window is None or not len(self):
            return self
        own = self.during(np.unique(self.rows.origins)[-window:])
        return replace(own, other_modes=tuple(other.newest(window) for other in self.other_modes))
