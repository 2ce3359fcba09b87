import io

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from knowable import InputError
from knowable_pipeline.stages import graph
from knowable_pipeline.targets.number.scores import interval_scores
from tests.pipeline.scoring.shortcuts import unaudited_scorecard
from tests.support import RIDGE, STUDY, invented_panel, tuples

LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
NUMBER = {"kind": "number", "series": "x", "horizons": [1, 2], "quantiles": LEVELS.tolist()}
COLUMNS = [f"q{level}" for level in LEVELS]


def numbers(project, candidate=RIDGE, facts=None, **changes):
    return project.panel(facts, **{"target": NUMBER, "candidates": {"only": candidate}} | changes)


@pytest.mark.parametrize(("power", "bend", "unbend"), [(0.5, np.sqrt, np.square), ("log", np.log1p, np.expm1)])
def test_the_model_learns_on_its_scale(project, power, bend, unbend):
    candidate = {
        "steps": RIDGE[1:],
        "features": ["step"],
        "learns": {"per": "2 + 0 * x", "power": power, "change": True},
    }
    ours = (
        numbers(project, candidate, target=NUMBER | {"quantiles": []})
        .backtest()
        .query("origin == '2020-06-27' and horizon == 1")
    )
    rows = project.rows().reset_index()
    rows["outcome"] = rows.groupby("entity")["level"].shift(-1) + (rows["origin"] < "2020-06-20")
    past, now = rows.query("origin < '2020-06-27'"), rows.query("origin == '2020-06-27'")
    learnt = bend(past["outcome"] / 2) - bend(past["level"] / 2)
    centre = Ridge().fit(past[["step"]], learnt).predict(now[["step"]]) + bend(now["level"].to_numpy() / 2)
    np.testing.assert_allclose(ours["value"], 2 * unbend(centre))


def test_quantile_regressors_never_cross_and_averages_take_each_quantile(project):
    linear = {"steps": [{"sklearn.linear_model.QuantileRegressor": {"alpha": 0}}], "quantile_setting": "quantile"}
    numbers(
        project, candidates={"linear": linear, "ridge": RIDGE, "both": {"average": ["linear", "ridge"]}}
    ).open().ingest()
    found = dict(list(project.output(graph.VALIDATION).groupby("candidate")[COLUMNS]))
    assert (np.diff(found["linear"], axis=1) >= 0).all() and np.ptp(found["linear"], axis=1).min() > 5
    np.testing.assert_allclose(found["both"], (found["linear"].to_numpy() + found["ridge"].to_numpy()) / 2)


@pytest.mark.parametrize(("trend", "better"), [(0, "mean"), (50, "no_change")])
def test_skill_is_against_the_baseline_that_did_better_in_validation(project, trend, better):
    facts = invented_panel()
    facts["value"] += trend * facts.groupby("period").ngroup()
    forecasts = numbers(project, facts=facts, target=NUMBER | {"quantiles": [], "horizons": [1]}).backtest()
    assert project.results().selection.baselines == {1: better} and "rmse" in project.open().table("validation")
    assert np.allclose(forecasts["baseline"], project.rows().loc["2020-05-16":, "level"]) == (better == "no_change")


def test_a_row_that_lacks_what_it_learns_per_is_not_trained_on(project):
    other = invented_panel().query("entity != '02'").assign(series="size")
    forecasts = numbers(
        project, {"steps": RIDGE, "learns": {"per": "size"}}, pd.concat([invented_panel(), other])
    ).backtest()
    assert set(forecasts.query("fallback")["entity"]) == {"02"} and forecasts["train_rows"][0] == 2 * 17


@pytest.mark.parametrize(
    ("candidate", "message"),
    [
        (["sklearn.linear_model.LogisticRegression"], "is no regressor"),
        ({"steps": RIDGE, "learns": {"power": 0.25}}, "cannot take a negative target"),
        (["mine.py:Endless"], "infinite"),
    ],
)
def test_a_candidate_that_cannot_forecast_a_number_says_why(project, candidate, message):
    project.write(
        "mine.py", "class Endless:\n    def fit(self, X, y): pass\n    def predict(self, X): return X['level'] / 0\n"
    )
    with pytest.raises(InputError, match=message):
        numbers(
            project, candidate, target={"kind": "number", "expression": "x - 20", "horizons": [1]}
        ).open().validate()


@pytest.mark.parametrize(
    ("factor", "noise", "words"),
    [(1, 0, "equals"), (1000, 0, "gives almost exactly"), (1, 0.2, "gives almost exactly"), (1, 3, None)],
)
def test_a_copy_of_the_number_passed_off_as_a_feature_fails_the_audit(project, factor, noise, words):
    final = invented_panel().drop_duplicates(["entity", "period"], keep="last")
    final["value"] = factor * final["value"] + np.random.default_rng(0).normal(0, noise, len(final))
    project.write("copy.csv", final[["entity", "period", "value"]])
    sources = STUDY["sources"] | {"copy": {"format": "table", "path": "copy.csv", "release_lag": 0}}
    calendar = {"every": "week", "start": "2020-01-18", "folds": ["2020-04-04"], "freeze": "2020-05-16"}
    verdict = (
        numbers(project, sources=sources, through="2021", features={"f": "copy"}, calendar=calendar)
        .open()
        .audit("2020-02-01")
    )
    assert f"Feature 'f' {words} the target of the same week" in str(verdict) if words else verdict.passed


def test_everything_else_works_for_numbers_and_a_hub_can_read_them(project, tmp_path):
    study = numbers(project, alerts={"below": 18, "miss_cost": 3}).open()
    done = project.cli("run")
    assert done.status == 0 and "Alerts at 0.25 catch" in done.out, done.err
    forecasts, scores = (
        study.table("forecasts"),
        study.table("scores").query("horizon == 1").set_index("metric")["value"],
    )
    settled = forecasts.query("horizon == 1").dropna(subset="outcome")
    assert scores["wis"] == pytest.approx(
        interval_scores(settled[COLUMNS].to_numpy(), LEVELS, settled["outcome"].to_numpy()).mean()
    )
    assert scores["events"] == (settled["outcome"] < 18).sum()
    assert study.reproduce("2020-05-30")["same"].all() and study.hindsight()[0]["wis"][0] == pytest.approx(
        scores["wis"]
    )
    assert study.explain("2020-05-16", entity="01").training["q0.975"][0] == forecasts["q0.975"][0]

    options = "--as", "hubverse", "--to", tmp_path / "hub", "--target", "wk inc", "--model", "Team-model"
    assert "no origin with a forecast" in project.cli("export", *options, "--origin", "2020-05-20").err
    assert project.cli("export", *options, "--origin", "2020-05-16").status == 0
    written = pd.read_csv(io.BytesIO((tmp_path / "hub/2020-05-23-Team-model.csv").read_bytes()))
    assert set(tuples(written, "horizon", "target_end_date")) == {(0, "2020-05-23"), (1, "2020-05-30")}
    hub = {
        "format": "hubverse",
        "path": "hub",
        "made_before_reference": "3 days",
        "series": {"ours": {"target": "wk inc"}},
    }
    project.edit(sources=STUDY["sources"] | {"hub": hub}, benchmarks={"ours": {"forecast": "ours"}}).open().ingest()
    assert unaudited_scorecard(project).benchmarks[["n", "ratio"]].to_numpy() == pytest.approx(
        np.array([[3, 1], [3, 1]])
    )
    with pytest.raises(InputError, match="serves benchmarks only"):
        project.edit(features={"f": "ours"}).open().validate()
