"""Run a source's query through SQLAlchemy. The connection may hold a password, so no message repeats it."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa
from typing_extensions import override

from knowable_vintages.connectors import DEADLINE_SECONDS, SILENCE_SECONDS
from knowable_vintages.connectors.addresses import expand_variables
from knowable_vintages.connectors.sql import dialects
from knowable_vintages.connectors.sql.statements import split_statements
from knowable_vintages.errors import InputError
from knowable_vintages.readers.source_keys import WITHHELD, Sql

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

BATCH_ROWS = 50_000
_EXAMPLE = "Write it like postgresql://me:${PASSWORD}@host/database or sqlite:///file.db"


def run_query(sql: Sql, folder: Path) -> pa.Table:
    """Return a query's whole result as text, in an order that depends on the rows alone.

    `folder` is the study file's.
    """
    url = _parse_connection(sql.connection, folder)
    query = _Query(url, _only_statement(sql.query, url.get_backend_name()))
    query.start()
    seconds = _seconds_to_connect(url)
    if not query.has_answer.wait(seconds):
        raise InputError(f"cannot connect to its database: it said nothing for {seconds} seconds.", is_transient=True)
    query.join(DEADLINE_SECONDS)
    if isinstance(query.outcome, InputError):
        raise query.outcome
    return query.outcome


class _Query(Thread):
    """A query in a thread that can be abandoned, since drivers have no common way to give up on a silent server."""

    def __init__(self, url: "URL", statement: str) -> None:
        super().__init__(daemon=True)
        self._url = url
        self._statement = statement
        # Set once the connection has been made, or has failed.
        self.has_answer = Event()
        # This stands unless the query ends in time.
        self.outcome: pa.Table | InputError = InputError(
            f"its query took more than {DEADLINE_SECONDS} seconds. Try again later, or ask for less.",
            is_transient=True,
        )

    @override
    def run(self) -> None:
        deadline = float("inf")
        outcome: pa.Table | InputError
        try:
            with _connect(self._url) as fetch:
                deadline = time.monotonic() + DEADLINE_SECONDS
                self.has_answer.set()
                outcome = _sorted(fetch(self._statement, deadline))
        except InputError as error:
            outcome = error
        except Exception as error:  # each driver has errors of its own
            outcome = _explain_error(error, self._url, is_connected=self.has_answer.is_set())
        if time.monotonic() < deadline:
            self.outcome = outcome
        self.has_answer.set()


@contextmanager
def _connect(url: "URL") -> Iterator[Callable[[str, float], pa.Table]]:
    """Connect, and yield a function that runs a query by a deadline and returns its rows as text."""
    import sqlalchemy

    if _is_duckdb_file(url):
        with duckdb.connect(str(url.database), read_only=True) as database:
            yield lambda query, _: _fetch_from_duckdb(database, query)
        return
    # The transaction is never committed.
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        yield partial(_fetch_result, connection)


def _is_duckdb_file(url: "URL") -> bool:
    """Tell whether a URL names a DuckDB file, and not such as `:memory:` or `md:shop`, which need a driver."""
    return url.get_backend_name() == "duckdb" and not re.match(r"$|:|\w\w+:", url.database or "")


def _only_statement(query: str, dialect: str) -> str:
    """Return the query's one statement, after checking that it cannot write."""
    statements = split_statements(query, dialect)
    if len(statements) != 1:
        raise InputError(f"its query holds {len(statements)} statements, so it was not run. Write one SELECT.")
    if dialects.could_write(dialect, statements[0].first_word):
        raise InputError(f"its query would {statements[0].first_word.upper()}, so it was not run. Write a SELECT.")
    return statements[0].text


def _seconds_to_connect(url: "URL") -> int:
    """Return how long to wait for a connection. The driver's `connect_timeout` may lengthen it."""
    given = [int(text) for text in url.normalized_query.get("connect_timeout", ()) if text.isdecimal()]
    return max([SILENCE_SECONDS, *given])


