"""Features of the period that is forecast, and the plans that they read."""

import numpy as np
import pandas as pd
import pytest
import time_machine

import knowable
from knowable import InputError
from knowable_pipeline.stages import graph
from tests.support import DAILY, RIDGE, invented_sales, monthly

SALES = invented_sales()
PRICES = SALES.set_index(["date", "store"])["price"]


def test_a_plan_is_read_at_each_horizon_only_as_far_as_it_is_known(project):
    features = {"usual": "units", "today": "price", "planned": "at_target(price)", "past": "at_target(lag(units, 3))"}
    row = project.shop(features=features, target={"kind": "number", "series": "units", "horizons": [1, 3, 4]}).rows()
    row = row.loc["2024-02-01", "b"]
    units = SALES.set_index(["date", "store"])["units"]
    assert row["today"] == PRICES["2024-02-01", "b"]
    np.testing.assert_array_equal(
        row[["planned@1", "planned@3", "planned@4", "past@1", "past@3", "past@4"]],
        [PRICES["2024-02-02", "b"], PRICES["2024-02-04", "b"], np.nan, units["2024-01-30", "b"], row["usual"], np.nan],
    )


def test_a_gap_in_a_plan_is_not_filled_from_another_day_and_a_plan_alone_makes_no_row(project):
    sales = SALES.copy()
    sales.loc[(sales["date"] == "2024-02-02") & (sales["store"] == "a"), "price"] = np.nan
    sales.loc[(sales["date"] < "2024-02-10") & (sales["store"] == "b"), "units"] = np.nan
    rows = project.shop(sales).rows()
    assert np.isnan(rows.loc[("2024-02-01", "a"), "planned@1"]) and ("2024-02-01", "b") not in rows.index


def test_a_candidate_sees_its_own_horizons_column_under_the_plain_name(project):
    project.shop().backtest()
    training = project.open().training_set("2024-02-19", horizon=2)
    assert list(training) == ["usual", "planned", "outcome"]
    assert training.loc[("2024-02-01", "a"), "planned"] == PRICES["2024-02-03", "a"]
    assert list(project.open().table("features")) == ["origin", "entity", "usual", "planned@1", "planned@2"]


def test_it_is_read_at_the_end_of_a_longer_period_or_of_a_span(project):
    quarters = pd.DataFrame({"series": "q", "entity": "a", "period": ["2020Q1", "2020Q2", "2020Q3"], "value": 1.0})
    facts = pd.concat([monthly("a", np.arange(12.0)), quarters.assign(released="2020-12-01")])
    keys = {"features": {"x": "x", "month": "at_target(month())"}, "candidates": {"ridge": RIDGE}}
    keys["calendar"] = {"start": "2020-02", "folds": ["2020-05"], "freeze": "2020-08"}
    rows = project.small(facts, "2030", target={"kind": "number", "series": "q", "horizons": [1]}, **keys).rows()
    assert rows["month@1"][:5].tolist() == [3, 6, 6, 6, 9]
    rows = project.edit(target={"kind": "number", "series": "x", "horizons": [2], "within": True}).rows()
    assert rows["month@2"][:2].tolist() == [4, 5]


def test_an_origin_keeps_the_price_that_was_planned_then(project):
    with time_machine.travel("2024-02-21 12:00"):
        before = project.shop(through="2024-02-21").rows()
    revised = SALES.copy()
    revised.loc[(revised["date"] == "2024-02-23") & (revised["store"] == "a"), "price"] = 9
    revised.loc[(revised["date"] == "2024-02-23") & (revised["store"] == "b"), "price"] = np.nan
    with time_machine.travel("2024-02-22 12:00"):
        project.shop(revised, through="2024-02-22").open().ingest()
    with time_machine.travel("2024-02-23 12:00"):
        after = project.shop(revised, through="2024-02-23").rows()
    assert after.loc[before.index].equals(before)
    assert after.loc["2024-02-21", "planned@2"].tolist() == PRICES["2024-02-23"].tolist()
    np.testing.assert_array_equal(after.loc["2024-02-22", "planned@1"], [9, np.nan])


