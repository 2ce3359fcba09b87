"""Statistics of forecast errors by entity: their means, their persistence and their effective number."""

import numpy as np
from numpy.typing import ArrayLike

MOST_PERSISTENCE = 0.98
# A series of n values understates its own persistence by about this many nths of it.
PERSISTENCE_BIAS = 4


def ratio_or_one(numerators: ArrayLike, denominators: ArrayLike) -> np.ndarray:
    """Divide, giving 1 where the denominator is not positive."""
    numerators, denominators = np.broadcast_arrays(numerators, denominators)
    return np.divide(numerators, denominators, out=np.ones(denominators.shape), where=denominators > 0)


class EntityGroups:
    """A quick group-by on entity, for values that are ordered by origin.

    `places` has each value's position in `entities`.
    """

    def __init__(self, entities: np.ndarray) -> None:
        self.entities, self.places, self.counts = np.unique(entities, return_inverse=True, return_counts=True)
        order = np.argsort(self.places, kind="stable")
        is_pair = np.diff(self.places[order]) == 0
        self._earlier = order[:-1][is_pair]
        self._later = order[1:][is_pair]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return each entity's mean."""
        return np.bincount(self.places, values) / self.counts

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Subtract its entity's mean from each value."""
        return values - self.mean(values)[self.places]

    def commonest_share(self, values: np.ndarray) -> np.ndarray:
        """Return the share of each entity's values that its commonest one takes."""
        distinct, codes = np.unique(values, return_inverse=True)
        pairs, repeats = np.unique(self.places * len(distinct) + codes, return_counts=True)
        most = np.zeros(len(self.entities))
        np.maximum.at(most, pairs // len(distinct), repeats)
        return most / self.counts

    def effective_counts(self, errors: np.ndarray, power: int) -> np.ndarray:
        """Return how many of each entity's errors count as independent, for their mean (1) or their size (2)."""
        persistence = self._persistence(errors) ** power
        return np.maximum(self.counts * (1 - persistence) / (1 + persistence), 1)

    def _persistence(self, errors: np.ndarray) -> np.ndarray:
        """Return the correlation of each error with the next, shrunk towards that of all the entities."""
        products = np.bincount(self.places[self._later], errors[self._earlier] * errors[self._later], len(self.counts))
        squares = self.mean(errors**2) * np.maximum(self.counts - 1, 1)
        own = np.divide(products, squares, out=np.zeros(len(squares)), where=squares > 0)
        own *= 1 + PERSISTENCE_BIAS / self.counts
        pooled = np.average(own, weights=self.counts)
        true_variance = max(np.mean((own - pooled) ** 2 - 1 / self.counts), 0)
        return np.clip(pooled + (own - pooled) * true_variance / (true_variance + 1 / self.counts), 0, MOST_PERSISTENCE)
