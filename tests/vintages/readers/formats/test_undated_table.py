import pytest
import time_machine

from knowable import InputError
from tests.support import tuples, view


def copy_seen(project, day, rows, lag="90 days"):
    with time_machine.travel(f"{day} 12:00 +0000"):
        return [fact[1:] for fact in project.read("month,y\n" + rows, "table", release_lag=lag, posted_within="0 days")]


def test_a_table_needs_a_lag(project):
    with pytest.raises(InputError, match="line 1: sources.s: .*`release_lag: 1`"):
        project.read("date,x\n2020-01-01,1\n", "table")


@pytest.mark.parametrize(
    ("cell", "lag", "released"),
    [
        ("2020-01-01", 0, "2020-01-31"),
        ("2020-01-01", 1, "2020-02-29"),
        ("2020-02-28", "3 days", "2020-03-03"),
        ("2020Q1", 1, "2020-04-30"),
        ("2020-01-15", 1, "2020-02-15"),
    ],
)
def test_the_lag_counts_from_the_periods_last_day(reader, cell, lag, released):
    assert reader.read(f"date,x\n{cell},1\n", "table", release_lag=lag)[0][2] == released


def test_weeks_that_may_be_dated_by_their_start_are_asked_about(reader):
    text = "week,x\n2020-01-06,1\n2020-01-13,2\n"
    with pytest.raises(InputError, match="weeks: starting"):
        reader.read(text, "table", release_lag="2 days")
    assert reader.read(text, "table", release_lag="2 days", weeks="starting")[0][1:3] == ("2020-01-12", "2020-01-14")


@pytest.mark.parametrize("header", ["DATE", "observation_date"])
@pytest.mark.parametrize("missing", [".", ""])
def test_fred_csv_files_old_and_new(reader, header, missing):
    text = f"{header},R\n2020-01-01,1\n2020-02-01,{missing}\n2020-03-01,3\n"
    assert [fact[3] for fact in reader.read(text, "table", release_lag=0)] == [1, 3]
    with pytest.raises(InputError, match="row 3, column 'R': 'abc' is not a number"):
        reader.read(f"{header},R\n2020-01-01,1\n2020-02-01,abc\n", "table", release_lag=0)


def test_a_value_replaced_before_its_release_never_shows(project):
    copy_seen(project, "2020-04-05", "2020-03,0\n")
    assert copy_seen(project, "2020-05-10", "2020-03,1\n") == [("2020-03-01", "2020-06-29", 1)]
    assert view(project.open(), "2020-06-28") == {}


def test_revisions_and_late_rows_count_from_the_day_seen_and_the_audit_says_so(project):
    copy_seen(project, "2020-03-05", "2020-01,1\n", lag=0)
    copy_seen(project, "2020-04-05", "2020-02,2\n", lag=0)
    assert copy_seen(project, "2020-06-05", "2020-01,9\n2020-02,2\n2020-03,3\n", lag=0) == [
        ("2020-01-01", "2020-01-31", 1),
        ("2020-01-01", "2020-06-05", 9),
        ("2020-02-01", "2020-04-05", 2),
        ("2020-03-01", "2020-06-05", 3),
    ]
    found = project.cli("audit").out
    assert "y (doubtful)" in found and "proves it is revised" in found
    assert "still absent 5 days after its declared lag" in found


def test_mending_a_setting_rereads_the_kept_original(project):
    project.read("date,a,b\n2020-01,1,2\n", "table", release_lag=0, series={"x": "a"})
    (project.folder / "file.csv").unlink()
    mended = project.archive(format="table", release_lag=1, series={"x": "b"})
    assert tuples(mended.facts(), "released", "value") == [("2020-02-29", 2)]
    assert mended.ingest()["facts"].tolist() == [1]


def test_an_older_download_or_a_new_name_for_the_source_changes_nothing(project):
    old, new = "2020-01,1\n2020-02,2\n", "2020-02,3\n2020-03,4\n"
    copy_seen(project, "2020-04-05", old, lag=1)
    facts = copy_seen(project, "2020-06-05", new, lag=1)
    assert copy_seen(project, "2020-07-05", old, lag=1) == facts
    project.write("file.csv", "month,y\n" + new)
    project.edit(sources={"renamed": {"format": "table", "path": "file.csv", "release_lag": 1}})
    assert tuples(project.open().facts(), "period", "released", "value") == facts
