"""Merge change logs, whose rows each give one value and its release day.

The work is done in DuckDB, so that their size is not bounded by memory.
"""

from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from knowable_vintages.calendar.periods import Day
from knowable_vintages.ingest.checks.altered_vintages import check_change_logs
from knowable_vintages.readers.conflicts import Claim, settle
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.formats.releases import ask_about_increments
from knowable_vintages.readers.parts import Changes, Copy
from knowable_vintages.store.engine import read_parquet

_CREATE_INCOMING = """
CREATE OR REPLACE TEMP TABLE incoming (
    series VARCHAR, entity VARCHAR, period DATE, released DATE, value DOUBLE, assumed BOOLEAN, copy INTEGER,
    moment DOUBLE
)"""
# Of one day's releases the last counts, unless a file's new copy slips it into a day that had ended when last seen.
_DROP_OVERTAKEN = """
DELETE FROM incoming USING copies, incoming AS later, copies AS of_later
WHERE (incoming.series, incoming.entity, incoming.period, incoming.released)
      = (later.series, later.entity, later.period, later.released)
  AND incoming.moment < later.moment AND copies.copy = incoming.copy AND of_later.copy = later.copy
  AND (copies.file <> of_later.file OR later.copy <= incoming.copy
       OR incoming.released - DATE '1970-01-01' >= copies.seen)"""
# One row for each fact, marked where the copies give it different values.
_GROUP_BY_FACT = """
CREATE OR REPLACE TEMP TABLE merged AS
SELECT series, entity, period, released, min(value) AS value, bool_and(assumed) AS assumed,
       min(value) <> max(value) OR count(value) NOT IN (0, count(*)) AS conflicting
FROM incoming GROUP BY ALL"""
# A blank cell that never had a value is no fact, so it contradicts nothing.
_CONFLICTS = """
SELECT series, entity, period - DATE '1970-01-01' AS period, released - DATE '1970-01-01' AS released, value, copy
FROM incoming AS this SEMI JOIN (FROM merged WHERE conflicting) USING (series, entity, period, released)
WHERE value IS NOT NULL OR EXISTS (
    FROM incoming AS earlier
    WHERE (earlier.series, earlier.entity, earlier.period) = (this.series, this.entity, this.period)
      AND earlier.released < this.released AND earlier.value IS NOT NULL
)
ORDER BY ALL"""
_APPLY_SETTLED = """
UPDATE merged SET value = settled.value FROM settled
WHERE (merged.series, merged.entity) = (settled.series, settled.entity)
  AND merged.period = DATE '1970-01-01' + settled.period::INTEGER
  AND merged.released = DATE '1970-01-01' + settled.released::INTEGER"""
_ADD_UP = """
CREATE OR REPLACE TEMP TABLE merged AS
SELECT * REPLACE (sum(value) OVER (PARTITION BY series, entity, period ORDER BY released) AS value) FROM merged"""
# Counts whose last release is far below their peak, in most periods that have several, are hardly totals.
_LIKE_INCREMENTS = """
WITH counts AS (SELECT series FROM facts GROUP BY series HAVING bool_and(value = floor(value))),
     revised AS (
         SELECT series, count(*) AS releases, max(value) >= 5 AND 2 * arg_max(value, released) < max(value) AS falls
         FROM facts SEMI JOIN counts USING (series) WHERE value IS NOT NULL
         GROUP BY series, entity, period HAVING releases > 1)
SELECT series FROM revised GROUP BY series
HAVING 2 * count_if(falls) > count(*) AND sum(releases) FILTER (falls) > 2 ORDER BY series LIMIT 1"""
# A much quicker query, which must find something for that one to.
_ANY_LARGE_COUNT = "FROM compacted WHERE value >= 5 AND value = floor(value) LIMIT 1"
# A row is a fact if it changes the value before it. Otherwise it is a repeat.
_COMPACT = """
CREATE OR REPLACE TEMP TABLE compacted AS
SELECT * EXCLUDE conflicting,
       value IS DISTINCT FROM lag(value) OVER (PARTITION BY series, entity, period ORDER BY released) AS is_fact
FROM merged;
DROP TABLE merged;
CREATE OR REPLACE TEMP VIEW facts AS SELECT * EXCLUDE is_fact FROM compacted WHERE is_fact;
CREATE OR REPLACE TEMP VIEW repeats AS SELECT * EXCLUDE is_fact FROM compacted WHERE NOT is_fact;
CREATE OR REPLACE TEMP VIEW dates AS
SELECT series, released, bool_and(assumed) AS assumed, NULL::TINYINT AS transform
FROM compacted WHERE is_fact OR value IS NOT NULL GROUP BY ALL"""


