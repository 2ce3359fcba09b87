"""The origin and the entity of each row of a table. One series is a panel of one entity.

Two views let the methods for one series serve a panel. An entity's own past is seen by stacking the entities one
after another, with a break between them. What they share is seen in the mean of each origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

MIN_SAMPLED_ENTITIES = 10
# Entities' `positions` lie so far apart that nothing carries from one entity to the next.
ENTITY_SPACING = 10**9
# Added to a divisor that may be zero.
EPSILON = 1e-12


@dataclass(frozen=True, eq=False)
class RowIndex:
    """Locates the rows of a table in time and among entities.

    Origins never fall. They and the entities are numbered from 0, with none skipped.
    """

    origins: np.ndarray
    entities: np.ndarray
    # Whether the origins are times. If not, the rows are taken to be independent.
    ordered: bool

    @classmethod
    def single_series(cls, row_count: int, ordered: bool) -> "RowIndex":
        """Return the index of one entity that has a row at each origin."""
        return cls(np.arange(row_count), np.zeros(row_count, dtype=int), ordered)

    @cached_property
    def origin_starts(self) -> np.ndarray:
        """Each origin's first row."""
        return np.flatnonzero(np.diff(self.origins, prepend=-1))

    @property
    def origin_count(self) -> int:
        """The number of distinct origins."""
        return len(self.origin_starts)

    @property
    def last_quarter_start(self) -> int:
        """The first row of the last quarter of the origins."""
        return int(self.origin_starts[self.origin_count * 3 // 4])

    @cached_property
    def is_panel(self) -> bool:
        """Whether there is more than one entity."""
        return bool(self.entities.any())

    @cached_property
    def positions(self) -> np.ndarray:
        """One number for each row that sorts by entity and then origin, and rises by 1 from an origin to the next."""
        return self.entities * ENTITY_SPACING + self.origins

    @cached_property
    def rows_by_entity(self) -> np.ndarray:
        """The rows, sorted by entity and then origin."""
        return self.positions.argsort()

    def take(self, rows: np.ndarray) -> "RowIndex":
        """Return the index of some rows, with their origins and entities numbered afresh."""
        _, origins = np.unique(self.origins[rows], return_inverse=True)
        _, entities = np.unique(self.entities[rows], return_inverse=True)
        return RowIndex(origins, entities, self.ordered)

    def rows_at(self, origins: np.ndarray) -> np.ndarray:
        """Return all the rows of these origins."""
        return np.flatnonzero(np.isin(self.origins, origins))

    def sample_rows(self, limit: int, rng: np.random.Generator) -> np.ndarray:
        """Choose about `limit` rows: whole entities, and if a few of those are still too many, whole origins."""
        rows = sample_entities(self.entities, limit, rng) if self.is_panel else np.arange(len(self.origins))
        if len(rows) <= limit:
            return rows
        origins = np.unique(self.origins[rows])
        chosen = sample_evenly(origins, len(origins) * limit // len(rows), rng)
        return rows[np.isin(self.origins[rows], chosen)]

    def describe_sample(self, rows: np.ndarray) -> list[str]:
        """Return the finding that says these rows are a sample, or nothing if they are all the rows."""
        if len(rows) == len(self.origins):
            return []
        how = "spread evenly through them"
        if self.is_panel:
            how = f"from {len(np.unique(self.entities[rows])):,} entities"
        return [f"This used a sample of {len(rows):,} of the {len(self.origins):,} rows, {how}."]

    def stack_entities(self, values: np.ndarray, boundaries: Sequence[int] = ()) -> np.ndarray:
        """Lay one entity's values after another's, with a NaN between any two that are not neighbours in time.

        A NaN also goes before the origin of each row in `boundaries`.
        """
        rows = self.rows_by_entity
        boundary_origins = [self.origins[row] for row in boundaries if row < len(rows)]
        is_break = (np.diff(self.positions[rows]) > 1) | np.isin(self.origins[rows[1:]], boundary_origins)
        return np.insert(values[rows].astype(float), np.flatnonzero(is_break) + 1, np.nan, axis=0)

    def autocorrelation(self, values: np.ndarray) -> float:
        """Return the correlation of each known value with its entity's one before."""
        known = ~np.isnan(values)
        index = self if known.all() else self.take(np.flatnonzero(known))
        return lag_one_correlation(index.stack_entities(values[known]))

    def last_known_rows(self, known: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return, for each position, its entity's last known row by then, or -1."""
        known_rows = self.rows_by_entity[known[self.rows_by_entity]]
        found = known_rows[self.positions[known_rows].searchsorted(positions, "right") - 1]
        age = positions - self.positions[found]
        return np.where((age >= 0) & (age < self.origin_count), found, -1)

    def origin_means(self, values: np.ndarray) -> np.ndarray:
        """Average each origin's known values, along the first axis."""
        if not self.is_panel:
            return values
        means = pd.DataFrame(values).groupby(self.origins).mean().to_numpy()
        return means.reshape(self.origin_count, *values.shape[1:])


def lag_one_correlation(values: np.ndarray) -> float:
    """Return the correlation of each value with the one before. Pairs that touch a NaN are skipped."""
    is_complete = ~np.isnan(values[:-1] + values[1:])
    if is_complete.sum() < 2:
        return 0.0
    earlier = values[:-1][is_complete]
    later = values[1:][is_complete]
    earlier = earlier - earlier.mean()
    later = later - later.mean()
    return float(earlier @ later / (np.sqrt((earlier @ earlier) * (later @ later)) + EPSILON))


def find_runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """Return the first and last position of each unbroken run of True."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], np.asarray(flags, int), [0]])))
    return [(int(first), int(stop) - 1) for first, stop in edges.reshape(-1, 2)]


def sample_entities(entities: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Choose all the rows of as many random entities as have about `limit` rows between them."""
    if len(entities) <= limit:
        return np.arange(len(entities))
    sizes = np.bincount(entities)
    shuffled = rng.permutation(len(sizes))
    count = max(int(sizes[shuffled].cumsum().searchsorted(limit, "right")), MIN_SAMPLED_ENTITIES)
    is_kept = np.zeros(len(sizes), dtype=bool)
    is_kept[shuffled[:count]] = True
    return np.flatnonzero(is_kept[entities])


def sample_evenly(rows: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Choose one random row from each of `limit` equal stretches. A fixed step could lock on to a cycle."""
    if len(rows) <= limit:
        return rows
    edges = np.linspace(0, len(rows), limit + 1).astype(int)
    return rows[rng.integers(edges[:-1], edges[1:])]
