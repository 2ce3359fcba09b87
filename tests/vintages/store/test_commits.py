"""The store removes only files that it can show are its own and superseded."""

import shutil

import pytest

from knowable import InputError
from knowable_vintages.store import commits
from tests.support import HEADER, Project, cli, tuples
from tests.vintages.ingest.bare import BareProject

MANIFESTS = ("manifest.json", "manifest.spare.json")
JANUARY, FEBRUARY = HEADER + "x,2020-01,2020-02-01,1\n", HEADER + "x,2020-02,2020-03-01,2\n"


def test_with_both_manifests_missing_nothing_is_deleted(ran):
    for name in MANIFESTS:
        (ran.home / "small" / name).unlink()
    before = ran.files()
    for command in (["as-of", "2012-01-31"], ["show", "history"], ["ingest"], ["run"]):
        refused = ran.cli(*command)
        assert refused.status == 2 and "from a backup" in refused.err
    assert ran.cli("verify").status == 1
    assert ran.files() == before


def test_with_an_older_manifest_restored_reads_delete_nothing_and_writers_stop(project):
    project.small().open().ingest()
    older = (project.home / "small/manifest.json").read_bytes()
    project.write("data/more.csv", HEADER + "x,2012-12,2013-01-10,3\n")
    project.open().ingest()
    for name in MANIFESTS:
        (project.home / "small" / name).write_bytes(older)
    before = project.files()
    assert project.edit(sources={"facts": {"format": "releases", "series": "x"}}).cli("as-of", "2012-01").status == 0
    refused = project.small().cli("run")
    assert refused.status == 2 and "does not list" in refused.err and "put back the newest" in refused.err
    assert project.files() == before


def test_the_newer_of_the_two_manifests_counts(project):
    project.read(JANUARY)
    older = (project.home / "small/manifest.json").read_bytes()
    project.read(FEBRUARY)
    (project.home / "small/manifest.json").write_bytes(older)
    assert project.open().ingest()["facts"].tolist() == [2]


def test_commands_that_only_read_change_no_file(ran):
    ran.write("data/late.csv", HEADER + "x,2012-07,2012-08-25,3\n")
    ran.open().ingest()
    ran.edit(sources={"facts": {"format": "releases", "path": "data", "projections": True}})
    before = ran.files()
    for command in (
        ["as-of", "2012-09"],
        ["show", "facts"],
        ["explain", "2012-09"],
        ["audit", "--hindsight"],
        ["diagnose", "--only", "strata"],
        ["reproduce", "2012-09"],
        ["verify"],
        ["forget", "facts", "late.csv", "--dry-run"],
    ):
        assert ran.cli(*command).status == 0, command
        assert ran.files() == before, command


def test_a_folder_that_is_not_a_store_is_refused(project):
    project.home = project.folder
    for name in ("small/tables/a.parquet", "small/scratch/notes.txt"):
        project.write(name, "mine")
    before = sorted((project.folder / "small").rglob("*"))
    refused = project.small().cli("ingest")
    assert refused.status == 2 and "is not a Knowable store" in refused.err
    assert sorted((project.folder / "small").rglob("*")) == before


def test_a_users_own_files_inside_a_store_are_never_removed(project):
    project.read(JANUARY)
    notes, table = (
        project.write("home/small/scratch/notes.txt", "mine"),
        project.write("home/small/facts/a.parquet", ""),
    )
    with pytest.raises(InputError, match="does not list: facts/a.parquet"):
        project.read(FEBRUARY)
    table.unlink()
    assert len(project.read(FEBRUARY)) == 2 and notes.read_text() == "mine"


def test_a_writer_that_dies_at_any_step_of_a_commit_leaves_no_stray_file(tmp_path, monkeypatch):
    project = BareProject(tmp_path)
    project.read(JANUARY)
    project.write("file.csv", FEBRUARY)
    honest = commits._move_durably
    homes_at_death = []

    def move(source, target):
        homes_at_death.append(shutil.copytree(project.home, tmp_path / f"before move {len(homes_at_death)}"))
        honest(source, target)

    monkeypatch.setattr(commits, "_move_durably", move)
    project.open().ingest()
    monkeypatch.undo()
    assert len(homes_at_death) >= 6
    for home in homes_at_death:
        study = project.open(home)
        study.ingest()
        assert len(study.facts()) == 2 and study.verify() == [], home.name


def test_the_path_of_the_store_never_changes_a_fact(tmp_path):
    project = Project(tmp_path / "value=3/released=2001-01-01/[a]")
    project.write("in/a.csv", JANUARY + "x,2020-02,2020-03-01,2\nx,2020-03,2020-04-01,5\n")
    study = project.archive(format="releases", path="in")
    study.ingest()
    project.write("in/b.csv", HEADER + "x,2020-04,2020-05-01,4\nx,2020-05,2020-06-01,6\n")
    study.ingest()
    assert tuples(study.facts(), "released", "value")[:2] == [("2020-02-01", 1), ("2020-03-01", 2)]


def test_init_keeps_a_schema_file_that_is_already_there(project):
    mine = project.write("study.schema.json", "mine")
    assert cli("init", project.folder, "--like", "lab").status == 0
    assert mine.read_text() == "mine"
