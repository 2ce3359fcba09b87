"""Write the short lines on each of the report's cards that say how far to trust that horizon's forecasts."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from knowable_pipeline.scoring.comparisons import BenchmarkRow
from knowable_pipeline.scoring.metrics import Metrics
from knowable_pipeline.scoring.sentences import NEGLIGIBLE_SKILL, caveat_sentences, counted
from knowable_pipeline.scoring.uncertainty import LEVEL
from knowable_pipeline.targets.kind import TargetKind

# A range is called too narrow or too wide if the share of outcomes in it is further than this from what it states.
TOLERANCE_OF_WIDE_RANGES = 0.05
TOLERANCE_OF_NARROW_RANGES = 0.1


class TrustPoint(NamedTuple):
    """One finding, with the tone that decides its mark on the page."""

    tone: Literal["good", "unsure", "bad"]
    text: str


def trust_points(metrics: Metrics, benchmarks: Sequence[BenchmarkRow], kind: TargetKind) -> Iterator[TrustPoint]:
    """Judge one horizon's record: against the baseline and benchmarks, its ranges, its alerts, and when live."""
    if metrics["n"]:
        yield _judge_skill("the baseline", metrics["skill"], metrics["dm_p_value"])
        for row in benchmarks:
            if row["n"]:
                yield _judge_skill(row["benchmark"], 1 - row["ratio"], row["dm_p_value"])
        yield from (TrustPoint("unsure", text.removesuffix(".")) for text in caveat_sentences(metrics))
        yield from _judge_ranges(metrics, kind.reported_ranges)
        if kind.has_events:
            yield _judge_alerts(metrics, kind)
    else:
        yield TrustPoint("unsure", "No backtest forecast has met its outcome yet")
    if "live_n" in metrics:
        live = _judge_skill("the baseline", metrics["live_skill"], metrics["live_dm_p_value"])
        yield TrustPoint(live.tone, f"In {counted(metrics['live_n'], 'live forecast')}: {live.text}")


def _judge_skill(other: str, skill: float, p_value: float) -> TrustPoint:
    if math.isnan(skill):
        return TrustPoint("unsure", f"No comparison with {other}, which made no error")
    if abs(skill) < NEGLIGIBLE_SKILL:
        return TrustPoint("unsure", f"About the same as {other}")
    text = f"{abs(skill):.0%} {'better' if skill > 0 else 'worse'} than {other}"
    if p_value < 1 - LEVEL:
        return TrustPoint("good" if skill > 0 else "bad", f"{text}, beyond chance")
    doubt = "on too little evidence to be sure" if math.isnan(p_value) else "which could be chance"
    return TrustPoint("unsure" if skill > 0 else "bad", f"{text}, {doubt}")


def _judge_ranges(metrics: Metrics, percents: list[float]) -> Iterator[TrustPoint]:
    for percent in reversed(percents):
        tolerance = TOLERANCE_OF_WIDE_RANGES if percent >= 90 else TOLERANCE_OF_NARROW_RANGES
        coverage = metrics.get(f"coverage_{percent:g}", math.nan)
        if math.isnan(coverage):
            continue
        text = f"The {percent:g}% range held {coverage:.0%} of outcomes"
        excess = coverage - percent / 100
        if excess < -tolerance:
            yield TrustPoint("bad", f"{text}: too narrow")
        elif excess > tolerance:
            yield TrustPoint("unsure", f"{text}: wider than needed")
        else:
            yield TrustPoint("good", text)


def _judge_alerts(metrics: Metrics, kind: TargetKind) -> TrustPoint:
    record = f"caught {metrics['tp']:,.0f} of {metrics['events']:,.0f}, with {counted(metrics['fp'], 'false alarm')}"
    if kind.alerts.top:
        return TrustPoint("good" if metrics["top_lift"] > 1 else "bad", f"Alerts {record}")
    if metrics["cost"] > metrics["never_alert_cost"]:
        return TrustPoint("bad", f"Alerts cost more than never alerting: they {record}")
    return TrustPoint("good" if metrics["cost"] < metrics["never_alert_cost"] else "unsure", f"Alerts {record}")
