import duckdb
import pytest

from knowable_vintages.store import engine


def test_the_next_connection_sees_nothing_of_the_last_and_has_its_own_folder(tmp_path):
    with engine.spilling_connection(tmp_path / "first") as connection:
        connection.execute("CREATE TEMP TABLE facts AS SELECT 1")
    with engine.spilling_connection(tmp_path / "second") as connection:
        assert connection.sql("SELECT current_setting('temp_directory')").fetchall() == [(str(tmp_path / "second"),)]
        with pytest.raises(duckdb.CatalogException):
            connection.execute("FROM facts")


def test_work_spills_past_the_memory_limit_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "MEMORY_LIMIT", "16MB")
    monkeypatch.setattr(engine, "_BRIEF_SECONDS", 600)
    monkeypatch.setattr(engine, "_IDLE_DATABASES", [])
    for folder in (tmp_path / "first", tmp_path / "second"):
        with engine.spilling_connection(folder) as connection:
            connection.execute("CREATE TEMP TABLE facts AS SELECT hash(range) FROM range(3000000)")
            assert any(folder.iterdir())
