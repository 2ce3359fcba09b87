"""Perturb a user's own tables, of any form, in which a column says when each row became known."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from datetime import tzinfo
from typing import TypeAlias

import numpy as np
import pandas as pd
from typing_extensions import override

from knowable_pipeline.audit.functions.moments import (
    BEFORE_ALL,
    end_times,
    holds_times,
    read_times,
    start_times,
    to_moments,
)
from knowable_pipeline.audit.functions.perturber import Perturber, RowFlags, RowGroup, Tables
from knowable_pipeline.audit.redraw import redraw
from knowable_vintages.errors import InputError, suggest

# The column that says when each row became known: one name for all tables, or one for each.
KnownColumns: TypeAlias = str | Mapping[str, str | None]


def column_names(table: pd.DataFrame) -> list[Hashable]:
    """Return the names of a table's columns and of its index's levels."""
    return [*table.columns, *table.index.names]


def read_known_times(tables: Tables, known: KnownColumns) -> dict[str, pd.DatetimeIndex]:
    """Return when each row became known, for each table that is not static. Each index is named after its column."""
    if isinstance(known, str):
        with_column = [name for name, table in tables.items() if known in column_names(table)]
        known = dict.fromkeys(with_column or tables, known)
    times = {}
    for name, column in known.items():
        if name not in tables:
            raise InputError(f"`known` names no table {name!r}. {suggest(name, tables)}")
        if column is None:
            continue
        table = tables[name]
        if column not in column_names(table):
            raise InputError(f"`known` names no column {column!r} of {name}. {suggest(column, map(str, table))}")
        try:
            values = table[column] if column in table else table.index.get_level_values(column)
            times[name] = end_times(read_times(values)).rename(column)
        except ValueError as error:
            raise InputError(
                f"Column {column!r} of {name} must say when each row became known, but {str(error).splitlines()[0]}. "
                "Convert it with pd.to_datetime, and fill in or drop the rows without a time."
            ) from None
    if not any(map(len, times.values())):
        raise InputError(
            "`known` must name a column of some table that has rows, as in known={'orders': 'created_at'}."
        )
    return times


def common_zone(origins: pd.DatetimeIndex, known: Collection[pd.DatetimeIndex]) -> tzinfo | None:
    """Return the zone that holds for times without one, and for the origins' days and months."""
    if origins.tz is not None:
        return origins.tz
    zones = {str(times.tz): times.tz for times in known if times.tz}
    if len(zones) > 1:
        raise InputError(f"The tables are in the zones {sorted(zones)}, so give the origins a zone with tz_localize.")
    return next(iter(zones.values()), None)


