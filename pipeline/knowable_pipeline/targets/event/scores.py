"""Scores of probabilities. One that is undefined is NaN."""

import numpy as np
import pandas as pd


def count_episodes(rows: pd.DataFrame) -> int:
    """Count the entities' unbroken runs of the event.

    Where rows are missing, the event is taken to have gone on, so that no evidence is counted twice.
    """
    rows = rows[["entity", "origin", "outcome"]].sort_values(["entity", "origin"])
    is_event = rows["outcome"] == 1
    follows_an_event = is_event.shift(fill_value=False) & (rows["entity"] == rows["entity"].shift())
    return int((is_event & ~follows_an_event).sum())


def brier(outcome: np.ndarray, probability: np.ndarray) -> float:
    """Return the Brier score: the mean squared difference between probability and outcome."""
    return float(np.mean((probability - outcome) ** 2)) if len(outcome) else np.nan


def roc_auc(outcome: np.ndarray, probability: np.ndarray) -> float:
    """Return the area under the ROC curve.

    It counts pairs itself, since the diagnostics ask thousands of times and scikit-learn's checks would dominate.
    """
    events = probability[outcome == 1]
    others = np.sort(probability[outcome != 1])
    if not len(events) or not len(others):
        return np.nan
    # A tie counts as half.
    beaten = (others.searchsorted(events, "left") + others.searchsorted(events, "right")) / 2
    return float(beaten.mean() / len(others))


def recalibrated(outcome: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return the rate of the event at each probability, by isotonic regression."""
    from sklearn.isotonic import IsotonicRegression

    return IsotonicRegression().fit_transform(probability, outcome) if len(outcome) else probability


def probability_scores(outcome: np.ndarray, probability: np.ndarray) -> dict[str, float]:
    """Return the log loss, the scores of ranking, and the three parts of the Brier score."""
    from sklearn import metrics

    score = brier(outcome, probability)
    best = brier(outcome, recalibrated(outcome, probability))
    uncertainty = float(outcome.var()) if len(outcome) else np.nan
    return {
        "brier": score,
        "log_loss": metrics.log_loss(outcome, probability, labels=[0, 1]) if len(outcome) else np.nan,
        "roc_auc": roc_auc(outcome, probability),
        "average_precision": metrics.average_precision_score(outcome, probability) if outcome.any() else np.nan,
        "miscalibration": score - best,
        "discrimination": uncertainty - best,
        "uncertainty": uncertainty,
    }
