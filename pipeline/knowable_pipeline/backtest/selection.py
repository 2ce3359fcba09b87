"""Select a candidate and an alert threshold for each horizon, from the validation forecasts alone."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.validation import validate, validation_inputs
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.selection import PartialSelection, Selection, study_as_json
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock

# Scores this close are a tie, whatever the order in which they were summed.
TIE = 1e-12


@dataclass(frozen=True)
class ValidatedSelection:
    """A selection with the validation forecasts behind it."""

    selection: Selection
    predictions: pd.DataFrame


def validation_forecasts(
    inputs: Inputs, fitter: Fitter, horizons: Collection[int] | None, frozen: ValidatedSelection | None
) -> pd.DataFrame:
    """Return the validation forecasts behind the selection. If there is none yet, make them at these horizons."""
    return frozen.predictions if frozen else validate(inputs, fitter, horizons)


def make_selection(
    predictions: pd.DataFrame,
    earlier: PartialSelection | None,
    inputs: Inputs,
    fitter: Fitter,
    study: StudyFile,
    number: int,
    reason: str,
) -> ValidatedSelection | PartialSelection:
    """Choose for the horizons that were validated. Once every horizon has been chosen for, freeze the study."""
    procedure = inputs.procedure
    validated = set(predictions["horizon"].unique().tolist())
    chosen_before = earlier.horizons if earlier and earlier.procedure == procedure.fingerprint else []
    horizons = validated.union(chosen_before)
    if horizons != set(procedure.horizons):
        return PartialSelection(procedure=procedure.fingerprint, horizons=sorted(horizons))
    if horizons != validated:
        # Their fits are stored, and are made again only if the data behind them has changed since.
        predictions = validate(inputs, fitter)
    return _freeze(predictions, inputs, fitter, study, number, reason)


def _freeze(
    predictions: pd.DataFrame, inputs: Inputs, fitter: Fitter, study: StudyFile, number: int, reason: str
) -> ValidatedSelection:
    """Freeze the study with each horizon's best candidate, its threshold and its baseline."""
    chosen = compare_candidates(predictions, inputs.kind).query("selected").to_dict("records")
    selection = Selection(
        number=number,
        made_at=clock.timestamp(study.timezone),
        reason=reason,
        study=study_as_json(study),
        sources=inputs.procedure.sources,
        candidates={row["horizon"]: row["candidate"] for row in chosen},
        thresholds={row["horizon"]: row["threshold"] for row in chosen},
        baselines={row["horizon"]: _best_baseline(row, inputs.kind) for row in chosen},
        validation_inputs=validation_inputs(inputs, fitter),
    )
    return ValidatedSelection(selection, predictions)


def _best_baseline(scores: Mapping[Hashable, float], kind: TargetKind) -> str:
    return min(kind.baseline_names, key=lambda name: scores[f"{name}_{kind.score_name}"])


def validation_data_has_changed(inputs: Inputs, selection: Selection, fitter: Fitter) -> bool:
    """Tell whether the data behind the selection has changed since it was made."""
    reaches_the_freeze = len(inputs.origins) and inputs.origins[-1] >= inputs.procedure.freeze
    return not reaches_the_freeze or validation_inputs(inputs, fitter) != selection.validation_inputs


def _scores_by(predictions: pd.DataFrame, kind: TargetKind, keys: list[str]) -> pd.DataFrame:
    """Return each group's `n` and score and, where there are any, its baselines' scores and its fallbacks."""
    groups = predictions.assign(loss=kind.losses_in(predictions)).groupby(keys, sort=False)
    columns = {"n": groups.size(), kind.score_name: kind.score(groups["loss"].mean())}
    for name in kind.baseline_names:
        if f"{name}_loss" in predictions:
            columns[f"{name}_{kind.score_name}"] = kind.score(groups[f"{name}_loss"].mean())
    if "fallback" in predictions and kind.validation_fallback_note:
        columns["fallbacks"] = groups["fallback"].sum()
    return pd.DataFrame(columns).reset_index()


def fold_scores(predictions: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Score each candidate in each fold, at each horizon."""
    return _scores_by(predictions, kind, ["horizon", "candidate", "fold"])


def compare_candidates(predictions: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Score each candidate over all the folds, and mark the best at each horizon as `selected`.

    The best also gets its alert `threshold`. A tie goes to the candidate listed first.
    """
    table = _scores_by(predictions, kind, ["horizon", "candidate"]).assign(selected=False, threshold=np.nan)
    for horizon, scores in table.groupby("horizon")[kind.score_name]:
        best = scores.index[(scores <= scores.min() + TIE).argmax()]
        table.at[best, "selected"] = True
        is_best = (predictions["horizon"] == horizon) & (predictions["candidate"] == table.at[best, "candidate"])
        table.at[best, "threshold"] = _alert_threshold(predictions[is_best], kind)
    first = ["horizon", "candidate", kind.score_name, "selected", "n", "threshold"]
    return table[[*first, *table.columns.drop(first)]]


def selected_rows(predictions: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Return the validation forecasts of the best candidate at each horizon."""
    return predictions.merge(compare_candidates(predictions, kind).query("selected")[["horizon", "candidate"]])


def _alert_threshold(predictions: pd.DataFrame, kind: TargetKind) -> float:
    """Return the probability at or above which a forecast alerts.

    It follows from the cost of a miss. A `validated` threshold is the nearest to that of those that cost least.
    """
    if not kind.has_events:
        return 1.0
    alerts = kind.alerts
    by_cost = 1 / (1 + alerts.miss_cost)
    if alerts.threshold == "cost":
        return by_cost
    rows = kind.as_events(predictions, 0)
    probabilities = rows["probability"].to_numpy()
    is_event = rows["outcome"].to_numpy() == 1
    levels = np.unique(probabilities)
    thresholds = np.array([by_cost, 0.0, *(levels[1:] + levels[:-1]) / 2, np.nextafter(1, 2)])
    misses = np.searchsorted(np.sort(probabilities[is_event]), thresholds)
    false_alarms = (~is_event).sum() - np.searchsorted(np.sort(probabilities[~is_event]), thresholds)
    costs = false_alarms + alerts.miss_cost * misses
    cheapest = thresholds[np.isclose(costs, costs.min(), rtol=1e-12)]
    return float(cheapest[np.abs(cheapest - by_cost).argmin()])
