"""Feature rows keyed by origin and entity. One entity is a panel of one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step
from knowable_vintages.packed_keys import pack_keys

# It holds whole numbers up to 2,048 exactly, which is more than any `max_age`.
AGE_DTYPE = "float16"
# As a table with names for keys, a panel takes several times the memory, so a large one is stored in pieces.
ROWS_AT_ONCE = 2**20


def text_column(distinct: np.ndarray, places: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """Return `distinct[places]` as a column of text, without making a Python object for each row."""
    return pd.Series(distinct, dtype="str").array.take(places)


@dataclass(frozen=True)
class Panel:
    """Rows of values and their ages, ordered by origin and then entity."""

    # The columns of `values` and `ages`.
    names: list[str]
    origins: np.ndarray
    # Each row's place in `Facts.entities`.
    entities: np.ndarray
    # A large panel is held column by column, so that one horizon's columns are quick to pick, and all to store.
    values: np.ndarray
    # In steps, and NaN where the value is.
    ages: np.ndarray

    def __len__(self) -> int:
        return len(self.origins)

    @classmethod
    def from_cells(
        cls, names: list[str], origins: np.ndarray, values: np.ndarray, ages: np.ndarray, is_kept: np.ndarray
    ) -> "Panel":
        """Make a panel from arrays by origin, entity and column, with a row for each origin and entity that is kept."""
        places, entities = np.nonzero(is_kept)
        rows = np.flatnonzero(is_kept)
        values, ages = (
            np.moveaxis(cells, -1, 0).reshape(len(names), is_kept.size).take(rows, axis=1).T for cells in (values, ages)
        )
        return cls(names, origins[places], entities.astype("int32"), values, ages)

    @classmethod
    def concat(cls, names: list[str], parts: Iterable["Panel"], max_rows: int) -> "Panel":
        """Concatenate panels. Each is freed as soon as it is copied, and rows that stay unused take up no memory."""
        whole = cls(
            names,
            origins=np.empty(max_rows, "int64"),
            entities=np.empty(max_rows, "int32"),
            values=np.empty((max_rows, len(names)), order="F"),
            ages=np.empty((max_rows, len(names)), AGE_DTYPE, order="F"),
        )
        count = 0
        for part in parts:
            rows = slice(count, count + len(part))
            whole.origins[rows] = part.origins
            whole.entities[rows] = part.entities
            whole.values[rows] = part.values
            whole.ages[rows] = part.ages
            count += len(part)
        return whole.pick(slice(count))

    @classmethod
    def from_tables(cls, values: pd.DataFrame, ages: pd.DataFrame, cadence: Cadence, entities: np.ndarray) -> "Panel":
        """Read back the tables of values and of ages that `table` made."""
        if entities[0]:
            names = list(values.columns[2:])
            entity_places = pd.Index(entities, dtype="str").get_indexer(pd.Index(values["entity"]))
        else:
            names = list(values.columns[1:])
            entity_places = np.zeros(len(values), int)
        return cls(
            names,
            origins=cadence.steps_named(values["origin"]),
            entities=entity_places.astype("int32"),
            values=values[names].to_numpy(float),
            ages=ages[names].to_numpy(AGE_DTYPE),
        )

    def to_cells(self, origins: np.ndarray, entity_count: int) -> np.ndarray:
        """Return the values as an array by origin, entity and column, with NaN where there is no row."""
        cells = np.full((len(origins), entity_count, len(self.names)), np.nan)
        cells[np.searchsorted(origins, self.origins), self.entities] = self.values
        return cells

    def keys(self, cadence: Cadence, entities: np.ndarray) -> pd.DataFrame:
        """Return each row's `origin` and `entity` by name."""
        places, origins = pd.factorize(self.origins)
        return pd.DataFrame(
            {"origin": text_column(cadence.names(origins), places), "entity": text_column(entities, self.entities)}
        )

    def table(self, cells: np.ndarray, cadence: Cadence, entities: np.ndarray) -> pd.DataFrame:
        """Return the keys beside `cells`, such as the values or the ages. A lone entity gets no column."""
        keys = self.keys(cadence, entities)
        if not entities[0]:
            keys = keys[["origin"]]
        return keys.join(pd.DataFrame(cells, columns=self.names, copy=False))

    def pick(self, rows: slice | np.ndarray) -> "Panel":
        """Return these rows."""
        return Panel(self.names, self.origins[rows], self.entities[rows], self.values[rows], self.ages[rows])

    def select(self, columns: Mapping[str, str]) -> "Panel":
        """Return some columns under new names, given as `{new: old}`."""
        if list(columns) == self.names:
            return self
        place_of = {name: place for place, name in enumerate(self.names)}
        places = [place_of[name] for name in columns.values()]
        return replace(self, names=list(columns), values=self.values[:, places], ages=self.ages[:, places])

    def for_entities(self, entities: np.ndarray) -> "Panel":
        """Return the rows of some entities, given in rising order, numbered afresh as by `Facts.for_entities`."""
        rows = self.pick(np.isin(self.entities, entities))
        return replace(rows, entities=np.searchsorted(entities, rows.entities))

    def during(self, first: Step, last: Step) -> "Panel":
        """Return the rows of the origins from `first` to `last`, both included."""
        return self.pick(slice(*np.searchsorted(self.origins, [first, last + 1])))

    def at(self, origin: Step) -> "Panel":
        """Return the rows of one origin."""
        return self.during(origin, origin)

    def at_origins(self, origins: np.ndarray) -> "Panel":
        """Return the rows of some origins, which are given in order."""
        if not len(origins):
            return self.pick(slice(0))
        rows = self.during(origins[0], origins[-1])
        is_wanted = np.isin(rows.origins, origins)
        return rows if is_wanted.all() else rows.pick(is_wanted)

    def split_by_refit(self, origins: np.ndarray, length: int) -> list["Panel"]:
        """Split the rows of these origins into runs of `length` origins, and leave out the runs that have no rows.

        The rows of a run share one fit, which is made at its first row's origin.
        """
        runs = (origins[first : first + length] for first in range(0, len(origins), length))
        panels = (self.during(run[0], run[-1]) for run in runs)
        return [panel for panel in panels if len(panel)]

    @property
    def rows(self) -> FeatureRows:
        """The rows without their ages, as models take them."""
        return FeatureRows(self.names, self.origins, self.entities, self.values)

    def reindex_like(self, other: "Panel") -> "Panel":
        """Return this panel's rows at the other's origins and entities, with NaN where it has none."""
        if np.array_equal(self._packed_keys, other._packed_keys):
            return self
        # A key that is absent gets the place -1, which picks the added row.
        places = pd.Index(self._packed_keys).get_indexer(pd.Index(other._packed_keys))
        absent = np.full(len(self.names), np.nan, AGE_DTYPE)
        values = np.vstack([self.values, absent])[places]
        ages = np.vstack([self.ages, absent])[places]
        return Panel(self.names, other.origins, other.entities, values, ages)

    def filled_from(self, other: "Panel") -> "Panel":
        """Return this panel's rows, and the other's for the origins and entities that it lacks."""
        both = Panel.concat(self.names, [self, other], len(self) + len(other))
        _, first_of_each = np.unique(both._packed_keys, return_index=True)
        return both.pick(first_of_each)

    @property
    def _packed_keys(self) -> np.ndarray:
        return pack_keys(self.origins, self.entities)
