"""The scores in plain words, for the command and the report alike."""

import math
from collections.abc import Mapping

import pandas as pd


def by_horizon(scores: pd.DataFrame) -> dict[int, dict[str, float]]:
    return {
        int(horizon): dict(zip(rows["metric"], rows["value"], strict=True))
        for horizon, rows in scores.groupby("horizon")
    }


def number(value: float, digits: int = 4) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{digits}f}"


def count(value: float, noun: str) -> str:
    return f"{value:.0f} {noun}{'s' * (value != 1)}"


def skill_sentence(score: Mapping[str, float]) -> str:
    if not score["n"]:
        return "No backtest forecast has met its outcome yet."
    if math.isnan(score["skill"]):
        return "Skill is undefined, because the baseline made no error."
    side = "below" if score["skill"] >= 0 else "ABOVE"
    found = f"The Brier score is {abs(score['skill']):.0%} {side} the baseline's"
    if math.isnan(score["dm_p_value"]):
        return f"{found}. With {count(score['episodes'], 'episode')}, no significance is claimed."
    verdict = "more than chance would give" if score["dm_p_value"] < 0.05 else "which chance could explain"
    return f"{found}, {verdict} (Diebold-Mariano p = {score['dm_p_value']:.2g})."


def alert_sentence(score: Mapping[str, float]) -> str:
    alarms = count(score["fp"], "false alarm")
    if not score["events"]:
        return f"There was no event to catch. Alerts at {score['threshold']:.3g} gave {alarms}."
    caught = "miss every event: they catch 0" if not score["tp"] else f"catch {score['tp']:.0f}"
    worse = " Never alerting would have cost less." * (score["never_alert_cost"] < score["cost"])
    return (
        f"Alerts at {score['threshold']:.3g} {caught} of {count(score['events'], 'event month')}, with {alarms}.{worse}"
    )


def benchmark_sentence(row: Mapping) -> str:
    if not row["n"]:
        return f"Benchmark {row['benchmark']} has no forecast for any scored month."
    side = "better than" if row["brier"] < row["our_brier"] else "no better than"
    return (
        f"Benchmark {row['benchmark']} scores {row['brier']:.4f}, {side} our {row['our_brier']:.4f} on the same "
        f"{row['n']} months. {row['note']}"
    ).strip()


def live_sentence(score: Mapping[str, float]) -> str:
    return (
        f"Live forecasts, scored apart: Brier {number(score['live_brier'])} against the baseline's "
        f"{number(score['live_baseline_brier'])}, over {count(score['live_n'], 'month')} "
        f"with {count(score['live_events'], 'event')}."
    )
