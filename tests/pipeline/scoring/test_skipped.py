"""Every origin and entity is forecast and scored, or counted with a reason. Each is judged by its own data."""

import re

import numpy as np
import pandas as pd
import pytest
import time_machine

from tests.pipeline.scoring.shortcuts import run_to_scores, unaudited_scorecard
from tests.support import RIDGE, monthly, tuples

MONTHS = {"start": "2020-02", "folds": ["2020-10"], "freeze": "2021-01"}
NUMBER = {"kind": "number", "series": "x", "horizons": [1]}


def near(size, months=18, seed=0):
    return size * np.random.default_rng(seed).uniform(0.9, 1.1, months)


def panel(project, facts, **changes):
    keys = {"entities": "all", "features": {"x": "x"}, "target": NUMBER, "candidates": {"ridge": RIDGE}}
    return project.small(pd.concat(facts), "2030", **keys | {"calendar": MONTHS} | changes)


def metrics_of(scores):
    return scores.set_index("metric")["value"]


def test_the_scored_and_the_skipped_rows_add_up(project):
    gap = np.where(np.arange(18) == 14, np.nan, near(10))
    facts = [monthly("a", near(10)), monthly("gap", gap), monthly("stops", near(10, 13)), monthly("tiny", near(1))]
    facts.append(monthly("joins", np.where(np.arange(18) < 14, np.nan, near(10))))
    done = panel(project, facts, max_age=2, eligible="coalesce(x, 9) > 5").cli("run")
    skipped = project.open().table("skipped")
    assert tuples(skipped, "lacks", "reason", "rows") == [
        ("forecast", "it has no data of its own yet", 3),
        ("forecast", "it is not eligible", 7),
        ("forecast", "no feature has a value within max_age", 4),
        ("score", "its outcome is still to come", 6),
        ("score", "its outcome is missing", 4),
    ]
    assert skipped["rows"].sum() + metrics_of(project.open().table("scores"))["n"] == 5 * 7
    assert "14 with no forecast and 10 with no score" in done.out
    assert "it is not eligible" in project.results().report_path.read_text()
    assert project.open().table("skipped", entity="tiny")["rows"].tolist() == [7]


@pytest.mark.parametrize("entities", [["a", "b"], ["b"]])
def test_a_row_that_cannot_be_scaled_gets_the_baseline_and_is_scored(project, entities):
    facts = [monthly("a", near(10, 24)), monthly("b", [*near(40, 10), *[0] * 7, *near(40, 7)])]
    candidates = {"scaled": {"steps": RIDGE, "learns": {"per": "mean(x, 3)"}}}
    panel(project, facts, entities=entities, candidates=candidates, target=NUMBER | {"quantiles": [0.1, 0.5, 0.9]})
    project.edit(calendar=MONTHS | {"folds": ["2020-08"]}).backtest()
    rows = project.open().table("forecasts", entity="b").set_index("origin")
    fallen = rows[rows["fallback"]]
    assert fallen.index.tolist() == [f"2021-0{month}" for month in range(2, 7)]
    assert fallen["value"].equals(fallen["baseline"]) and fallen["outcome"].max() > 30
    assert metrics_of(unaudited_scorecard(project).scores)["n"] == 11 * len(entities)
    assert "fallback" in project.open().explain("2021-03", entity="b").models[1][0]
    assert project.open().reproduce("2021-03")["same"].all() and project.open().audit("2021-03").passed


def test_an_outside_forecast_that_skips_an_entity_is_not_scored_on_its_old_one(project):
    values = {name: near(100, seed=seed) for seed, name in enumerate("ab")}
    exact = [
        monthly(name, np.where((np.arange(17) % 2 == 0) & (name == "b"), np.nan, x[1:]), 0, "theirs")
        for name, x in values.items()
    ]
    panel(project, [*(monthly(name, x) for name, x in values.items()), *exact], benchmarks={"exact": "theirs"})
    project.backtest()
    assert tuples(unaudited_scorecard(project).benchmarks, "n", "rmse") == [(5 + 2, 0)]


def test_tied_forecasts_share_the_top(project):
    outcomes = {f"c{k:02}": [1.0 * (k < 5 or month % 8 == k % 8) for month in range(18)] for k in range(40)}
    facts = [monthly(name, values) for name, values in outcomes.items()]
    candidates = {"flat": ["sklearn.dummy.DummyClassifier"]}
    panel(project, facts, target={"series": "x", "horizons": [1]}, candidates=candidates, alerts={"top": 5}).backtest()
    metrics = metrics_of(unaudited_scorecard(project).scores)
    assert metrics["top_lift"] == pytest.approx(1)
    assert metrics["tp"] == pytest.approx(metrics["events"] * 5 / 40)


