import math
import re

import numpy as np
import pandas as pd
import pytest

from knowable import InputError
from knowable_pipeline.expressions.functions import FUNCTIONS, WINDOW, N
from knowable_pipeline.expressions.operation import SAME_STEP, Operation, Parameter, elementwise
from knowable_pipeline.expressions.parser import parse
from knowable_pipeline.inputs.features import build_features
from knowable_vintages.calendar.periods import parse_day, parse_month
from tests.support import HEADER, STUDY

EVENT = "event,2020-01,2020-02-01,0\n"
X = "".join(f"x,2020-0{month},2020-0{month + 1}-10,{value}\n" for month, value in enumerate([1, 2, 8, 4], 1))


def feature(project, expression, origin, rows=X, source=None, **changes):
    """Its value and age at one origin."""
    project.write("facts.csv", rows if "released" in rows else HEADER + EVENT + rows)
    sources = {"facts": {"format": "releases", "path": "facts.csv", **(source or {})}}
    project.small(**{"sources": sources, "features": {"f": expression}} | changes)
    procedure, facts = project.load()
    built = build_features(facts, procedure, np.array([parse_month(origin)]))
    return None if np.isnan(built.values).all() else (pytest.approx(built.values[0, 0]), built.ages[0, 0])


@pytest.mark.parametrize(
    ("expression", "value", "age"),
    [
        ("x", 4, 1),
        ("lag(x, 1)", 4, 0),
        ("lag(x, 2)", 8, 0),
        ("change(x, 2)", 2, 1),
        ("growth(x, 1)", 100 * math.log(0.5), 1),
        ("mean(x, 3)", 14 / 3, 1),
        ("min(x, 3) * max(x, 3)", 16, 1),
        ("2 - -x / (1 + 1) - 1", 3, 1),
        ("normal_cdf(log(x) - log(4))", 0.5, 1),
        ("x - lag(x, 1)", -4, 1),
        ("1 / (x - 4)", 0.25, 2),
        ("x >= 4", 1, 1),
        ("-x ** 2 + 2 ** 3 ** 0 + sqrt(x) * abs(-x)", -6, 1),
        ("exp(0 * x) + sin(0) + cos(0)", 2, 1),
        ("x > 3 and not x > 5 or x > 9", 1, 1),
        ("x > 3 or lag(x, 9) > 0", None, None),
        ("coalesce(lag(x, 9), x)", 4, 1),
        ("percent(x, 1)", -50, 1),
        ("sum(x, 2) + std(x, 3)", 12 + np.std([2, 8, 4], ddof=1), 1),
        ("total(x)", 15, 1),
        ("total(coalesce(lag(x, 2), 1) + 0 * x)", 5, 1),
        ("since(x < 3)", 2, 1),
        ("since(x > 9)", None, None),
        ("0 * x + time_of_year()", 120 / 366, 1),
    ],
)
def test_a_feature_is_the_newest_month_that_has_a_value(project, expression, value, age):
    assert feature(project, expression, "2020-05") == (value and (value, age))


def test_a_window_with_a_hole_or_a_value_past_max_age_is_missing(project):
    assert feature(project, "sum(x, 5)", "2020-05") is None
    assert feature(project, "x", "2020-10") == (4, 6)
    assert feature(project, "x", "2020-11") is None
    assert feature(project, "x", "2020-11", max_age=7) == (4, 7)


def test_growth_stays_inside_one_vintage(project):
    rebased = "x,2020-03,2020-06-10,80\nx,2020-04,2020-06-10,40\n"
    assert feature(project, "growth(x, 1)", "2020-05", X + rebased) == (100 * math.log(0.5), 1)
    assert feature(project, "100 * log(0.5 + 0 * x)", "2020-06")[0] == 100 * math.log(0.5)


def test_the_decision_lag_moves_the_as_of_day(project):
    assert feature(project, "x", "2020-04", calendar=STUDY["calendar"] | {"decision_lag": "9 days"}) == (8, 1)
    assert feature(project, "x", "2020-04", calendar=STUDY["calendar"] | {"decision_lag": "10 days"}) == (4, 0)


def test_a_quarter_sits_on_its_last_month(project):
    assert feature(project, "change(q, 3)", "2020-08", "q,2020Q1,2020-04-30,1\nq,2020Q2,2020-07-30,5\n") == (4, 2)


