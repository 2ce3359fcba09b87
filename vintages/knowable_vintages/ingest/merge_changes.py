"""Many change logs into one, in DuckDB, so that their size is not bounded by memory."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from knowable_vintages.ingest.altered_vintages import check_change_logs
from knowable_vintages.readers.conflicts import Claim, settle
from knowable_vintages.readers.context import Changes, Copy, ReadContext
from knowable_vintages.readers.formats.releases import ask_about_increments
from knowable_vintages.store.engine import read_parquet

_CLAIMS = """
CREATE OR REPLACE TEMP TABLE claims (
    series VARCHAR, entity VARCHAR, period DATE, released DATE, value DOUBLE, assumed BOOLEAN, copy INTEGER,
    moment DOUBLE
)"""
# Of one day's releases the last counts, unless a file's new copy slips it into a day that had ended when last seen.
_OVERTAKEN = """
DELETE FROM claims USING copies, claims AS later, copies AS of_later
WHERE (claims.series, claims.entity, claims.period, claims.released)
      = (later.series, later.entity, later.period, later.released)
  AND claims.moment < later.moment AND copies.copy = claims.copy AND of_later.copy = later.copy
  AND (copies.file <> of_later.file OR later.copy <= claims.copy
       OR claims.released - DATE '1970-01-01' >= copies.seen)"""
_AGREED = """
CREATE OR REPLACE TEMP TABLE agreed AS
SELECT series, entity, period, released, min(value) AS value, bool_and(assumed) AS assumed,
       min(value) <> max(value) OR count(value) NOT IN (0, count(*)) AS disputed
FROM claims GROUP BY ALL"""
# A blank cell that never had a value is no fact, so it contradicts nothing.
_DISPUTES = """
SELECT series, entity, period - DATE '1970-01-01' AS period, released - DATE '1970-01-01' AS released, value, copy
FROM claims AS claim SEMI JOIN (FROM agreed WHERE disputed) USING (series, entity, period, released)
WHERE value IS NOT NULL OR EXISTS (
    FROM claims AS earlier
    WHERE (earlier.series, earlier.entity, earlier.period) = (claim.series, claim.entity, claim.period)
      AND earlier.released < claim.released AND earlier.value IS NOT NULL
)
ORDER BY ALL"""
_SETTLED = """
UPDATE agreed SET value = settled.value FROM settled
WHERE (agreed.series, agreed.entity) = (settled.series, settled.entity)
  AND agreed.period = DATE '1970-01-01' + settled.period::INTEGER
  AND agreed.released = DATE '1970-01-01' + settled.released::INTEGER"""
_ADDED_UP = """
CREATE OR REPLACE TEMP TABLE agreed AS
SELECT * REPLACE (sum(value) OVER (PARTITION BY series, entity, period ORDER BY released) AS value) FROM agreed"""
# Counts whose last release is far below their peak, in most periods that have several, are hardly totals.
_LIKE_INCREMENTS = """
WITH counts AS (SELECT series FROM facts GROUP BY series HAVING bool_and(value = floor(value))),
     revised AS (
         SELECT series, count(*) AS releases, max(value) >= 5 AND 2 * arg_max(value, released) < max(value) AS falls
         FROM facts SEMI JOIN counts USING (series) WHERE value IS NOT NULL
         GROUP BY series, entity, period HAVING releases > 1)
SELECT series FROM revised GROUP BY series
HAVING 2 * count_if(falls) > count(*) AND sum(releases) FILTER (falls) > 2 ORDER BY series LIMIT 1"""
_ANY_LARGE_COUNT = "FROM compacted WHERE value >= 5 AND value = floor(value) LIMIT 1"
_COMPACTED = """
CREATE OR REPLACE TEMP TABLE compacted AS
SELECT * EXCLUDE disputed,
       value IS DISTINCT FROM lag(value) OVER (PARTITION BY series, entity, period ORDER BY released) AS is_fact
