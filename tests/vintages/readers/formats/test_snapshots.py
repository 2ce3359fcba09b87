import pytest

from knowable import InputError
from tests.support import tuples


def test_snapshots_take_their_dates_from_their_names(project):
    project.write("in/sales_2020-03-05.csv", "month,a,b\n2020-01,1,5\n2020-02,2,6\n")
    project.write("in/sales_2020-04.csv", "month,a\n2020-02,3\n")
    study = project.archive(format="snapshots", path="in")
    assert len(study.as_of("2020-04-29")) == 4
    assert tuples(study.as_of("2020-04-30"), "series", "period", "value") == [("a", "2020-02-01", 3)]
    project.write("in/costs_2020-05-01.csv", "month,c\n2020-02,3\n")
    with pytest.raises(InputError, match="costs_2020-05-01.csv shares no series"):
        study.ingest()


@pytest.mark.parametrize("name", ["x_2021-05_2.csv", "x_2021-05-2.csv"])
def test_a_number_after_a_month_in_a_name_is_not_taken_for_a_day(reader, name):
    assert reader.read("month,x\n2021-03,1\n", "snapshots", name)[0][2] == "2021-05-31"


@pytest.mark.parametrize("name", ["2021-05-04/x_2021-03.csv", "2021-03_20210504120000.csv", "2021-03_on_4May2021.csv"])
def test_a_name_that_gives_the_period_beside_another_date_is_asked_about(reader, name):
    with pytest.raises(InputError, match="only says how far the numbers reach.*`release_lag"):
        reader.read("month,x\n2021-03,1\n", "snapshots", name)
    assert reader.read("month,x\n2021-03,1\n", "snapshots", name, release_lag=2)[0][2] == "2021-05-31"
