from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from knowable_vintages.calendar.cadence import Months, Weeks
from knowable_vintages.errors import InputError
from tests.support import HEADER

MORNINGS = [pd.Timestamp("2024-03-05 09:00"), datetime(2024, 3, 5, 0, 0, 1), "2024-03-05T09:00Z", "2024-03-05 09"]


@pytest.fixture
def study(project):
    project.write("file.csv", HEADER + "x,2024-01,2024-03-05 18:00,1\nx,2024-01,2024-03-06 18:00,2\n")
    return project.archive(format="releases", path="file.csv")


def test_a_time_of_day_is_refused_as_a_day(project, study):
    for moment in [*MORNINGS, pd.Period("2024-03-05 09:00", "h")]:
        with pytest.raises(InputError, match="releases count by the day"):
            study.as_of(moment)
    ended = project.cli("as-of", "2024-03-05 09:00")
    assert ended.status != 0
    assert "releases count by the day" in ended.err


def test_a_midnight_is_a_day(study):
    midnights = [pd.Timestamp("2024-03-05"), pd.Timestamp("2024-03-05", tz="Asia/Tokyo"), "2024-03-05T00:00:00Z"]
    for day in [*midnights, np.datetime64("2024-03-05", "ns"), date(2024, 3, 5), pd.Period("2024-03-05")]:
        assert study.as_of(day)["value"].tolist() == [1]


@pytest.mark.parametrize("cadence", [Months(), Weeks()])
def test_the_same_holds_for_an_origin(cadence):
    assert cadence.parse("2024-03-05 00:00:00") == cadence.parse("2024-03-05")
    for moment in MORNINGS:
        with pytest.raises(InputError, match="releases count by the day"):
            cadence.parse(str(moment))


def test_and_for_whatever_a_study_is_asked_about_a_day(project):
    project.small().backtest()
    study = project.open()
    for ask in (study.forecast, study.explain, study.training_set, study.reproduce, study.audit):
        with pytest.raises(InputError, match="releases count by the day"):
            ask(pd.Timestamp("2012-10-31 09:00"))
