"""Weeks, many entities, attributes and lists of events."""

import json

import numpy as np
import pandas as pd
import pytest

from knowable import InputError
from knowable_pipeline.inputs import features
from knowable_pipeline.inputs.hindsight_facts import backdate_revisions
from knowable_pipeline.inputs.lateness import Lateness
from knowable_pipeline.stages import graph
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.resolving import ColumnDefinition, decode_categories
from knowable_vintages.calendar.periods import parse_day
from tests.support import HEADER, LOGISTIC, PANEL, RIDGE, STUDY, WEEKLY, invented_panel, tuples

FACTS = invented_panel()
FIRST = FACTS.drop_duplicates(["entity", "period"]).set_index(["period", "entity"])["value"]


def with_source(project, text, **source):
    project.write("other.csv", text)
    return STUDY["sources"] | {"other": {"path": "other.csv", **source}}


def training_set(project, way, origin="2020-05-16"):
    inputs = project.output(graph.INPUTS)
    return inputs.training_set(inputs.procedure.cadence.parse(origin), 1, Recipe("any", training=way))


def test_each_week_has_the_row_known_on_its_as_of_day(project):
    row = project.panel(entities={"except": ["03"]}).rows().loc["2020-02-01"]
    assert row["level"].to_dict() == FIRST["2020-02-01"][:2].to_dict()
    assert row.at["01", "step"] == pytest.approx(FIRST["2020-02-01", "01"] - FIRST["2020-01-25", "01"] - 1)
    assert row["all"].tolist() == pytest.approx([FIRST["2020-02-01"][:2].mean()] * 2)


def test_a_month_fills_the_weeks_whose_last_day_it_holds_and_labels_wait_for_it(project):
    months = HEADER + "m,2020-01,2020-02-05,1\nm,2020-02,2020-03-05,0\nm,2020-03,2020-04-05,1\n"
    sources = with_source(project, months, format="releases")
    project.panel(
        sources=sources, max_age=9, features={"x": "x", "m": "sum(m, 6)"}, target={"series": "m", "horizons": [1]}
    )
    assert project.rows().at[("2020-03-07", "01"), "m"] == 1  # five Saturdays of February, and one of January
    labels = project.labels().query("entity == '01'")
    assert tuples(labels, "origin", "outcome", "released")[:2] == [
        ("2020-01-18", 1, "2020-02-05"),
        ("2020-01-25", 0, "2020-03-05"),
    ]


@pytest.mark.parametrize(("weekly", "value"), [("mean", 29), ("last", 32), ("sum", 203)])
def test_days_become_a_week(project, weekly, value):
    days = pd.date_range("2020-01-01", periods=40)
    text = HEADER + "".join(f"d,{day.date()},{day.date()},{k}\n" for k, day in enumerate(days, 1))
    sources = with_source(project, text, format="releases", weekly=weekly)
    assert project.panel(sources=sources, features={"x": "x", "d": "d"}).rows().at[("2020-02-01", "01"), "d"] == value


def test_an_entity_that_joins_stops_or_lacks_a_series_disturbs_no_other(project):
    other = FACTS.query("entity == '01'").assign(series="y")
    stops = FACTS.query("entity != '02' or released < '2020-05-25'")
    project.panel(
        pd.concat([stops, other]), "2020-06-10", features=PANEL["features"] | {"y": "y", "sum": "sum_across(x)"}
    )
    before = project.backtest()
    joins = invented_panel(entities=["00"], seed=2).assign(released=lambda rows: rows["released"].clip("2020-06-17"))
    joins = joins.drop_duplicates(["period", "released"], keep="last")
    project.write("data/facts.csv", pd.concat([stops, other, joins]).query("released <= '2020-07-01'"))
    after = project.backtest()
    assert after[: len(before)].drop(columns="outcome").equals(before.drop(columns="outcome"))
    assert after.groupby("entity")["origin"].agg(["min", "max"]).to_dict("list") == {
        "min": ["2020-06-13", "2020-05-16", "2020-05-16", "2020-05-16"],
        "max": ["2020-06-27", "2020-06-27", "2020-05-30", "2020-06-27"],
    }
    assert after.query("origin == '2020-05-23'")["age_sum"].tolist() == [1] * 3
    assert set(project.open().table("history")["reason"]) == {"backtest"}
    assert project.open().audit("2020-05-23", "2020-06-06", "2020-06-13").passed


