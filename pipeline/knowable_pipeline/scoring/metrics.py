"""Every score of a table of forecasts."""

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import scored
from knowable_pipeline.scoring.uncertainty import by_origin, uncertainty_scores
from knowable_pipeline.targets.event_scores import alert_scores, count_episodes
from knowable_pipeline.targets.kind import TargetKind

# Unless `alerts` gives a `top`, the likeliest tenth of each origin's entities.
TOP_SHARE = 0.1


def main_scores(rows: pd.DataFrame, kind: TargetKind, keys: list[str]) -> pd.DataFrame:
    """For each group of scored rows: `n`, the main score, the baseline's, and `skill`."""
    losses = {"ours": kind.losses_in(rows), "baseline": kind.losses_in(rows, kind.baseline_columns)}
    groups = rows[keys].assign(**losses).groupby(keys)
    ours, baseline = (kind.score(groups[name].mean()) for name in losses)
    skill = 1 - ours / baseline.where(baseline > 0)
    return pd.DataFrame(
        {"n": groups.size(), kind.score_name: ours, f"baseline_{kind.score_name}": baseline, "skill": skill}
    )


def all_metrics(forecasts: pd.DataFrame, kind: TargetKind, threshold: float | pd.Series) -> dict[str, float]:
    """Of one horizon's forecasts. Those that are not scored still count in each origin's ranking."""
    rows = scored(forecasts)
    main = main_scores(rows, kind, ["horizon"]).mean().fillna({"n": 0})
    ours, theirs = (by_origin(rows, kind.losses_in(rows, columns)) for columns in (kind.columns, kind.baseline_columns))
    uncertainty = uncertainty_scores(ours, theirs, kind.is_enough_to_test(rows))
    for bound in ("skill_low", "skill_high"):
        uncertainty[bound] = 1 - kind.score(1 - uncertainty[bound])
    metrics = {**main.to_dict(), "origins": rows["origin"].nunique(), **kind.scores(rows), **uncertainty}
    if kind.has_events:
        metrics |= _of_alerts(kind.as_events(forecasts, threshold), kind, np.ravel(threshold)[-1])
    return metrics


def _of_alerts(events: pd.DataFrame, kind: TargetKind, threshold: float) -> dict[str, float]:
    rows = scored(events)
    outcomes = rows["outcome"].to_numpy(int)
    alerted = kind.shares_of_top(events, kind.alerts.top)[rows.index] if kind.alerts.top else rows["alerted"]
    metrics = {
        "events": outcomes.sum(),
        "episodes": count_episodes(rows),
        "threshold": np.nan if kind.alerts.top else threshold,
        **alert_scores(outcomes, alerted.to_numpy(float), kind.alerts.miss_cost),
    }
    if (events["entity"] != "").any():
        count = kind.alerts.top or int(np.ceil(TOP_SHARE * events.groupby("origin").size().median()))
        shares = kind.shares_of_top(events, count)[rows.index]
        precision = (shares * rows["outcome"]).sum() / shares.sum() if shares.any() else np.nan
        rate = rows["outcome"].mean()
        metrics |= {"top_k": count, "top_precision": precision, "top_lift": precision / rate if rate else np.nan}
    return metrics
