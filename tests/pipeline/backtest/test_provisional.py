import io

import numpy as np
import pandas as pd
import pytest
import time_machine
from sklearn.base import clone
from sklearn.inspection import permutation_importance

from knowable import InputError
from tests.support import HEADER, LOGISTIC, RIDGE, WEEKLY, Project, invented_facts, tuples


def test_on_an_origins_own_day_it_is_that_origins_forecast_and_records_nothing(ran):
    study = ran.open()
    recorded, history = study.table("forecasts").set_index("origin"), study.table("history")
    for origin, day in (("2012-07", "2012-07-31"), ("2012-11", "2012-11-30")):
        (row,) = study.forecast(day).to_dict("records")
        assert (row["origin"], row["probability"]) == (origin, recorded.loc[origin, "probability"])
    assert set(recorded) < set(row) and row["provisional"]
    pd.testing.assert_frame_equal(study.table("history"), history)


def test_between_origins_it_knows_only_what_had_come_out_by_the_day(ran, tmp_path):
    cut = Project(tmp_path / "cut").small(through="2012-11-15").backtest()
    found = ran.open().forecast("2012-11-15")
    assert tuples(found, "origin", "probability") == tuples(cut, "origin", "probability")[-1:]
    assert [(r["series"], r["released"], r["new_values"], r["revised_values"]) for r in found.attrs["releases"]] == [
        ("x", "2012-11-10", 1, 1)
    ]


@pytest.mark.parametrize(("key", "period"), [("x", "2012-10"), ("x@2012-09", "2012-09"), ("x@2012-09-30", "2012-09")])
def test_a_supposed_value_gives_what_its_release_would(ran, tmp_path, key, period):
    real = Project(tmp_path / "real").small(through="2012-11-05")
    real.write("data/more.csv", HEADER + f"x,{period},2012-11-05,4\n")
    supposed = ran.open().forecast("2012-11-05", suppose={key: 4})["probability"].item()
    assert (
        supposed == real.backtest()["probability"].iloc[-1] != ran.open().forecast("2012-11-05")["probability"].item()
    )


def test_by_default_it_takes_this_mornings_file(ran):
    with time_machine.travel("2013-02-10 12:00"):
        ran.small(invented_facts(40), through="2013-02-10")
        done = ran.cli("forecast")
        table = pd.read_csv(io.StringIO(ran.cli("forecast", "--format", "csv").out))
    assert "Provisional forecast for origin 2013-02, from what was known on 2013-02-10" in done.out
    assert "2013-02-10" in done.out.partition("Released since")[2] and "Nothing was recorded" in done.out
    assert tuples(table, "origin", "last_origin") == [("2013-02", None)]
    assert len(ran.open().table("history")) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--as-of 2012-06-30", "must lie from 2012-07-01"),
        ("--as-of 2999-01-01", "to today"),
        ("--as-of 2012-11-05 --suppose y=1", "reads no series 'y'"),
        ("--as-of 2012-11-05 --suppose x=many", "Write a number"),
        ("--as-of 2012-11-05 --suppose x", "SERIES=VALUE"),
        ("--as-of 2012-11-05 --suppose x@2013-01=1", "lies after the origin"),
        ("--as-of 2012-11-05 --suppose x@2012Q7=1", "2012Q7"),
        ("--as-of 2012-11-05 --suppose x@2012Q3=1", "is monthly"),
        ("--as-of 2012-11-05 --top 0", "1 or more"),
        ("", "no older than `max_age`"),
    ],
)
def test_a_wrong_question_says_why(ran, arguments, message):
    done = ran.cli("forecast", *arguments.split())
    assert done.status == 2 and message in done.err, done.err


def test_a_panel_keeps_its_stretchs_fit_and_takes_an_entity_or_the_top(project):
    recorded = project.panel(calendar=WEEKLY | {"refit_every": 3}).backtest().query("origin == '2020-05-23'")
    study = project.open()
    assert tuples(study.forecast("2020-05-27"), "entity", "probability") == tuples(recorded, "entity", "probability")
    assert study.forecast("2020-05-27", top=1)["probability"].item() == recorded["probability"].max()
    with pytest.raises(InputError, match="--entity"):
        study.forecast("2020-05-25", suppose={"x": 50})
    plain, supposed = (study.forecast("2020-05-25", entity="02", suppose=given) for given in ({}, {"x": 50}))
    assert supposed["entity"].item() == "02" and supposed["probability"].item() != plain["probability"].item()


@pytest.mark.parametrize("candidate", [LOGISTIC, {"steps": LOGISTIC, "window": 12, "calibrate": "sigmoid"}])
def test_the_model_and_its_training_set_give_the_recorded_forecast(project, candidate):
    recorded = project.small(candidates={"it": candidate}).backtest().set_index("origin").loc["2012-10"]
    study = project.open()
    rows, model = study.training_set("2012-10"), study.model("2012-10", horizon=1)
    now = study.table("features").set_index("origin").loc[["2012-10"]]
    assert list(rows) == ["level", "step", "outcome"] and len(rows) == recorded["train_rows"]
    assert model.predict_proba(now)[0, 1] == pytest.approx(recorded["probability"])
    shuffled = permutation_importance(model, rows[["level", "step"]], rows["outcome"], scoring="neg_brier_score")
    assert shuffled.importances.shape == (2, 5)
    if candidate is LOGISTIC:
        again = clone(model).fit(rows.drop(columns="outcome"), rows["outcome"])
        np.testing.assert_allclose(again[-1].coef_, model[-1].coef_)
    with pytest.raises(InputError, match="There is no forecast at 2012-01"):
        study.model("2012-01")


def test_the_model_of_a_number_gives_its_quantiles_on_the_targets_scale(project):
    target = {"kind": "number", "series": "x", "horizons": [1, 2], "quantiles": [0.1, 0.9]}
    recorded = project.panel(target=target, candidates={"it": {"steps": RIDGE, "learns": {"power": 0.5}}}).backtest()
    study = project.open()
    now = study.table("features").query("origin == '2020-06-06'")
    made = study.model("2020-06-06", horizon=2).forecast(now)
    np.testing.assert_allclose(made, recorded.query("origin == '2020-06-06' and horizon == 2")[list(made)])
    assert study.training_set("2020-06-06", horizon=2).index.names == ["origin", "entity"]
    with pytest.raises(InputError, match="one of 1, 2"):
        study.model("2020-06-06")


def test_a_punctual_series_is_not_stale_before_its_day(ran):
    assert ran.open().forecast("2013-01-05")["stale"].item() == ""


def test_an_average_gives_the_rows_of_each_way_that_it_trains(project):
    members = {way: {"steps": LOGISTIC, "training": way, "competes": False} for way in ("as_known", "newest_vintage")}
    project.panel(candidates=members | {"both": {"average": list(members)}}).backtest()
    levels = project.open().training_set("2020-06-06")["level"]
    assert (levels["newest_vintage"] - levels["as_known"]).tolist() == pytest.approx([1] * len(levels["as_known"]))


def test_one_entitys_supposed_value_is_not_taken_for_the_mean_of_all(project):
    project.panel(features={"x": "x", "all": "mean_across(x)"}).backtest()
    supposed = project.open().forecast("2020-05-25", entity="02", suppose={"x": 50})
    assert supposed[["age_x", "age_all"]].to_numpy().tolist() == [[0, 1]]
