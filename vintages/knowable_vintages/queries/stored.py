"""Run SQL over the archive's Parquet files."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TypeVar

import duckdb
import pandas as pd
import pyarrow as pa

from knowable_vintages.calendar.periods import Day, to_day
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.store.commits import DamagedFile
from knowable_vintages.store.engine import cursor, read_parquet

T = TypeVar("T")
_Fetch = Callable[[duckdb.DuckDBPyConnection], T]
_TRIES = 3


def query(archive: Archive, series: list[str] | None, fetch: _Fetch[T]) -> T:
    """Call `fetch` on a connection that has the views `stored_facts` and `stored_vintages`, of these series or all."""
    for _ in range(_TRIES):
        with suppress(DamagedFile, duckdb.IOException):  # a writer may just have replaced a file
            return _query(archive, series, fetch, checked=False)
    return _query(archive, series, fetch, checked=True)


def _query(archive: Archive, series: list[str] | None, fetch: _Fetch[T], checked: bool) -> T:
    builds = archive.builds(checked)
    chosen = [builds[name] for name in archive.sources_of(series)] if series else list(builds.values())
    if not chosen:
        raise InputError(f"The archive at {archive.store.root} is empty. Fill it with `knowable ingest`.")
    with cursor() as connection:
        for view in ("facts", "vintages"):
            rows = read_parquet(connection, [archive.store.checked_path(getattr(build, view)) for build in chosen])
            if series:
                rows = rows.filter(duckdb.ColumnExpression("series").isin(*map(duckdb.ConstantExpression, series)))
            connection.register(f"stored_{view}", rows)
        return fetch(connection)


def query_frame(archive: Archive, series: list[str] | None, sql: str, **parameters: object) -> pd.DataFrame:
    """Return the result of a query over the stored views as a DataFrame."""
    table = query(archive, series, lambda db: db.sql(sql, params=parameters or None).to_arrow_table())
    days = {field.name: "M8[s]" for field in table.schema if pa.types.is_date(field.type)}
    return table.to_pandas(date_as_object=False).astype(days)


def format_for_display(
    facts: pd.DataFrame, timeless: Collection[str], categories: Mapping[str, dict[float, str]]
) -> pd.DataFrame:
    """Blank the period of each attribute, and give each category a `text` in place of its value.

    The table is changed in place, and returned.
    """
    if timeless:
        facts["period"] = facts["period"].mask(facts["series"].isin(list(timeless)))
    if not categories:
        return facts
    is_text = facts["series"].isin(list(categories))
    if is_text.any():
        texts = {code: text for codes in categories.values() for code, text in codes.items()}
        facts["text"] = facts["value"][is_text].map(texts).dropna().astype("str")
        facts["value"] = facts["value"].mask(is_text)
    return facts


def query_for_display(archive: Archive, series: list[str] | None, sql: str, **parameters: object) -> pd.DataFrame:
    """Return the facts that a query selects, in the form that users see."""
    timeless = [name for name, info in archive.catalog().items() if info.frequency == "timeless"]
    return format_for_display(query_frame(archive, series, sql, **parameters), timeless, archive.categories())


def stored_facts(archive: Archive, series: list[str] | None = None) -> pd.DataFrame:
    """Return the whole change log of these series, or of all."""
    return query_for_display(archive, series, "FROM stored_facts ORDER BY ALL")


def first_period(archive: Archive, series: str) -> Day:
    """Return the day that names a series' first period, which shows where all its periods begin and end."""
    ((period,),) = query(archive, [series], lambda db: db.sql("SELECT min(period) FROM stored_facts").fetchall())
    return to_day(period) if period else Day(0)


def stored_vintages(archive: Archive, series: list[str] | None = None) -> pd.DataFrame:
    """Return a row for each vintage of these series, or of all."""
    return query_frame(archive, series, "FROM stored_vintages ORDER BY ALL")
