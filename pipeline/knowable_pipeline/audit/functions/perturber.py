"""`Perturber`, the interface that gives the trials copies of the input tables with rows deleted or values changed."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.moments import BEFORE_ALL

Tables: TypeAlias = dict[str, pd.DataFrame]
# For some groups, by name, a flag for each of their rows.
RowFlags: TypeAlias = dict[str, np.ndarray]
# The name of a table that is given alone.
ONLY_TABLE = "the table"


@dataclass(frozen=True)
class RowGroup:
    """Input rows that a leak can be traced to: a whole table, or one series in a table of facts."""

    table: str
    positions: np.ndarray
    # The moment at which each became known.
    known: np.ndarray


class Perturber(ABC):
    """A maker of changed copies of a function's tables.

    Rows are deleted in the same way from any table. Which values can be invented depends on what is known of its form.
    A method that yields several copies of one future means them as alternatives: the first that the function accepts
    is used.
    """

    # Whether later values are altered at every cutoff, or only where deleting rows proved nothing.
    always_alters: ClassVar[bool]
    # What `hypothetical` supposes, in the words of a note.
    hypothesis: ClassVar[str]

    def __init__(self, tables: Tables, groups: dict[str, RowGroup]) -> None:
        self.tables = tables
        self.groups = groups

    @property
    def names(self) -> list[str]:
        """The names of the groups."""
        return list(self.groups)

    @property
    def last_known(self) -> int:
        """The moment at which the last row became known."""
        return max(int(group.known.max(initial=BEFORE_ALL)) for group in self.groups.values())

    def known_after(self, moment: int, names: Collection[str]) -> RowFlags:
        """Flag the rows of these groups that became known after a moment."""
        return {name: self.groups[name].known > moment for name in names}

    def without(self, rows: RowFlags) -> Tables:
        """Return the tables without the flagged rows. An index that only counts rows counts them afresh."""
        tables = dict(self.tables)
        for name, is_deleted in self._flags_by_table(rows).items():
            table = tables[name]
            only_counts = isinstance(table.index, pd.RangeIndex) and table.index.name is None
            tables[name] = table[~is_deleted].reset_index(drop=True) if only_counts else table[~is_deleted]
        return tables

    def row(self, name: str, position: int) -> pd.Series:
        """Return one row of a group, with any named levels of its table's index."""
        group = self.groups[name]
        row = self.tables[group.table].iloc[group.positions[[position]]]
        if any(row.index.names):
            row = row.reset_index(allow_duplicates=True)
        return row.astype(object).iloc[0]

    def deleted(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        """Yield the tables without what these groups made known after a moment."""
        yield self.without(self.known_after(moment, names))

    @abstractmethod
    def thinned(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        """Yield the tables without some of the later rows, for a function that cannot do without them all."""

    @abstractmethod
    def altered(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        """Yield the tables with other values in what these groups made known after a moment."""

    @abstractmethod
    def hypothetical(self, moment: int) -> Tables:
        """Return a future that the data gives no reason to expect. What it changes earns a note, and is no leak."""

    @abstractmethod
    def controls(self, moment: int) -> Iterator[Tables]:
        """Yield tables with other pasts, each to be tried. A column that none of them changes does not read them."""

    @abstractmethod
    def rows_due_by(self, moment: int) -> int:
        """Return the last origin whose rows the function must still make when the data after a moment is deleted."""

    @abstractmethod
    def unaltered_columns(self) -> list[str]:
        """Name the columns that never get other values."""

    @abstractmethod
    def blind_spots(self, first_cutoff: int) -> Iterator[str]:
        """Yield a note on each part of the tables about which the trials prove nothing."""

    def _flags_by_table(self, rows: RowFlags) -> dict[str, np.ndarray]:
        """Turn flags on the rows of groups into flags on the rows of their tables."""
        flags: dict[str, np.ndarray] = {}
        for name, is_flagged in rows.items():
            group = self.groups[name]
            if group.table not in flags:
                flags[group.table] = np.zeros(len(self.tables[group.table]), bool)
            flags[group.table][group.positions] = is_flagged
        return flags
