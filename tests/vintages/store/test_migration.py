"""Stores of the released format versions. Each was made by its release, and is never regenerated."""

import json
import shutil

import pandas as pd
import pytest
import time_machine

from tests.support import ROOT, Project, tuples


def old_store(tmp_path, name="version-1"):
    return Project(shutil.copytree(ROOT / "tests/stores" / name, tmp_path / "old"))


def test_it_opens_whole_and_migrates_at_the_first_write(tmp_path):
    """Its source files are gone, so the archive is the only copy."""
    project = old_store(tmp_path)
    expected, before = json.loads((project.folder / "tables.json").read_text()), project.files()
    assert len(expected) == 17
    for name, rows in expected.items():
        shown = json.loads(project.cli("show", name, "--format", "json").out)
        pd.testing.assert_frame_equal(
            pd.DataFrame(shown)[list(pd.DataFrame(rows))], pd.DataFrame(rows), check_column_type=False
        )
    assert project.open().reproduce("2012-09")["same"].all()
    assert project.open().verify() == [] and project.files() == before
    for path in (project.home / "small").glob("facts/*"):
        path.unlink()
    project.open().run()
    assert json.loads((project.home / "small/manifest.json").read_text())["format_version"] == 3
    for name in ("facts", "history", "receipts", "selections"):
        shown = json.loads(project.cli("show", name, "--format", "json").out)
        assert [{key: row[key] for key in expected[name][0]} for row in shown] == expected[name]
    assert project.open().verify() == []


@pytest.mark.parametrize(("name", "status"), [("facts/facts-0123456789abcdef", 0), ("tables/history-0123", 2)])
def test_its_leftovers_are_set_aside_unless_they_may_be_a_newer_record(tmp_path, name, status):
    project = old_store(tmp_path)
    project.write(f"home/small/{name}.parquet", "left")
    assert project.cli("ingest").status == status
    assert b"left" in project.files().values()


def test_a_mended_rule_asks_its_question_at_ingest_and_restates_without_a_refreeze(tmp_path):
    project = old_store(tmp_path, "version-1-reread")
    history = project.open().table("history")
    assert project.cli("show", "facts").status == project.cli("as-of", "2012-09").status == 0
    asked = project.cli("ingest")
    assert asked.status == 2 and "`empty: unchanged`" in asked.err
    assert project.cli("as-of", "2012-09").status == 0

    project.write("study.yaml", project.path.read_text().replace("wide: {", "wide: {empty: unchanged, "))
    project.open().run()
    after = project.open().table("history")
    assert after[: len(history)].equals(history) and len(project.open().table("selections")) == 1
    restated = dict(tuples(after[len(history) :], "origin", "cause"))
    assert "2012-07" not in restated
    assert restated["2012-08"] == "the upgrade to Knowable 0.2 (source facts)"
    assert "a change in how it is read (source wide)" in restated["2012-10"]
    assert project.cli("reproduce", "2012-07").status == 0
    differs = project.cli("reproduce", "2012-08")
    assert differs.status == 1 and "before the upgrade to Knowable 0.2" in differs.err


def shown(project, name, like):
    """The rows of a table, with the columns that these have."""
    rows = json.loads(project.cli("show", name, "--format", "json").out)
    return [{key: row[key] for key in like[0]} for row in rows]


@time_machine.travel("2022-09-05 12:00 +0000")
def test_a_panel_of_numbers_from_events_in_version_2_opens_whole_and_keeps_its_record(tmp_path):
    project = old_store(tmp_path, "version-2")
    expected, before = json.loads((project.folder / "tables.json").read_text()), project.files()
    for name, rows in expected.items():
        # These scores are worked out when shown, and pandas' versions round a group's mean differently.
        is_computed = name in ("validation", "selection")
        like = [pytest.approx(row, abs=1e-12) for row in rows] if is_computed else rows
        assert shown(project, name, rows) == like
    assert project.open().reproduce("2022-07")["same"].all()
    assert project.open().verify() == [] and project.files() == before
    project.open().run()
    for name in ("facts", "history", "receipts", "selections", "features", "labels"):
        assert shown(project, name, expected[name]) == expected[name]
    assert project.open().verify() == []


@time_machine.travel("2022-09-05 12:00 +0000")
def test_in_version_2_a_new_question_needs_no_refreeze_and_a_new_rule_restates(tmp_path):
    project = old_store(tmp_path, "version-2-reread")
    history = project.open().table("history")
    asked = project.cli("ingest")
    assert asked.status == 2 and "`unchanging: [status]`" in asked.err
    assert project.cli("as-of", "2022-08").status == project.cli("verify").status == 0

    project.write("study.yaml", project.path.read_text().replace("  shop:\n", "  shop:\n    unchanging: [status]\n"))
    project.open().run()
    after = project.open().table("history")
    assert after[: len(history)].equals(history) and len(project.open().table("selections")) == 1
    restated = after[len(history) :]
    assert set(restated["origin"]) == {"2022-07", "2022-08"}
    assert restated["cause"].str.contains("(?i)the upgrade to .*knowable 0.3").all()
