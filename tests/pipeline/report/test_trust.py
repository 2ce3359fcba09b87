import math

import pytest

from knowable_pipeline.report.trust import Episodes, horizon_trust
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