def _explain_error(error: Exception, url: "URL", is_connected: bool) -> InputError:
    """Put a driver's error into a new one, so that no exception that knows the connection is chained to it."""
    import sqlalchemy

    dialect = url.get_backend_name()
    hidden = [url.password, *(value for values in url.normalized_query.values() for value in values)]
    if not is_connected:
        hidden += [url.username, url.host, url.database]
    if isinstance(error, ImportError | sqlalchemy.exc.NoSuchModuleError):
        problem = f"no driver for {url.drivername} is installed ({error}). Install it. {_EXAMPLE}"
    elif dialects.is_lock_timeout(error, dialect):
        problem = f"a table was still locked after {SILENCE_SECONDS} seconds. Try again later"
    else:
        problem = str(dialects.driver_error(error))
        for secret in sorted(filter(None, hidden), key=len, reverse=True):
            problem = problem.replace(secret, "***")
    doing = "its query failed" if is_connected else "cannot connect to its database"
    first_line = problem.strip().partition("\n")[0].rstrip(".")
    return InputError(
        f"{doing}: {first_line}. The archive is unchanged.", is_transient=dialects.is_transient(error, dialect)
    )


def _parse_connection(connection: str, folder: Path) -> "URL":
    """Parse a source's `connection`. The path of a SQLite or DuckDB file is relative to `folder`."""
    import sqlalchemy

    if connection == WITHHELD:
        raise InputError("only the study file has its `connection`. Mend that file.")
    address = expand_variables(connection)
    url = None
    with suppress(sqlalchemy.exc.ArgumentError, ValueError):
        url = sqlalchemy.make_url(address)
    if url and (url.get_backend_name() == "sqlite" or _is_duckdb_file(url)):
        path = folder / Path(url.database or "").expanduser()
        if not path.is_file():  # connecting would create it
            kind = "DuckDB" if _is_duckdb_file(url) else "SQLite"
            raise InputError(f"the {kind} file that its `connection` names does not exist. Correct the path.")
        return url.set(database=str(path))
    # After a bare @ in a password, the rest of it would be taken for the host, and shown.
    if url is None or "@" in f"{url.host}{url.database}":
        raise InputError(f"its `connection` is not a database URL. {_EXAMPLE}, with %40 for an @ in the password.")
    # PostgreSQL's own tools take this spelling, and SQLAlchemy does not.
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


def _fetch_result(connection: "Connection", query: str, deadline: float) -> pa.Table:
    """Run the query, and return its rows as text."""
    dialects.restrict(connection, SILENCE_SECONDS, DEADLINE_SECONDS)
    dialects.allow_infinite_dates(connection)
    result = connection.exec_driver_sql(query, execution_options={"stream_results": True, "no_parameters": True})
    if not result.returns_rows:
        raise InputError("its query gives no table. Write a SELECT.")
    names = list(result.keys())
    _refuse_repeated_names(names)
    schema = pa.schema([(name, pa.string()) for name in names])
    batches = []
    for rows in result.partitions(BATCH_ROWS):
        if time.monotonic() > deadline:  # nobody waits for the rest
            raise TimeoutError
        batches.append(pa.record_batch([_as_text(cells) for cells in zip(*rows, strict=True)], schema=schema))
    return pa.Table.from_batches(batches, schema)


def _fetch_from_duckdb(database: duckdb.DuckDBPyConnection, query: str) -> pa.Table:
    """Run the query, and return its rows as text."""
    if database.extract_statements(query)[0].type != duckdb.StatementType.SELECT:
        raise InputError("its query gives no table. Write a SELECT.")
    database.execute("SET TimeZone = 'UTC'")
    result = database.sql(query)
    _refuse_repeated_names(result.columns)
    return result.project("COLUMNS(*)::VARCHAR").to_arrow_table()


def _refuse_repeated_names(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError("its query gives two columns of one name. Rename one with AS.")


def _sorted(rows: pa.Table) -> pa.Table:
    return rows.sort_by([(name, "ascending") for name in rows.column_names])


def _as_text(cells: Sequence[object]) -> pa.Array:
    """Convert cells to text, which keeps every digit and zone, whatever types one batch happens to hold."""
    plain = (cell.hex() if isinstance(cell, bytes | memoryview) else cell for cell in cells)
    return pa.array([None if cell is None else str(cell) for cell in plain], pa.string())
