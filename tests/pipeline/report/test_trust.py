import math

import pandas as pd
import pytest

from knowable_pipeline.report.trust import Episodes, horizon_trust, overall_trust
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.targets.event import Event
from knowable_pipeline.targets.number import Number

EVENT = Event(Target(series="x", horizons=[1]), Alerts())
SCORE = {"n": 50, "skill": 0.2, "dm_p_value": 0.01, "tp": 2, "events": 5, "fp": 1, "cost": 4, "never_alert_cost": 5}


@pytest.mark.parametrize(
    ("changes", "tone", "text"),
    [
        ({}, "good", "20% better than the baseline, beyond chance"),
        ({"dm_p_value": 0.3}, "unsure", "20% better than the baseline, which could be chance"),
        ({"skill": -0.2, "dm_p_value": math.nan}, "poor", "20% worse than the baseline, on too little evidence"),
        ({"skill": -0.2}, "bad", "20% worse than the baseline, beyond chance"),
        ({"cost": 6}, "bad", "Alerts caught 2 of 5 events, with 1 false alarm. Never alerting would have cost less"),
        ({"cost": 6, "dm_p_value": math.nan}, "poor", "Alerts caught"),
    ],
)
def test_each_finding_has_its_tone(changes, tone, text):
    assert [point.tone for point in horizon_trust(SCORE | changes, [], EVENT) if point.text.startswith(text)] == [tone]


def test_a_range_that_holds_too_little_is_bad():
    number = Number(Target(kind="number", series="x", horizons=[1], quantiles=[0.05, 0.95]), Alerts())
    points = horizon_trust({"n": 50, "skill": 0.2, "dm_p_value": 0.01, "coverage_90": 0.73}, [], number)
    assert ("bad", "The 90% range held 73% of outcomes: too narrow") in points


def test_alerts_that_missed_a_whole_episode_get_no_tick():
    _, alerts = horizon_trust(SCORE | {"episodes": 3}, [], EVENT, Episodes("month", "recession", missed=2))
    assert alerts == (
        "unsure",
        "Alerts caught 2 of 5 recession months, in 3 recessions, with 1 false alarm. "
        "They missed 2 recessions altogether",
    )


def test_the_record_of_alerts_takes_in_the_live_ones():
    live = {"n": 9, "skill": -0.1, "dm_p_value": math.nan, "tp": 0, "events": 3, "fp": 2, "cost": 0}
    metrics = SCORE | {f"live_{name}": value for name, value in (SCORE | live).items()}
    texts = [point.text for point in horizon_trust(metrics, [], EVENT)]
    assert "In backtests: Alerts caught 2 of 5 events, with 1 false alarm" in texts
    assert "Live: Alerts caught 0 of 3 events, with 2 false alarms" in texts
    league = pd.DataFrame({"role": ["selected", "baseline"], "ratio": [1, 1.2], "dm_p_value": 0.5})
    texts = [point.text for point in overall_trust(league, {1: metrics}, EVENT, [SCORE | live])]
    assert "Alerts caught 2 of 8 events, with 3 false alarms" in texts
