"""A file that is read while half written."""

import pytest
import time_machine

from knowable import InputError
from tests.support import HEADER, tuples
from tests.vintages.ingest.bare import BareProject, bare_project  # noqa: F401

WHOLE = HEADER + "x,2021-01,2021-03-03,5\nx,2021-02,2021-03-03,123.4\nx,2021-01,2021-04-13,6\ny,2021-01,2021-03-03,7\n"
LAYOUTS = {
    "change log": (WHOLE, {}),
    "snapshots in a log": (WHOLE, {"snapshots": True}),
    "snapshot": ("month,x\n2021-01,5\n2021-02,123.4\n2021-03,7\n", {"format": "snapshots", "name": "2021-05-04.csv"}),
    "triangle": (",2021-04-03,2021-05-03\n2021-01,1,123.4\n2021-02,2,3\n", {"format": "triangle"}),
    "table": ("month,x\n2021-01,5\n2021-02,123.4\n2021-03,7\n", {"format": "table", "release_lag": 1}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_row_that_was_cut_gives_way(tmp_path, layout):
    text, settings = LAYOUTS[layout]
    settings = settings | ({"empty": "absent"} if layout == "triangle" else {})
    expected = BareProject(tmp_path / "whole").read(text, **settings)
    for number, cut in enumerate([",12", ","]):
        project = BareProject(tmp_path / f"caught {number}")
        project.read(text.partition(",123.4")[0] + cut, **settings)
        assert project.read(text, **settings) == expected, cut
        assert len(project.open().receipts()) == 2 and project.open().verify() == [], cut


def test_a_release_date_that_was_cut_gives_way(project):
    text = "series,period,value,released\nx,2021-01,5,2021-02-17\n"
    project.read(text[:-2])
    assert project.read(text) == [("x", "2021-01-01", "2021-02-17", 5)]


def test_the_other_rows_of_a_cut_table_stand(project):
    for day, rows in (
        ("03-05", "2021-01,5\n"),
        ("03-09", "2021-01,6\n2021-02,12"),
        ("03-20", "2021-01,6\n2021-02,123\n"),
    ):
        with time_machine.travel(f"2021-{day} 12:00 +0000"):
            facts = project.read("month,x\n" + rows, "table", release_lag=1)
    assert [fact[2:] for fact in facts] == [("2021-02-28", 5), ("2021-03-09", 6), ("2021-03-31", 123)]


def test_a_whole_last_line_cannot_be_altered_that_way(project):
    project.read(HEADER + "x,2021-01,2021-03-03,12\n")
    with pytest.raises(InputError, match="alters a vintage"):
        project.read(HEADER + "x,2021-01,2021-03-03,123.4\n")


TABLE = "date,x\n2021-01,10\n2021-02,11\n"


@pytest.mark.parametrize(("name", "february"), [("a.csv", "11.5"), ("b.csv", "11")])
def test_the_whole_copy_may_revise_a_row_or_have_a_new_name(project, name, february):
    project.archive(format="table", path="in", release_lag=1)
    project.ingest_on("2021-05-01", "in/a.csv", TABLE + "2021-03,12")
    project.ingest_on("2021-05-03", f"in/{name}", TABLE.replace("11", february) + "2021-03,123.4\n")
    assert [value for value in project.open().facts()["value"] if value >= 12] == [123.4]


def test_a_completion_that_may_be_a_revision_counts_from_the_day_seen(project):
    project.archive(format="table", path="f.csv", release_lag=1, posted_within="10 days")
    project.ingest_on("2021-05-03", "f.csv", TABLE + "2021-03,12")
    project.ingest_on("2021-06-03", "f.csv", TABLE + "2021-03,12.5\n2021-04,13")
    assert tuples(project.open().facts(), "released", "value")[2:] == [("2021-06-03", 12.5), ("2021-05-31", 13)]


def test_another_days_snapshot_completes_nothing(project):
    project.archive(format="snapshots", path="in")
    project.ingest_on("2021-05-04", "in/2021-05-04.csv", TABLE + "2021-03,12")
    project.ingest_on("2021-06-04", "in/2021-06-04.csv", TABLE + "2021-03,12.5")
    assert project.open().facts()["value"].tolist() == [10, 11, 12, 12.5]
