"""Write the short lines that say how far to trust the forecasts, at one horizon or over them all."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from knowable_pipeline.backtest.seen import SEEN
from knowable_pipeline.scoring.comparisons import BenchmarkRow
from knowable_pipeline.scoring.metrics import Metrics
from knowable_pipeline.scoring.sentences import NEGLIGIBLE_SKILL, caveat_sentences, counted
from knowable_pipeline.scoring.uncertainty import LEVEL
from knowable_pipeline.targets.kind import TargetKind

# A range is called too narrow or too wide if the share of outcomes in it is further than this from what it states.
TOLERANCE_OF_WIDE_RANGES = 0.05
TOLERANCE_OF_NARROW_RANGES = 0.1
# With more benchmarks than this, the lines give the best few. The league has them all.
MOST_BENCHMARKS = 2
_ADDED_OVER_HORIZONS = ["tp", "fp", "events", "cost", "never_alert_cost", "fallbacks", SEEN]


class TrustPoint(NamedTuple):
    """One finding, with the tone that decides its mark on the page. What is `poor` is not yet surely `bad`."""

    tone: Literal["good", "unsure", "poor", "bad"]
    text: str


class Episodes(NamedTuple):
    """The unbroken runs of the event in a study of one entity."""

    # The nouns for an origin and, if the study has one, for an episode: "month" and "recession".
    period: str
    noun: str | None
    # How many of them had no alert.
    missed: int


def horizon_trust(
    metrics: Metrics, benchmarks: Sequence[BenchmarkRow], kind: TargetKind, episodes: Episodes | None = None
) -> Iterator[TrustPoint]:
    """Judge one horizon's record: against the baseline and benchmarks, its ranges, its alerts, and when live."""
    live = _live_metrics(metrics)
    if metrics["n"]:
        compared = sorted((row for row in benchmarks if row["n"]), key=lambda row: -row["ratio"])[:MOST_BENCHMARKS]
        points = [
            _judge_skill("the baseline", metrics["skill"], metrics["dm_p_value"]),
            *(_judge_skill(row["benchmark"], 1 - row["ratio"], row["dm_p_value"]) for row in compared),
            *_judge_record(metrics, kind, episodes),
        ]
        yield from (_prefixed("In backtests: " if live else "", point) for point in points)
    else:
        yield TrustPoint("unsure", "No backtest forecast has met its outcome yet")
    if live:
        yield _judge_live(live)
        yield from (_prefixed("Live: ", point) for point in _judge_record(live, kind, None))


def overall_trust(
    league: pd.DataFrame, scores: Mapping[int, Metrics], kind: TargetKind, own_live: Sequence[Metrics]
) -> Iterator[TrustPoint]:
    """Judge the record over all horizons, from the league and each horizon's metrics.

    `own_live` scores the selection's own live forecasts, which join its backtests. The live metrics in `scores`
    would not do: they take in earlier selections' origins, which this one has as backtests.
    """
    selected = league[league["role"] == "selected"].to_dict("records")
    if not selected:
        yield TrustPoint("unsure", "No forecast has met its outcome yet")
        return
    baselines = league[league["role"] == "baseline"]
    benchmarks = league[(league["role"] == "benchmark") & league["ratio"].notna()].head(MOST_BENCHMARKS)
    for row in pd.concat([baselines, benchmarks]).to_dict("records"):
        # A league's ratio is the other's score over ours, and that of a benchmark's comparison is ours over its.
        gain = 1 - 1 / row["ratio"] if row["ratio"] else math.nan
        other = "the baseline" if row["role"] == "baseline" else row["forecaster"]
        yield _judge_skill(other, gain if kind.main_score.is_mean_loss else -gain, row["dm_p_value"])
    parts = pd.DataFrame([*scores.values(), *own_live])
    pooled = {name: parts[name].sum() for name in _ADDED_OVER_HORIZONS if name in parts}
    pooled |= {f"coverage_{percent:g}": selected[0][f"coverage_{percent:g}"] for percent in kind.reported_ranges}
    pooled["dm_p_value"] = baselines["dm_p_value"].max()
    if "top_lift" in parts:
        pooled["top_lift"] = parts["top_lift"].mean()
    pooled["horizons"] = len(scores)
    yield from _judge_record(pooled, kind, None)
    live = list(filter(None, map(_live_metrics, scores.values())))
    if live:
        yield _judge_live(live[0], " at the first horizon" if len(scores) > 1 else "")


