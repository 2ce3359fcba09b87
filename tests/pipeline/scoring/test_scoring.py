import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.scoring.episodes import episode_beginnings, episode_table, false_alarm_table
from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.scoring.metrics import all_metrics
from knowable_pipeline.stages import graph
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.targets.event import Event
from knowable_pipeline.targets.event_scores import probability_scores, run_numbers
from knowable_pipeline.targets.number import Number
from knowable_vintages.calendar.cadence import Months
from knowable_vintages.calendar.periods import parse_day, parse_month
from tests.support import HEADER, STUDY, monthly, tuples


def with_beginnings(rows):
    return rows.assign(began=rows.groupby(run_numbers(rows, rows["outcome"] == 1))["origin"].transform("first"))


def a_month_on(entities, first, last):
    return first + 1, last + 1


def never_announced(entities, steps):
    return np.full(len(steps), np.nan)


def test_the_split_of_brier_agrees_with_model_diagnostics():
    from model_diagnostics.scoring import SquaredError, decompose

    random = np.random.default_rng(0)
    probability = random.uniform(size=200).round(1)
    outcome = (random.uniform(size=200) < probability**2).astype(int)
    ours, theirs = (
        probability_scores(outcome, probability),
        decompose(outcome, probability, scoring_function=SquaredError()),
    )
    for name in ("miscalibration", "discrimination", "uncertainty"):
        assert ours[name] == pytest.approx(theirs[name][0])


def test_episodes_leads_and_false_alarms():
    rows = pd.DataFrame(
        {
            "origin": [f"2020-{month:02}" for month in range(1, 11)],
            "outcome": [0, 0, 1, 1, 0, 0, 0, 1, 1, 0],
            "probability": [0, 0.6, 1, 0, 0, 0.9, 0, 0, 0, 0],
            "baseline_loss": 0.25,
            "entity": "",
        }
    ).eval("alerted = probability >= 0.5 \n loss = (probability - outcome) ** 2")
    announced = pd.Series({("", parse_month("2020-04")): parse_day("2020-12-01")})
    caught, missed = episode_table(
        with_beginnings(rows),
        lambda *keys: announced.reindex(list(zip(*keys, strict=True))).to_numpy(float),
        Months(),
        a_month_on,
    ).to_dict("records")
    assert (caught["start"], caught["end"], caught["first_alert"]) == ("2020-04", "2020-05", "2020-02")
    assert (caught["lead"], caught["lead_on_announcement"]) == (2, 10)
    assert caught["skill_without"] == pytest.approx(1 - (0.36 + 0.81 + 2) / 2)
    assert pd.isna(missed["first_alert"])
    assert [(row["first_origin"], row["when"]) for row in false_alarm_table(rows, "month").to_dict("records")] == [
        ("2020-02", "before an episode"),
        ("2020-06", "on its own"),
    ]


def test_a_benchmark_must_be_a_probability(ran):
    refused = ran.edit(benchmarks={"percent": "x"}).cli("run")
    assert refused.status == 2 and "Benchmark 'percent'" in refused.err and "not a probability" in refused.err


@pytest.mark.parametrize("form", ["expression", "forecast"])
def test_a_benchmark_is_scored_only_while_it_is_issued(project, form):
    issued = "".join(
        f"b,2012-{month + ahead:02},2012-{month:02}-15,0.3\n" for month in (6, 7, 8) for ahead in (0, 1, 2, 3)
    )
    project.write("b.csv", HEADER + issued)
    sources = STUDY["sources"] | {"b": {"format": "releases", "path": "b.csv", "projections": True}}
    project.small(through="2013-03-31", sources=sources, benchmarks={"b": {form: "b"}}).backtest()
    (outside,) = project.output(graph.OUTSIDE)
    assert outside.forecasts["origin"].tolist() == ["2012-06", "2012-07", "2012-08"]


def test_an_outside_forecast_is_read_at_the_period_that_the_label_is_about(project):
    project.write("b.csv", HEADER + "b,2012-07,2012-07-15,0.1\nb,2012-08,2012-07-15,0.2\nb,2012-09,2012-08-15,0.4\n")
    sources = STUDY["sources"] | {"b": {"format": "releases", "path": "b.csv", "projections": True}}
    project.small(
        sources=sources, benchmarks={"b": {"forecast": "b"}, "late": {"forecast": "b", "from": "2012-08"}}
    ).open().ingest()
    assert [found.forecasts["probability"].tolist() for found in project.output(graph.OUTSIDE)] == [[0.2, 0.4], [0.4]]


