"""The choice of a candidate and an alert threshold for each horizon, from the validation forecasts alone."""

import numpy as np
import pandas as pd

from pipeline.study import Alerts

# Brier scores this close are a tie, whatever the order in which they were summed.
TIE = 1e-12


def _brier_by(predictions: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    losses = predictions.assign(loss=(predictions["probability"] - predictions["outcome"]) ** 2)
    return losses.groupby(keys, sort=False)["loss"].agg(n="size", brier="mean").reset_index()


def fold_scores(predictions: pd.DataFrame) -> pd.DataFrame:
    return _brier_by(predictions, ["horizon", "candidate", "fold"])


def choose(predictions: pd.DataFrame, alerts: Alerts) -> pd.DataFrame:
    """`horizon, candidate, brier, selected, n, threshold`. A tie goes to the candidate listed first."""
    table = _brier_by(predictions, ["horizon", "candidate"]).assign(selected=False, threshold=np.nan)
    for horizon, scores in table.groupby("horizon"):
        best = scores.index[(scores["brier"] <= scores["brier"].min() + TIE).argmax()]
        rows = predictions[
            (predictions["horizon"] == horizon) & (predictions["candidate"] == table.at[best, "candidate"])
        ]
        table.loc[best, ["selected", "threshold"]] = True, _threshold(rows, alerts)
    return table[["horizon", "candidate", "brier", "selected", "n", "threshold"]]


def _threshold(rows: pd.DataFrame, alerts: Alerts) -> float:
    """A month alerts when its probability is at or above the threshold."""
    by_cost = 1 / (1 + alerts.miss_cost)
    if alerts.threshold == "cost":
        return by_cost
    probabilities, events = rows["probability"].to_numpy(), rows["outcome"].to_numpy() == 1
    levels = np.unique(probabilities)
    options = np.array([by_cost, 0.0, *(levels[1:] + levels[:-1]) / 2, np.nextafter(1, 2)])
    alerted = probabilities >= options[:, None]
    costs = (alerted & ~events).sum(axis=1) + alerts.miss_cost * (~alerted & events).sum(axis=1)
    cheapest = options[np.isclose(costs, costs.min())]
    return float(cheapest[np.abs(cheapest - by_cost).argmin()])
