"""Feature rows keyed by origin and entity. One entity is a panel of one."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.packed_keys import paired

# It holds whole numbers up to 2,048 exactly, which is more than any `max_age`.
AGES = "float16"


def texts(distinct: np.ndarray, places: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """A long column of a few texts, without a Python object for each row."""
    return pd.array(distinct, "str").take(places)


@dataclass(frozen=True)
class Panel:
    """Ordered by origin, then entity. Ages are in steps, and NaN where the value is."""

    names: list[str]
    origins: np.ndarray
    # Each row's place in `Facts.entities`.
    entities: np.ndarray
    values: np.ndarray
    ages: np.ndarray

    def __len__(self) -> int:
        return len(self.origins)

    @classmethod
    def of_cells(
        cls, names: list[str], origins: np.ndarray, values: np.ndarray, ages: np.ndarray, is_kept: np.ndarray
    ) -> "Panel":
        """From arrays by origin, entity and column."""
        places, entities = np.nonzero(is_kept)
        return cls(names, origins[places], entities.astype("int32"), values[is_kept], ages[is_kept])

    @classmethod
    def joined(cls, names: list[str], parts: Iterable["Panel"], most_rows: int) -> "Panel":
        """Each part is let go as soon as it is copied. Rows that stay unused take up no memory."""
        cells = (most_rows, len(names))
        count = 0
        keys = np.empty(most_rows, "int64"), np.empty(most_rows, "int32")
        whole = cls(names, *keys, np.empty(cells), np.empty(cells, AGES))
        for part in parts:
            rows = slice(count, count + len(part))
            count = count + len(part)
            whole.origins[rows] = part.origins
            whole.entities[rows] = part.entities
            whole.values[rows] = part.values
            whole.ages[rows] = part.ages
        return whole.pick(slice(count))

    @classmethod
    def from_tables(cls, values: pd.DataFrame, ages: pd.DataFrame, cadence: Cadence, entities: np.ndarray) -> "Panel":
        keys = ["origin", "entity"] if entities[0] else ["origin"]
        names = list(values.columns[len(keys) :])
        (places, origins) = pd.factorize(values["origin"])
        codes = pd.Index(entities, dtype="str").get_indexer(values["entity"]) if entities[0] else 0 * places
        cells = np.ascontiguousarray(values[names], float), np.ascontiguousarray(ages[names], AGES)
        return cls(names, cadence.steps_named(origins)[places], codes.astype("int32"), *cells)

    def keys(self, cadence: Cadence, entities: np.ndarray) -> pd.DataFrame:
        places, origins = pd.factorize(self.origins)
        return pd.DataFrame({"origin": texts(cadence.names(origins), places), "entity": texts(entities, self.entities)})

    def table(self, cells: np.ndarray, cadence: Cadence, entities: np.ndarray) -> pd.DataFrame:
        """`cells` has the shape of the values. A lone entity gets no column."""
        keys = self.keys(cadence, entities)
        return (keys if entities[0] else keys[["origin"]]).join(pd.DataFrame(cells, columns=self.names, copy=False))

    def pick(self, rows: slice | np.ndarray) -> "Panel":
        return Panel(self.names, self.origins[rows], self.entities[rows], self.values[rows], self.ages[rows])

    def during(self, first: int, last: int) -> "Panel":
        return self.pick(slice(*np.searchsorted(self.origins, [first, last + 1])))

    def at(self, origin: int) -> "Panel":
        return self.during(origin, origin)

    def stretches(self, origins: np.ndarray, length: int) -> list["Panel"]:
        """The rows of these origins, cut into stretches that share a fit, which is made at the first row's origin."""
        found = (self.during(origins[at], origins[at : at + length][-1]) for at in range(0, len(origins), length))
        return list(filter(len, found))

    @property
    def rows(self) -> FeatureRows:
        return FeatureRows(self.names, self.origins, self.entities, self.values)

    @property
    def _cells(self) -> np.ndarray:
        return paired(self.origins, self.entities)

    def for_keys_of(self, other: "Panel") -> "Panel":
        """Our rows at the other panel's keys, with NaN where we have none."""
        if np.array_equal(self._cells, other._cells):
            return self
        places = pd.Index(self._cells).get_indexer(other._cells)
        absent = np.full(len(self.names), np.nan, AGES)
        values, ages = (np.vstack([cells, absent])[places] for cells in (self.values, self.ages))
        return Panel(self.names, other.origins, other.entities, values, ages)

    def filled_from(self, other: "Panel") -> "Panel":
        """Our rows, and the other's where we have none."""
        both = Panel.joined(self.names, [self, other], len(self) + len(other))
        return both.pick(np.unique(both._cells, return_index=True)[1])
