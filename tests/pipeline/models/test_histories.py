"""Models of histories: what they are handed, what they may give back, and how they join the rest."""

import numpy as np
import pandas as pd
import pytest
import time_machine

from knowable import CheckFailed, InputError
from tests.support import RIDGE, STUDY, WEEKLY, invented_facts, invented_panel, monthly, tuples

MODELS = """
import numpy as np

def last(history, future, quantiles, plus=0):
    newest = history.dropna(subset="target").groupby("entity")["target"].last()
    return future.assign(value=future["entity"].map(newest) + plus)

def spy(history, future, quantiles):
    history.to_pickle(f"{__file__}.{future['period'].min():%Y-%m}.history")
    future.to_pickle(f"{__file__}.{future['period'].min():%Y-%m}.future")
    return last(history, future, quantiles)

class Ranged:
    def __init__(self, width):
        self.width = width

    def __call__(self, history, future, quantiles):
        rows = last(history, future, quantiles)[::-1]
        return rows.assign(**{f"q{level:g}": rows["value"] + self.width * (level - 0.5) for level in quantiles})

def fussy(history, future, quantiles):
    if "02" in set(future["entity"]):
        raise ValueError("no liking for 02")
    return future.assign(value=future["entity"].nunique())

def fading(history, future, quantiles):
    return last(history, future, quantiles, plus=0 if future["period"].max().year < 2012 else 60)

def rate(history, future, quantiles):
    return future.assign(probability=history["target"].mean())

def faulty(history, future, quantiles, fault):
    rows = Ranged(1)(history, future, quantiles)
    return eval(fault)
"""
NUMBER = {"kind": "number", "series": "x", "horizons": "1..2"}
LEVELS = {"quantiles": [0.1, 0.5, 0.9]}
LAST = {"model": "models.py:last"}


@pytest.fixture
def project(project):
    project.write("models.py", MODELS)
    return project


def lone(project, candidates, target=NUMBER, **keys):
    return project.small(**{"features": None, "target": target, "candidates": candidates} | keys)


def panel(project, candidates, target=NUMBER, **keys):
    return project.panel(**{"features": None, "target": target, "candidates": candidates} | keys)


def known(origin_end, series="x"):
    facts = invented_facts().query("series == @series and released <= @origin_end")
    return facts.drop_duplicates("period", keep="last")["value"].tolist()


def test_a_model_is_handed_what_was_known_with_its_ragged_edge_and_needs_no_features(project):
    forecasts = lone(project, {"spy": {"model": "models.py:spy", "series": ["event"]}}).backtest()
    history = pd.read_pickle(project.folder / "models.py.2012-10.history")
    future = pd.read_pickle(project.folder / "models.py.2012-10.future")
    assert list(history) == ["entity", "period", "target", "event"]
    assert tuples(history, "period")[:: len(history) - 1] == [("2010-01-01",), ("2012-09-01",)]
    np.testing.assert_array_equal(history["target"], [*known("2012-09-30"), np.nan])
    np.testing.assert_array_equal(history["event"], [*known("2012-09-30", "event"), np.nan, np.nan])
    assert tuples(future, "entity", "horizon", "period") == [("", 1, "2012-10-01"), ("", 2, "2012-11-01")]
    assert forecasts.query("origin == '2012-09'")["value"].tolist() == [known("2012-09-30")[-1]] * 2
    read = tuples(project.open().explain("2012-09").features, "feature", "age")
    assert read == [("target, in the history", 1), ("event, in the history", 2)]
    pd.testing.assert_frame_equal(project.open().training_set("2012-09", horizon=1), history)


def test_it_is_called_at_every_origin_of_a_fold_and_only_at_the_strides(project):
    lone(project, {"last": LAST}, calendar=STUDY["calendar"] | {"stride": 5})
    forecasts = project.backtest()
    folds = project.results().validation_forecasts(project.results().selection).query("horizon == 1")
    assert tuples(folds, "origin", "value") == [
        (end[:7], known(end)[-1]) for end in ("2011-07-31", "2011-12-31", "2012-05-31")
    ]
    assert sorted(set(forecasts["origin"])) == ["2012-07", "2012-12"]


