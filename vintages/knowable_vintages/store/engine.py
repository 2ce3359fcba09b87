"""Connections to DuckDB. It always runs in memory, so there is no database file to lock."""

import glob
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

MEMORY_LIMIT = "1500MB"
# Starting a database takes longer than reading a small source, so one that did only brief work is used again.
# After longer work it is closed, which gives its memory back.
_BRIEF_SECONDS = 1.0
_IDLE_DATABASES: list[DuckDBPyConnection] = []


def connect(threads: int | None = None) -> DuckDBPyConnection:
    """Start a new database."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "temp_directory": "",
        "autoinstall_known_extensions": False,
    }
    if threads:
        config["threads"] = threads
    database = duckdb.connect(config=config)
    database.execute("SET GLOBAL enable_external_file_cache = false")
    return _without_progress_bar(database)


def _without_progress_bar(connection: DuckDBPyConnection) -> DuckDBPyConnection:
    return connection.execute("SET enable_progress_bar = false")


@cache
def _shared_database() -> DuckDBPyConnection:
    database = connect()
    database.execute("SET GLOBAL allocator_bulk_deallocation_flush_threshold = '32MB'")  # or NumPy cannot have it
    return database


def cursor(**views: Path) -> DuckDBPyConnection:
    """Open a connection for a short read, with a view of each Parquet file given. No other connection sees them."""
    connection = _without_progress_bar(_shared_database().cursor())
    for name, path in views.items():
        connection.register(name, read_parquet(connection, [path]))
    return connection


@contextmanager
def spilling_connection(scratch: Path) -> Iterator[DuckDBPyConnection]:
    """Open a connection whose work spills into a folder once it outgrows the memory limit.

    Create only TEMP tables and views on it, because its database may be used again.
    """
    try:
        database = _IDLE_DATABASES.pop()
    except IndexError:
        database = connect()
        database.execute("SET memory_limit = ?", [MEMORY_LIMIT])
    database.execute("SET temp_directory = ?", [str(scratch)])
    started = time.monotonic()
    try:
        with _without_progress_bar(database.cursor()) as connection:
            yield connection
    finally:
        if time.monotonic() - started < _BRIEF_SECONDS and _stop_spilling(database):
            _IDLE_DATABASES.append(database)
        else:
            database.close()


def _stop_spilling(database: DuckDBPyConnection) -> bool:
    """Take a database's scratch folder away, and tell whether that worked. It fails once the folder has been used."""
    try:
        database.execute("SET temp_directory = ''")
    except duckdb.Error:
        return False
    return True


def read_parquet(connection: DuckDBPyConnection, paths: Iterable[Path]) -> duckdb.DuckDBPyRelation:
    """Read Parquet files by their exact paths.

    Left alone, DuckDB reads brackets in a path as a glob, and a folder named `value=3` as a column.
    """
    return connection.read_parquet([glob.escape(str(path)) for path in paths], hive_partitioning=False)
