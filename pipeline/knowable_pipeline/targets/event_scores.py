"""Scores of probabilities and of alerts. One that is undefined is NaN."""

import numpy as np
import pandas as pd

# With fewer episodes than this, an interval mostly has no bound, and a test almost no power.
LEAST_EPISODES = 10


def runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """The first and last place of each unbroken run of True."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], np.asarray(flags, int), [0]])))
    return [(int(first), int(stop) - 1) for first, stop in edges.reshape(-1, 2)]


def follows_on(rows: pd.DataFrame) -> pd.Series:
    """Whether each row is its entity's at the origin after the row before. Rows are ordered by entity and origin."""
    places, names = pd.factorize(rows["origin"], sort=True)
    days = np.array(list(names), "M8[D]").astype("int64")
    # Months differ in length, but none is half as long again as another.
    longest_step = 1.5 * np.diff(days).min(initial=92)
    is_next = pd.Series(days[places], rows.index).diff() < longest_step
    return is_next & (rows["entity"] == rows["entity"].shift())


def run_numbers(rows: pd.DataFrame, flags: pd.Series) -> pd.Series:
    """For each flagged row, the number of its run."""
    goes_on = flags.shift(fill_value=False) & follows_on(rows)
    return (flags & ~goes_on).cumsum()[flags]


def count_episodes(rows: pd.DataFrame) -> int:
    """Where rows are missing, the event is taken to have gone on, so that no evidence is counted twice."""
    rows = rows[["entity", "origin", "outcome"]].sort_values(["entity", "origin"])
    is_event = rows["outcome"] == 1
    return int((is_event & ~(is_event.shift(fill_value=False) & (rows["entity"] == rows["entity"].shift()))).sum())


def brier(outcome: np.ndarray, probability: np.ndarray) -> float:
    return float(np.mean((probability - outcome) ** 2)) if len(outcome) else np.nan


def roc_auc(outcome: np.ndarray, probability: np.ndarray) -> float:
    """By counting pairs, since the diagnostics ask thousands of times and scikit-learn's checks would dominate."""
    events = probability[outcome == 1]
    others = np.sort(probability[outcome != 1])
    if not len(events) or not len(others):
        return np.nan
    # A tie counts as half.
    beaten = (others.searchsorted(events, "left") + others.searchsorted(events, "right")) / 2
    return float(beaten.mean() / len(others))


def recalibrated(outcome: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """The event rate at each probability, by isotonic regression."""
    from sklearn.isotonic import IsotonicRegression

    return IsotonicRegression().fit_transform(probability, outcome) if len(outcome) else probability


def probability_scores(outcome: np.ndarray, probability: np.ndarray) -> dict[str, float]:
    from sklearn import metrics

    score = brier(outcome, probability)
    best = brier(outcome, recalibrated(outcome, probability))
    uncertainty = float(outcome.var()) if len(outcome) else np.nan
    return {
        "log_loss": metrics.log_loss(outcome, probability, labels=[0, 1]) if len(outcome) else np.nan,
        "roc_auc": roc_auc(outcome, probability),
        "average_precision": metrics.average_precision_score(outcome, probability) if outcome.any() else np.nan,
        "miscalibration": score - best,
        "discrimination": uncertainty - best,
        "uncertainty": uncertainty,
    }


def alert_scores(outcome: np.ndarray, alerted: np.ndarray, miss_cost: float) -> dict[str, float]:
    """Score the alerts. A row that shares a place in the top counts as alerted in part."""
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