def test_a_class_gives_its_own_quantiles_in_any_order_of_rows(project):
    rows = panel(project, {"own": {"model": {"models.py:Ranged": {"width": 10}}}}, NUMBER | LEVELS).backtest()
    facts = invented_panel().query("released <= '2020-05-20'").sort_values(["period", "released"])
    newest = facts.groupby("entity")["value"].last()
    assert rows.query("origin == '2020-05-16' and horizon == 2")["value"].tolist() == newest.tolist()
    assert (rows["q0.9"] - rows["value"]).tolist() == pytest.approx([4] * len(rows))


def test_a_model_with_no_quantiles_gets_ranges_from_its_earlier_errors(project):
    random = np.random.default_rng(0)
    walks = [monthly(str(entity), 100 + np.cumsum(random.normal(0, 1 + entity, 60))) for entity in range(12)]
    calendar = {"start": "2020-02", "folds": ["2022-07"], "freeze": "2023-01"}
    lone(project, {"last": LAST}, NUMBER | LEVELS, facts=pd.concat(walks), through="2025", entities="all")
    rows = project.edit(calendar=calendar).backtest().dropna(subset="outcome")
    assert 0.72 < rows["outcome"].between(rows["q0.1"], rows["q0.9"]).mean() < 0.88
    widths = (rows["q0.9"] - rows["q0.1"]).groupby([rows["entity"], rows["horizon"]]).mean()
    assert widths["11", 1] > 4 * widths["0", 1] and widths["5", 2] > widths["5", 1]


def test_older_periods_that_come_later_do_not_lengthen_an_earlier_history(project):
    backfill = pd.DataFrame([("x", "2005-01", "2012-11-15", 9)], columns=invented_facts().columns)
    lone(project, {"a": LAST | {"series": ["season"]}}, facts=pd.concat([invented_facts(), backfill]))
    study = project.edit(define={"season": "time_of_year()"}, features={"x": "x"}).open()
    study.run()
    starts = [study.training_set(origin, horizon=1)["period"].min().year for origin in ("2012-10", "2012-11")]
    assert starts == [2010, 2005]


def test_a_value_that_is_out_but_will_be_revised_gets_a_range(project):
    target = NUMBER | LEVELS | {"horizons": [-1], "release": 2}
    rows = lone(project, {"theta": {"model": "knowable.Theta"}}, target, calendar=STUDY["calendar"]).backtest()
    assert rows["value"].iloc[-1] == known("2012-12-31")[-1] and (rows["q0.9"] > rows["q0.1"]).all()


def test_the_ranges_of_a_nowcast_come_from_the_entities_that_were_late(project):
    random = np.random.default_rng(0)
    walks = [
        monthly(str(number), 100 + np.cumsum(random.normal(0, 2, 60)), lag=10 if number < 8 else 40)
        for number in range(11)
    ]
    calendar = {"start": "2020-04", "folds": ["2022-07"], "freeze": "2023-01"}
    lone(
        project,
        {"last": LAST},
        NUMBER | LEVELS | {"horizons": [-1]},
        facts=pd.concat(walks),
        through="2025",
        entities="all",
    )
    rows = project.edit(calendar=calendar).backtest().query("not label_known").dropna(subset="outcome")
    assert 0.68 < rows["outcome"].between(rows["q0.1"], rows["q0.9"]).mean() < 0.92


def test_a_sum_within_adds_up_the_periods(project):
    rows = lone(project, {"last": LAST}, NUMBER | {"horizons": [1, 3], "within": True}).backtest()
    newest = known("2012-09-30")[-1]
    assert rows.query("origin == '2012-09'")["value"].tolist() == pytest.approx([newest, 3 * newest])