def test_an_entity_that_first_appears_during_a_live_origin_is_live(project):
    with time_machine.travel("2021-08-02"):
        panel(project, [monthly("a", near(10))]).backtest()
        project.write("data/new.csv", monthly("b", [np.nan] * 17 + [9.5]))
        assert project.backtest().query("entity == 'b'")["live"].notna().tolist() == [True]
    assert tuples(project.open().table("history", entity="b"), "reason", "cause") == [("live", "")]


SIZES = {"a": 100, "b": 120, "c": 80, "d": 90}
USUAL = [monthly(name, near(size, 19, size)) for name, size in SIZES.items()]


def next_month(project, of_b):
    """A month is forecast live, and then the next one's data arrives."""
    with time_machine.travel("2021-08-02"):
        panel(project, [facts[:18] for facts in USUAL]).backtest()
    project.write("data/next.csv", pd.concat([*(facts[18:] for facts in USUAL if facts["entity"][0] != "b"), of_b]))


@time_machine.travel("2021-09-02")
@pytest.mark.parametrize(
    "of_b",
    [
        USUAL[1][18:].assign(value=100_000),
        USUAL[1][18:].assign(value=0.12),
        USUAL[1].assign(value=lambda rows: rows["value"] * 1000, released="2021-08-10"),
    ],
    ids=["a large month", "a small month", "throughout"],
)
def test_an_entity_in_other_units_alone_gets_no_forecast_until_it_is_accepted(project, of_b, capsys):
    next_month(project, of_b)
    run_to_scores(project)
    warning = capsys.readouterr().err
    live = project.open().table("forecasts").query("origin == '2021-08'")
    assert live["entity"].tolist() == ["a", "c", "d"] and live["live"].between(70, 130).all()
    assert ("its data may be in other units", 1) in tuples(project.open().table("skipped"), "reason", "rows")

    assert project.cli("accept", *re.search("knowable accept STUDY (.*?)`", warning)[1].split()).status == 0
    project.backtest()
    history = project.open().table("history").query("origin == '2021-08'")
    assert tuples(history.query("entity == 'b'"), "reason") == [("live",)]
    assert set(history["cause"]) == {"", "accepting data/next.csv"}
    assert project.open().reproduce("2021-08")["same"].all()


@time_machine.travel("2021-09-02")
def test_a_promotion_or_a_small_count_that_grows_is_in_the_same_units(project):
    next_month(project, USUAL[1][18:].assign(value=3000))
    project.write("data/count.csv", monthly("e", [1] * 18 + [200]))
    assert project.backtest().query("origin == '2021-08'")["live"].count() == 5


def test_each_entity_is_late_by_its_own_rhythm(project):
    quarterly = monthly("b", near(10)).assign(
        released=lambda rows: (pd.PeriodIndex(rows["period"], freq="Q").end_time + pd.Timedelta(days=10)).strftime(
            "%Y-%m-%d"
        )
    )
    rows = panel(project, [monthly("a", near(10)), quarterly, monthly("c", near(10, 14))]).backtest()
    assert set(rows.query("stale != ''")["entity"]) == {"c"}


def test_a_live_forecast_is_marked_where_the_months_export_is_still_to_come(project):
    days = pd.date_range("2020-01-01", "2021-07-02").strftime("%Y-%m-%d")
    project.write("orders.csv", pd.DataFrame({"customer": "a", "day": days}))
    events = {"format": "events", "path": "orders.csv", "entity": "customer", "time": "day", "series": {"x": "count"}}
    with time_machine.travel("2021-07-03"):
        panel(project, [monthly("a", [1])], sources={"shop": events}, calendar=MONTHS | {"end": "2022-01"}).backtest()
    with time_machine.travel("2021-08-01"):
        rows = project.backtest()
    assert tuples(rows, "origin", "age_x", "stale")[-2:] == [("2021-06", 0, ""), ("2021-07", 1, "x")]


@time_machine.travel("2021-09-02")
def test_a_new_entity_that_dwarfs_all_the_others_is_in_doubt_too(project):
    next_month(project, USUAL[1][18:])
    project.write("data/new.csv", monthly("e", [np.nan] * 17 + [100.5, 100_000]))
    assert project.backtest().query("origin == '2021-08'")["entity"].tolist() == list(SIZES)
