"""Ask what the blanks and missing rows in a source mean, or fill them with zeros if the user has said to."""

import pandas as pd
from duckdb import DuckDBPyConnection

from knowable_vintages.errors import InputError
from knowable_vintages.readers.parts import MAX_GRID_CELLS

# Each period for which an entity has had a value, with the day on which it first did.
# Weeks that end on different days are different grids, and neither has gaps on the other's days.
_CELLS = """
CREATE OR REPLACE TEMP TABLE cells AS
SELECT series, entity, period, if(list_contains($weekly, series), dayofweek(period), 0) AS grid,
       min(released) FILTER (value IS NOT NULL) AS first, bool_or(value IS NULL) AS was_withdrawn
FROM facts WHERE entity <> '' AND list_contains($series, series) GROUP BY series, entity, period
HAVING first IS NOT NULL"""
_COUNTS_WITHOUT_A_ZERO = """
SELECT series FROM facts WHERE entity <> '' GROUP BY series
HAVING bool_and(value > 0 AND value = floor(value)) AND min(entity) <> max(entity)"""
# The first period that an entity lacks between two of its own, and that another entity has.
_FIRST_GAP = """
WITH periods AS (
         SELECT *, lead(period) OVER (PARTITION BY series, grid ORDER BY period) AS following
         FROM (SELECT DISTINCT series, grid, period FROM cells)),
     rows AS (FROM cells UNION ALL BY NAME SELECT DISTINCT series, entity, period, grid FROM blanks
              JOIN periods USING (series, period) ANTI JOIN cells USING (series, entity, period)),
     steps AS (SELECT *, lead(period) OVER (PARTITION BY series, entity, grid ORDER BY period) AS next_row FROM rows)
SELECT series, entity, following FROM steps JOIN periods USING (series, grid, period)
WHERE first IS NOT NULL AND following < next_row ORDER BY ALL LIMIT 1"""
_SIZE = "SELECT sum(n) FROM (SELECT count(DISTINCT entity) * count(DISTINCT period) AS n FROM cells GROUP BY series)"
# The facts, and a zero for each day on which a period has rows but none for an entity that has begun.
_WITH_ZEROS = """
CREATE OR REPLACE TEMP TABLE with_zeros AS
WITH steps AS (
         SELECT *, (value IS NOT NULL)::INT - (lag(value) OVER cell IS NOT NULL)::INT AS step
         FROM facts WHERE entity <> '' WINDOW cell AS (PARTITION BY series, entity, period ORDER BY released)),
     -- The days on which a period gained its first row from any entity, or lost its last.
     turns AS (
         FROM (
             SELECT series, period, released, bool_and(assumed) AS assumed,
                    sum(sum(step)) OVER (PARTITION BY series, period ORDER BY released) > 0 AS has_rows
             FROM steps GROUP BY series, period, released)
         QUALIFY has_rows <> coalesce(lag(has_rows) OVER (PARTITION BY series, period ORDER BY released), false)),
     -- An entity can have a zero once it is known to have had an earlier period.
     every_cell AS (
         SELECT series, entity, period, first, was_withdrawn, period_first, min(first) OVER (
                    PARTITION BY series, entity, grid ORDER BY period ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                ) AS begun
         FROM (SELECT DISTINCT series, grid, entity FROM cells)
         JOIN (SELECT series, grid, period, min(first) AS period_first FROM cells GROUP BY ALL) USING (series, grid)
         LEFT JOIN cells USING (series, grid, entity, period)),
     lacking AS MATERIALIZED (
         FROM every_cell ANTI JOIN blanks USING (series, entity, period)
         WHERE begun IS NOT NULL AND (first IS NULL OR was_withdrawn OR first > greatest(begun, period_first))),
     days AS (
         SELECT series, entity, period, begun, released, bool_and(assumed) AS assumed FROM (
             SELECT series, entity, period, begun, released, assumed
             FROM lacking JOIN facts USING (series, entity, period)
             UNION ALL
             SELECT series, entity, period, begun, greatest(released, begun), assumed
             FROM lacking JOIN turns USING (series, period))
         GROUP BY ALL),
     filled AS (
         SELECT series, entity, period, days.released, days.assumed,
                coalesce(facts.value, if(has_rows AND days.released >= begun, 0, NULL)) AS value
         FROM days ASOF LEFT JOIN facts USING (series, entity, period, released)
         ASOF LEFT JOIN turns USING (series, period, released))
SELECT series, entity, period, released, value, assumed FROM facts ANTI JOIN lacking USING (series, entity, period)
UNION ALL
SELECT series, entity, period, released, value, assumed FROM filled
QUALIFY value IS DISTINCT FROM lag(value) OVER (PARTITION BY series, entity, period ORDER BY released)"""
# The first question about a blank that did withdraw a value. A doubt with no series is about a whole vintage.
_DOUBTFUL_WITHDRAWALS = """
WITH gone AS (
    SELECT series, entity, period - DATE '1970-01-01' AS period, released - DATE '1970-01-01' AS released
    FROM facts WHERE value IS NULL)
SELECT question, asks FROM (
    FROM doubts SEMI JOIN gone USING (series, entity, period, released)
    UNION ALL FROM doubts SEMI JOIN gone USING (released) WHERE series = ''
) ORDER BY released, question LIMIT 1"""