def test_training_on_the_newest_vintage_shifts_each_feature_by_its_age(project):
    late = FACTS.assign(released=FACTS["released"].clip("2020-04-01")).drop_duplicates(
        ["entity", "period", "released"], keep="last"
    )
    project.panel(late, calendar=WEEKLY | {"decision_lag": "0 days"}, features={"level": "x"})
    assert project.rows().index[0][0] == "2020-04-04"
    known, newest, extended = (training_set(project, way) for way in ("as_known", "newest_vintage", "extended"))
    revised = (FIRST["2020-01-11":"2020-04-25"] + 1).tolist()
    assert newest.rows.values[:, 0].tolist() == pytest.approx(revised)
    assert known.rows.values[:, 0].tolist() == pytest.approx(FIRST["2020-03-28":"2020-04-25"].tolist())
    assert extended.rows.values[:, 0].tolist() == pytest.approx([*revised[: -len(known)], *known.rows.values[:, 0]])


def test_an_average_lets_each_member_train_its_own_way_on_its_own_features(project):
    candidates = {
        "known": {"steps": LOGISTIC, "features": ["level"]},
        "newest": {"steps": LOGISTIC, "training": "newest_vintage"},
        "both": {"average": ["known", "newest"]},
    }
    project.panel(candidates=candidates).open().ingest()
    found = project.output(graph.VALIDATION).groupby("candidate")["probability"].agg(list).map(np.array)
    np.testing.assert_allclose(found["both"], (found["known"] + found["newest"]) / 2)
    assert project.open().audit("2020-04-04").passed


def test_a_python_feature_sees_one_entity_at_a_time(project):
    project.write("mine.py", "def f(view):\n    return view.set_index('period')['value']\ndef g(view):\n    return 1\n")
    project.panel(features={"f": "mine.py:f", "x": "x"})
    rows = project.rows()
    assert rows["f"].equals(rows["x"])
    values = training_set(project, "newest_vintage").rows.values
    np.testing.assert_array_equal(values[:, 0], values[:, 1])
    with pytest.raises(InputError, match="must return a Series"):
        training_set(project.panel(features={"g": "mine.py:g"}), "newest_vintage")


PLANS = """id,released,size,plan
01,2020-02-05,10,monthly
02,2020-02-05,20,annual
01,2020-03-04,30,annual
02,2020-06-03,20,trial
"""


def test_an_attribute_has_in_each_period_the_value_known_then(project):
    sources = with_source(project, PLANS, format="attributes", entity="id")
    wanted = {"x": "x", "size": "size", "before": "lag(size, 1)", "annual": 'plan == "annual"'}
    rows = project.panel(sources=sources, features=wanted).rows().xs("01", level="entity").drop(columns="x")
    assert rows.loc["2020-01-25"].isna().all()
    found = rows.loc[["2020-02-01", "2020-02-29", "2020-03-07"]].to_numpy()
    np.testing.assert_equal(found, [[10, np.nan, 0], [30, 10, 1], [30, 30, 1]])
    assert tuples(project.open().as_of("2020-03-04", "plan"), "entity", "period", "text") == [
        ("01", None, "annual"),
        ("02", None, "annual"),
    ]


def test_a_target_of_attributes_alone_has_no_label_before_the_first_copy(project):
    sources = with_source(project, PLANS, format="attributes", entity="id")
    project.panel(sources=sources, target={"expression": 'plan == "annual"', "horizons": [1]}).open().ingest()
    labels = tuples(project.labels().query("entity == '01'"), "origin", "outcome", "released")
    assert (labels[0], labels[4]) == (("2020-01-25", 0, "2020-02-05"), ("2020-02-22", 1, "2020-03-04"))