def test_an_episode_and_an_early_alert_belong_to_one_entity():
    rows = pd.DataFrame({"entity": [*"aabb"], "origin": ["2020-01", "2020-02"] * 2, "outcome": [1, 0, 1, 1]})
    rows = rows.assign(alerted=[False, True, True, True], loss=0.1, baseline_loss=0.2, probability=0.5)
    found = episode_table(with_beginnings(rows), never_announced, Months(), a_month_on)
    assert tuples(found, "entity", "months", "first_alert") == [("a", 1, None), ("b", 2, "2020-01")]
    assert tuples(false_alarm_table(rows, "month"), "entity", "when") == [("a", "after an episode")]


def test_the_top_of_each_origin_alerts_and_is_scored():
    rows = pd.DataFrame({"origin": np.repeat(["2020-01", "2020-02"], 4), "entity": [*"abcd"] * 2, "horizon": 1})
    rows = rows.assign(probability=[0.9, 0.8, 0.7, 0.6, 0.1, 0.2, 0.3, 0.4], outcome=[1, 0, 1, 0, 0, 0, 0, 1])
    metrics = all_metrics(rows.assign(baseline=0.5, label_known=False), Event(None, Alerts(top=1)), 0.5)
    assert [metrics[name] for name in ("tp", "fp", "top_k", "top_precision", "top_lift")] == [2, 0, 1, 1, 8 / 3]


def test_episodes_are_the_labels_runs_whichever_origins_were_scored():
    origins = [f"2020-0{month}" for month in range(1, 8)]
    began = episode_beginnings(np.array([[1, 1, 1, 0, 0, 1, 1]], bool).T)[:, 0]
    rows = pd.DataFrame({"entity": "", "origin": origins, "began": np.array(origins)[began]}).iloc[[0, 2, 6]]
    rows = rows.assign(outcome=1, alerted=False, loss=0.1, baseline_loss=0.2)
    found = episode_table(rows, never_announced, Months(), lambda _, first, last: (first, last))
    assert found[["start", "months"]].to_numpy().tolist() == [["2020-01", 2], ["2020-06", 1]]


def test_an_episode_within_a_reach_starts_and_ends_with_its_events(project):
    events = {"a": [13, 14], "b": [16], "c": [1, 5, 9, 17]}
    facts = pd.concat(monthly(name, np.isin(range(19), months) * 1.0) for name, months in events.items())
    calendar = {"start": "2020-02", "folds": ["2020-08"], "freeze": "2021-01", "end": "2021-03"}
    target = {"series": "x", "horizons": [3], "within": True}
    project.small(facts, "2030", entities="all", features={"x": "x"}, target=target, calendar=calendar).backtest()
    assert tuples(project.output(graph.SCORES).episodes, "entity", "start", "end") == [
        ("a", "2021-02", "2021-03"),
        ("b", "2021-05", "2021-05"),
        ("c", "2021-06", "2021-06"),
    ]


@pytest.mark.parametrize(
    ("errors", "words"),
    [
        ([205 * (1 + month % 5) for month in range(12)], "better at 12 of 12 origins. So steady a lead"),
        ([1, 9000, *[3] * 24], "better at 25 of 26 origins. So steady a lead"),
        ([1, 2.5] * 13, "better at 13 of 26 origins. That is more than chance"),
        ([205, 1, 1] * 4, "better at 4 of 12 origins. That is too little evidence"),
    ],
)
def test_the_size_of_a_lead_and_the_evidence_for_it_are_told_apart(errors, words):
    kind, origins = Number(Target(kind="number", series="x", horizons=[1]), Alerts()), np.arange(len(errors))
    rows = [
        pd.DataFrame({"candidate": name, "origin": origins, "value": origins + values, "outcome": origins})
        for name, values in (("a", 1.5), ("b", errors))
    ]
    (sentence,) = margin_sentences(pd.concat(rows, ignore_index=True).assign(horizon=1), kind).values()
    assert "a leads b by" in sentence and words in sentence
