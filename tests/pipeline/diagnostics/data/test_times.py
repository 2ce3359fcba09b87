import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.diagnostics.data.preparing import prepare
from knowable_vintages.errors import InputError

MONTHS = pd.date_range("2000-01-01", periods=30, freq="MS")
HOURS = pd.date_range("2020-10-24 02:00", periods=30, freq="h")


@pytest.mark.parametrize(
    ("times", "split", "label"),
    [
        (MONTHS, "2001-09", "2001-09"),
        (MONTHS.tz_localize("UTC"), pd.Timestamp("2001-09-01"), "2001-09"),
        (MONTHS.to_period(), "2001-08-15", "2001-09"),
        (MONTHS.strftime("%Y-%m"), "2001-09", "2001-09"),
        (MONTHS.tz_localize("Asia/Tokyo"), "2001-09", "2001-09"),
        (MONTHS.strftime("%b %Y"), "Sep 2001", "2001-09"),
        (MONTHS.strftime("%m/15/%Y"), "9/1/2001", "2001-09-15"),
        (MONTHS.strftime("%d/%m/%Y").str.replace("01/", "15/", n=1), "01/09/2001", "2001-09-15"),
        (pd.date_range("1980", periods=30, freq="YS"), 2000, "2000-01"),
        (HOURS, "2020-10-24 22:00", "2020-10-24 22:00:00"),
        (HOURS.strftime("%d/%m/%Y %I:%M %p"), "2020-10-24T22:00", "2020-10-24 22:00:00"),
        # The clocks go back, so one hour comes twice.
        (HOURS.tz_localize("UTC").tz_convert("Europe/Paris").astype(str), "2020-10-24 22:00Z", "2020-10-25 00:00:00"),
        (pd.period_range("2000Q1", periods=30, freq="Q").astype(str), "2005Q1", "2005Q1"),
        (np.arange(1990.0, 2020.0), "2010", "2010"),
        ([str(number) for number in range(30)], 20, "20"),
    ],
)
def test_times_in_any_form_and_order(rng, times, split, label):
    table = pd.DataFrame({"t": times, "x": np.arange(30.0)}).iloc[rng.permutation(30)]
    data = prepare(table, time="t", split=split)
    assert list(data.features[0].values) == list(range(30))
    assert (data.split, data.row_names[20]) == (20, label)


def test_day_first_dates_are_told_by_a_day_past_the_twelfth():
    table = pd.DataFrame({"t": pd.date_range("2000-01-01", periods=60).strftime("%d/%m/%Y"), "x": range(60)})
    assert prepare(table, time="t").row_names[31] == "2000-02-01"


def test_times_too_early_for_nanoseconds_are_sorted_and_split():
    table = pd.DataFrame({"t": [f"{year}-06-15" for year in range(1690, 1660, -1)], "x": range(30)})
    data = prepare(table, time="t", split="1670-01")
    assert (data.row_names[0], data.split) == ("1661-06-15", 9)


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("soon", "is not a date"),
        ("43831", "is not a date"),
        ("2021-W60", "is not a week of that year"),
        ("2021-02-30", "is not a day of the calendar"),
        ("2021-02-03 25:61", "has no clear time of day"),
    ],
)
def test_a_bad_time_is_explained_without_advice_for_a_study_file(cell, problem):
    with pytest.raises(InputError, match=f"holds '{cell}', which {problem}. Write times"):
        prepare(pd.DataFrame({"t": ["2021-01-01", "2021-01-02", cell]}), time="t")