def test_an_event_takes_a_probability(project):
    rows = lone(project, {"rate": {"model": "models.py:rate"}}, STUDY["target"]).backtest()
    assert rows["probability"].iloc[-1] == pytest.approx(np.mean(known("2012-12-31", "event")))


def test_an_entity_on_which_it_fails_gets_the_baseline_and_is_counted(project):
    done = panel(project, {"fussy": {"model": "models.py:fussy"}}).cli("run")
    assert "no liking for 02" in done.err and "The baseline stood in for" in done.out
    rows = project.open().table("forecasts").set_index("entity")
    assert rows.loc["02", "fallback"].all() and rows.loc["02", "value"].equals(rows.loc["02", "baseline"])
    assert not rows.loc[["01", "03"], "fallback"].any() and set(rows.loc["01", "value"]) == {2}
    assert "A fallback" in project.open().explain("2020-06-06", entity="02").models[1][0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("rows[1:]", "none for horizon 2 of '03'"),
        ("rows.iloc[[0, *range(len(rows))]]", "7 rows for 6"),
        ("rows['value'].to_numpy()", "it returned ndarray"),
        ("rows.assign(value=np.nan)", "NaN, infinity or no number for horizon 1 of '01'"),
        ("rows.assign(**{'q0.9': np.inf})", "NaN, infinity"),
        ("rows.assign(**{'q0.9': -1})", "quantiles cross"),
        ("rows.drop(columns='q0.5')", "not `q0.5`"),
        ("typo", "no forecast for any row.*NameError.*models.py, line"),
    ],
)
def test_a_faulty_model_gets_a_clear_error_and_freezes_nothing(project, fault, message):
    model = {"model": {"models.py:faulty": {"fault": fault}}}
    with pytest.raises(InputError, match=message):
        panel(project, {"bad": model}, NUMBER | LEVELS, calendar=WEEKLY | {"stride": 3}).backtest()
    assert project.results().selection is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"candidates": {"a": {"model": "sklearn.linear_model.Ridge"}}}, "goes under `steps`"),
        ({"candidates": {"a": {"model": {"models.py:last": {"minus": 1}}}}}, "cannot be called"),
        ({"candidates": {"a": LAST | {"series": ["y"]}}}, "'y'"),
        ({"candidates": {"a": LAST | {"learns": {"change": True}}}}, "are for `steps`"),
        ({"candidates": {"a": {"model": "knowable.Chronos"}}}, "saw_data_until"),
        ({"candidates": {"a": LAST, "b": RIDGE}}, "also needs: features"),
        ({"candidates": {"a": {"model": "knowable.Theta", "series": ["event"]}}}, "take `series` out"),
        ({"select_by": "brier"}, "one of wis, rmse"),
        ({"select_by": "wis"}, "no `quantiles`"),
        ({"challengers": ["lats"]}, "Did you mean 'last'"),
        ({"challengers": {"new": {"modle": "x"}}}, "challengers.new.*Did you mean 'model'"),
        ({"target": NUMBER | {"horizons": "4..1"}}, "smaller end first"),
    ],
)
def test_a_wrong_study_file_is_refused(project, keys, message):
    with pytest.raises(InputError, match=message):
        lone(project, {"last": LAST}).edit(**keys).open().validate()


def test_an_average_of_a_model_and_steps_works_with_every_command(project):
    members = {"last": LAST | {"competes": False}, "ridge": {"steps": RIDGE, "competes": False}}
    lone(project, members | {"blend": {"average": ["last", "ridge"]}}, NUMBER | LEVELS, features=STUDY["features"])
    with time_machine.travel("2013-01-15"):
        study = project.edit(challengers=["last", "ridge"]).open()
        study.run()
        blend = study.table("forecasts").set_index(["origin", "horizon"])[["value", "q0.9"]].sort_index()
        mean = study.table("challengers").groupby(["origin", "horizon"])[["value", "q0.9"]].mean()
        pd.testing.assert_frame_equal(blend, mean)
        assert study.reproduce("2012-09")["same"].all()
        assert study.forecast("2012-09-30")["value"].tolist() == blend.loc["2012-09", "value"].tolist()
        (change,) = study.explain("2012-09").change.to_dict("records")
    assert change["month_before"] == blend.loc[("2012-08", 2), "value"] and change["revisions"] != 0
    assert change["revisions"] + change["new_data"] == pytest.approx(change["change"])
    assert study.hindsight()[0].query("run == 'hindsight: final values'")["largest_difference"].all()


