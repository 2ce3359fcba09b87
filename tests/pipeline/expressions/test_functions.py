"""Functions beside pandas, on one series of days with gaps."""

import numpy as np
import pandas as pd
import pytest

from knowable import InputError
from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.expressions.parser import parse
from knowable_pipeline.inputs.grids import build_windows
from knowable_vintages.calendar.cadence import Days, Months, Weeks
from knowable_vintages.calendar.periods import parse_day
from knowable_vintages.queries.facts import Facts, History, Series

DAYS = pd.date_range("2024-04-20", periods=40)
X = pd.Series(np.random.default_rng(0).normal(size=40), DAYS).mask(np.isin(np.arange(40), [5, 11, 12, 13, 30]))
LAST = parse_day("2024-05-29")


def worked_out(text, cadence=None, count=40, values=X, frequency="daily"):
    cadence = cadence or Days()
    known = values.dropna()
    ends = known.index.to_numpy("M8[D]").astype(int)
    history = History.from_ordered(np.zeros(len(ends)), ends, ends, known.to_numpy())
    entities = np.array([""], object)
    facts = Facts({"x": Series.from_history(history, frequency, entities, ends)}, entities)
    days = np.array([LAST])
    return evaluate(
        parse(text), build_windows([parse(text)], facts, cadence, days, cadence.step_of(days), count), count
    )[0, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("median(x, 4)", X.rolling(4, min_periods=3).median().where(X.notna())),
        ("median(x, 5)", X.rolling(5, min_periods=3).median().where(X.notna())),
        ("ewm(x, 6)", X.ewm(span=6).mean().where(X.notna())),
        ("ewm(x, 1)", X),
        ("clip(x, -0.5, 1)", X.clip(-0.5, 1)),
        ("where(x > 0, log(x), 7)", np.log(X.where(X > 0)).fillna(7).where(X.notna())),
        ("where(day_of_week() > 5, 0, x)", X.mask(DAYS.day_of_week > 4, 0)),
        ("day_of_week()", DAYS.day_of_week + 1),
        ("month()", DAYS.month),
        ('between("2024-04", "2024-05-03")', DAYS <= "2024-05-03"),
        ('holiday("ES")', DAYS == "2024-05-01"),
        ('holiday("es-md")', DAYS.isin(pd.to_datetime(["2024-05-01", "2024-05-02"]))),
    ],
)
def test_a_function_gives_what_pandas_does(text, expected):
    np.testing.assert_allclose(worked_out(text), np.asarray(expected, float))


def test_holidays_are_counted_over_a_longer_step():
    assert worked_out('holiday("GB-ENG")', Months(), 6).tolist() == [2, 1, 0, 1, 1, 2]
    assert worked_out('holiday("ES-MD")', Weeks.starting("2024-05-05", 0), 6).tolist() == [0, 2, 0, 0, 0, 0]


def test_a_week_fills_its_days():
    weeks = pd.Series([1.0, 2.0], pd.to_datetime(["2024-05-18", "2024-05-25"]))
    filled = worked_out("x", count=19, values=weeks, frequency="weekly")
    np.testing.assert_array_equal(filled, [np.nan, *[1] * 7, *[2] * 7, *[np.nan] * 4])
    assert worked_out("total(x)", count=5, values=weeks, frequency="weekly")[0] == 3


def test_weeks_that_end_on_different_days_are_refused_on_a_grid_of_days():
    weeks = pd.Series([1.0, 2.0], pd.to_datetime(["2024-05-18", "2024-05-23"]))
    with pytest.raises(InputError, match="end on different days"):
        worked_out("x", values=weeks, frequency="weekly")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('holiday("Narnia")', "no holidays are known for the country 'Narnia'"),
        ('holiday("ES-XX")', "region 'XX' of ES"),
        ("holiday(ES)", "the place in quotes"),
        ('between("2020-08", "2020-03")', "ends before it begins"),
        ('between("01/02/2020", "2021")', "is no period"),
        ("release(x, 0)", "from 1 to"),
        ("before(x, 0)", "from 1 to"),
    ],
)
def test_bad_arguments_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)