SEES_CATEGORIES = """
import numpy as np

class Counts:
    def fit(self, X, y):
        self.known = list(X["plan"].cat.categories)
    def predict_proba(self, X):
        assert list(X["plan"].cat.categories)[: len(self.known)] == self.known
        return np.full((len(X), 2), len(X["plan"].cat.categories) / 10)
"""


def test_categories_reach_a_candidate_as_they_existed_at_the_origin(project):
    project.write("mine.py", SEES_CATEGORIES)
    sources = with_source(project, PLANS, format="attributes", entity="id")
    project.panel(sources=sources, features={"x": "x", "plan": "plan"}, candidates={"mine": ["mine.py:Counts"]})
    assert project.backtest().groupby("origin")["probability"].first().tolist() == [0.2] * 2 + [0.3] * 5
    assert project.open().table("features", entity="02")["plan"].iloc[-1] == "trial"
    assert "trial" in project.cli("explain", "2020-06-27", "--entity", "02").out
    verdict = project.open().audit("2020-05-23", "2020-05-30")
    assert verdict.passed and not verdict.notes


def test_scikit_learns_own_steps_take_categories(project):
    encoder = {"sklearn.preprocessing.OneHotEncoder": {"handle_unknown": "ignore"}}
    candidates = {
        "encoded": [
            {"sklearn.compose.ColumnTransformer": {"transformers": [["plan", encoder, ["plan"]]]}},
            LOGISTIC[1],
        ],
        "boosted": [{"sklearn.ensemble.HistGradientBoostingClassifier": {"max_iter": 3}}],
    }
    sources = with_source(project, PLANS, format="attributes", entity="id")
    project.panel(sources=sources, features={"x": "x", "plan": "plan"}, candidates=candidates)
    assert len(project.open().validate()) == 2 and len(project.open().diagnose()) == 8
    with pytest.raises(InputError, match="'plan' is text"):
        project.edit(candidates={"plain": LOGISTIC}).open().validate()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"entities": ["01", "1"]}, "names '1', which no series in use has"),
        ({"entities": {"except": ["US"]}}, "names 'US'"),
        ({"features": {"x": "x + plan"}}, "takes text for a number"),
        ({"eligible": 'plan == "anual"'}, "Did you mean 'annual'"),
        ({"target": {"series": "plan", "horizons": [1]}}, "is text, where a number is needed"),
    ],
)
def test_bad_names_are_refused(project, changes, message):
    with pytest.raises(InputError, match=message):
        project.panel(sources=with_source(project, PLANS, format="attributes", entity="id"), **changes).load()


def test_a_panel_past_the_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr(features, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="3 entities, 24 origins and 3 features make more than the limit"):
        project.panel().rows()


ORDERS = """customer,day,recorded,amount
a,2020-01-05,2020-01-05,10
a,2020-02-10,2020-04-02,7
b,2020-03-03,2020-03-03,20
b,2020-04-08,2020-04-08,-20
a,2020-05-01,2020-05-01,1
"""


def shop(project, **changes):
    project.write("orders.csv", ORDERS)
    project.write(
        "plans.csv",
        "id,released,plan\na,2020-01-01,monthly\nb,2020-01-01,monthly\na,2020-03-15,annual\nb,2020-05-20,left\n",
    )
    series = {"orders": "count", "spend": {"sum": "amount"}}
    events = {"entity": "customer", "time": "day", "recorded": "recorded", "complete_through": "2020-06-30"}
    study = STUDY | {
        "sources": {
            "shop": {"format": "events", "path": "orders.csv", "series": series, **events},
            "plans": {"format": "attributes", "path": "plans.csv", "entity": "id"},
        },
        "entities": "all",
        "features": {
            "ever": "log(total(orders))",
            "spend": "total(spend)",
            "annual": 'plan == "annual"',
            "all": "mean_across(orders)",
        },
        "target": {"expression": "orders > 0", "horizons": [1]},
        "calendar": {"start": "2020-01", "folds": ["2020-03"], "freeze": "2020-05"},
    }
    project.write("study.yaml", json.dumps(study | changes))
    return project