FROM agreed;
DROP TABLE agreed;
CREATE OR REPLACE TEMP VIEW facts AS SELECT * EXCLUDE is_fact FROM compacted WHERE is_fact;
CREATE OR REPLACE TEMP VIEW repeats AS SELECT * EXCLUDE is_fact FROM compacted WHERE NOT is_fact;
CREATE OR REPLACE TEMP VIEW dates AS
SELECT series, released, bool_and(assumed) AS assumed, NULL::TINYINT AS transform
FROM compacted WHERE is_fact OR value IS NOT NULL GROUP BY ALL"""


class Claims:
    """Gathers rows, then leaves the views `facts`, `repeats` and `dates` on the connection."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.connection = connection
        self.newest: dict[Copy, int] = {}
        self.has_moments = False
        connection.execute(_CLAIMS)

    def add(self, changes: Changes) -> None:
        rows = changes.rows
        if rows.empty:
            return
        self.newest[changes.copy] = max(rows["released"].max(), self.newest.get(changes.copy, -(2**31)))
        self.has_moments |= "moment" in rows and bool(rows["moment"].notna().any())
        columns = {
            "series": pa.array(rows["series"]),
            "entity": pa.array(rows["entity"]),
            "period": rows["period"].to_numpy("int64").astype("M8[D]"),
            "released": rows["released"].to_numpy("int64").astype("M8[D]"),
            "value": pa.array(rows["value"], pa.float64(), from_pandas=True),
            "assumed": rows["assumed"].to_numpy(bool),
            "copy": np.full(len(rows), list(self.newest).index(changes.copy), "int32"),
            "moment": pa.array(rows["moment"], from_pandas=True)
            if "moment" in rows
            else pa.nulls(len(rows), pa.float64()),
        }
        self.connection.from_arrow(pa.table(columns)).insert_into("claims")

    def add_held(self, copy: Copy, paths: list[Path]) -> None:
        self.newest[copy] = 0
        rows = read_parquet(self.connection, paths).project(f"*, {len(self.newest) - 1}, NULL")
        rows.insert_into("claims")

    def merge(self, reading: ReadContext, accept: bool, adds_up: bool) -> None:
        if self.has_moments:
            self._drop_overtaken(reading)
        check_change_logs(self.connection, self.newest, reading, accept)
        self.connection.execute(_AGREED)
        if self.connection.sql("FROM agreed WHERE disputed LIMIT 1").fetchall():
            self.connection.register("settled", self._settle(self.connection.sql(_DISPUTES).df(), reading, accept))
            self.connection.execute(_SETTLED)
        self.connection.execute("DROP TABLE claims")
        if adds_up:
            self.connection.execute(_ADDED_UP)
        self.connection.execute(_COMPACTED)

    def refuse_increments(self) -> None:
        """Ask where the merged facts look like what came in on each day, and not like totals."""
        if not self.connection.execute(_ANY_LARGE_COUNT).fetchall():
            return
        for (series,) in self.connection.sql(_LIKE_INCREMENTS).fetchall():
            raise ask_about_increments(
                f"the counts of {series!r} mostly fall far below an earlier release, so each row"
            )

    def _drop_overtaken(self, reading: ReadContext) -> None:
        copies = [
            (number, copy.file, reading.day_seen(reading.receipts[copy.receipt]))
            for number, copy in enumerate(self.newest)
            if copy.receipt
        ]
        self.connection.register("copies", pd.DataFrame(copies, columns=["copy", "file", "seen"]))
        self.connection.execute(_OVERTAKEN)

    def _settle(self, disputes: pd.DataFrame, reading: ReadContext, accept: bool) -> pd.DataFrame:
        copies = list(self.newest)
        winners = []
        notes: dict[Copy, str] = {}
        for key, rows in disputes.groupby(["series", "entity", "period", "released"]):
            claims = [
                Claim(copies[k], self.newest[copies[k]], v) for k, v in zip(rows["copy"], rows["value"], strict=True)
            ]
            claims.sort(key=lambda claim: (claim.standing, claim.copy.file), reverse=True)
            if rows["value"].nunique(dropna=False) > 1:
                notes.setdefault(claims[0].copy, settle(key[:2], key[2], key[3], claims, accept))
            winners.append((*key, claims[0].value))
        reading.notes += notes.values()
        return pd.DataFrame(winners, columns=["series", "entity", "period", "released", "value"])
