import json

import pandas as pd
import pytest

from tests.support import HEADER, RIDGE, TREE, invented_facts, tuples


def test_the_facts_and_training_set_behind_a_forecast(ran):
    found = ran.open().explain("2012-09")
    assert tuples(found.facts, "feature", "period", "released") == [
        ("level", "2012-08-01", "2012-09-10"),
        ("step", "2012-07-01", "2012-09-10"),
        ("step", "2012-08-01", "2012-09-10"),
    ]
    assert tuples(found.training, "rows", "first", "last", "left_out_as_unsettled") == [
        (27, "2010-04", "2012-06", "2012-07 to 2012-08")
    ]
    assert [line.split()[-1] for line in found.models[1][1:]] == ["level", "step", "(intercept)"]


QUARTERS = HEADER + "".join(
    f"q,{q},{(q + 1).start_time.date()},{k % 3 + 0.5}\n"
    for k, q in enumerate(pd.period_range("2010Q1", "2012Q3", freq="Q"))
)
TWO_HORIZONS = {"series": "event", "horizons": [1, 2]}


def test_the_change_since_the_last_forecast_of_the_same_period_splits_exactly(project):
    stored = project.small(target=TWO_HORIZONS).backtest().set_index(["origin", "horizon"])["probability"]
    (change,) = json.loads(project.cli("explain", "2012-09", "--format", "json").out)["change"]
    parts = [change[name] for name in ("new_data", "revisions", "refitting")]
    assert all(parts) and sum(parts) == pytest.approx(stored["2012-09", 1] - stored["2012-08", 2], abs=1e-15)
    sooner, later = project.open().forecast("2012-09-30")["change"]
    assert sooner == stored["2012-09", 1] - stored["2012-08", 2] and pd.isna(later)
    assert "no earlier forecast of the same period at horizon 2" in project.cli("explain", "2012-09").out


def test_one_quarters_forecast_is_never_taken_from_anothers(project):
    project.write("data/q.csv", QUARTERS)
    project.small(target={"kind": "number", "series": "q", "horizons": [0]}, candidates={"ridge": RIDGE}).backtest()
    assert project.open().explain("2012-10").change.empty
    assert project.open().explain("2012-11").change["last_origin"].tolist() == ["2012-10"]
    assert project.open().forecast("2012-10-20")["change"].isna().all()
    assert project.open().forecast("2012-11-20")["last_origin"].tolist() == ["2012-10"]


def test_a_month_with_only_a_revision_has_no_new_data(project):
    project.write("data/revision.csv", HEADER + "x,2012-10,2012-12-05,3\n")
    project.write("data/q.csv", QUARTERS)
    target = {"kind": "number", "series": "q", "horizons": [0]}
    project.small(invented_facts(), "2012-11-30", target=target, candidates={"ridge": RIDGE}).backtest()
    (change,) = project.open().explain("2012-12").change.to_dict("records")
    assert change["new_data"] == change["refitting"] == 0 != change["revisions"]


def test_a_tree_shows_its_splits(project):
    project.small(candidates={"tree": TREE}).backtest()
    text = project.cli("explain", "2012-07").out
    assert "(25 rows, impurity" in text and text.count("leaf:") == 2
    assert project.cli("explain", "2011-01").status == 2


def test_it_says_which_origin_a_day_stands_for(ran):
    assert "at origin 2012-09, as of 2012-09-30" in ran.cli("explain", "2012-09-15").out