def test_a_late_record_a_refund_a_change_of_plan_and_a_customer_who_left(project):
    rows = shop(project, eligible='plan != "left"').rows()
    a, b = (rows.xs(name, level="entity") for name in "ab")
    assert a["spend"].tolist() == [10, 10, 10, 17, 18, 18] and a["annual"].tolist() == [0, 0, 1, 1, 1, 1]
    assert b["spend"].to_dict() == {"2020-01": 0, "2020-02": 0, "2020-03": 20, "2020-04": 0}
    assert a["all"].tolist()[:3] == [1, 0, 0.5]
    assert [training_set(project, "as_known", origin).outcomes[0] for origin in ("2020-03", "2020-04")] == [0, 1]
    assert len(training_set(project, "newest_vintage", "2020-05")) == 4 + 2
    assert project.open().audit("2020-02", "2020-03").passed


def test_commands_about_one_forecast_take_an_entity(project):
    study = project.panel().open()
    study.run()
    stored = study.table("forecasts", entity="02").set_index("origin")["probability"]
    assert study.explain("2020-05-30", entity="02").training["probability"].item() == pytest.approx(
        stored["2020-05-30"]
    )
    assert "--entity" in project.cli("explain", "2020-05-30").err
    assert tuples(study.reproduce("2020-05-30", entity="02"), "entity", "same") == [("02", True)]
    assert project.cli("revisions", "x", "--entity", "02").status == 0
    brier = study.table("scores").set_index("metric").at["brier", "value"]
    for key in ("entity", "origin"):
        assert study.table("scores", by=key).query("metric == 'brier'")["value"].mean() == pytest.approx(brier)
    own = study.table("scores", entity="02", by="origin").query("metric == 'brier'")["value"].mean()
    assert study.table("scores", entity="02").query("metric == 'brier'")["value"].item() == pytest.approx(own)
    assert "belong to a selection" in project.cli("show", "scores", "--by", "entity", "--selection", "9").err
    assert study.hindsight()[0]["brier"][0] == pytest.approx(brier)


def test_a_python_feature_sees_the_periods_with_no_event(project):
    project.write("mine.py", "def mean(view):\n    return view.set_index('period')['value'].rolling(2).mean()\n")
    features = {"own": {"function": "mine.py:mean", "series": ["orders"]}, "ours": "mean(orders, 2)"}
    rows = shop(project, features=features).rows()
    assert rows["own"].tolist() == rows["ours"].tolist() and rows.at[("2020-06", "b"), "own"] == 0


def test_a_category_in_quotes_is_not_taken_for_a_definition(project):
    rows = shop(project, define={"annual": "12 * spend"}).rows()
    assert rows.xs("a", level="entity")["annual"].tolist() == [0, 0, 1, 1, 1, 1]


def test_a_transformation_goes_by_months_on_a_weekly_grid(project):
    months = "".join(f"{month}/1/2019,{month**2}\n" for month in range(1, 13))
    project.write("md/2020-01.csv", f"sasdate,v\nTransform:,3\n{months}")
    sources = STUDY["sources"] | {"md": {"format": "fred-md", "path": "md"}}
    features = {"x": "x", "bend": "transformed(v)", "ever": "sum(transformed(v), 30)"}
    rows = project.panel(sources=sources, features=features, max_age=9).rows()
    assert rows.loc[("2020-02-08", "01"), ["bend", "ever"]].tolist() == [2, 60]