class ChangeLogMerger:
    """A collector of change logs. Merging them leaves the views `facts`, `repeats` and `dates` on the connection."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._connection = connection
        # The newest release day in each copy. A copy's position here is its number in the table `incoming`.
        self._newest_release: dict[Copy, Day] = {}
        self._has_moments = False
        connection.execute(_CREATE_INCOMING)

    @property
    def copies(self) -> list[Copy]:
        """The copies that have given rows, in order."""
        return list(self._newest_release)

    def add(self, changes: Changes) -> None:
        """Add rows from one copy. There must be at least one."""
        rows = changes.rows
        newest = Day(int(rows["released"].max()))
        self._newest_release[changes.copy] = max(newest, self._newest_release.get(changes.copy, newest))
        moments = pa.nulls(len(rows), pa.float64())
        if "moment" in rows:
            moments = pa.array(rows["moment"], from_pandas=True)
            self._has_moments |= moments.null_count < len(rows)
        columns = {
            "series": pa.array(rows["series"]),
            "entity": pa.array(rows["entity"]),
            "period": rows["period"].to_numpy("int64").astype("M8[D]"),
            "released": rows["released"].to_numpy("int64").astype("M8[D]"),
            "value": pa.array(rows["value"], pa.float64(), from_pandas=True),
            "assumed": rows["assumed"].to_numpy(bool),
            "copy": np.full(len(rows), self.copies.index(changes.copy), "int32"),
            "moment": moments,
        }
        self._connection.from_arrow(pa.table(columns)).insert_into("incoming")

    def add_stored(self, copy: Copy, paths: list[Path]) -> None:
        """Add the rows of an earlier build's Parquet files, as if they were one copy's."""
        self._newest_release[copy] = Day(0)
        rows = read_parquet(self._connection, paths).project(f"*, {self.copies.index(copy)}, NULL")
        rows.insert_into("incoming")

    def merge(self, context: ReadContext, are_increments: bool) -> None:
        """Check the copies against each other, and merge them. Values that `are_increments` are added up."""
        if self._has_moments:
            self._drop_overtaken(context)
        check_change_logs(self._connection, self._newest_release, context)
        self._connection.execute(_GROUP_BY_FACT)
        if self._connection.execute("FROM merged WHERE conflicting LIMIT 1").fetchall():
            self._settle_conflicts(context)
        self._connection.execute("DROP TABLE incoming")
        if are_increments:
            self._connection.execute(_ADD_UP)
        self._connection.execute(_COMPACT)

    def refuse_increments(self) -> None:
        """Check that the merged facts look like totals, and not like what came in on each day."""
        if not self._connection.execute(_ANY_LARGE_COUNT).fetchall():
            return
        for (series,) in self._connection.execute(_LIKE_INCREMENTS).fetchall():
            raise ask_about_increments(
                f"the counts of {series!r} mostly fall far below an earlier release, so each row"
            )

    def _drop_overtaken(self, context: ReadContext) -> None:
        """Drop the rows that a later release of the same day replaces."""
        copies = [
            (number, copy.file, context.day_seen(context.receipts[copy.receipt]))
            for number, copy in enumerate(self.copies)
            if copy.receipt
        ]
        self._connection.register("copies", pd.DataFrame(copies, columns=["copy", "file", "seen"]))
        self._connection.execute(_DROP_OVERTAKEN)

    def _settle_conflicts(self, context: ReadContext) -> None:
        """Refuse facts that have several values, or keep the value of the copy that corrects the others."""
        copies = self.copies
        winners = []
        notes: dict[Copy, str] = {}
        conflicts = self._connection.execute(_CONFLICTS).fetchall()
        for (series, entity, period, released), rows in groupby(conflicts, key=lambda row: row[:4]):
            claims = [
                Claim(copies[number], self._newest_release[copies[number]], np.nan if value is None else value)
                for *_, value, number in rows
            ]
            claims.sort(key=lambda claim: (claim.precedence, claim.copy.file), reverse=True)
            if len(np.unique([claim.value for claim in claims])) > 1:
                note = settle((series, entity), period, released, claims, context.accepts_corrections)
                notes.setdefault(claims[0].copy, note)
            winners.append((series, entity, period, released, claims[0].value))
        context.notes += notes.values()
        if winners:
            settled = pd.DataFrame(winners, columns=["series", "entity", "period", "released", "value"])
            self._connection.register("settled", settled)
            self._connection.execute(_APPLY_SETTLED)
