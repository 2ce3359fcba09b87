import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest
import sqlalchemy

from knowable import InputError
from knowable_vintages.connectors.sql import database, dialects
from tests.support import free_port, invented_facts, tuples
from tests.vintages.ingest.bare import BareProject

PASSWORD = "s3cr/et?pw"


@pytest.fixture(scope="module")
def postgres():
    """The URL of a server on loopback. PostgreSQL refuses to run as root."""
    pytest.importorskip("psycopg2", reason="the driver psycopg2 is not installed")
    found = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not found:
        pytest.skip("PostgreSQL's initdb is not installed")
    programs, port, user = Path(found).resolve().parent, free_port(), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            subprocess.run([programs / program, "-D", "data", *arguments], cwd=folder, user=user, check=True)

        (Path(folder) / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run(
            "initdb",
            "--username=analyst",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
            "--no-locale",
            "-EUTF8",
        )
        run("pg_ctl", "-w", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k '' -F -c timezone=UTC", "start")
        try:
            yield f"postgresql+psycopg2://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def mariadb():
    """The URL of a server on loopback."""
    pytest.importorskip("pymysql", reason="the driver pymysql is not installed")
    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if not (program and shutil.which("mariadb-install-db")):
        pytest.skip("MariaDB's server is not installed")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run(["mariadb-install-db", *options, "--skip-test-db"], check=True, capture_output=True)
        setup = Path(folder) / "setup.sql"
        setup.write_text(f"CREATE DATABASE shop;\nGRANT ALL ON shop.* TO analyst IDENTIFIED BY '{PASSWORD}';\n")
        options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket", f"--init-file={setup}"]
        url = f"mysql+pymysql://analyst:{PASSWORD}@127.0.0.1:{port}/shop"
        with subprocess.Popen([program, *options, "--skip-name-resolve"], stderr=subprocess.DEVNULL) as server:
            try:
                wait_until_up(url)
                yield url
            finally:
                server.kill()


def wait_until_up(url):
    for _ in range(600):
        with suppress(sqlalchemy.exc.OperationalError):
            return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect().close()
        time.sleep(0.1)
    pytest.fail("the server did not start")


class Warehouse:
    def __init__(self, project, url):
        self.project, self.url = project, url
        self.engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        self.run("DROP TABLE IF EXISTS t", "CREATE TABLE t (period DATE, value DECIMAL(20, 4))")

    def run(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def hold(self, rows):
        self.run("DELETE FROM t", *([f"INSERT INTO t VALUES {rows}"] if rows else []))

    def count(self):
        with self.engine.connect() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM t").scalar()

    def refusal(self, query, message):
        with pytest.raises(InputError, match=message) as raised:
            self.source("snapshots", query).ingest()
        return raised.value

    def source(self, format, query="SELECT * FROM t", **keys):
        return self.project.archive(format=format, sql={"connection": self.url, "query": query}, **keys)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def warehouse(request, project):
    url = f"sqlite:///{project.folder}/w.db" if request.param == "sqlite" else request.getfixturevalue(request.param)
    return Warehouse(BareProject(project.folder), url)


def facts(study):
    return tuples(study.facts(), "period", "released", "value")


def test_the_archive_keeps_the_vintages_that_the_warehouse_loses(warehouse, monkeypatch, capsys):
    monkeypatch.setattr(database, "BATCH_ROWS", 1)
    study = warehouse.source("snapshots", "SELECT * FROM t WHERE ':x' LIKE '%x'")
    for day, rows in [
        ("2020-03-05", "('2020-03-01', NULL), ('2020-01-01', 1.25), ('2020-02-01', 2)"),
        ("2020-03-06", "('2020-02-01', 2), ('2020-01-01', 1.25), ('2020-03-01', NULL)"),
        ("2020-03-07", ""),
        ("2020-04-05", "('2020-02-01', 9)"),
        ("2020-04-05", "('2020-02-01', 2.5), ('2020-03-01', 3)"),
    ]:
        warehouse.hold(rows)
        warehouse.project.ingest_on(day)
        assert ("gives no rows" in capsys.readouterr().err) == (not rows)
    assert len(study.receipts()) == 3 and study.verify() == []
    assert facts(study) == [
        *[("2020-01-01", "2020-03-05", 1.25), ("2020-01-01", "2020-04-05", None)],
        *[("2020-02-01", "2020-03-05", 2), ("2020-02-01", "2020-04-05", 2.5), ("2020-03-01", "2020-04-05", 3)],
    ]


@pytest.mark.parametrize("warehouse", ["sqlite", "postgres"], indirect=True)
def test_valid_from_and_valid_to_are_a_change_log(warehouse, project):
    warehouse.run(
        "ALTER TABLE t ADD valid_from TIMESTAMP WITH TIME ZONE", "ALTER TABLE t ADD valid_to TIMESTAMP WITH TIME ZONE"
    )
    morning, night, gone = "'2020-03-05 09:00-05:00'", "'2020-03-05 22:00-05:00'", "'2020-04-01 12:00+00:00'"
    warehouse.hold(
        f"('2020-01-01', 1, {morning}, {night}), ('2020-01-01', 2, {night}, NULL), ('2020-02-01', 3, {morning}, {gone})"
    )
    study = warehouse.source("releases")
    study.ingest()
    assert facts(study) == [
        *[("2020-01-01", "2020-03-05", 1), ("2020-01-01", "2020-03-06", 2)],
        *[("2020-02-01", "2020-03-05", 3), ("2020-02-01", "2020-04-02", None)],
    ]


@pytest.mark.parametrize("warehouse", ["sqlite", "postgres"], indirect=True)
def test_a_query_that_writes_or_fails_part_way_changes_nothing(warehouse, project, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", 1)
    warehouse.hold("('2020-01-01', 1), ('2020-02-01', 2), ('2020-03-01', 3), ('2020-04-01', 4)")
    if warehouse.engine.name == "postgresql":
        warehouse.run("CREATE SEQUENCE counter")
    warehouse.source("table", release_lag=0).ingest()
    before = project.files()
    overflow = "SELECT period, abs(-9223372036854775804 - CAST(value AS BIGINT)) AS value FROM t"
    writing = "SELECT nextval('counter')" if warehouse.engine.name == "postgresql" else "DELETE FROM t RETURNING *"
    for query, message in [(overflow, "overflow|out of range"), (writing, "read-?only")]:
        with pytest.raises(InputError, match=f"its query failed.*({message})"):
            warehouse.source("table", query, release_lag=0).ingest()
    assert project.files() == before


def test_the_password_is_never_shown_or_stored_and_may_change_after_the_freeze(postgres, project, monkeypatch):
    def connect(url, query="SELECT * FROM facts"):
        project.edit(sources={"facts": {"format": "releases", "sql": {"connection": url, "query": query}}})

    invented_facts().to_sql("facts", sqlalchemy.create_engine(postgres, poolclass=sqlalchemy.NullPool), index=False)
    project.small()
    project.edit(calendar=json.loads(project.path.read_text())["calendar"] | {"end": "2012-07"})
    for wrong in ("s3cr-wrong", "s3cr@s3cr", "s3cr@s3cr:s3cr"):
        connect(postgres.replace(PASSWORD, wrong))
        with pytest.raises(InputError, match="authentication failed|not a database URL") as refusal:
            project.open().ingest()
        assert "s3cr" not in str(refusal.value) and not refusal.value.__context__
    connect(postgres)
    done = project.cli("run")
    assert done.status == 0 and "s3cr" not in done.out + done.err + repr(project.results().study), done.err
    assert not [path for path in project.home.rglob("*") if path.is_file() and b"s3cr" in path.read_bytes()]
    monkeypatch.setenv("PASSWORD", PASSWORD)
    connect(postgres.replace(PASSWORD, "${PASSWORD}"))
    project.workspace().check_refreeze(None)
    assert project.cli("ingest").status == 0
    connect(postgres, "SELECT * FROM facts LIMIT 9")
    assert "sources.facts.sql.query: was" in project.cli("run").err
    assert project.results().study.sources["facts"].sql.connection == postgres


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ("sqlite:///none.db", "does not exist"),
        ("s3cr", "not a database URL"),
        ("nosuch://a:s3cr@127.0.0.1/b", "no driver"),
    ],
)
def test_a_bad_connection_is_refused(project, connection, message):
    with pytest.raises(InputError, match=message) as refusal:
        project.archive(format="releases", sql={"connection": connection, "query": "SELECT 1"}).ingest()
    assert "s3cr" not in str(refusal.value) and not (project.folder / "none.db").exists()


def test_a_connection_may_begin_with_postgres(postgres, project):
    connection = postgres.replace("postgresql+psycopg2:", "postgres:")
    study = project.archive(
        format="snapshots", sql={"connection": connection, "query": "SELECT '2020-01' AS date, 1 AS x"}
    )
    assert study.ingest()["series"].tolist() == ["x"]


def test_no_query_can_change_the_database(warehouse):
    warehouse.hold("('2020-01-01', 1)")
    for query in ["truncate table t", "drop table t", "delete from t", "alter table t rename to u"]:
        assert not warehouse.refusal(query, "its query failed").is_transient
        assert warehouse.count() == 1
    for query in ["select * from t; commit; delete from t; commit", "select ';' from t;\ndelete from t"]:
        assert not warehouse.refusal(query, "statements, so it was not run").is_transient
        assert warehouse.count() == 1


@pytest.mark.parametrize("warehouse", ["postgres"], indirect=True)
def test_the_session_stays_read_only_past_a_commit(warehouse):
    warehouse.hold("('2020-01-01', 1)")
    with warehouse.engine.connect() as connection:
        dialects.restrict(connection, 1, 1)
        with pytest.raises(sqlalchemy.exc.DBAPIError, match="read-only"):
            connection.exec_driver_sql("commit; delete from t; commit")


def test_a_semicolon_in_a_string_or_comment_or_at_the_end_is_no_second_statement(warehouse):
    warehouse.hold("('2020-01-01', 1)")
    query = "-- it's monthly; all of it\nSELECT * /* a; b */ FROM t WHERE 'it''s;' <> ';' ; -- done;\n;"
    study = warehouse.source("snapshots", query)
    study.ingest()
    assert len(study.facts()) == 1


def test_a_write_is_not_even_sent_to_a_database_with_no_read_only_session(project):
    sql = {"connection": "oracle://me@127.0.0.1:1/shop", "query": "/* tidy */ TRUNCATE TABLE t"}
    with pytest.raises(InputError, match="would TRUNCATE, so it was not run"):
        project.archive(format="snapshots", sql=sql).ingest()


def test_a_locked_table_is_given_up_on(warehouse, monkeypatch):
    monkeypatch.setattr(database, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(database, "_seconds_to_connect", lambda url: 30)
    lock = {"sqlite": "BEGIN EXCLUSIVE", "postgresql": "LOCK TABLE t", "mysql": "LOCK TABLES t WRITE"}
    with warehouse.engine.connect() as other:
        other.exec_driver_sql(lock[warehouse.engine.name])
        assert warehouse.refusal("SELECT * FROM t", "still locked after 1 seconds").is_transient


def test_so_is_a_slow_query_which_then_stops_running(warehouse, monkeypatch):
    monkeypatch.setattr(database, "DEADLINE_SECONDS", 1)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    slow = {"sqlite": endless, "postgresql": "SELECT pg_sleep(60)", "mysql": "SELECT sleep(60)"}
    assert warehouse.refusal(slow[warehouse.engine.name], "took more than 1 seconds").is_transient
    for thread in threading.enumerate():
        if isinstance(thread, database._Query):
            thread.join(20)
            assert not thread.is_alive()


@pytest.mark.parametrize("driver", ["postgresql+psycopg2", "mysql+pymysql"])
def test_and_a_server_that_is_silent_or_down(project, monkeypatch, driver):
    pytest.importorskip(driver.partition("+")[2], reason=f"the driver for {driver} is not installed")
    with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as patched:
        patched.setattr(database, "SILENCE_SECONDS", 0.3)
        sql = {"connection": f"{driver}://me@127.0.0.1:{silent.getsockname()[1]}/shop", "query": "SELECT 1"}
        with pytest.raises(InputError, match="said nothing for 0.3 seconds") as silence:
            project.archive(format="snapshots", sql=sql).ingest()
    with pytest.raises(InputError, match="cannot connect") as refusal:
        project.open().ingest()
    assert silence.value.is_transient and refusal.value.is_transient


@pytest.mark.parametrize("warehouse", ["postgres", "mariadb"], indirect=True)
def test_a_mistake_in_the_query_or_login_is_not_worth_a_retry(warehouse):
    assert not warehouse.refusal("SELECT nothing FROM t", "its query failed").is_transient
    warehouse.url = warehouse.url.replace(PASSWORD, "wrong")
    assert not warehouse.refusal("SELECT * FROM t", "cannot connect").is_transient


OPEN_ENDED = (
    "SELECT DATE '2020-01-01' AS period, 1.5 AS value, TIMESTAMPTZ '2020-02-03 09:00Z' AS valid_from, "
    "'infinity'::{} AS valid_to"
)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_infinity_is_no_end(postgres, project, driver, kind):
    connection = postgres.replace("psycopg2", driver).replace(PASSWORD, "s3cr%2Fet%3Fpw")
    study = project.archive(format="releases", sql={"connection": connection, "query": OPEN_ENDED.format(kind)})
    study.ingest()
    assert facts(study) == [("2020-01-01", "2020-02-03", 1.5)]


def test_a_duckdb_file_is_opened_beside_the_study_and_only_read(project):
    def source(query):
        return project.archive(format="releases", sql={"connection": "duckdb:///w.duckdb", "query": query})

    with pytest.raises(InputError, match="DuckDB file.*does not exist"):
        source("FROM t").ingest()
    assert not list(Path().glob("*.duckdb")) and not list(project.folder.glob("*.duckdb"))
    with duckdb.connect(project.folder / "w.duckdb") as database:
        database.execute(f"CREATE TABLE t AS {OPEN_ENDED.format('TIMESTAMPTZ')}")
    before = (project.folder / "w.duckdb").read_bytes()
    for query in ("DELETE FROM t", "WITH a AS (SELECT 1) DELETE FROM t", "CHECKPOINT"):
        with pytest.raises(InputError, match="Write a SELECT"):
            source(query).ingest()
    study = source("FROM t")
    study.ingest()
    assert facts(study) == [("2020-01-01", "2020-02-03", 1.5)] and (project.folder / "w.duckdb").read_bytes() == before