class TimedTablesPerturber(Perturber):
    """The perturber of tables of any form. Each table that is not static is a group of rows.

    Their columns may depend on each other in ways that honest code relies on, and that invented values break.
    So values are invented only where taking real rows away proves nothing.
    """

    always_alters = False
    hypothesis = "later rows held other values"

    def __init__(
        self, tables: Tables, known: dict[str, pd.DatetimeIndex], zone: tzinfo | None, output_keys: Collection[str]
    ) -> None:
        groups = {name: RowGroup(name, np.arange(len(times)), to_moments(times, zone)) for name, times in known.items()}
        super().__init__(tables, groups)
        self._zone = zone
        self._time_columns: dict[str, list[Hashable]] = {}
        # The columns of each table that can take other values.
        self.value_columns: dict[str, list[Hashable]] = {}
        for name, times in known.items():
            table = tables[name]
            join_keys = [column for other in tables.keys() - {name} for column in tables[other]]
            time_columns = [column for column in table if holds_times(table[column])]
            self._time_columns[name] = time_columns
            self.value_columns[name] = _find_value_columns(table, [*output_keys, *join_keys], time_columns, times.name)

    @override
    def thinned(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        # The next rows go, and half of the rest. The last stay, so that the data ends where it did.
        rows = {}
        for name in names:
            known = self.groups[name].known
            later_moments = np.unique(known[known > moment])[:-1]
            is_deleted = np.random.default_rng(abs(moment)).random(len(later_moments)) < 0.5
            is_deleted[:1] = True
            rows[name] = np.isin(known, later_moments[is_deleted])
        yield self.without(rows)

    @override
    def altered(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        yield self.redrawn(self.known_after(moment, names), self.value_columns)

    @override
    def hypothetical(self, moment: int) -> Tables:
        return next(self.altered(moment, self.names))

    @override
    def controls(self, moment: int) -> Iterator[Tables]:
        earlier = {name: group.known <= moment for name, group in self.groups.items()}
        older = {name: group.known <= np.median(group.known) for name, group in self.groups.items() if len(group.known)}
        yield self.redrawn(earlier, self.value_columns)
        yield self.without({name: ~is_older for name, is_older in older.items()})
        yield self.without(older)
        yield self.redrawn(earlier, self._time_columns)

    @override
    def rows_due_by(self, moment: int) -> int:
        # Nothing says how the function finds its origins, so none is due.
        return BEFORE_ALL

    @override
    def unaltered_columns(self) -> list[str]:
        return [
            f"{column!r} of {name}"
            for name, altered in self.value_columns.items()
            for column in self.tables[name]
            if column not in altered
        ]

    @override
    def blind_spots(self, first_cutoff: int) -> Iterator[str]:
        for name, table in self.tables.items():
            unproved = f"so nothing is proved about its columns {list(table)}."
            if name not in self.groups:
                yield f"Table {name!r} is static, {unproved}"
            elif not (self.groups[name].known > first_cutoff).any():
                yield f"Table {name!r} has no row known after a cutoff, {unproved}"
        for name, columns in self._time_columns.items():
            for column in columns:
                if self._has_later_times(name, column):
                    yield (
                        f"Column {column!r} of {name} has times later than their rows became known. If it was "
                        "filled in afterwards, nothing is proved about it: give it a table of its own."
                    )

    def redrawn(self, rows: RowFlags, columns: Mapping[str, list[Hashable]]) -> Tables:
        """Return the tables with other values in the flagged rows of these columns.

        Each value is swapped for another that its column holds, which suits any type.
        """
        tables = dict(self.tables)
        random = np.random.default_rng(0)
        for name, is_changed in rows.items():
            table = tables[name].copy()
            for column in columns[name]:
                codes = _value_codes(table[column])
                domain, first_rows = np.unique(codes, return_index=True)
                if len(domain) > 1:
                    donors = first_rows[redraw(codes, domain, random)]
                    swapped = table[column].iloc[np.where(is_changed, donors, np.arange(len(table)))]
                    table[column] = swapped.set_axis(table.index)
            tables[name] = table
        return tables

    def _has_later_times(self, name: str, column: Hashable) -> bool:
        values = self.tables[name][column]
        is_set = values.notna().to_numpy()
        try:
            moments = to_moments(start_times(read_times(values[is_set])), self._zone)
        except ValueError:  # only its first value looked like a time
            return False
        return bool((moments > self.groups[name].known[is_set]).any())


def _value_codes(column: pd.Series) -> np.ndarray:
    """Return a number from 0 for each distinct value, even where the values are lists."""
    hashable = column.map(str) if column.dtype == object else column
    return pd.factorize(hashable, use_na_sentinel=False)[0]


def _find_value_columns(
    table: pd.DataFrame, keys: Collection[Hashable], time_columns: list[Hashable], known_column: Hashable
) -> list[Hashable]:
    """Return the columns that vary, and do not say which thing or which time a row is about."""
    codes = pd.DataFrame({column: _value_codes(table[column]) for column in table})
    varying = [column for column in table if column not in time_columns and codes[column].any()]
    discrete = [column for column in varying if table[column].dtype.kind not in "fb"]
    key_columns = [column for column in discrete if column in keys]
    other_discrete = [column for column in discrete if column not in keys]
    # A row is identified by the fewest leading columns that tell the rows apart, if possible without the time at which
    # they became known.
    other_times = [column for column in time_columns if column != known_column]
    for times in (other_times, time_columns):
        for count in range(len(other_discrete) + 1):
            identity = [*times, *key_columns, *other_discrete[:count]]
            if identity and not codes.duplicated(identity).any():
                return [column for column in varying if column not in identity]
    return [column for column in varying if column not in key_columns]