def _live_metrics(metrics: Metrics) -> Metrics:
    return {name.removeprefix("live_"): value for name, value in metrics.items() if name.startswith("live_")}


def _prefixed(prefix: str, point: TrustPoint) -> TrustPoint:
    return point._replace(text=prefix + point.text)


def _judge_live(live: Metrics, which: str = "") -> TrustPoint:
    point = _judge_skill("the baseline", live["skill"], live["dm_p_value"])
    return _prefixed(f"In {counted(live['n'], 'live forecast')}{which}: ", point)


def _judge_record(metrics: Metrics, kind: TargetKind, episodes: Episodes | None) -> Iterator[TrustPoint]:
    """Judge the ranges and the alerts. A failure is sure only with as much evidence as a test of skill needs."""
    points = [TrustPoint("unsure", text.removesuffix(".")) for text in caveat_sentences(metrics)]
    points += _judge_ranges(metrics, kind.reported_ranges)
    if metrics.get("events") or metrics.get("fp"):
        points.append(_judge_alerts(metrics, kind, episodes))
    for point in points:
        is_unsure_failure = point.tone == "bad" and math.isnan(metrics["dm_p_value"])
        yield point._replace(tone="poor") if is_unsure_failure else point


def _judge_skill(other: str, skill: float, p_value: float) -> TrustPoint:
    if math.isnan(skill):
        return TrustPoint("unsure", f"No comparison with {other}, since one of them made no error")
    if abs(skill) < NEGLIGIBLE_SKILL:
        return TrustPoint("unsure", f"About the same as {other}")
    text = f"{abs(skill):.0%} {'better' if skill > 0 else 'worse'} than {other}"
    if p_value < 1 - LEVEL:
        return TrustPoint("good" if skill > 0 else "bad", f"{text}, beyond chance")
    doubt = "on too little evidence to be sure" if math.isnan(p_value) else "which could be chance"
    return TrustPoint("unsure" if skill > 0 else "poor", f"{text}, {doubt}")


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


def _judge_alerts(metrics: Metrics, kind: TargetKind, episodes: Episodes | None) -> TrustPoint:
    record = _alert_record(metrics, episodes)
    if kind.alerts.top:
        return TrustPoint("good" if metrics["top_lift"] > 1 else "bad", record)
    if metrics["cost"] > metrics["never_alert_cost"]:
        return TrustPoint("bad", f"{record}. Never alerting would have cost less")
    is_good = metrics["cost"] < metrics["never_alert_cost"] and not (episodes and episodes.missed)
    return TrustPoint("good" if is_good else "unsure", record)


def _alert_record(metrics: Metrics, episodes: Episodes | None) -> str:
    """Say what the alerts caught, such as `14 of 28 recession months, in 3 recessions`, and what they got wrong."""
    alarms = counted(metrics["fp"], "false alarm")
    if not metrics["events"]:
        return f"There was no event to catch, and there {'was' if metrics['fp'] == 1 else 'were'} {alarms}"
    caught = f"Alerts caught {metrics['tp']:,.0f} of"
    if episodes is None:
        repeats = ", counted once at each horizon" if metrics.get("horizons", 1) > 1 else ""
        return f"{caught} {counted(metrics['events'], 'event')}{repeats}, with {alarms}"
    periods = counted(metrics["events"], f"{episodes.noun or 'event'} {episodes.period}")
    noun = episodes.noun or "spell"
    record = f"{caught} {periods}, in {counted(metrics['episodes'], noun)}, with {alarms}"
    if episodes.missed and metrics["tp"]:
        return f"{record}. They missed {counted(episodes.missed, noun)} altogether"
    return record
