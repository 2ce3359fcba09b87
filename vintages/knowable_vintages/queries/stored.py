"""SQL over the archive's Parquet files."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TypeVar

import duckdb
import pandas as pd
import pyarrow as pa

from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.store.commits import Damaged
from knowable_vintages.store.engine import cursor, read_parquet

T = TypeVar("T")
Ask = Callable[[duckdb.DuckDBPyConnection], T]
_TRIES = 3


def query(archive: Archive, series: list[str] | None, ask: Ask[T]) -> T:
    """Run queries over the views `stored_facts` and `stored_vintages`, cut down to these series."""
    for _ in range(_TRIES):
        with suppress(Damaged, duckdb.IOException):  # a writer may just have replaced a file
            return _query(archive, series, ask, checked=False)
    return _query(archive, series, ask, checked=True)


def _query(archive: Archive, series: list[str] | None, ask: Ask[T], checked: bool) -> T:
    builds = archive.builds(checked)
    chosen = [builds[name] for name in archive.sources_of(series)] if series else list(builds.values())
    if not chosen:
        raise InputError(f"The archive at {archive.store.root} is empty. Fill it with `knowable ingest`.")
    with cursor() as connection:
        for view in ("facts", "vintages"):
            rows = read_parquet(connection, [archive.store.checked(getattr(build, view)) for build in chosen])
            if series:
                rows = rows.filter(duckdb.ColumnExpression("series").isin(*map(duckdb.ConstantExpression, series)))
            connection.register(f"stored_{view}", rows)
        return ask(connection)


def frame(archive: Archive, series: list[str] | None, sql: str, **parameters: object) -> pd.DataFrame:
    table = query(archive, series, lambda db: db.sql(sql, params=parameters or None).to_arrow_table())
    days = {field.name: "M8[s]" for field in table.schema if pa.types.is_date(field.type)}
    return table.to_pandas(date_as_object=False).astype(days)


def readable(
    facts: pd.DataFrame, timeless: Collection[str], categories: Mapping[str, dict[float, str]]
) -> pd.DataFrame:
    """An attribute has no period, and a category has a `text` in place of its value."""
    if timeless:
        facts["period"] = facts["period"].mask(facts["series"].isin(timeless))
    if categories and (is_text := facts["series"].isin(categories)).any():
        texts = {code: text for codes in categories.values() for code, text in codes.items()}
        facts["text"], facts["value"] = facts["value"][is_text].map(texts).astype("str"), facts["value"].mask(is_text)
    return facts


def shown(archive: Archive, series: list[str] | None, sql: str, **parameters: object) -> pd.DataFrame:
    timeless = [name for name, info in archive.catalog().items() if info.frequency == "timeless"]
    return readable(frame(archive, series, sql, **parameters), timeless, archive.categories())


def stored_facts(archive: Archive, series: list[str] | None = None) -> pd.DataFrame:
    return shown(archive, series, "FROM stored_facts ORDER BY ALL")


def stored_vintages(archive: Archive, series: list[str] | None = None) -> pd.DataFrame:
    return frame(archive, series, "FROM stored_vintages ORDER BY ALL")
