"""A query's result. The connection may hold a password, so no message repeats it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from vintages.errors import InputError
from vintages.places.addresses import expanded
from vintages.readers.keys import WITHHELD, Sql

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

BATCH_ROWS = 50_000
# Other databases have no such statement. There, as everywhere, the transaction is rolled back.
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    **dict.fromkeys(
        ["postgresql", "redshift", "cockroachdb", "mysql", "mariadb", "oracle"], "SET TRANSACTION READ ONLY"
    ),
}
_EXAMPLE = "Write it like postgresql://me:${PASSWORD}@host/database or sqlite:///file.db"


def run_query(sql: Sql, folder: Path) -> pa.Table:
    """The whole result as text, in an order that depends on the rows alone. `folder` is the study file's."""
    import sqlalchemy

    url = _url(sql.connection, folder)
    secrets = [url.password, *(value for values in url.normalized_query.values() for value in values)]
    doing, hidden = "cannot connect to its database", [*secrets, url.username, url.host, url.database]
    try:
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            doing, hidden = "its query failed", secrets
            return _result(connection, sql.query)
    except InputError:
        raise
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        problem = f"no driver for {url.drivername} is installed ({error}). Install it. {_EXAMPLE}"
    except Exception as error:  # each driver has errors of its own
        problem = str(getattr(error, "orig", None) or error)
        for secret in sorted(filter(None, hidden), key=len, reverse=True):
            problem = problem.replace(secret, "***")
    # Raised out here, so that no exception that knows the connection is chained to it.
    raise InputError(
        f"{doing}: {problem.strip().partition(chr(10))[0].rstrip('.')}. Nothing was changed.", is_transient=True
    )


def _url(connection: str, folder: Path) -> "URL":
    import sqlalchemy

    if connection == WITHHELD:
        raise InputError("only the study file has its `connection`. Mend that file.")
    address, url = expanded(connection), None
    with suppress(sqlalchemy.exc.ArgumentError, ValueError):
        url = sqlalchemy.make_url(address)
    if url and url.get_backend_name() == "sqlite":
        path = folder / Path(url.database or "").expanduser()
        if not path.is_file():  # connecting would create it
            raise InputError("the SQLite file that its `connection` names does not exist. Correct the path.")
        return url.set(database=str(path))
    # After a bare @ in a password, the rest of it would be taken for the host, and shown.
    if url is None or "@" in f"{url.host}{url.database}":
        raise InputError(f"its `connection` is not a database URL. {_EXAMPLE}, with %40 for an @ in the password.")
    # PostgreSQL's own tools take this spelling, and SQLAlchemy does not.
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


def _result(connection: "Connection", query: str) -> pa.Table:
    if statement := _READ_ONLY.get(connection.dialect.name):
        connection.exec_driver_sql(statement)
    result = connection.exec_driver_sql(query, execution_options={"stream_results": True, "no_parameters": True})
    names = list(result.keys())
    if len(set(names)) < len(names):
        raise InputError("its query gives two columns of one name. Rename one with AS.")
    schema = pa.schema([(name, pa.string()) for name in names])
    batches = [
        pa.record_batch([_texts(cells) for cells in zip(*rows, strict=True)], schema=schema)
        for rows in result.partitions(BATCH_ROWS)
    ]
    return pa.Table.from_batches(batches, schema).sort_by([(name, "ascending") for name in names])


def _texts(cells: Sequence[Any]) -> pa.Array:
    """Text keeps every digit and zone, and does not depend on which types one batch happens to hold."""
    plain = (cell.hex() if isinstance(cell, bytes | memoryview) else cell for cell in cells)
    return pa.array([None if cell is None else str(cell) for cell in plain], pa.string())
