"""The league, the main score, challengers and the stride."""

import json

import numpy as np
import pandas as pd
import pytest
import time_machine
from sklearn.metrics import average_precision_score, log_loss

from knowable import CheckFailed, InputError
from knowable_assets.instance import open_instance
from knowable_pipeline.results.documents import LOOKS
from knowable_pipeline.scoring.league import Entrant, league_table
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.targets.number import Number
from tests.assets.driving import Sensor, key
from tests.pipeline.scoring.shortcuts import run_to_scores
from tests.support import (
    HEADER,
    LOGISTIC,
    RIDGE,
    SHARED,
    STUDY,
    TREE,
    cli,
    invented_facts,
    monthly,
    needs_real_data,
    tuples,
)

NUMBER = {"kind": "number", "series": "x", "horizons": [1]}
MEAN = ["sklearn.dummy.DummyRegressor"]
CONSTANT = "def model(history, future, quantiles):\n    return future.assign(value={})"


def test_relative_is_the_geometric_mean_of_the_ratios_on_shared_rows():
    outcomes = pd.DataFrame({"origin": list("abcd"), "horizon": 1, "entity": "", "outcome": 0.0})

    def entrant(name, role, errors):
        return Entrant(role, outcomes.drop(columns="outcome").assign(value=errors, forecaster=name).dropna(), name)

    entrants = [
        entrant("ours", "selected", [2, 2, 4, 4]),
        entrant("early", "benchmark", [1, 1, None, None]),
        entrant("late", "benchmark", [None, None, -32, -32]),
        entrant("silent", "benchmark", [None] * 4),
    ]
    kind = Number(Target(**NUMBER), Alerts(), "mae")
    table = league_table(entrants, outcomes, kind).set_index("forecaster")
    assert table.index.tolist() == ["ours", "early", "late", "silent"] and table["n"].tolist() == [4, 2, 2, 0]
    assert table["relative"][:3].tolist() == pytest.approx([(2 / 8) ** (1 / 3), 0.5**0.5, 8**0.5])
    assert tuples(table[:3], "mae", "ratio", "bias") == [(3, 1, 3), (1, 0.5, 1), (32, 8, -32)]
    with_perfect = league_table([*entrants, entrant("perfect", "benchmark", [0] * 4)], outcomes, kind)
    assert with_perfect["relative"][:4].tolist() == pytest.approx([0, *table["relative"][:3]])
    by_origin = league_table(entrants, outcomes, kind, "origin")
    assert tuples(by_origin, "origin", "forecaster")[:2] == [("a", "early"), ("a", "ours")]


@pytest.mark.parametrize("score", ["mae", "wape", "mase", "rmse"])
def test_select_by_names_the_main_score_of_a_number(project, score):
    target = NUMBER | {"quantiles": [0.1, 0.9]}
    run_to_scores(project.small(target=target, candidates={"ridge": RIDGE, "mean": MEAN}, select_by=score))
    study = project.open()
    rows = study.table("forecasts").dropna(subset="outcome")
    errors = (rows["value"] - rows["outcome"]).abs()
    histories = (study.as_of(pd.Period(origin).end_time.date(), "x")["value"] for origin in rows["origin"])
    expected = {
        "mae": errors.mean(),
        "wape": errors.sum() / rows["outcome"].sum(),
        "mase": (errors / [history.diff(12).abs().mean() for history in histories]).mean(),
        "rmse": (errors**2).mean() ** 0.5,
    }[score]
    assert study.table("league").set_index("role").loc["selected", score] == pytest.approx(expected)
    assert study.table("scores").set_index("metric").loc[score, "value"] == pytest.approx(expected)
    chosen = study.table("selection")
    assert chosen.loc[chosen[score].idxmin(), "selected"]
    assert "select_by" in project.edit(select_by="wis").cli("run").err


@pytest.mark.parametrize(("score", "selected"), [("mae", "median"), ("rmse", "mean")])
def test_select_by_decides_the_selection(project, score, selected):
    spiky = monthly("", np.tile([0, 0, 0, 100], 9))
    candidates = {name: [{"sklearn.dummy.DummyRegressor": {"strategy": name}}] for name in ("mean", "median")}
    calendar = {"start": "2020-02", "folds": ["2021-06"], "freeze": "2022-07"}
    project.small(spiky, "2023", features={"x": "x"}, target=NUMBER, candidates=candidates, calendar=calendar)
    assert set(project.edit(select_by=score).backtest()["candidate"]) == {selected}


def test_a_score_that_is_undefined_freezes_nothing(project):
    calendar = {"start": "2020-02", "folds": ["2021-06"], "freeze": "2022-07"}
    project.small(monthly("", np.zeros(36)), "2023", features={"x": "x"}, target=NUMBER, candidates={"mean": MEAN})
    with pytest.raises(InputError, match="undefined in the folds"):
        project.edit(select_by="wape", calendar=calendar).backtest()


