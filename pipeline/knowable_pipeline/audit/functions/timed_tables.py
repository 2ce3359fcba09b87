"""Other futures for a user's own tables, in which each row became known at some time."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import tzinfo

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.moments import NEVER, ends, holds_times, moments, read_times, starts
from knowable_pipeline.audit.overlay import other_values
from knowable_vintages.errors import InputError, suggest

Tables = dict[str, pd.DataFrame]
Known = str | Mapping[str, str | None]
# The name of a table that is given alone.
ALONE = "the table"


def known_times(tables: Tables, known: Known) -> dict[str, pd.DatetimeIndex]:
    """For each table that is not static, when each row became known. Each index is named after its column."""
    if isinstance(known, str):
        having = [name for name, table in tables.items() if known in (*table.columns, *table.index.names)]
        known = dict.fromkeys(having or tables, known)
    times = {}
    for name, column in known.items():
        if name not in tables:
            raise InputError(f"`known` names no table {name!r}. {suggest(name, tables)}")
        if column is None:
            continue
        table = tables[name]
        if column not in (*table.columns, *table.index.names):
            raise InputError(f"`known` names no column {column!r} of {name}. {suggest(column, map(str, table))}")
        try:
            values = table[column] if column in table else table.index.get_level_values(column)
            times[name] = ends(read_times(values)).rename(column)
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
    """The zone of the times that have none, and of the origins' days and months."""
    zones = {str(times.tz): times.tz for times in known if times.tz}
    if origins.tz is None and len(zones) > 1:
        raise InputError(f"The tables are in the zones {sorted(zones)}, so give the origins a zone with tz_localize.")
    return origins.tz or next(iter(zones.values()), None)


class TimedTables:
    """Their columns may depend on each other in ways that honest code relies on, and that invented values break.

    So values are invented only where taking real rows away proves nothing.
    """

    always_altered = False
    supposition = "later rows held other values"

    def __init__(
        self, tables: Tables, known: dict[str, pd.DatetimeIndex], zone: tzinfo | None, keys: Collection[str]
    ) -> None:
        self.tables = tables
        self.known = {name: moments(times, zone) for name, times in known.items()}
        self.names = list(known)
        self._zone = zone
        self._dates = {name: [c for c in tables[name] if holds_times(tables[name][c])] for name in known}
        self.measures = {}
        for name in known:
            joined = [column for other in tables.keys() - {name} for column in tables[other]]
            self.measures[name] = _measures(tables[name], [*keys, *joined], self._dates[name], known[name].name)

    def rows_due(self, moment: int) -> int:
        return NEVER

    def without(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        yield self._keeping({name: self.known[name] <= moment for name in names})

    def without_rows(self, rows: Mapping[str, list[int]]) -> Tables:
        return self._keeping({name: ~np.isin(np.arange(len(self.tables[name])), gone) for name, gone in rows.items()})

    def row(self, name: str, place: int) -> pd.Series:
        row = self.tables[name].iloc[[place]]
        return (row.reset_index(allow_duplicates=True) if any(row.index.names) else row).astype(object).iloc[0]

    def thinned(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        """The next rows go, and half of the rest. The last stay, so that the data ends where it did."""
        kept = {}
        for name in names:
            later = np.unique(self.known[name][self.known[name] > moment])[:-1]
            gone = np.random.default_rng(abs(moment)).random(len(later)) < 0.5
            gone[:1] = True
            kept[name] = ~np.isin(self.known[name], later[gone])
        yield self._keeping(kept)

    def altered(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        yield self.redrawing({name: self.known[name] > moment for name in names}, self.measures)

    def supposed(self, moment: int) -> Tables:
        return next(self.altered(moment, self.names))

    def controls(self, moment: int) -> Iterator[Tables]:
        earlier = {name: known <= moment for name, known in self.known.items()}
        older = {name: known <= np.median(known) for name, known in self.known.items() if len(known)}
        yield self.redrawing(earlier, self.measures)
        yield self._keeping(older)
        yield self._keeping({name: ~rows for name, rows in older.items()})
        yield self.redrawing(earlier, self._dates)

    def never_altered(self) -> list[str]:
        return [f"{c!r} of {name}" for name in self.names for c in self.tables[name] if c not in self.measures[name]]

    def blind_spots(self, first_cutoff: int) -> Iterator[str]:
        for name, table in self.tables.items():
            if name not in self.known or not (self.known[name] > first_cutoff).any():
                why = "has no row known after a cutoff" if name in self.known else "is static"
                yield f"Table {name!r} {why}, so nothing is proved about its columns {list(table)}."
        for name, columns in self._dates.items():
            for column in columns:
                is_set = self.tables[name][column].notna().to_numpy()
                with suppress(ValueError):
                    times = moments(starts(read_times(self.tables[name][column][is_set])), self._zone)
                    if (times > self.known[name][is_set]).any():
                        yield (
                            f"Column {column!r} of {name} has times later than their rows became known. If it was "
                            "filled in afterwards, nothing is proved about it: give it a table of its own."
                        )

    def _keeping(self, rows: dict[str, np.ndarray]) -> Tables:
        tables = dict(self.tables)
        for name, kept in rows.items():
            table = tables[name]
            only_counts = isinstance(table.index, pd.RangeIndex) and table.index.name is None
            tables[name] = table[kept].reset_index(drop=True) if only_counts else table[kept]
        return tables

    def redrawing(self, rows: dict[str, np.ndarray], columns: dict[str, list[str]]) -> Tables:
        """Each value is swapped for another that its column holds, which suits any type."""
        tables = dict(self.tables)
        random = np.random.default_rng(0)
        for name, chosen in rows.items():
            table = tables[name] = tables[name].copy()
            for column in columns[name]:
                codes = _codes(table[column])
                domain, first_row = np.unique(codes, return_index=True)
                if len(domain) > 1:
                    donors = first_row[other_values(codes, domain, random)]
                    swapped = table[column].iloc[np.where(chosen, donors, np.arange(len(table)))]
                    table[column] = swapped.set_axis(table.index)
        return tables


def _codes(column: pd.Series) -> np.ndarray:
    return pd.factorize(column.map(str) if column.dtype == object else column, use_na_sentinel=False)[0]


def _measures(table: pd.DataFrame, keys: Collection[str], dates: list[str], known: str) -> list[str]:
    """The columns that can take other values: those that vary, and do not say which thing or time a row is about."""
    codes = pd.DataFrame({column: _codes(table[column]) for column in table})
    varying = [column for column in table if column not in dates and codes[column].any()]
    discrete = [column for column in varying if table[column].dtype.kind not in "fb"]
    labels = [column for column in table if column in keys and column in discrete]
    others = [column for column in discrete if column not in labels]
    # The fewest leading columns that tell the rows apart, if possible without the time at which they became known.
    for times in ([column for column in dates if column != known], dates):
        for count in range(len(others) + 1):
            identity = [*times, *labels, *others[:count]]
            if identity and not codes.duplicated(identity).any():
                return [column for column in varying if column not in identity]
    return [column for column in varying if column not in labels]