def ask_about_withdrawals(connection: DuckDBPyConnection, doubts: pd.DataFrame) -> None:
    """Ask where one of the blanks that a reader doubted withdraws a value in the view `facts`."""
    connection.register("doubts", doubts)
    for question, key in connection.sql(_DOUBTFUL_WITHDRAWALS).fetchall():
        raise InputError(question, asks={key: "unchanged"} if key else None)


def ask_about_gaps(connection: DuckDBPyConnection, blanks: pd.DataFrame, weekly: list[str]) -> None:
    """Ask where the view `facts` is a panel of counts that has gaps and not one 0, as a GROUP BY gives.

    `blanks` has the `series, entity, period` of rows that are there, and say that there is no value.
    """
    counts = [series for (series,) in connection.sql(_COUNTS_WITHOUT_A_ZERO).fetchall()]
    if not counts:
        return
    _create_cells_and_blanks(connection, counts, blanks, weekly)
    for series, entity, period in connection.sql(_FIRST_GAP).fetchall():
        raise InputError(
            f"{series!r} holds counts and not one 0, and has gaps, as in {entity!r} for {period}. If no row means "
            "none, set `absent: zero` on the source. If it means not known, set `absent: missing`.",
            asks={"absent": "missing"},
        )


def fill_with_zeros(connection: DuckDBPyConnection, series: list[str], blanks: pd.DataFrame, weekly: list[str]) -> None:
    """Give the view `facts` a zero wherever an entity lacks a later period of which another has a row."""
    _create_cells_and_blanks(connection, series, blanks, weekly)
    ((size,),) = connection.sql(_SIZE).fetchall()
    if (size or 0) > MAX_GRID_CELLS:
        raise InputError(
            f"with `absent: zero` it has {size:,} values, past the limit of {MAX_GRID_CELLS:,}. Split the source."
        )
    connection.execute(_WITH_ZEROS)
    connection.unregister("facts")
    connection.execute("CREATE OR REPLACE TEMP VIEW facts AS FROM with_zeros")


def _create_cells_and_blanks(
    connection: DuckDBPyConnection, series: list[str], blanks: pd.DataFrame, weekly: list[str]
) -> None:
    connection.execute(_CELLS, {"series": series, "weekly": weekly})
    connection.register("blank_rows", blanks)
    connection.execute(
        "CREATE OR REPLACE TEMP VIEW blanks AS SELECT series::VARCHAR AS series, entity::VARCHAR AS entity, "
        "DATE '1970-01-01' + period::INT AS period FROM blank_rows"
    )