def test_the_audit_catches_a_model_that_keeps_state_between_origins(project, monkeypatch):
    monkeypatch.syspath_prepend(project.folder)
    code = "SEEN = []\ndef model(history, future, quantiles):\n    SEEN.append(history['target'].mean())\n"
    project.write("remembering.py", code + "    return future.assign(value=sum(SEEN) / len(SEEN))")
    with pytest.raises(CheckFailed, match="in a separate archive"):
        lone(project, {"keeps": {"model": "remembering.model"}}).open().run()


@pytest.mark.parametrize("role", ["candidates", "challengers"])
def test_the_audit_finds_the_outcome_among_a_models_series(project, role):
    facts = invented_facts().drop_duplicates(["series", "period"])
    copy = facts.query("series == 'x'").assign(series="copy")
    copy = copy.assign(value=copy["value"].shift(-2)).dropna()
    lone(project, {"last": LAST}, facts=pd.concat([facts, copy]), features={"x": "x"})
    project.edit(**{role: {"a": LAST | {"series": ["copy"]}}})
    with pytest.raises(CheckFailed, match="'copy'"):
        project.open().run()


@pytest.mark.parametrize(
    ("until", "selected"), [("never", "good"), ("2011-12-31", "good"), ("2012-02-29", "poor"), ("2012-09-30", "poor")]
)
def test_a_pretrained_model_is_selected_only_on_folds_that_it_cannot_have_seen(project, until, selected):
    candidates = {"poor": {"model": {"models.py:last": {"plus": 50}}}, "good": LAST | {"saw_data_until": until}}
    calendar = STUDY["calendar"] | {"folds": ["2011-07", "2012-01"]}
    rows = lone(project, candidates, NUMBER | {"horizons": [1]}, calendar=calendar).backtest()
    assert set(rows["candidate"]) == {selected}


def test_winning_the_folds_that_it_may_have_seen_does_not_count(project):
    calendar = STUDY["calendar"] | {"folds": ["2011-01", "2012-01"]}
    poor = {"model": {"models.py:last": {"plus": 50}}}
    for until, selected in (("never", "fading"), ("2011-12-31", "poor")):
        candidates = {"poor": poor, "fading": {"model": "models.py:fading", "saw_data_until": until}}
        lone(project, candidates, NUMBER | {"horizons": [1]}, calendar=calendar, name=selected)
        assert set(project.backtest()["candidate"]) == {selected}


def test_forecasts_of_periods_that_it_may_have_seen_are_marked(project):
    challengers = {"old": LAST | {"saw_data_until": "2012-09-30"}}
    study = lone(project, {"last": LAST}, NUMBER | {"horizons": [1]}, challengers=challengers).open()
    assert "may have seen the outcomes of 2 forecasts" in study.run().read_text()
    assert study.table("challengers")["seen_in_training"].tolist() == [True] * 2 + [False] * 4
    project.edit(challengers={"old": LAST | {"saw_data_until": "2012-10-31"}}).open().run()
    assert "outcomes of 3 forecasts" in study.table("league").set_index("forecaster").loc["old", "note"]
    with pytest.raises(InputError, match="No candidate can be selected"):
        project.edit(candidates=challengers, challengers=[]).open().run(refreeze="promoted")


def test_a_plain_install_names_the_extra_that_statsforecast_needs(project):
    with pytest.raises(InputError, match=r"needs the extra knowable\[statsforecast\]"):
        lone(project, {"arima": {"model": "statsforecast.models.AutoARIMA"}}).open().validate()