def test_a_sum_across_waits_for_every_entitys_quarter(project):
    late = {"a": "2020-07-15", "b": "2020-09-15"}
    rows = [f"x,{name},2020Q1,2020-04-15,{value}\n" for name, value in (("a", 1), ("b", 10))]
    rows += [f"x,{name},2020Q2,{late[name]},{value}\n" for name, value in (("a", 2), ("b", 20))]
    project.panel(max_age=6, features={"x": "x", "all": "sum_across(x)"}, calendar=STUDY["calendar"])
    project.write("data/facts.csv", "series,entity,period,released,value\n" + "".join(rows))
    assert project.rows().xs("a", level="entity")["all"].tolist() == [11, 11, 11, 11, 11, 22]


@pytest.mark.parametrize("window", [None, 9])
def test_the_order_of_an_averages_members_does_not_count(project, window):
    short = FACTS.assign(released=FACTS["released"].clip(lower="2020-03-25"))
    short = short.drop_duplicates(["entity", "period", "released"], keep="last")
    members = {way: {"steps": LOGISTIC, "training": way} for way in ("as_known", "newest_vintage")}
    averages = {name: {"average": list(members)[::step], "window": window} for name, step in (("ab", 1), ("ba", -1))}
    project.panel(short, candidates=members | averages).open().ingest()
    made = project.output(graph.VALIDATION).groupby("candidate")["probability"].agg(list)
    assert made["ab"] == pytest.approx(made["ba"])
    if not window:
        assert made["ab"] == pytest.approx(np.add(made["as_known"], made["newest_vintage"]) / 2)


def test_events_are_counted_in_the_studys_own_periods(project):
    weekly = shop(project, calendar=WEEKLY, features={"n": "sum(orders, 2)"}).rows()
    assert weekly.xs("b", level="entity")["n"].tolist()[:3] == [1, 1, 0]
    project.home = project.folder / "from days"
    sources = json.loads(shop(project).path.read_text())["sources"]
    sources["shop"]["frequency"] = "daily"
    assert shop(project, sources=sources, features={"spend": "spend"}).rows().at[("2020-03", "b"), "spend"] == 20


def test_an_event_that_is_recorded_late_is_a_revision_of_zero(project):
    table = shop(project).open().revisions("orders", entity="a")
    assert tuples(table, "first", "latest")[:3] == [(1, 1), (0, 1), (0, 0)]
    inputs = project.output(graph.INPUTS)
    later = backdate_revisions(inputs.facts, parse_day("2020-06-30"))
    assert features.build_features(later, inputs.procedure, inputs.origins).values[1, 1] == 17


def test_a_quiet_customer_is_not_stale(project):
    sources = json.loads(shop(project).path.read_text())["sources"]
    sources["shop"]["series"]["most"] = {"max": "amount"}
    shop(project, sources=sources, features={"most": "most"}).open().ingest()
    inputs = project.output(graph.INPUTS)
    lateness = Lateness(inputs.facts, ["most"], inputs.procedure.cadence)
    assert lateness.late_series(inputs.features.at(inputs.origins[-1])).tolist() == ["", ""]


def test_an_average_is_the_mean_of_its_members_when_one_lacks_an_entity(project):
    sources = with_source(project, "id,size\n01,2\n02,5\n", format="attributes", entity="id", unchanging=True)
    members = {"plain": RIDGE, "scaled": {"steps": RIDGE, "learns": {"per": "size"}}}
    target = {"kind": "number", "series": "x", "horizons": [1]}
    project.panel(sources=sources, target=target, candidates=members | {"both": {"average": list(members)}})
    project.open().ingest()
    made = project.output(graph.VALIDATION).groupby("candidate")["value"].agg(list)
    assert made["both"] == pytest.approx(np.add(made["plain"], made["scaled"]) / 2)


def test_a_missing_category_stays_missing():
    column = ColumnDefinition("plan", ("plan",), categories={1.0: "trial", 2.0: "annual", 3.0: "unused"})
    plans = decode_categories(pd.DataFrame({"plan": [1, np.nan, 2]}), {"plan": column})["plan"]
    assert list(plans.cat.categories) == ["annual", "trial"] and plans.isna().tolist() == [False, True, False]
