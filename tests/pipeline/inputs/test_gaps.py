"""Windows, fillers and sums across entities, where entities differ in lag, first period, last period and gaps."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pytest
import time_machine

from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.stages import graph
from knowable_pipeline.study.candidates import Recipe
from tests.support import RIDGE, STUDY, monthly, tuples

MONTHS = {"start": "2020-01", "folds": ["2020-07"], "freeze": "2020-10"}
NUMBER = {"kind": "number", "series": "x", "horizons": [1]}
_ = np.nan


def panel(project, facts, features, **changes):
    keys = {"entities": "all", "target": NUMBER, "candidates": {"ridge": RIDGE}, "calendar": MONTHS}
    return project.small(pd.concat(facts), "2030", features={"x": "x"} | features, **keys | changes)


def feature(project, facts, expression, origin, **others):
    """Its value for the first entity at one origin."""
    procedure, loaded = panel(project, facts, {"f": expression} | others).load()
    rows = build_features(loaded, procedure, np.array([procedure.cadence.parse(origin)]))
    (value,) = rows.values[rows.entities == 0, rows.names.index("f")]
    return None if np.isnan(value) else pytest.approx(value)


@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        ("mean(x, 4)", [10, 10, 10, 10, _, 500, 500, 500], 500),
        ("std(x, 4)", [10, 10, 10, 10, _, 1, 2, 3], 1),
        ("min(x, 4)", [10, 10, 10, 10, _, 500, 400, 500], 400),
        ("mean(x, 4)", [10, 10, 10, 10, _, _, 500, 500], None),
        ("sum(x, 4)", [10, 10, 10, 10, _, 500, 500, 500], None),
        ("x / max(x, 4)", [10, 10, 10, 10, _, _, 500, 500], None),
        ("mean(coalesce(x, 0), 4)", [10, 10, 10, 10, _, _, 500, 500], 250),
        ("total(x)", [10, 10, 10, 10, _, 500, 500, 500], None),
    ],
)
def test_a_window_over_a_gap_is_never_taken_from_an_older_one(project, expression, values, expected):
    assert feature(project, [monthly("a", values)], expression, "2020-09") == expected


def test_a_target_and_its_anchor_need_every_step(project):
    facts = [monthly("a", [1, 2, 3, 4, _, 6, 7, 8, 9, 10])]
    rows = panel(project, facts, {}, target={"kind": "number", "expression": "mean(x, 3)", "horizons": [1]}).rows()
    assert rows.at[("2020-08", "a"), "(newest target)"] == 3
    assert project.labels()["origin"].tolist() == ["2020-02", "2020-03", "2020-07", "2020-08", "2020-09"]


def test_a_sum_across_comes_from_the_newest_month_that_every_active_entity_has(project):
    facts = [monthly("a", [1000.5] * 8, lag=70), monthly("b", [10] * 8), monthly("c", [10] * 8)]
    assert feature(project, facts, "sum_across(x)", "2020-08") == 1020.5


@pytest.mark.parametrize(("max_age", "sums"), [(6, [3.5, _, _, _, _]), (2, [3.5, _, _, 1.5, 1.5])])
def test_an_entity_is_waited_for_until_it_is_older_than_max_age(project, max_age, sums):
    facts = [monthly("a", [1.5] * 8), monthly("b", [2] * 4)]
    target = {"kind": "number", "expression": "sum_across(x)", "horizons": [1]}
    panel(project, facts, {}, max_age=max_age, target=target).open().ingest()
    labels = project.labels().query("entity == 'a'").set_index("origin")["outcome"]
    np.testing.assert_equal(labels.reindex([f"2020-0{month}" for month in range(3, 8)]).tolist(), sums)


def test_one_entitys_supposed_value_is_no_sum(project):
    facts = [monthly(name, 10.5 + np.arange(12) % size) for name, size in (("a", 3), ("b", 4))]
    project.write("mine.py", "class Echo:\n    def fit(self, X, y): pass\n    def predict(self, X): return X['all']\n")
    panel(
        project,
        facts,
        {"all": "sum_across(x)"},
        candidates={"echo": {"steps": ["mine.py:Echo"], "features": ["x", "all"]}},
    )
    project.edit(calendar=MONTHS | {"start": "2020-02"}).backtest()
    supposed = project.open().forecast(as_of="2021-01-20", suppose={"x": 10}, entity="b")
    assert supposed["value"].item() == 12.5 + 13.5


def test_a_mean_across_waits_for_three_quarters_of_the_entities(project):
    facts = [monthly("a", [100.5] * 8, lag=0), *(monthly(name, [10] * 8) for name in "bcd")]
    assert feature(project, facts, "mean_across(x)", "2020-06") == 130.5 / 4
    facts = [monthly("a", [100.5] * 8), *(monthly(name, [10] * 8, lag=0) for name in "bcd")]
    project.home = project.folder / "other"
    assert feature(project, facts, "mean_across(x)", "2020-06") == 10


@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        ("coalesce(x, 0)", [1.5, 2, 3, 4, 5, 6, 7], 7),
        ("coalesce(x, 0)", [1.5, 2, 3, 4, 5], 5),
        ("coalesce(lag(x, 2), 0)", [1.5, 2, 3, 4, 5, _, 7], 0),
        ("coalesce(1 / (x - 7), 0)", [1.5, 2, 3, 4, 5, 6, 7], 0),
        ("coalesce(x, y)", [1.5, 2, 3, 4, 5, 6, 7], 50.5),
        ("coalesce(x, 0)", [1.5], 0),
    ],
    ids=["late", "later than the others", "a gap", "no value", "another series", "stopped"],
)
def test_a_constant_fills_gaps_and_never_what_is_still_to_be_published(project, expression, values, expected):
    facts = [monthly("a", values), monthly("b", [9] * 9, lag=0), monthly("a", [50.5] * 9, lag=0, series="y")]
    assert feature(project, facts, expression, "2020-08", y="y") == expected


def test_a_filled_label_is_released_with_the_value_that_shows_the_gap(project):
    target = {"kind": "number", "expression": "coalesce(x, 0)", "horizons": [1], "release": "first"}
    panel(project, [monthly("a", [1.5, 2, _, _, 5])], {}, target=target).open().ingest()
    assert tuples(project.labels(), "origin", "outcome", "released") == [
        ("2020-01", 2, "2020-03-10"),
        ("2020-02", 0, "2020-06-10"),
        ("2020-03", 0, "2020-06-10"),
        ("2020-04", 5, "2020-06-10"),
    ]


@pytest.mark.parametrize("format", ["releases", "snapshots"])
def test_release_numbers_count_each_entitys_own_releases(project, format):
    facts = pd.concat(
        monthly(name, [value] * 12, lag=day + 31 * later).assign(
            released=lambda rows, day=day: rows["released"].str[:8] + f"{day:02}"
        )
        for name, day in (("a", 5), ("b", 15))
        for later, value in enumerate([100, 200])
    )
    panel(project, [facts], {}, target=NUMBER | {"release": 2})
    if format == "snapshots":
        for day in facts["released"].unique():
            known = (
                facts[facts["released"] <= day]
                .sort_values("released")
                .drop_duplicates(["entity", "period"], keep="last")
            )
            project.write(f"copies/{day}.csv", known[["period", "entity", "value"]].rename(columns={"value": "x"}))
        project.edit(sources={"facts": {"format": "snapshots", "path": "copies", "entity": "entity"}})
    project.open().ingest()
    assert set(project.labels()["outcome"]) == {200}
    assert set(project.open().revisions("x", nth=2, entity="b")["nth"]) == {200}
    assert project.open().audit("2020-08").passed


def test_a_release_that_repeats_a_value_counts(project):
    facts = [
        monthly(name, [value] * 9, lag=lag)
        for name, values in (("a", (1.5, 1.5, 3)), ("b", (1, 2, 3)))
        for lag, value in zip((5, 10, 15), values, strict=True)
    ]
    panel(project, facts, {}, target=NUMBER | {"release": 2}).open().ingest()
    assert set(tuples(project.labels(), "entity", "outcome")) == {("a", 1.5), ("b", 2)}
    assert project.open().audit("2020-08").passed


def test_an_unrevised_series_is_no_copy_of_its_second_release(project):
    values = np.random.default_rng(0).normal(10, 1, (2, 30))
    facts = [monthly("a", values[0], lag=5), monthly("b", values[1], lag=15)]
    assert panel(project, facts, {}, target=NUMBER | {"release": 2}).open().audit("2020-08").passed


def weekday_counts(entity, lag):
    days = pd.date_range("2020-01-05", "2020-06-30")
    values = np.where(days.day_of_week < 5, 130.5, 20)
    return pd.DataFrame(
        {"series": "x", "entity": entity, "period": days, "released": days + pd.Timedelta(days=lag), "value": values}
    ).astype({"released": str})


@pytest.mark.parametrize("x", ["x", "mean(x, 2)", "mine.py:daily"])
def test_training_on_the_newest_vintage_cuts_past_steps_at_the_same_day(project, x):
    project.write("mine.py", "def daily(view):\n    return view.set_index('period')['value']\n")
    weeks = {"every": "week", "start": "2020-01-25", "folds": ["2020-04-04"], "freeze": "2020-05-16"}
    procedure, facts = panel(project, [weekday_counts("a", 2), weekday_counts("b", 5)], {"x": x}, calendar=weeks).load()
    inputs = Inputs.from_facts(facts, procedure, procedure.origins(procedure.start, procedure.freeze))
    known, newest = (
        inputs.training_set(inputs.procedure.freeze, 1, Recipe("any", training=way))
        for way in ("as_known", "newest_vintage")
    )
    np.testing.assert_allclose(newest.rows.values, known.rows.values)


def customers(project, orders, plans, plan_keys, **changes):
    project.write("orders.csv", "customer,day\n" + "".join(f"{name},{day}\n" for name, day in orders))
    project.write("plans.csv", plans)
    events = {"entity": "customer", "time": "day", "series": {"orders": "count"}, "complete_through": "2021-12-31"}
    sources = {
        "shop": {"format": "events", "path": "orders.csv", **events},
        "plans": {"format": "attributes", "path": "plans.csv", "entity": "id", **plan_keys},
    }
    study = {"sources": sources, "entities": "all", "target": {"expression": "orders > 0", "horizons": [1]}}
    project.write("study.yaml", json.dumps(STUDY | study | {"calendar": MONTHS} | changes))
    return project


ALL_MONTHS = pd.period_range("2020-01", periods=24, freq="M")
ONE_JOINS_EACH_MONTH = [(f"c{k}", f"{month}-15") for k in range(24) for month in ALL_MONTHS[k:]]


def test_a_customer_takes_no_part_in_a_mean_before_the_first_event(project):
    features = {"orders": "orders", "then": "lag(mean_across(orders), 12)"}
    rows = customers(project, ONE_JOINS_EACH_MONTH, "id,plan\nc0,pro\n", {"unchanging": True}, features=features).rows()
    assert rows.at[("2021-12", "c0"), "then"] == 1


@pytest.mark.parametrize(
    ("plans", "keys", "first"),
    [
        ("id,released,plan\nc0,2020-01-01,pro\nc9,2020-03-05,pro\n", {}, "2020-03"),
        ("id,plan\nc0,pro\nc9,pro\n", {"unchanging": True}, "2020-10"),
    ],
)
def test_an_eligible_customer_has_a_row_once_a_dated_attribute_names_it(project, plans, keys, first):
    customers(project, ONE_JOINS_EACH_MONTH, plans, keys, features={"orders": "orders"}, eligible='plan == "pro"')
    assert project.rows().xs("c9", level="entity").index[0] == first
    assert project.open().audit("2020-02", "2020-03", "2020-10").passed


def test_only_a_sources_first_copy_reaches_back(project):
    database = sqlite3.connect(project.folder / "shop.db", isolation_level=None)
    database.execute("CREATE TABLE scores (id TEXT, score REAL)")
    scores = {
        "format": "attributes",
        "entity": "id",
        "sql": {"connection": "sqlite:///shop.db", "query": "SELECT * FROM scores"},
    }
    panel(
        project,
        [monthly(name, [1.5] * 18) for name in "ab"],
        {"score": "score"},
        sources=STUDY["sources"] | {"scores": scores},
    )
    for day, name in (("2021-07-15", "a"), ("2021-07-20", "b")):
        database.execute("INSERT INTO scores VALUES (?, 7)", name)
        with time_machine.travel(day):
            project.open().ingest()
    database.close()
    inputs = project.output(graph.INPUTS)
    rows = inputs.training_rows(inputs.origins[-1], inputs.procedure.horizons[0], "newest_vintage")
    assert set(rows.values[rows.entities == 0, 1]) == {7} and np.isnan(rows.values[rows.entities == 1, 1]).all()


def test_an_attribute_that_is_first_recorded_at_leaving_is_in_no_earlier_row(project):
    plans = "id,released,reason\nc1,2021-06-20,3\n"
    customers(
        project, ONE_JOINS_EACH_MONTH, plans, {}, features={"orders": "orders", "reason": "reason"}
    ).open().ingest()
    inputs = project.output(graph.INPUTS)
    rows = inputs.training_rows(inputs.origins[-1], inputs.procedure.horizons[0], "newest_vintage")
    assert inputs.procedure.cadence.name(rows.origins[~np.isnan(rows.values[:, 1])].min()) == "2021-06"


def test_one_fresher_entity_does_not_set_the_age_of_all_the_training_rows(project):
    facts = [monthly(name, np.arange(14) + 0.5) for name in "ab"] + [monthly("c", [1.5] * 14, lag=0)]
    panel(project, facts, {}).open().ingest()
    inputs = project.output(graph.INPUTS)
    known, newest = (
        inputs.training_rows(inputs.origins[-1], inputs.procedure.horizons[0], way)
        for way in ("as_known", "newest_vintage")
    )
    np.testing.assert_equal(newest.values[newest.entities == 0], known.values[known.entities == 0])
