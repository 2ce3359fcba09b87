"""The scores in plain words, for the command and the report alike."""

import math
from dataclasses import dataclass
from typing import Self

from knowable_pipeline.backtest.seen import SEEN
from knowable_pipeline.scoring.comparisons import BenchmarkRow
from knowable_pipeline.scoring.metrics import Metrics
from knowable_pipeline.scoring.uncertainty import LEVEL
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind

# A skill nearer to 0 than this would be written as 0%.
NEGLIGIBLE_SKILL = 0.005


def counted(value: float, noun: str) -> str:
    """Write a count with its noun, such as `1 week` or `1,200 weeks`."""
    return f"{value:,.0f} {noun}{'' if value == 1 else 's'}"


@dataclass(frozen=True)
class ScoreSentences:
    """A writer of sentences about one horizon's metrics. A method returns "" where it has nothing to say."""

    kind: TargetKind
    # The nouns for an origin and for a scored row, such as "week" and "forecast".
    period: str
    row: str

    @classmethod
    def for_study(cls, study: StudyFile) -> Self:
        """Return the writer that uses a study's own nouns."""
        period = study.calendar.every
        return cls(kind_of(study), period, "forecast" if study.entities else period)

    def backtests(self, metrics: Metrics) -> list[str]:
        """Return all that there is to say of the backtests, apart from the benchmarks."""
        sentences = [self._skill(metrics), self._coverage(metrics), self._alerts(metrics), self._top(metrics)]
        sentences += caveat_sentences(metrics)
        return [sentence for sentence in sentences if sentence]

    def benchmark(self, row: BenchmarkRow) -> str:
        """Compare a benchmark's score with ours."""
        if not row["n"]:
            return f"Benchmark {row['benchmark']} has no forecast for any scored {self.row}."
        theirs = row[self.kind.score_name]
        ours = row[f"our_{self.kind.score_name}"]
        side = "better than" if theirs < ours else "no better than"
        test = "" if math.isnan(row["dm_p_value"]) else f", {_significance(row['dm_p_value'])}"
        return (
            f"Benchmark {row['benchmark']} scores {score_text(theirs)}, {side} our {score_text(ours)} on the same "
            f"{counted(row['n'], self.row)}{test}. {row['note']}"
        ).strip()

    def live(self, metrics: Metrics) -> str:
        """Give the score of the live forecasts, and how many of them earlier selections made."""
        if "live_n" not in metrics:
            return ""
        ours = score_text(metrics[f"live_{self.kind.score_name}"])
        baseline = score_text(metrics[f"live_baseline_{self.kind.score_name}"])
        sentence = (
            f"Live forecasts, scored apart: {self.kind.score_title} {ours} against the baseline's {baseline}, "
            f"over {counted(metrics['live_n'], self.row)}"
        )
        prefix = "live_n:"
        earlier = [f"{n:.0f} under {key.removeprefix(prefix)}" for key, n in metrics.items() if key.startswith(prefix)]
        return f"{sentence} ({', '.join(earlier)})." if earlier else f"{sentence}."

    def _skill(self, metrics: Metrics) -> str:
        if not metrics["n"]:
            return "No backtest forecast has met its outcome yet."
        skill = metrics["skill"]
        if math.isnan(skill):
            return "Skill is undefined, because the baseline made no error."
        if abs(skill) < NEGLIGIBLE_SKILL:
            return f"The {self.kind.score_title} is about the same as the baseline's."
        side = "better" if skill >= 0 else "worse"
        comparison = f"The {self.kind.score_title} is {abs(skill):.0%} {side} than the baseline's"
        if math.isnan(metrics["dm_p_value"]):
            too_few = counted(*self.kind.scarce_evidence(metrics, self.period))
            return f"{comparison}. With {too_few}, no significance is claimed."
        return f"{comparison}, {_significance(metrics['dm_p_value'])}."

    def _coverage(self, metrics: Metrics) -> str:
        shares = [
            f"{metrics[f'coverage_{percent:g}']:.0%} of outcomes in the {percent:g}% range"
            for percent in self.kind.reported_ranges
            if _is_defined(metrics, f"coverage_{percent:g}")
        ]
        return f"There were {' and '.join(shares)}." if shares else ""

    def _alerts(self, metrics: Metrics) -> str:
        if not metrics["n"] or not self.kind.has_events:
            return ""
        top = self.kind.alerts.top
        rule = f"on the top {top:,}" if top else f"at {metrics['threshold']:.3g}"
        alarms = counted(metrics["fp"], "false alarm")
        if not metrics["events"]:
            return f"There was no event to catch. Alerts {rule} gave {alarms}."
        caught = f"catch {metrics['tp']:,.0f}" if metrics["tp"] else "miss every event: they catch 0"
        events = counted(metrics["events"], f"event {self.period}" if self.row == self.period else "event")
        sentence = f"Alerts {rule} {caught} of {events}, with {alarms}."
        if metrics["never_alert_cost"] < metrics["cost"] and not top:
            sentence += " Never alerting would have cost less."
        return sentence

    def _top(self, metrics: Metrics) -> str:
        if not _is_defined(metrics, "top_lift") or (metrics["top_k"] == 1 and not self.kind.alerts.top):
            return ""
        return (
            f"Among each {self.period}'s top {metrics['top_k']:,.0f}, {metrics['top_precision']:.0%} had the event: "
            f"{metrics['top_lift']:.1f} times the overall rate."
        )


def caveat_sentences(metrics: Metrics) -> list[str]:
    """Say how many of the scored forecasts were not the model's own, or were of outcomes that it may have seen."""
    texts = {
        "fallbacks": "The baseline stood in for {} that the model could not make.",
        SEEN: "The pretrained model may have seen the outcomes of {}, which can flatter these scores.",
    }
    return [text.format(counted(metrics[name], "forecast")) for name, text in texts.items() if name in metrics]


def _is_defined(metrics: Metrics, name: str) -> bool:
    return not math.isnan(metrics.get(name, math.nan))


def score_text(value: float) -> str:
    """Write a score, with more decimals if it is small."""
    if math.isnan(value):
        return "undefined"
    return f"{value:.4f}" if abs(value) < 1 else f"{value:,.2f}"


def _significance(p_value: float) -> str:
    verdict = "by more than chance would give" if p_value < 1 - LEVEL else "which chance could explain"
    return f"{verdict} (Diebold-Mariano p = {p_value:.2g})"
