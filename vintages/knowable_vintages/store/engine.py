"""DuckDB, always in memory: there is no database file to lock."""

import glob
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import duckdb

MEMORY_LIMIT = "1500MB"


def connect(scratch: Path | None = None, threads: int | None = None) -> duckdb.DuckDBPyConnection:
    """With a scratch folder, work that outgrows the memory limit spills there."""
    config: dict = {"temp_directory": str(scratch or ""), "autoinstall_known_extensions": False}
    if scratch:
        config |= {"memory_limit": MEMORY_LIMIT}
    if threads:
        config |= {"threads": threads}
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


@cache
def _shared() -> duckdb.DuckDBPyConnection:
    database = connect()
    database.execute("SET GLOBAL enable_external_file_cache = false")
    database.execute("SET GLOBAL allocator_bulk_deallocation_flush_threshold = '32MB'")  # or NumPy cannot have it
    return database


def cursor() -> duckdb.DuckDBPyConnection:
    """For a short read, which takes less time than starting a database. What it registers is its own."""
    connection = _shared().cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def read_parquet(connection: duckdb.DuckDBPyConnection, paths: Iterable[Path]) -> duckdb.DuckDBPyRelation:
    """Left alone, DuckDB reads brackets in a path as a glob, and a folder named `value=3` as a column."""
    return connection.read_parquet([glob.escape(str(path)) for path in paths], hive_partitioning=False)
