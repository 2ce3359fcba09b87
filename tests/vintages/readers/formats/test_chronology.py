import pytest

from knowable import InputError
from tests.support import view

TURNS = "kind,month,announced\ntrough,2000-01,2000-06-15\npeak,2001-03,2001-11-20\ntrough,2001-08,2002-05-10\n"


def labels(project, day, text=TURNS, quiet_months=12, complete_through="2003-12-31", **more):
    project.read(text, "chronology", quiet_months=quiet_months, complete_through=complete_through, **more)
    return {period[:7]: value for period, value in view(project.open(), day).items()}


def test_calm_months_settle_after_the_quiet_months(reader):
    assert labels(reader, "2001-02-27") == {}
    assert labels(reader, "2001-02-28") == {"2000-02": 0}


def test_an_announced_peak_settles_the_months_up_to_it_and_no_later_ones(reader):
    assert max(labels(reader, "2001-11-19")) == "2000-10"
    assert max(labels(reader, "2001-11-20")) == max(labels(reader, "2002-05-09")) == "2001-03"


def test_the_event_runs_from_after_the_peak_through_the_trough(reader):
    events = [month for month, value in labels(reader, "2002-05-10").items() if value]
    assert events == ["2001-04", "2001-05", "2001-06", "2001-07", "2001-08"]


def test_a_list_that_nobody_updates_invents_no_expansion(reader):
    assert max(labels(reader, "2030-01-01", complete_through="2003-12-30")) == "2002-11"
    assert max(labels(reader, "2030-01-01", complete_through="2003-12-31")) == "2002-12"


def test_a_late_peak_withdraws_months_already_settled(reader):
    assert labels(reader, "2001-11-19", quiet_months=3)["2001-07"] == 0
    assert max(labels(reader, "2001-11-20", quiet_months=3)) == "2001-03"
    assert labels(reader, "2002-05-10", quiet_months=3)["2001-07"] == 1


def test_an_older_copy_does_no_harm_and_a_backdated_one_is_refused(reader):
    expected = labels(reader, "2030-01-01")
    assert labels(reader, "2030-01-01", TURNS.rpartition("trough")[0]) == expected
    with pytest.raises(InputError, match="Two copies disagree.*2001-11-20"):
        labels(reader, "2030-01-01", TURNS.replace("2001-11-20", "2001-05-20"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("peak", "trough", "must alternate"),
        ("peak", "top", "row 3.*peak or trough"),
        ("2001-11-20", "2001-02-20", "before its month"),
    ],
)
def test_unsound_lists_are_refused(reader, old, new, message):
    with pytest.raises(InputError, match=message):
        labels(reader, "2030-01-01", TURNS.replace(old, new))
