"""The scores in plain words, for the command and the report alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.event_scores import LEAST_EPISODES
from knowable_pipeline.targets.kind import TargetKind

Score = Mapping[str, float]


def by_horizon(scores: pd.DataFrame) -> dict[int, dict[str, float]]:
    return {
        int(horizon): dict(zip(rows["metric"], rows["value"], strict=True))
        for horizon, rows in scores.groupby("horizon")
    }


def number(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:.4f}" if abs(value) < 1 else f"{value:,.2f}"


def count(value: float, noun: str) -> str:
    return f"{value:,.0f} {noun}{'' if value == 1 else 's'}"


@dataclass(frozen=True)
class Words:
    kind: TargetKind
    # What an origin is, and what a scored row is.
    period: str
    row: str

    @classmethod
    def of(cls, study: StudyFile) -> "Words":
        period = study.calendar.every
        return cls(kind_of(study), period, "forecast" if study.entities else period)

    def skill(self, score: Score) -> str:
        if not score["n"]:
            return "No backtest forecast has met its outcome yet."
        if math.isnan(score["skill"]):
            return "Skill is undefined, because the baseline made no error."
        if abs(score["skill"]) < 0.005:
            return f"The {self.kind.score_title} is about the same as the baseline's."
        side = "better" if score["skill"] >= 0 else "worse"
        found = f"The {self.kind.score_title} is {abs(score['skill']):.0%} {side} than the baseline's"
        if math.isnan(score["dm_p_value"]):
            lacks_episodes = self.kind.name == "event" and score["episodes"] < LEAST_EPISODES
            few = count(score["episodes"], "episode") if lacks_episodes else count(score["origins"], self.period)
            return f"{found}. With {few}, no significance is claimed."
        return f"{found}, {_chance(score['dm_p_value'])}."

    def ranges(self, score: Score) -> str:
        shares = [
            f"{score[f'coverage_{p:g}']:.0%} of outcomes in the {p:g}% range"
            for p in self.kind.reported_ranges
            if _has(score, f"coverage_{p:g}")
        ]
        return f"There were {' and '.join(shares)}." if shares else ""

    def alerts(self, score: Score) -> str:
        if not score["n"] or not self.kind.has_events:
            return ""
        rule = f"on the top {self.kind.alerts.top:,}" if self.kind.alerts.top else f"at {score['threshold']:.3g}"
        alarms = count(score["fp"], "false alarm")
        if not score["events"]:
            return f"There was no event to catch. Alerts {rule} gave {alarms}."
        caught = f"catch {score['tp']:,.0f}" if score["tp"] else "miss every event: they catch 0"
        events = count(score["events"], f"event {self.period}" if self.row == self.period else "event")
        is_costly = score["never_alert_cost"] < score["cost"] and not self.kind.alerts.top
        return f"Alerts {rule} {caught} of {events}, with {alarms}." + (
            " Never alerting would have cost less." if is_costly else ""
        )

    def top(self, score: Score) -> str:
        if not _has(score, "top_lift") or (score["top_k"] == 1 and not self.kind.alerts.top):
            return ""
        return (
            f"Among each {self.period}'s top {score['top_k']:,.0f}, {score['top_precision']:.0%} had the event: "
            f"{score['top_lift']:.1f} times the overall rate."
        )

    def benchmark(self, row: Mapping) -> str:
        if not row["n"]:
            return f"Benchmark {row['benchmark']} has no forecast for any scored {self.row}."
        theirs = row[self.kind.score_name]
        ours = row[f"our_{self.kind.score_name}"]
        side = "better than" if theirs < ours else "no better than"
        test = "" if math.isnan(row["dm_p_value"]) else f", {_chance(row['dm_p_value'])}"
        return (
            f"Benchmark {row['benchmark']} scores {number(theirs)}, {side} our {number(ours)} on the same "
            f"{count(row['n'], self.row)}{test}. {row['note']}"
        ).strip()

    def live(self, score: Score) -> str:
        if "live_n" not in score:
            return ""
        name = self.kind.score_name
        prefix = "live_n:"
        earlier = [
            f"{value:.0f} under {key.removeprefix(prefix)}" for key, value in score.items() if key.startswith(prefix)
        ]
        return (
            f"Live forecasts, scored apart: {self.kind.score_title} {number(score[f'live_{name}'])} against the "
            f"baseline's {number(score[f'live_baseline_{name}'])}, over {count(score['live_n'], self.row)}"
            + (f" ({', '.join(earlier)})." if earlier else ".")
        )


def _has(score: Score, name: str) -> bool:
    return not math.isnan(score.get(name, math.nan))


def _chance(p_value: float) -> str:
    verdict = "by more than chance would give" if p_value < 0.05 else "which chance could explain"
    return f"{verdict} (Diebold-Mariano p = {p_value:.2g})"
