"""Make Dagster's SQLite event log quick enough for hundreds of partitions.

It opens a new engine for each write, so every event compiles its SQL and flushes the database afresh. Nothing public
turns that off.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy
from dagster import DagsterInstance
from dagster._core.storage.event_log import SqliteEventLogStorage

BUSY_SECONDS = 60


@contextmanager
def connections_kept_open(instance: DagsterInstance) -> Iterator[None]:
    """Reuse one engine for each of the event log's SQLite files, until the block ends."""
    storage = instance.event_log_storage
    engines = dict[str, sqlalchemy.Engine]()
    if not isinstance(storage, SqliteEventLogStorage):
        yield
        return
    connect_afresh = storage._connect

    @contextmanager
    def connect(shard: str) -> Iterator[sqlalchemy.Connection]:
        if shard not in engines:
            with connect_afresh(shard) as first:  # this makes its tables
                engines[shard] = sqlalchemy.create_engine(first.engine.url, connect_args={"timeout": BUSY_SECONDS})
        with engines[shard].begin() as connection:
            yield connection

    vars(storage)["_connect"] = connect
    try:
        yield
    finally:
        del vars(storage)["_connect"]
        for engine in engines.values():
            engine.dispose()
