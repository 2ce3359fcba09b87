"""From rows of facts to one value for each period, and to whole snapshots."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import day_text
from knowable_vintages.files.table import Table
from knowable_vintages.readers.checks.values import how_to_tell_apart
from knowable_vintages.readers.conflicts import TELL_APART, TELLING_KEYS
from knowable_vintages.readers.context import Copy, ReadContext, Snapshot, blank_grid


def without_duplicates(
    rows: pd.DataFrame, key: list[str], file: str, reading: ReadContext, table: Table | None = None
) -> pd.DataFrame:
    """Exact duplicates collapse. Two values for one period are a complaint that names both rows."""
    rows = rows.drop_duplicates([*key, "value"])
    clashes = rows[rows.duplicated(key, keep=False)].sort_values(key, kind="stable")
    if len(clashes):
        first = clashes.iloc[0]
        second = clashes.iloc[1]
        mend, asks = how_to_tell_apart(table, (first["line"], second["line"])) if table else (TELL_APART, TELLING_KEYS)
        reading.complain(
            f"{file}, rows {first['line']} and {second['line']}: two values of {first['series']!r} for "
            f"{day_text(first['period'])}. {mend}",
            asks,
        )
    return rows.drop_duplicates(key)


def as_snapshots(rows: pd.DataFrame, copy: Copy, reading: ReadContext) -> Iterator[Snapshot]:
    for released, vintage in rows.groupby("released"):
        key_places, keys = _numbered_keys(vintage)
        periods, period_places = np.unique(vintage["period"], return_inverse=True)
        values = blank_grid(len(keys), len(periods))
        if not pd.Index(key_places * len(periods) + period_places).is_unique:
            without_duplicates(vintage, ["series", "entity", "period"], copy.file, reading)  # for its complaint
        values[key_places, period_places] = vintage["value"]
        yield Snapshot(copy, int(released), bool(vintage["assumed"].all()), keys, periods, values)


def _numbered_keys(rows: pd.DataFrame) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Each row's place among the distinct (series, entity). A MultiIndex takes ten times as long."""
    (series, names) = rows["series"].factorize()
    (entity, entities) = rows["entity"].factorize()
    places, pairs = pd.factorize(series * len(entities) + entity)
    of_series, of_entity = np.divmod(pairs, len(entities))
    return places, list(zip(names[of_series].tolist(), entities[of_entity].tolist(), strict=True))
