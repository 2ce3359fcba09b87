"""Reduce rows of facts to one value for each period, and group them into whole snapshots."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import Day
from knowable_vintages.files.table import Table
from knowable_vintages.readers.checks.repeats import explain_clash
from knowable_vintages.readers.conflicts import RepeatedFact, name_fact
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.parts import PERIOD_KEY, Copy, Snapshot, blank_grid


def drop_repeated_rows(
    rows: pd.DataFrame, key: list[str], file: str, context: ReadContext, table: Table | None = None
) -> pd.DataFrame:
    """Keep one row for each key. If a key has two values, defer an error that names both rows."""
    if not rows.duplicated(key).any():
        return rows
    rows = rows.drop_duplicates([*key, "value"])
    clashes = rows[rows.duplicated(key, keep=False)].sort_values(key, kind="stable")
    if len(clashes):
        first = clashes.iloc[0]
        second = clashes.iloc[1]
        problem = (
            f"{file}, rows {first['line']} and {second['line']}: two values of "
            f"{name_fact((first['series'], first['entity']), first['period'])}."
        )
        advice, offers = explain_clash(table, (first["line"], second["line"])) if table else ("Remove one.", [])
        context.defer(RepeatedFact(f"{problem} {advice}", offers=offers))
    return rows.drop_duplicates(key)


def to_snapshots(rows: pd.DataFrame, copy: Copy, context: ReadContext) -> Iterator[Snapshot]:
    """Yield a snapshot for each release day among these rows."""
    for _, vintage in rows.groupby("released"):
        key_codes, keys = _factorize_keys(vintage)
        periods, period_codes = np.unique(vintage["period"], return_inverse=True)
        values = blank_grid(len(keys), len(periods))
        if not pd.Index(key_codes * len(periods) + period_codes).is_unique:
            drop_repeated_rows(vintage, PERIOD_KEY, copy.file, context)  # for its deferred error
        values[key_codes, period_codes] = vintage["value"]
        released = Day(int(vintage["released"].iloc[0]))
        yield Snapshot(copy, released, bool(vintage["assumed"].all()), keys, periods, values)


def _factorize_keys(rows: pd.DataFrame) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Return each row's index among the distinct (series, entity), and those. A MultiIndex takes ten times as long."""
    series_codes, series = pd.factorize(rows["series"])
    entity_codes, entities = pd.factorize(rows["entity"])
    codes, pairs = pd.factorize(series_codes * len(entities) + entity_codes)
    of_series, of_entity = np.divmod(pairs, len(entities))
    return codes, list(zip(series.take(of_series).tolist(), entities.take(of_entity).tolist(), strict=True))
