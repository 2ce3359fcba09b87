"""Looking into a study before it is frozen, and joining its features to one's own rows."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import knowable
from knowable import InputError
from knowable.output import SCREEN_LINES
from knowable_vintages import progress
from tests.support import DAILY, invented_sales


def test_a_drafts_tables_hold_nothing_of_the_test_period(project):
    names = ("features", "labels", "validation_forecasts")
    before = {name: project.shop().open().table(name) for name in names}
    assert all(len(table) and table["origin"].max() < DAILY["freeze"] for table in before.values())
    assert before["labels"]["released"].max() == DAILY["freeze"]
    assert project.open().table("selections").empty
    project.backtest()
    pd.testing.assert_frame_equal(project.open().table("validation_forecasts"), before["validation_forecasts"])


def test_a_drafts_model_is_the_one_behind_its_fold(project):
    study = project.shop().open()
    origin = "2024-02-12"
    row = {"origin": origin, "entity": "a"}
    made = study.table("validation_forecasts").query("origin == @origin and entity == 'a' and horizon == 1")["value"]
    features = study.table("features").merge(pd.DataFrame([row])).rename(columns={"planned@1": "planned"})
    assert study.model(origin, horizon=1).predict(features[["usual", "planned"]]) == pytest.approx(made.item())
    assert study.explain(origin, entity="a").training["value"][0] == pytest.approx(made.item())
    assert study.training_set(origin, horizon=1).index.max()[0] < DAILY["folds"][-1]
    assert len(study.plot(horizon=2).axes) == 2
    with pytest.raises(InputError, match="in the test period"):
        study.explain(DAILY["freeze"], entity="a")


def test_each_distinct_validation_is_a_try(project):
    for usual in ("mean(units, 3)", "mean(units, 5)", "mean(units, 3)"):
        project.shop(features={"usual": usual}).open().validate()
    project.shop().backtest()
    tries = project.open().table("tries")
    assert tries["changed"][1] == "features.usual: was mean(units, 3), now mean(units, 5)" and len(tries) == 3
    rows = project.open().table("validation_forecasts")
    assert tries["score"][2] == pytest.approx(np.sqrt(((rows["value"] - rows["outcome"]) ** 2).mean()))
    assert "3 versions of the study have been validated" in project.open().run().read_text()


def test_forecast_tables_have_their_period_and_alert(project):
    forecasts = project.shop(alerts={"above": 60}).backtest()
    provisional = project.open().forecast("2024-02-22")
    for table in (forecasts, provisional):
        assert (table["period"] == pd.to_datetime(table["origin"]) + pd.to_timedelta(table["horizon"], "D")).all()
        assert table["alert"].equals(table["value"] > 60)
    assert 0 < forecasts["alert"].mean() < 1


def test_a_study_may_be_a_dict_with_estimators(project, monkeypatch):
    expected = project.shop(candidates={"r": [{"sklearn.linear_model.Ridge": {"alpha": 9}}]}).open().validate()
    monkeypatch.chdir(project.folder)
    keys = json.loads((project.folder / "study.yaml").read_text()) | {"candidates": {"r": Ridge(9)}}
    pd.testing.assert_frame_equal(knowable.open(keys, home="other").validate(), expected)
    with pytest.raises(InputError, match=r"The study: calendar.start: .*is not a day"):
        knowable.open(keys | {"calendar": DAILY | {"start": "soon"}})


def test_output_opens_with_one_line_and_fits_a_screen(project):
    target = {"kind": "number", "series": "units", "horizons": "1..6"}
    candidates = {"r": {"steps": ["sklearn.linear_model.Ridge"], "grid": {"alpha": list(range(1, 9))}}}
    project.shop(features={"usual": "mean(units, 3)"}, target=target, candidates=candidates)
    for command in ("validate", "run"):
        brief = project.cli(command).out.splitlines()
        assert brief[0].startswith("Over all horizons, the root mean squared error is") and len(brief) <= SCREEN_LINES
        assert "Horizon 2" in project.cli(command, "--full").out


def test_a_notebook_is_shown_the_progress_of_long_work(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr(progress.time, "monotonic", iter(range(99)).__next__)
    assert list(progress.track("abc", "Fitting", 3)) == list("abc")
    assert "Fitting: 2 of 3" in capsys.readouterr().err


@pytest.fixture
def late_sales(tmp_path):
    log = invented_sales()[["store", "date", "units"]].astype({"date": "M8[s]"}).sample(frac=0.6, random_state=0)
    log["released"] = log["date"] + pd.Timedelta(days=2)
    source = {"format": "releases", "entity": "store"}
    keys = {"name": "late", "sources": {"sales": source}, "features": {"last": "units", "log": "log(units)"}}
    return log, knowable.open(keys, home=tmp_path, sources={"sales": log})


@pytest.mark.parametrize("hours", [0, 9])
def test_features_at_own_rows_agree_with_merge_asof(late_sales, hours):
    log, study = late_sales
    random = np.random.default_rng(0)
    days = pd.Timestamp("2023-12-25") + pd.to_timedelta(24 * random.integers(0, 70, 300) + hours, "h")
    rows = pd.DataFrame(
        {"store": random.choice(list("abz"), 300), "when": days.astype("M8[s]")}, random.permutation(300)
    )
    found = study.features(at=rows)
    seen = (
        rows.assign(day=rows["when"].dt.floor("D") - pd.Timedelta(days=min(hours, 1))).reset_index().sort_values("day")
    )
    log = log.assign(day=log["released"].astype(seen["day"].dtype)).sort_values("day")
    expected = pd.merge_asof(seen, log, on="day", by="store").set_index("index")["units"][rows.index]
    assert list(found) == ["store", "when", "last", "log"] and found.index.equals(rows.index)
    np.testing.assert_array_equal(found["last"], expected)
    np.testing.assert_allclose(found["log"], np.log(expected))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"store": ["a"], "x": [1]}, "with `day=`"),
        ({"store": ["a"], "day": ["01/02/2024"]}, "Give a day"),
        ({"store": ["A1"], "day": ["2024-02-01"]}, "No series has the entity 'A1'"),
        ({"store": ["a"], "day": ["2024-02-01"], "last": [1]}, "already have a column 'last'"),
        ({"day": ["2024-02-01"]}, "entit"),
    ],
)
def test_bad_rows_are_refused(late_sales, rows, message):
    with pytest.raises(InputError, match=message):
        late_sales[1].features(at=pd.DataFrame(rows))


def test_features_at_own_rows_follow_the_files(project):
    rows = pd.DataFrame({"store": "a"}, pd.to_datetime(["2024-02-24"]))
    early, late = (project.shop(through=day).open().features(at=rows) for day in ("2024-02-20", "2024-02-25"))
    units = invented_sales().query("store == 'a'").set_index("date")["units"]
    assert [early["usual"].item(), late["usual"].item()] == pytest.approx(
        [units[:day][-3:].mean() for day in ("2024-02-20", "2024-02-24")]
    )
