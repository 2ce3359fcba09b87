"""What differs between databases: how to forbid writing, how to limit waiting, and which errors are transient."""

import re
import sqlite3
import time
from typing import TYPE_CHECKING, cast

from typing_extensions import override

if TYPE_CHECKING:
    from sqlalchemy import Connection

_MYSQL_NAMES = ("mysql", "mariadb")
_READ_ONLY = {
    "sqlite": ["PRAGMA query_only = ON"],
    # The session's setting is rolled back at the end, so it never reaches another user of a pooled connection.
    "postgresql": ["SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "SET TRANSACTION READ ONLY"],
    # A read-only transaction would not do: TRUNCATE and its like end it first.
    **dict.fromkeys(_MYSQL_NAMES, ["SET SESSION TRANSACTION READ ONLY"]),
    **dict.fromkeys(["redshift", "cockroachdb", "oracle"], ["SET TRANSACTION READ ONLY"]),
}
_HAVE_READ_ONLY_SESSIONS = ("sqlite", "postgresql", *_MYSQL_NAMES)
_WRITING_WORDS = (
    "insert",
    "update",
    "delete",
    "merge",
    "replace",
    "upsert",
    "copy",
    "create",
    "alter",
    "drop",
    "truncate",
    "rename",
    "grant",
    "revoke",
)
_TIME_LIMITS = {
    "sqlite": ["PRAGMA busy_timeout = {lock}000"],
    "postgresql": ["SET LOCAL lock_timeout = {lock}000", "SET LOCAL statement_timeout = {query}000"],
    **dict.fromkeys(
        _MYSQL_NAMES,
        [
            "SET SESSION lock_wait_timeout = {lock}, innodb_lock_wait_timeout = {lock}",
            "SET SESSION max_statement_time = {query}",  # MariaDB's name
            "SET SESSION max_execution_time = {query}000",  # MySQL's
        ],
    ),
}
_SQLITE_STEPS_BETWEEN_CHECKS = 1_000_000
_MYSQL_LOCK_TIMEOUT = 1205
# Too many connections, a shutdown, a deadlock, a killed or slow query, and a connection that failed or was lost.
_MYSQL_TRANSIENT = (1040, 1203, 1053, 1213, 1317, 1927, 1969, 3024, 2002, 2003, 2005, 2006, 2013)
_POSTGRESQL_LOCK_TIMEOUT = "55P03"
# PostgreSQL's drivers give no code for a refused login.
_REFUSED_LOGIN = re.compile("authentication failed|no password supplied|pg_hba|does not exist|permission denied")


def could_write(dialect: str, first_word: str) -> bool:
    """Say whether a statement is one that writes, on a database whose session would not stop it."""
    return dialect not in _HAVE_READ_ONLY_SESSIONS and first_word in _WRITING_WORDS


def restrict(connection: "Connection", lock_seconds: int, query_seconds: int) -> None:
    """Forbid writing, and have the database give up on a lock or a query after so long, as far as it can."""
    from sqlalchemy.exc import DBAPIError

    for statement in _TIME_LIMITS.get(connection.dialect.name, ()):
        try:
            connection.exec_driver_sql(statement.format(lock=lock_seconds, query=query_seconds))
        except DBAPIError:  # a server may speak the dialect and lack the setting
            connection.rollback()
    for statement in _READ_ONLY.get(connection.dialect.name, ()):
        connection.exec_driver_sql(statement)
    if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
        deadline = time.monotonic() + query_seconds
        driver.set_progress_handler(lambda: time.monotonic() > deadline, _SQLITE_STEPS_BETWEEN_CHECKS)


def allow_infinite_dates(connection: "Connection") -> None:
    """Have psycopg 3 give `infinity` as text. It has no date for it, and would raise an error."""
    if connection.dialect.driver != "psycopg":
        return
    import psycopg

    class DateOrInfinity(psycopg.adapt.Loader):
        def __init__(self, oid: int, context: psycopg.abc.AdaptContext | None = None) -> None:
            usual = psycopg.adapters.get_loader(oid, self.format)
            assert usual
            self._usual = usual(oid, context)

        @override
        def load(self, data: psycopg.abc.Buffer) -> object:
            return "infinity" if data == b"infinity" else self._usual.load(data)

    driver = cast(psycopg.Connection, connection.connection.driver_connection)
    for name in ("date", "timestamp", "timestamptz"):
        driver.adapters.register_loader(name, DateOrInfinity)


def is_lock_timeout(error: Exception, dialect: str) -> bool:
    """Say whether an error means that a table stayed locked for too long."""
    cause = driver_error(error)
    if dialect == "sqlite":
        return getattr(cause, "sqlite_errorcode", 0) % 256 in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
    if dialect in _MYSQL_NAMES:
        return cause.args[:1] == (_MYSQL_LOCK_TIMEOUT,)
    return _POSTGRESQL_LOCK_TIMEOUT in (getattr(cause, "pgcode", None), getattr(cause, "sqlstate", None))


def is_transient(error: Exception, dialect: str) -> bool:
    """Say whether the same query may work later, which a mistake in it or in the login will not."""
    from sqlalchemy.exc import InterfaceError, OperationalError

    cause = driver_error(error)
    if is_lock_timeout(error, dialect):
        return True
    # These drivers call a mistake in the query operational too.
    if dialect == "sqlite":
        return False
    if dialect in _MYSQL_NAMES:
        return any(code in _MYSQL_TRANSIENT for code in cause.args[:1])
    return isinstance(error, OperationalError | InterfaceError) and not _REFUSED_LOGIN.search(str(cause))


def driver_error(error: Exception) -> Exception:
    """Return the driver's own error, which SQLAlchemy wraps."""
    return getattr(error, "orig", None) or error
