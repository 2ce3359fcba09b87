"""What a model is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from knowable_vintages.digest import digest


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
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows[: (count := np.count_nonzero(rows))].all():
            rows = slice(count)  # mostly only the newest rows are left out, and a slice copies nothing
        return FeatureRows(self.names, self.origins[rows], self.entities[rows], self.values[rows])

    def by_origin(self) -> list["FeatureRows"]:
        bounds = [*np.unique(self.origins, return_index=True)[1], len(self)]
        return [self.pick(slice(first, stop)) for first, stop in zip(bounds, bounds[1:], strict=False)]

    def column(self, name: str) -> np.ndarray:
        return self.values[:, self.names.index(name)]

    def table(self, names: list[str]) -> pd.DataFrame:
        """A copy, since a step may change what it is given."""
        return pd.DataFrame(self.values[:, [self.names.index(name) for name in names]], columns=names, copy=False)


@dataclass(frozen=True)
class TrainingSet:
    rows: FeatureRows
    outcomes: np.ndarray
    # The rows of earlier origins whose labels are still unsettled.
    unlabelled: FeatureRows
    horizon: int
    way: str = "as_known"
    # For an average whose members train in different ways, the rest.
    others: tuple["TrainingSet", ...] = ()
    # By entity, the steps from an origin until its label is known. Only quantiles need them.
    label_delays: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    # The least value that may be forecast.
    minimum: float = -np.inf

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def fingerprint(self) -> str:
        own = self.rows.origins, self.rows.values, self.outcomes, self.unlabelled.values, self.horizon
        return digest(*own, *(other.fingerprint for other in self.others))

    @property
    def labelled_from(self) -> np.ndarray:
        """The origin at which each row's label became known."""
        return self.rows.origins + self.label_delays[self.rows.entities]

    def known_at(self, origin: int) -> "TrainingSet":
        return self.pick(self.labelled_from <= origin).without_unlabelled()

    def of(self, ways: Sequence[str]) -> "TrainingSet":
        """Only for these ways of training."""
        if not self.others:
            return self
        first, *others = (replace(one, others=()) for one in (self, *self.others) if one.way in ways)
        return replace(first, others=tuple(others))

    def pick(self, rows: slice | np.ndarray) -> "TrainingSet":
        return replace(self, rows=self.rows.pick(rows), outcomes=self.outcomes[rows])

    def without_unlabelled(self) -> "TrainingSet":
        others = tuple(other.without_unlabelled() for other in self.others)
        return replace(self, unlabelled=self.unlabelled.pick(slice(0)), others=others)

    def between(self, first: int, last: int) -> "TrainingSet":
        own = self.pick(slice(*np.searchsorted(self.rows.origins, [first, last + 1])))
        return replace(own, others=tuple(other.between(first, last) for other in self.others))

    def before(self, origin: int) -> "TrainingSet":
        """As it might have stood then, had no label been late."""
        return self.between(-(2**40), origin - 1).without_unlabelled()

    def during(self, origins: np.ndarray) -> "TrainingSet":
        return self.between(origins[0], origins[-1])

    def newest(self, origins: int | None) -> "TrainingSet":
        """Only so many of its newest origins, or with None all."""
        if origins is None or not len(self):
            return self
        own = self.during(np.unique(self.rows.origins)[-origins:])
        return replace(own, others=tuple(other.newest(origins) for other in self.others))