@pytest.mark.parametrize(("monthly", "expected"), [("mean", (6, 0)), ("last", (7, 0)), ("sum", (10, 1))])
def test_weeks_become_months_and_a_sum_needs_them_all(project, monthly, expected):
    weeks = pd.date_range("2020-01-04", periods=7, freq="7D")
    rows = "".join(f"w,{day.date()},{day.date()},{k}\n" for k, day in enumerate(weeks, 1))
    assert feature(project, "w", "2020-02", rows, {"monthly": monthly}) == expected


def test_a_month_of_business_days_may_end_on_a_holiday(project):
    rows = "".join(
        f"d,{day.date()},{day.date()},1\n" for day in pd.bdate_range("2021-04-01", "2021-06-02").drop("2021-05-31")
    )
    assert feature(project, "d", "2021-05", rows, {"monthly": "sum"}) == (22, 1)
    assert feature(project, "d", "2021-06", rows, {"monthly": "sum"}) == (20, 1)


@pytest.mark.parametrize(("week", "days"), [("1111110", 26), ("1111001", 21), ("1111111", 30)])
def test_other_working_weeks_make_complete_months(project, week, days):
    dates = pd.bdate_range("2021-04-01", "2021-05-20", freq="C", weekmask=week)
    rows = "".join(f"d,{day.date()},{day.date()},1\n" for day in dates)
    assert feature(project, "d", "2021-05", rows, {"monthly": "sum"}) == (days, 1)


def test_a_python_features_quarter_sits_on_its_last_month_too(project):
    project.write("mine.py", "def f(view):\n    return view.set_index('period')['value']\n")
    function = {"function": "mine.py:f", "series": ["q"]}
    assert feature(project, function, "2020-08", "q,2020Q1,2020-06-25,7\n") == (7, 5)


def test_a_study_picks_one_entity_and_shares_series_that_have_none(project):
    rows = "series,entity,period,released,value\nevent,,2020-01,2020-02-01,1\n"
    rows += "a b,01,2020-01,2020-02-01,5\na b,02,2020-01,2020-02-01,7\n"
    assert feature(project, "`a b` + event", "2020-02", rows, entity="02") == (8, 1)
    with pytest.raises(InputError, match="has 2 entities.*`entity`.*`entities`"):
        feature(project, "`a b`", "2020-02", rows)


@pytest.mark.parametrize(("code", "value"), list(enumerate([8, 6, 5, math.log(8), math.log(4), math.log(2), 2], 1)))
def test_fred_md_transformation_codes(project, code, value):
    project.write("md/2020-04.csv", f"sasdate,v,event\nTransform:,{code},1\n1/1/2020,1,0\n2/1/2020,2,0\n3/1/2020,8,0\n")
    project.write("md/2020-05.csv", "sasdate,v,event\nTransform:,2,1\n1/1/2020,1,0\n")
    assert feature(project, "transformed(v)", "2020-04", sources={"md": {"format": "fred-md", "path": "md"}}) == (
        value,
        1,
    )


def test_a_python_feature_is_handed_only_the_view(project):
    project.write(
        "mine.py",
        "def total(view):\n    return view['value'].sum()\n"
        "def by_month(view):\n    return view.set_index('period')['value'] * 2\n",
    )
    assert feature(project, {"function": "mine.py:total", "series": ["x"]}, "2020-04") == (11, 0)
    assert feature(project, {"function": "mine.py:by_month", "series": ["x"]}, "2020-04") == (16, 1)
    project.write("mine.py", "def total(view):\n    return view['nothing']\n")
    with pytest.raises(InputError, match=r"'f' fails at origin 2020-04: KeyError.*mine.py, line 2"):
        feature(project, "mine.py:total", "2020-04")


@pytest.mark.parametrize("expression", ["log(x)", "growth(x, 1)"])
def test_a_value_that_is_not_positive_is_named(project, expression):
    with pytest.raises(InputError, match="x is 0 for 2020-03"):
        feature(project, expression, "2020-05", X.replace(",8", ",0"))