@pytest.mark.parametrize(("score", "scorer"), [("log_loss", log_loss), ("average_precision", average_precision_score)])
def test_select_by_names_the_main_score_of_an_event(project, score, scorer):
    project.small(candidates={"logistic": LOGISTIC, "tree": TREE}, select_by=score).open().run()
    folds = project.results().validation_forecasts(project.results().selection)
    expected = {name: scorer(rows["outcome"], rows["probability"]) for name, rows in folds.groupby("candidate")}
    chosen = project.open().table("selection").set_index("candidate")
    assert chosen[score].to_dict() == pytest.approx(expected)
    assert chosen["selected"].idxmax() == (min if score == "log_loss" else max)(expected, key=expected.get)


def test_validate_prints_the_league_of_the_folds(project):
    project.small(target=NUMBER, candidates={"ridge": RIDGE, "average": MEAN}, benchmarks={"theirs": "x"})
    printed = project.cli("validate").out.partition("The league")[2]
    roles = {line.split()[0]: line.split()[1] for line in printed.strip().splitlines()[1:6]}
    assert sorted(roles.values()) == ["baseline", "baseline", "benchmark", "candidate", "selected"]


def test_challengers_run_beside_the_selected_candidate_live_too(project):
    facts = invented_facts(48)
    keys = {"target": NUMBER, "candidates": {"ridge": RIDGE, "average": MEAN}, "challengers": "all"}
    for today in ("2013-01-02", "2013-02-02", "2013-04-02"):
        with time_machine.travel(today):
            project.small(facts, today, **keys).open().run()
    study = project.open()
    with time_machine.travel("2013-04-03"):
        official, theirs = study.table("history"), study.table("challengers")
        assert tuples(theirs, "origin", "reason") == tuples(official, "origin", "reason")
        assert not set(official["candidate"]) & set(theirs["candidate"]) and not theirs["added_later"].any()
        live = study.table("league", live=True).set_index("role")
        status = pd.DataFrame(json.loads(project.cli("status", "--format", "json").out)["live"]).set_index("role")
        assert "How the live forecasts have done" in project.cli("status").out
    outcomes = study.table("labels").set_index("origin")["outcome"]
    errors = (theirs.query("reason == 'live'").set_index("origin")["value"] - outcomes).dropna()
    assert live.loc["challenger", "rmse"] == pytest.approx((errors**2).mean() ** 0.5)
    assert tuples(status.loc[["selected", "challenger"]], "live_n", "backtest_n") == [(2, 5)] * 2
    assert status["live_rmse"].to_dict() == pytest.approx(live["rmse"].to_dict())

    demoted = status.loc["selected"]
    promoted = status.loc["challenger", "forecaster"]
    with time_machine.travel("2013-04-03"):
        candidates = keys["candidates"]
        project.edit(candidates={promoted: candidates[promoted]}, challengers=[]).open().run(refreeze="promoted")
    after = project.results().table("live_scores").set_index("forecaster")
    assert after.loc[demoted["forecaster"], "live_rmse"] == pytest.approx(demoted["live_rmse"])
    assert np.isnan(after.loc[demoted["forecaster"], "backtest_rmse"]) and after.loc[promoted, "backtest_n"] == 7


def test_a_challenger_added_later_is_marked_counts_as_a_look_and_changes_nothing_official(project):
    study = project.small(target=NUMBER, candidates={"ridge": RIDGE}).open()
    study.run()
    official = study.table("history")
    scaled = {"steps": RIDGE, "learns": {"per": "1 + event"}}
    project.edit(challengers={"new": {"model": "new.py:model", "series": ["event"]}, "scaled": scaled})
    for looks, value in ((2, 10), (2, "10 # a comment changes nothing\n"), (3, 11)):
        project.write("new.py", CONSTANT.format(value))
        done = project.cli("run")
        assert done.status == 0 and "has changed since the freeze" not in done.err
        assert len(LOOKS.read(project.results().store)) == looks
    pd.testing.assert_frame_equal(study.table("history"), official)
    new = study.table("challengers").query("candidate == 'new'")
    assert tuples(new, "value", "reason") == [(10, "backtest")] * 6 + [(11, "restated")] * 6
    assert "added after the freeze" in study.table("league").set_index("forecaster").loc["new", "note"]

    project.write("new.py", CONSTANT.format("typo"))
    with pytest.raises(InputError, match="NameError"):
        study.run()
    assert len(study.table("challengers")) == 18


