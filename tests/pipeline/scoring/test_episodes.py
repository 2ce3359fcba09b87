import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.scoring.episodes import episode_beginnings, episode_table, false_alarm_table, run_numbers
from knowable_vintages.calendar.cadence import Months
from knowable_vintages.calendar.periods import parse_day, parse_month
from tests.pipeline.scoring.shortcuts import unaudited_scorecard
from tests.support import monthly, tuples


def with_beginnings(rows):
    return rows.assign(began=rows.groupby(run_numbers(rows, rows["outcome"] == 1))["origin"].transform("first"))


def a_month_on(entities, first, last):
    return first + 1, last + 1


def never_announced(entities, steps):
    return np.full(len(steps), np.nan)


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


def test_an_episode_and_an_early_alert_belong_to_one_entity():
    rows = pd.DataFrame({"entity": [*"aabb"], "origin": ["2020-01", "2020-02"] * 2, "outcome": [1, 0, 1, 1]})
    rows = rows.assign(alerted=[False, True, True, True], loss=0.1, baseline_loss=0.2, probability=0.5)
    found = episode_table(with_beginnings(rows), never_announced, Months(), a_month_on)
    assert tuples(found, "entity", "months", "first_alert") == [("a", 1, None), ("b", 2, "2020-01")]
    assert tuples(false_alarm_table(rows, "month"), "entity", "when") == [("a", "after an episode")]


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
    assert tuples(unaudited_scorecard(project).episodes, "entity", "start", "end") == [
        ("a", "2021-02", "2021-03"),
        ("b", "2021-05", "2021-05"),
        ("c", "2021-06", "2021-06"),
    ]


def test_an_episode_that_was_never_announced_has_no_day():
    rows = pd.DataFrame({"entity": "", "origin": ["2020-01"], "began": "2020-01", "outcome": 1, "alerted": False})
    episodes = episode_table(rows.assign(loss=0.1, baseline_loss=0.2), never_announced, Months(), a_month_on)
    assert tuples(episodes, "first_alert", "announced", "lead") == [(None, None, None)]
