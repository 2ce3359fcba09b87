"""Select a candidate and an alert threshold for each horizon, from the validation forecasts alone."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.seen import SEEN, is_seen
from knowable_pipeline.backtest.validation import baseline_columns, validate, validation_inputs
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.study.selection import PartialSelection, Selection, study_as_json
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock
from knowable_vintages.errors import InputError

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
    return freeze(predictions, inputs, fitter, study, number, reason)


def freeze(
    predictions: pd.DataFrame, inputs: Inputs, fitter: Fitter, study: StudyFile, number: int, reason: str
) -> ValidatedSelection:
    """Freeze the study with each horizon's best candidate, its threshold and its baseline."""
    chosen = compare_candidates(predictions, inputs.kind).query("selected").to_dict("records")
    if lacking := set(inputs.procedure.horizons) - {row["horizon"] for row in chosen}:
        raise InputError(
            f"No candidate can be selected at horizon {min(lacking)}: each may have seen the outcomes of every fold. "
            "Add a fold after `saw_data_until`, or add another candidate and list this one under `challengers`."
        )
    score = inputs.kind.main_score
    if undefined := [row["horizon"] for row in chosen if np.isnan(row[score.name])]:
        raise InputError(
            f"The {score.title} is undefined in the folds at horizon {undefined[0]}, since their outcomes are all "
            "0 or never change. Choose another score with `select_by`, or other folds."
        )
    selection = Selection(
        number=number,
        made_at=clock.timestamp(study.timezone),
        reason=reason,
        study=study_as_json(study),
        sources=inputs.procedure.sources,
        revisions=inputs.procedure.revisions,
        candidates={row["horizon"]: row["candidate"] for row in chosen},
        thresholds={row["horizon"]: row["threshold"] for row in chosen},
        baselines={row["horizon"]: _best_baseline(row, inputs.kind) for row in chosen},
        validation_inputs=validation_inputs(inputs, fitter),
    )
    # Of the baselines only the losses are kept, since their forecasts would make the table three times as large.
    forecasts = [column for name in inputs.kind.baseline_names for column in baseline_columns(name, inputs.kind)]
    return ValidatedSelection(selection, predictions.drop(columns=forecasts))


def _best_baseline(scores: Mapping[Hashable, float], kind: TargetKind) -> str:
    return min(kind.baseline_names, key=lambda name: scores[f"{name}_{kind.score_name}"])


def validation_data_has_changed(inputs: Inputs, selection: Selection, fitter: Fitter) -> bool:
    """Tell whether the data behind the selection has changed since it was made."""
    reaches_the_freeze = len(inputs.origins) and inputs.origins[-1] >= inputs.procedure.freeze
    return not reaches_the_freeze or validation_inputs(inputs, fitter) != selection.validation_inputs


def _scores_by(predictions: pd.DataFrame, kind: TargetKind, keys: list[str]) -> pd.DataFrame:
    """Return each group's `n` and score and, where there are any, its baselines' scores and its fallbacks."""
    groups = predictions.groupby(keys, sort=False)
    forecasts = predictions[kind.columns].to_numpy(float)
    columns = {"n": groups.size()}
    for score in (kind.main_score, kind.score):
        columns[score.name] = score.by(keys, predictions, score.terms(forecasts, predictions))
    for name in kind.baseline_names:
        if f"{name}_loss" in predictions:
            columns[f"{name}_{kind.score_name}"] = kind.score.by(
                keys, predictions, predictions[f"{name}_loss"].to_numpy()
            )
    if "fallback" in predictions and (kind.validation_fallback_note or kind.model_candidates):
        columns["fallbacks"] = groups["fallback"].sum()
    if SEEN in predictions:
        columns[SEEN] = groups[SEEN].sum()
    return pd.DataFrame(columns).reset_index()


def fold_scores(predictions: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Score each candidate in each fold, at each horizon."""
    return _scores_by(predictions, kind, ["horizon", "candidate", "fold"])


def compare_candidates(predictions: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Score each candidate over all the folds, and mark the best at each horizon as `selected`.

    The best also gets its alert `threshold`. A tie goes to the candidate listed first.
    """
    table = _scores_by(predictions, kind, ["horizon", "candidate"]).assign(selected=False, threshold=np.nan)
    for rows in deciding_rows(predictions, kind).values():
        best = ranking(rows, kind).index[0]
        is_best = (table["horizon"] == rows["horizon"].iloc[0]) & (table["candidate"] == best)
        table.loc[is_best, "selected"] = True
        table.loc[is_best, "threshold"] = _alert_threshold(rows[rows["candidate"] == best], kind)
    first = ["horizon", "candidate", kind.main_score.name, "selected", "n", "threshold"]
    return table[[*first, *table.columns.drop(first)]]


def ranking(rows: pd.DataFrame, kind: TargetKind) -> pd.Series:
    """Return the main score of each candidate in some rows, best first. A tie goes to the one that is listed first."""
    score = kind.main_score
    scores = score.by(["candidate"], rows, score.terms(rows[kind.columns].to_numpy(float), rows))
    costs = score.as_cost(scores)
    return scores[costs.mask(costs <= costs.min() + TIE, costs.min()).sort_values(kind="stable").index]


def deciding_rows(predictions: pd.DataFrame, kind: TargetKind) -> dict[int, pd.DataFrame]:
    """Return, for each horizon, the validation forecasts on which its candidate is chosen.

    As a rule those are all of them. But a candidate that may have seen some folds' outcomes has to beat the best so
    far on the later folds alone, and without any it is left out.
    """
    deciding = {}
    for _, rows in predictions.groupby("horizon"):
        decided_on = _deciding_rows_of_horizon(rows, kind)
        if len(decided_on):
            deciding[int(rows["horizon"].iloc[0])] = decided_on
    return deciding


def _deciding_rows_of_horizon(rows: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    if SEEN not in rows:
        return rows
    has_seen_fold = is_seen(rows).groupby([rows["candidate"], rows["fold"]]).transform("any")
    late_entrants = rows.loc[has_seen_fold, "candidate"].unique()
    decided_on = rows[~rows["candidate"].isin(late_entrants)]
    leaders_first_fold = ""
    for entrant in late_entrants:
        unseen_folds = rows.loc[~has_seen_fold & (rows["candidate"] == entrant), "fold"]
        if unseen_folds.empty:
            continue
        leader = ranking(decided_on, kind).index[:1].tolist() if len(decided_on) else []
        is_unseen_by_both = rows["fold"] >= max(leaders_first_fold, unseen_folds.min())
        match = rows[rows["candidate"].isin([*leader, entrant]) & is_unseen_by_both]
        if ranking(match, kind).index[0] == entrant:
            decided_on = match
            leaders_first_fold = match["fold"].min()
    return decided_on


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