@pytest.mark.parametrize("broken", [{"model": "new.py:model"}, {"model": "new.py:model", "series": ["absent"]}])
def test_a_broken_challenger_holds_up_no_other_forecast(project, broken):
    project.write("new.py", CONSTANT.format("typo"))
    project.small(target=NUMBER, candidates={"ridge": RIDGE}, challengers={"broken": broken, "sound": MEAN})
    for _ in range(2):
        with time_machine.travel("2013-01-02"):
            done = project.cli("run")
        assert done.status == 2 and "'broken'" in done.err and ("NameError" in done.err or "absent" in done.err)
    for table, candidate in (("history", "ridge"), ("challengers", "sound")):
        assert tuples(project.open().table(table), "candidate", "reason")[-1] == (candidate, "live")
    assert project.edit(challengers={"sound": MEAN}).cli("run").status == 0


def test_an_edit_of_one_challenger_is_noted_beside_its_live_forecasts_and_no_others(project):
    challengers = {name: {"model": f"{name}.py:model"} for name in ("edited", "kept")}
    for today, value in (("2013-01-02", 10), ("2013-03-02", 11)):
        project.write("edited.py", CONSTANT.format(value))
        project.write("kept.py", CONSTANT.format(9))
        with time_machine.travel(today):
            keys = {"target": NUMBER, "candidates": {"ridge": RIDGE}, "challengers": challengers}
            project.small(invented_facts(48), today, **keys).open().run()
    notes = project.results().table("league").set_index("forecaster")["note"]
    assert "edited since 1 forecast that it made live" in notes["edited"] and notes["kept"] == ""


def test_a_release_that_was_out_by_the_origin_is_nothing_to_be_judged_by(project):
    target = NUMBER | {"horizons": [-1, 1], "release": 2}
    run_to_scores(project.small(target=target, candidates={"ridge": RIDGE}))
    assert set(project.open().table("league", by="horizon")["horizon"]) == {-1, 1}
    assert set(project.open().table("league", by="horizon", release="first")["horizon"]) == {1}


def test_the_audit_covers_the_challengers(project):
    project.small(challengers={"tree": TREE}).open().run()
    store = project.results().store
    store.save("challengers", store.require("challengers").assign(probability=0.5), irreplaceable=True)
    with pytest.raises(CheckFailed, match="challenger tree"):
        project.open().run()


def test_only_the_strides_origins_are_forecast_and_are_partitions(project):
    calendar = STUDY["calendar"] | {"stride": 2, "end": "2012-12"}
    assert project.small(calendar=calendar).cli("run").status == 0
    study = project.open()
    forecasts = study.table("forecasts")
    assert forecasts["origin"].tolist() == ["2012-07", "2012-09", "2012-11"] and len(study.table("audit")) == 33
    assert set(study.table("skipped")["lacks"]) == {"score"}
    shown = open_instance(project.home).get_materialized_partitions(key("audit"))
    assert shown == {"2012-07-01", "2012-09-01", "2012-11-01"} and Sensor(project).settle() == []
    # Rows are still made and trained on at every origin, so those in between can be forecast provisionally.
    between = study.forecast("2012-10-31")["probability"].tolist()
    every = project.small(name="every").open()
    every.run()
    lengths = [tuples(one.table("episodes"), "start", "end", "months") for one in (study, every)]
    assert lengths[0] and set(lengths[0]) <= set(lengths[1])
    all_months = every.table("forecasts")["probability"]
    assert all_months[::2].tolist() == forecasts["probability"].tolist() and between == [all_months[3]]


def test_a_study_with_only_benchmarks_scores_them_by_any_release(project):
    guesses = "".join(f"guess,2012-0{month - 1},2012-0{month}-05,10\n" for month in (3, 4))
    project.write("data/guess.csv", HEADER + guesses)
    keys = {"features": None, "candidates": None, "target": NUMBER, "benchmarks": {"guess": "guess"}}
    project.small(**keys, calendar={"start": "2012-01", "end": "2012-06"}, select_by="mae")
    assert "guess" in project.cli("run").out
    facts = invented_facts().query("series == 'x' and period in ('2012-04', '2012-05')").groupby("period")["value"]
    for release, outcomes in (("first", facts.first()), (2, facts.last()), (None, facts.last())):
        (row,) = project.open().table("league", release=release).to_dict("records")
        assert (row["n"], row["mae"]) == (2, pytest.approx((outcomes - 10).abs().mean())) and np.isnan(row["ratio"])
    assert project.results().selection is None
    for command in (["forecast"], ["diagnose"], ["show", "league", "--live"]):
        assert "no candidates" in project.cli(*command).err


@needs_real_data
def test_the_flu_teams(tmp_path):
    study = SHARED / "studies/flu-teams.yaml"
    assert cli("ingest", study, "--data", SHARED / "data/flu-2026", "--home", tmp_path).status == 0
    for release, expected in pd.read_csv(SHARED / "expected/flu-teams-league.csv").groupby("release"):
        shown = cli("show", study, "league", "--release", release, "--home", tmp_path, "--format", "json")
        expected = expected.drop(columns="release").reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.DataFrame(json.loads(shown.out))[expected.columns], expected, rtol=1e-4)
