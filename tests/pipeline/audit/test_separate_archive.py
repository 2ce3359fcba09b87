"""The audit's own calendar, which must agree with the study's without sharing its code."""

import pytest

from knowable_pipeline.audit.separate_archive import independent_as_of_day
from knowable_pipeline.study.calendar import Calendar
from knowable_vintages.calendar.periods import to_date


@pytest.mark.parametrize(
    ("every", "start", "fold", "freeze"),
    [
        ("week", "2020-01-18", "2020-04-04", "2020-05-16"),
        ("week", "1600-01-04", "1600-01-11", "1600-01-18"),
        ("month", "2010-04", "2011-07", "2012-07"),
        ("month", "1500-02", "1501-01", "1502-01"),
        ("quarter", "1969-11", "1970-02", "1970-05"),
    ],
)
def test_the_independent_as_of_day_is_the_cadences(every, start, fold, freeze):
    calendar = Calendar(every=every, start=start, folds=[fold], freeze=freeze, decision_lag="4 days")
    cadence = calendar.cadence
    for position in range(60):
        origin = cadence.parse(start) + position * cadence.stride
        assert independent_as_of_day(calendar, position) == to_date(cadence.as_of_day(origin))