def test_a_planned_row_that_moves_to_another_file_is_kept(project):
    project.shop(through="2024-02-21")
    plan = SALES.loc[SALES["date"] <= "2024-02-24", ["store", "date", "price"]]
    sources = {"sales": {"format": "table", "path": "sales.csv", "entity": "store", "release_lag": 0}}
    project.edit(sources=sources | {"plan": PLAN | {"path": "plans"}})
    for day, first_new in (("2024-02-21", "2024-02-24"), ("2024-02-22", "2024-02-23")):
        project.write("plans/old.csv", plan[plan["date"] < first_new])
        project.write("plans/new.csv", plan[plan["date"] >= first_new])
        with time_machine.travel(f"{day} 12:00"):
            project.open().ingest()
    assert project.open().facts()["value"].notna().all()


def test_a_plan_that_runs_on_adds_no_origins(project):
    project.shop().write("plan.csv", SALES[["store", "date", "price"]])
    assert project.rows().index[-1][0] == "2024-02-25"


def test_under_the_newest_vintage_a_row_sees_only_as_far_ahead_as_the_fit_does(project):
    features = {"usual": "units", "planned": "at_target(price)", "past": "at_target(lag(units, 3))"}
    project.shop(features=features, target={"kind": "number", "series": "units", "horizons": [3, 4]}).open().ingest()
    inputs = project.output(graph.INPUTS)
    for horizon, has_values in ((3, True), (4, False)):
        known, newest = (
            inputs.training_rows(inputs.origins[-5], horizon, mode) for mode in ("as_known", "newest_vintage")
        )
        np.testing.assert_array_equal(newest.values, known.values)
        assert (~np.isnan(newest.values[:, 1:3]) == has_values).all()


def test_a_model_of_histories_finds_the_plan_in_its_future(project):
    project.write(
        "mine.py", "def model(history, future, quantiles):\n    return future.assign(value=future['planned'])\n"
    )
    project.shop(features={"planned": "at_target(price)"}, candidates={"mine": {"model": "mine.py:model"}})
    forecasts = project.backtest().set_index(["origin", "horizon", "entity"])["value"].sort_index()
    assert forecasts["2024-02-20", 2].tolist() == PRICES["2024-02-22"].tolist()


def test_a_feature_may_name_an_earlier_one_unless_a_series_has_that_name(project):
    features = {"usual": "mean(units, 3)", "units": "2 * units", "gap": "units - usual", "p": "price"}
    rows = project.shop(features=features | {"planned": "at_target(p)"}).rows()
    np.testing.assert_allclose(rows["gap"], rows["units"] / 2 - rows["usual"])
    assert rows.loc[("2024-02-01", "a"), "planned@1"] == PRICES["2024-02-02", "a"]


