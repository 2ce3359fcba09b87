import pytest
import time_machine

from knowable import InputError
from tests.support import tuples
from tests.vintages.ingest.bare import bare_project  # noqa: F401


def copy_at(project, moment, value):
    with time_machine.travel(f"{moment} +0000", tick=False):
        return project.read(f"month,x\n2021-01,{value}\n", "table", release_lag=0)


def test_a_clock_over_a_day_behind_the_newest_receipt_takes_no_copy(project):
    copy_at(project, "2021-06-05 12:00", 1)
    before = project.files()
    with pytest.raises(InputError, match="says 2021-06-03T12:00.*at 2021-06-05T12:00.*set it.*--clock-is-right"):
        copy_at(project, "2021-06-03 12:00", 2)
    assert project.files() == before


def test_within_a_day_a_copy_takes_the_newest_receipts_time(project):
    copy_at(project, "2021-06-05 01:00", 1)
    assert copy_at(project, "2021-06-04 23:00", 2)[-1][2:] == ("2021-06-05", 2)


def test_receipts_from_a_clock_that_was_ahead_can_be_redated(project):
    copy_at(project, "2021-06-05 12:00", 1)
    copy_at(project, "2031-06-05 12:00", 2)
    with time_machine.travel("2021-06-09 12:00 +0000"):
        assert project.cli("ingest", "--clock-is-right").status == 0
    copy_at(project, "2021-06-10 12:00", 3)
    assert tuples(project.open().facts(), "released", "value")[1:] == [("2021-06-09", 2), ("2021-06-10", 3)]


def test_a_look_at_an_unchanged_file_shows_the_time_too(project):
    copy_at(project, "2021-04-05 12:00", 1)
    copy_at(project, "2021-07-20 12:00", 1)
    with pytest.raises(InputError, match="saw a copy at 2021-07-20"):
        copy_at(project, "2021-04-10 12:00", 2)


def test_a_source_keeps_its_past_when_renamed_with_its_file_and_renamed_back(project, capsys):
    project.archive(format="table", release_lag=0)
    for month, (name, file, value) in enumerate(
        [("s", "a", 1), ("s", "a", 2), ("t", "b", 2), ("t", "b", 3), ("s", "b", 3)], 3
    ):
        project.edit(sources={name: {"format": "table", "path": f"{file}.csv", "release_lag": 0}})
        project.ingest_on(f"2021-0{month}-01", f"{file}.csv", f"month,x\n2021-01,{value}\n")
    assert tuples(project.open().facts(), "released", "value") == [
        ("2021-01-31", 1),
        ("2021-04-01", 2),
        ("2021-06-01", 3),
    ]
    capsys.readouterr()
    project.open().ingest()
    assert "takes over" not in capsys.readouterr().err
