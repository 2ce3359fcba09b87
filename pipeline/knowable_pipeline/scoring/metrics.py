"""Compute every metric of a table of forecasts: the main score, its uncertainty, and the record of the alerts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import scored
from knowable_pipeline.backtest.seen import SEEN, is_seen
from knowable_pipeline.scoring.uncertainty import mean_by_origin, uncertainty_scores
from knowable_pipeline.targets.event.scores import count_episodes
from knowable_pipeline.targets.kind import TargetKind

# The share of each origin's entities that make up its top, unless `alerts` gives a `top`.
TOP_SHARE = 0.1


# One horizon's metrics, by name. One that is undefined is NaN.
Metrics = Mapping[str, float]


def split_by_horizon(table: pd.DataFrame) -> dict[int, pd.DataFrame]:
    """Return a table's rows for each horizon, in rising order of horizon."""
    return {int(rows["horizon"].iloc[0]): rows for _, rows in table.groupby("horizon")}


def metrics_by_horizon(scores: pd.DataFrame) -> dict[int, dict[str, float]]:
    """Convert the long table `scores` to each horizon's metrics by name."""
    return {
        horizon: dict(zip(rows["metric"], rows["value"], strict=True))
        for horizon, rows in split_by_horizon(scores).items()
    }


def main_scores(rows: pd.DataFrame, kind: TargetKind, keys: list[str]) -> pd.DataFrame:
    """Return `n`, the main score, the baseline's, and `skill`, for each group of scored rows."""
    ours = kind.score.by(keys, rows, kind.losses_in(rows)).sort_index()
    baseline = kind.score.by(keys, rows, kind.baseline_losses_in(rows)).sort_index()
    skill = 1 - ours / baseline.where(baseline > 0)
    return pd.DataFrame(
        {"n": rows.groupby(keys).size(), kind.score_name: ours, f"baseline_{kind.score_name}": baseline, "skill": skill}
    )


def all_metrics(forecasts: pd.DataFrame, kind: TargetKind, threshold: float | pd.Series) -> dict[str, float]:
    """Return every metric of one horizon's forecasts. Those not scored still count in each origin's ranking."""
    rows = scored(forecasts)
    # The table has one row, or none where nothing is scored.
    main = main_scores(rows, kind, ["horizon"]).mean().fillna({"n": 0})
    metrics: dict[str, float] = dict(zip(main.index, main, strict=True))
    metrics["origins"] = rows["origin"].nunique()
    metrics |= {name: value for name, value in kind.other_metrics(rows).items() if name not in metrics}
    marks = {
        "fallbacks": rows.loc[rows["candidate"].isin(kind.model_candidates), "fallback"].sum()
        if kind.model_candidates
        else 0,
        SEEN: is_seen(rows).sum(),
    }
    metrics |= {name: count for name, count in marks.items() if count}
    losses = mean_by_origin(rows, kind.losses_in(rows))
    baseline_losses = mean_by_origin(rows, kind.baseline_losses_in(rows))
    metrics |= uncertainty_scores(losses, baseline_losses, kind.is_enough_to_test(rows))
    for bound in ("skill_low", "skill_high"):  # from a ratio of mean losses to a ratio of scores
        metrics[bound] = 1 - (1 - metrics[bound]) ** kind.score.power
    if kind.has_events:
        metrics |= _alert_metrics(kind.as_events(forecasts, threshold), kind, np.ravel(threshold)[-1])
    return metrics


def _alert_metrics(events: pd.DataFrame, kind: TargetKind, threshold: float) -> dict[str, float]:
    """Count the events, and score the alerts and, for many entities, the top of each origin's ranking."""
    rows = scored(events)
    outcomes = rows["outcome"].to_numpy(int)
    alerted = kind.shares_of_top(events, kind.alerts.top)[rows.index] if kind.alerts.top else rows["alerted"]
    metrics = {
        "events": outcomes.sum(),
        "episodes": count_episodes(rows),
        "threshold": np.nan if kind.alerts.top else threshold,
        **_confusion_metrics(outcomes, alerted.to_numpy(float), kind.alerts.miss_cost),
    }
    if (events["entity"] != "").any():
        top = kind.alerts.top or int(np.ceil(TOP_SHARE * events.groupby("origin").size().median()))
        shares = kind.shares_of_top(events, top)[rows.index]
        precision = (shares * rows["outcome"]).sum() / shares.sum() if shares.any() else np.nan
        rate = rows["outcome"].mean()
        metrics |= {"top_k": top, "top_precision": precision, "top_lift": precision / rate if rate else np.nan}
    return metrics


def _confusion_metrics(outcome: np.ndarray, alerted: np.ndarray, miss_cost: float) -> dict[str, float]:
    """Return the confusion matrix and its scores. A row that shares a place in the top counts as alerted in part."""
    fp, tp = np.bincount(outcome, alerted, minlength=2)
    tn, fn = np.bincount(outcome, 1.0 - alerted, minlength=2)
    spread = np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return {
        "accuracy": (tp + tn) / len(outcome) if len(outcome) else np.nan,
        "mcc": (tp * tn - fp * fn) / spread if spread else np.nan,
        "tn": tn,
        "fp": fp,
        "fn": fn,
        "tp": tp,
        "cost": fp + miss_cost * fn,
        "never_alert_cost": miss_cost * (fn + tp),
    }
