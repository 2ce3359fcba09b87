"""Where each row lies in time and among entities. One series is a panel of one entity.

Two views let the methods for one series serve a panel. An entity's own past is seen by laying the entities end to
end, with a break between them. What they share is seen in the mean of each origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics.persistence import neighbour_correlation

FEWEST_ENTITIES = 10
# So far apart on the line of `places` that nothing carries from one entity to the next.
ENTITIES_APART = 10**9


@dataclass(frozen=True, eq=False)
class Layout:
    """Each row's origin, which never falls, and its entity. Both are numbered from 0, with none skipped."""

    origins: np.ndarray
    entities: np.ndarray
    ordered: bool

    @classmethod
    def series(cls, rows: int, ordered: bool) -> "Layout":
        return cls(np.arange(rows), np.zeros(rows, dtype=int), ordered)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each origin's first row."""
        return np.flatnonzero(np.diff(self.origins, prepend=-1))

    @property
    def length(self) -> int:
        return len(self.starts)

    @cached_property
    def is_panel(self) -> bool:
        return bool(self.entities.any())

    @cached_property
    def places(self) -> np.ndarray:
        """Each row's place on one line, along which the entities follow each other."""
        return self.entities * ENTITIES_APART + self.origins

    @cached_property
    def by_entity(self) -> np.ndarray:
        """The rows in the order of their places."""
        return self.places.argsort()

    def take(self, rows: np.ndarray) -> "Layout":
        origins, entities = (np.unique(keys[rows], return_inverse=True)[1] for keys in (self.origins, self.entities))
        return Layout(origins, entities, self.ordered)

    def rows_at(self, origins: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.origins, origins))

    def last_quarter(self) -> int:
        """The first row of the last quarter of the origins."""
        return int(self.starts[self.length * 3 // 4])

    def sample(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """About `most` rows: whole entities, and if a few of those are still too many, whole origins."""
        rows = np.arange(len(self.origins))
        if self.is_panel:
            rows = of_some_entities(self.entities, most, rng)
        if len(rows) <= most:
            return rows
        present = np.unique(self.origins[rows])
        origins = spread(present, len(present) * most // len(rows), rng)
        return rows[np.isin(self.origins[rows], origins)]

    def end_to_end(self, values: np.ndarray, seams: Sequence[int] = ()) -> np.ndarray:
        """One entity's values after another's. NaN parts those that are not neighbours, or lie across a seam."""
        rows = self.by_entity
        firsts = [self.origins[seam] for seam in seams if seam < len(rows)]
        breaks = (np.diff(self.places[rows]) > 1) | np.isin(self.origins[rows[1:]], firsts)
        return np.insert(values[rows].astype(float), np.flatnonzero(breaks) + 1, np.nan, axis=0)

    def memory(self, values: np.ndarray) -> float:
        """The correlation of each known value with its entity's one before."""
        known = ~np.isnan(values)
        layout = self if known.all() else self.take(np.flatnonzero(known))
        return neighbour_correlation(layout.end_to_end(values[known]))

    def latest(self, known: np.ndarray, places: np.ndarray) -> np.ndarray:
        """For each place, its entity's last known row by then, or -1."""
        rows = self.by_entity[known[self.by_entity]]
        found = rows[self.places[rows].searchsorted(places, "right") - 1]
        age = places - self.places[found]
        return np.where((age >= 0) & (age < self.length), found, -1)

    def origin_means(self, values: np.ndarray) -> np.ndarray:
        """The mean of each origin's known values, along the first axis."""
        if not self.is_panel:
            return values
        means = pd.DataFrame(values).groupby(self.origins).mean().to_numpy()
        return means.reshape(self.length, *values.shape[1:])


def of_some_entities(entities: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """All the rows of as many random entities as have about `most` rows between them."""
    if len(entities) <= most:
        return np.arange(len(entities))
    sizes = np.bincount(entities)
    drawn = rng.permutation(len(sizes))
    count = max(int(sizes[drawn].cumsum().searchsorted(most, "right")), FEWEST_ENTITIES)
    kept = np.zeros(len(sizes), dtype=bool)
    kept[drawn[:count]] = True
    return np.flatnonzero(kept[entities])


def spread(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """One random row from each of `most` equal stretches, since a fixed step could lock on to a cycle."""
    if len(rows) <= most:
        return rows
    edges = np.linspace(0, len(rows), most + 1).astype(int)
    return rows[rng.integers(edges[:-1], edges[1:])]
