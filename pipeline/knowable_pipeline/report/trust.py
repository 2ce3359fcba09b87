"""How far to trust one horizon's forecasts, in a few short lines. The full sentences are among the evidence."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from knowable_pipeline.scoring.sentences import Score, count
from knowable_pipeline.scoring.uncertainty import LEVEL
from knowable_pipeline.targets.kind import TargetKind

# A range is called too narrow or too wide if the share of outcomes in it is further than this from what it states.
TOLERANCE_OF_WIDE_RANGES = 0.05
TOLERANCE_OF_NARROW_RANGES = 0.1


class Point(NamedTuple):
    tone: Literal["good", "unsure", "bad"]
    text: str


def trust_points(score: Score, benchmarks: list[Mapping], kind: TargetKind) -> Iterator[Point]:
    if score["n"]:
        yield _compared("the baseline", score["skill"], score["dm_p_value"])
        yield from (_compared(row["benchmark"], 1 - row["ratio"], row["dm_p_value"]) for row in benchmarks if row["n"])
        yield from _of_ranges(score, kind.reported_ranges)
        if kind.has_events:
            yield _of_alerts(score, kind)
    else:
        yield Point("unsure", "No backtest forecast has met its outcome yet")
    if "live_n" in score:
        live = _compared("the baseline", score["live_skill"], score["live_dm_p_value"])
        yield Point(live.tone, f"In {count(score['live_n'], 'live forecast')}: {live.text}")


def _compared(other: str, skill: float, p_value: float) -> Point:
    if math.isnan(skill):
        return Point("unsure", f"No comparison with {other}, which made no error")
    if abs(skill) < 0.005:
        return Point("unsure", f"About the same as {other}")
    text = f"{abs(skill):.0%} {'better' if skill > 0 else 'worse'} than {other}"
    if p_value < 1 - LEVEL:
        return Point("good" if skill > 0 else "bad", f"{text}, beyond chance")
    doubt = "on too little evidence to be sure" if math.isnan(p_value) else "which could be chance"
    return Point("unsure" if skill > 0 else "bad", f"{text}, {doubt}")


def _of_ranges(score: Score, percents: list[float]) -> Iterator[Point]:
    for percent in reversed(percents):
        tolerance = TOLERANCE_OF_WIDE_RANGES if percent >= 90 else TOLERANCE_OF_NARROW_RANGES
        if math.isnan(held := score.get(f"coverage_{percent:g}", math.nan)):
            continue
        text = f"The {percent:g}% range held {held:.0%} of outcomes"
        excess = held - percent / 100
        if excess < -tolerance:
            yield Point("bad", f"{text}: too narrow")
        elif excess > tolerance:
            yield Point("unsure", f"{text}: wider than needed")
        else:
            yield Point("good", text)


def _of_alerts(score: Score, kind: TargetKind) -> Point:
    record = f"caught {score['tp']:,.0f} of {score['events']:,.0f}, with {count(score['fp'], 'false alarm')}"
    if kind.alerts.top:
        return Point("good" if score["top_lift"] > 1 else "bad", f"Alerts {record}")
    if score["cost"] > score["never_alert_cost"]:
        return Point("bad", f"Alerts cost more than never alerting: they {record}")
    return Point("good" if score["cost"] < score["never_alert_cost"] else "unsure", f"Alerts {record}")
