"""The choice of a candidate and an alert threshold for each horizon, from the validation forecasts alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.validation import validate, validation_inputs
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.freeze import Selection, storable
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.study.target import Alerts
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock

# Scores this close are a tie, whatever the order in which they were summed.
TIE = 1e-12


@dataclass(frozen=True)
class Frozen:
    """A selection with the validation forecasts behind it."""

    selection: Selection
    predictions: pd.DataFrame


def validation_forecasts(inputs: Inputs, fitter: Fitter, frozen: Frozen | None) -> pd.DataFrame:
    """Those behind the selection, or with none those of the procedure as it stands."""
    return frozen.predictions if frozen else validate(inputs, fitter)


def freeze(
    predictions: pd.DataFrame, inputs: Inputs, fitter: Fitter, study: StudyFile, number: int, reason: str
) -> Frozen:
    chosen = choose(predictions, inputs.kind).query("selected").set_index("horizon")
    selection = Selection(
        number=number,
        made_at=clock.timestamp(study.timezone),
        reason=reason,
        study=storable(study),
        sources=inputs.procedure.sources,
        candidates=chosen["candidate"].to_dict(),
        thresholds=chosen["threshold"].to_dict(),
        baselines={horizon: _better_baseline(row, inputs.kind) for horizon, row in chosen.iterrows()},
        validation_inputs=validation_inputs(inputs, fitter),
    )
    return Frozen(selection, predictions)


def _better_baseline(scores: pd.Series, kind: TargetKind) -> str:
    return min(kind.baseline_names, key=lambda name: scores[f"{name}_{kind.score_name}"])


def validation_has_moved(inputs: Inputs, selection: Selection, fitter: Fitter) -> bool:
    """Whether the data behind the selection has changed since it was made."""
    reaches_the_freeze = len(inputs.origins) and inputs.origins[-1] >= inputs.procedure.freeze
    return not reaches_the_freeze or validation_inputs(inputs, fitter) != selection.validation_inputs


def _scores_by(predictions: pd.DataFrame, kind: TargetKind, keys: list[str]) -> pd.DataFrame:
    """`n` and the score and, where the predictions have them, each baseline's score and the rows that fell back."""
    groups = predictions.assign(loss=kind.losses_in(predictions)).groupby(keys, sort=False)
    columns = {"n": groups.size(), kind.score_name: kind.score(groups["loss"].mean())}
    for name in (name for name in kind.baseline_names if f"{name}_loss" in predictions):
        columns[f"{name}_{kind.score_name}"] = kind.score(groups[f"{name}_loss"].mean())
    if "fallback" in predictions and kind.name == "event":
        columns["fallbacks"] = groups["fallback"].sum()
    return pd.DataFrame(columns).reset_index()


def fold_scores(predictions: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    return _scores_by(predictions, kind, ["horizon", "candidate", "fold"])


def choose(predictions: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """`horizon, candidate`, the score, `selected, n, threshold` and more. A tie goes to the candidate listed first."""
    table = _scores_by(predictions, kind, ["horizon", "candidate"]).assign(selected=False, threshold=np.nan)
    for horizon, scores in table.groupby("horizon")[kind.score_name]:
        best = scores.index[(scores <= scores.min() + TIE).argmax()]
        is_best = (predictions["horizon"] == horizon) & (predictions["candidate"] == table.at[best, "candidate"])
        table.loc[best, ["selected", "threshold"]] = (
            True,
            _threshold(kind.as_events(predictions[is_best], 0), kind.alerts) if kind.has_events else 1.0,
        )
    first = ["horizon", "candidate", kind.score_name, "selected", "n", "threshold"]
    return table[[*first, *table.columns.drop(first)]]


def selected_rows(predictions: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    return predictions.merge(choose(predictions, kind).query("selected")[["horizon", "candidate"]])


def _threshold(rows: pd.DataFrame, alerts: Alerts) -> float:
    """A forecast alerts when its probability is at or above the threshold."""
    by_cost = 1 / (1 + alerts.miss_cost)
    if alerts.threshold == "cost":
        return by_cost
    probabilities = rows["probability"].to_numpy()
    is_event = rows["outcome"].to_numpy() == 1
    levels = np.unique(probabilities)
    options = np.array([by_cost, 0.0, *(levels[1:] + levels[:-1]) / 2, np.nextafter(1, 2)])
    misses = np.searchsorted(np.sort(probabilities[is_event]), options)
    false_alarms = (~is_event).sum() - np.searchsorted(np.sort(probabilities[~is_event]), options)
    costs = false_alarms + alerts.miss_cost * misses
    cheapest = options[np.isclose(costs, costs.min(), rtol=1e-12)]
    return float(cheapest[np.abs(cheapest - by_cost).argmin()])