@pytest.mark.parametrize(
    ("expression", "holds"),
    [
        ("change(u, 1) >= 0.1", 1),
        ("change(u, 1) > 0.1", 0),
        ("1000000 * (u - lag(u, 1)) == 100000", 1),
        ("(u + 1000000) - (lag(u, 1) + 1000000) != 0.1", 0),
        ("mean(u, 2) - 4 <= 0.05", 1),
        ("percent(u, 1) >= 2.5", 1),
        ("total(u) - 8 == 0.1", 1),
        ("(u - 3.1) / 300000000 > 0", 1),
        ("change(u, 1) >= 0.1000001", 0),
    ],
)
def test_comparisons_allow_for_rounding_and_no_more(project, expression, holds):
    assert feature(project, expression, "2020-03", "u,2020-01,2020-02-05,4.0\nu,2020-02,2020-03-05,4.1\n") == (holds, 1)


def test_a_total_is_missing_after_a_gap_but_quarters_have_none(project):
    assert feature(project, "total(x)", "2020-05", X.replace("x,2020-03,2020-04-10,8\n", "")) is None


def test_a_total_of_quarters(project):
    assert feature(project, "total(q)", "2020-08", "q,2020Q1,2020-04-30,1\nq,2020Q2,2020-07-30,5\n") == (6, 2)


@pytest.mark.parametrize("tail", ["", ".tail(1)"])
@pytest.mark.parametrize("series", ["x", "q"])
def test_a_python_feature_equals_its_expression_beside_another_frequency(project, series, tail):
    project.write(
        "mine.py", f"def f(view):\n    return view[view.series == '{series}'].set_index('period')['value']{tail}\n"
    )
    rows = X + "q,2019Q3,2019-10-30,5\nq,2019Q4,2020-01-30,6\nq,2020Q1,2020-04-30,7\n"
    for origin in ("2020-02", "2020-05"):
        assert feature(project, "mine.py:f", origin, rows) == feature(project, series, origin, rows)


def test_a_negative_under_a_root_is_named(project):
    with pytest.raises(InputError, match="no root of a negative number.*-2 for 2020-01"):
        feature(project, "(x - 3) ** 0.5", "2020-05")


def test_definitions_and_patterns(project):
    rows = project.small(
        define={"k": "2", "twice": "k * x"}, features={"a": "twice + k", "*": "change(*, 1)", "x*": "lag(*, 1)"}
    ).rows()
    assert list(rows) == ["a", "event", "x", "lag(x, 1)"]
    np.testing.assert_allclose(rows["a"], 2 * rows["lag(x, 1)"] + 2)


def test_a_pattern_is_fixed_at_the_freeze(project):
    project.small(features={"x*": "*"}).backtest()
    project.write("data/more.csv", HEADER + "x2,2010-01,2010-02-10,1\nx2,2010-02,2010-03-10,2\n")
    assert list(project.rows()) == ["x"]


def test_an_origin_at_which_no_feature_has_a_value_is_no_row(project):
    forecasts = project.small(features={"old": "lag(x, 9)"}).backtest()
    assert project.rows().index[0] == "2010-10" and forecasts["train_rows"][0] == 25 - 6


def test_a_python_feature_may_index_its_result_by_pandas_periods(project):
    project.write("mine.py", "def f(view):\n    return view.set_index('period')['value'].to_period('Q')\n")
    function = {"function": "mine.py:f", "series": ["q"]}
    assert feature(project, function, "2020-08", "q,2020Q1,2020-06-25,7\n") == (7, 5)


def median(call):
    return np.median(call.lags(call.x.values, range(call.n)), axis=0)


def is_after(call):
    return (call.last_days > parse_day(call.texts[0])).astype(float)


@pytest.mark.parametrize(
    ("entry", "expression", "expected"),
    [
        (Operation([Parameter("x"), N], WINDOW, median), "middle(x, 3)", (4, 1)),
        (
            Operation([Parameter("x"), Parameter("low"), Parameter("high")], SAME_STEP, elementwise(np.clip)),
            "held(x, 0, 3)",
            (3, 1),
        ),
        (
            Operation([Parameter("month", "text")], SAME_STEP, is_after, reads_calendar=True),
            'x * after("2020-03")',
            (4, 1),
        ),
    ],
)
def test_a_new_function_is_one_entry_in_the_table(project, monkeypatch, entry, expression, expected):
    monkeypatch.setitem(FUNCTIONS, re.search(r"(\w+)\(", expression)[1], entry)
    assert str(parse(expression)) == expression
    assert feature(project, expression, "2020-05") == expected