PLAN = {"format": "table", "path": "plan.csv", "entity": "store", "known_ahead": "3 days"}
THETA = {"theta": {"model": "knowable.Theta", "series": ["price"]}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": {"x": "units", "y": "log(at_target(price))"}}, "must be the whole of a feature"),
        ({"features": {"x": "units", "y": "at_target(price)", "z": "y - x"}}, "must be the whole of a feature"),
        ({"eligible": "at_target(price > 0)"}, "must be the whole of a feature"),
        ({"features": {"x": "units", "y": "at_target(units)"}}, "known_ahead"),
        ({"features": {"y": "at_target(price)"}}, "alone make no rows"),
        ({"features": {"x": "y", "y": "units"}}, "listed above it"),
        ({"features": {"x": "release(log(units), 2)"}}, "must be a series"),
        ({"target": {"kind": "number", "series": "price", "horizons": 1}}, "says is `known_ahead`"),
        ({"target": {"kind": "number", "expression": "before(units, 1)", "horizons": 1}}, "A target takes no"),
        ({"target": {"kind": "number", "series": "units", "horizons": 367}}, "366"),
        ({"sources": {"plan": PLAN | {"release_lag": 0}}}, "takes the place of `release_lag`"),
        ({"candidates": {"r": {"steps": RIDGE, "weight": "price - 2"}}}, "`weight` cannot be negative"),
        (
            {"candidates": {"r": {"steps": ["sklearn.neighbors.KNeighborsRegressor"], "weight": "price"}}},
            "takes no `sam",
        ),
        ({"features": {"target": "at_target(price)"}, "candidates": THETA}, "Rename that feature"),
        ({"features": {"price": "at_target(log(price))"}, "candidates": THETA}, "would continue the series"),
        ({"candidates": {"r": {"steps": RIDGE, "weight": "price < 0"}}}, "above 0 at no origin"),
        ({"features": {"x": "units", "y": 'between("201203", "2024")'}}, "is no period"),
        ({"calendar": DAILY | {"start": "2024-01"}}, "is not a day"),
    ],
)
def test_bad_input_is_refused(project, changes, message):
    with pytest.raises(InputError, match=message):
        project.shop(**changes).open().validate()


def test_where_keeps_to_the_rules_for_gaps(project):
    sales = SALES[((SALES["store"] == "a") | (SALES["date"] < "2024-01-15"))]
    sales = sales[~sales["date"].between("2024-02-10", "2024-02-12")]
    features = {"mean": "mean(units, 4)", "chosen": "where(units > 0, mean(units, 4), lag(units, 1))"}
    rows = project.shop(sales, max_age=3, features=features | {"open": "where(day_of_week() == 7, 0, units)"}).rows()
    assert rows.xs("b", level="entity").index.max() == "2024-01-17"
    assert rows["mean"].isna().any() and rows["chosen"].equals(rows["mean"])


def test_a_closed_sunday_is_an_origin_without_waiting_for_monday(project):
    sales = SALES[pd.to_datetime(SALES["date"]).dt.day_of_week < 6]
    assert project.shop(sales, through="2024-02-25").rows().index[-1][0] == "2024-02-25"


@pytest.mark.parametrize(("every", "first", "horizon"), [("day", "2023-12-09", 30), ("week", "2023-12-09", 4)])
def test_a_monthly_target_is_a_series_of_months_on_any_grid(project, every, first, horizon):
    months = pd.period_range("2019-01", periods=64, freq="M")
    project.write("y.csv", pd.DataFrame({"date": months.astype(str), "y": 100.5 + 2 * np.arange(64)}))
    calendar = {"every": every, "start": "2023-06-03", "folds": ["2023-09-09"], "freeze": first, "end": first}
    project.shop(
        sources={"y": {"format": "table", "path": "y.csv", "release_lag": "3 days"}},
        entities=None,
        features={},
        target={"kind": "number", "series": "y", "horizons": [horizon]},
        candidates={"trend": {"model": "knowable.Theta"}},
        calendar=calendar | {"stride": 30},
        max_age=70,
    )
    on_this_grid = project.backtest()["value"].item()
    history = pd.DataFrame({"entity": "", "period": months[:59].to_timestamp(), "target": 100.5 + 2 * np.arange(59)})
    future = pd.DataFrame({"entity": [""], "period": pd.Timestamp("2024-01-01")})
    assert on_this_grid == pytest.approx(knowable.Theta()(history, future)["value"].item())
    inputs = project.output(graph.INPUTS)
    assert inputs.labels.scales(horizon, inputs.origins[-1]) == [24]


def test_a_seasonal_naive_benchmark_is_scored_at_every_horizon(project):
    project.shop(benchmarks={"last_week": {"forecast": "lag(units, 7)"}}).open().run()
    league = project.open().table("league").set_index("forecaster")
    assert league.loc["last_week", "n"] == league["n"].max() > 0
