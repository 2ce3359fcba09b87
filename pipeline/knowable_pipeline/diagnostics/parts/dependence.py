"""The `dependence` diagnostic: predict each column from the others, to find which are redundant, on what and how."""

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.diagnostics.data.columns import design_matrix
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import ALPHA, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.models.prediction import QUICK_MODELS, OutOfFoldPrediction, predict_column
from knowable_pipeline.diagnostics.phrases import METRIC_NAMES, describe_null, first_sentences, join_names
from knowable_pipeline.diagnostics.statistics.significance import adjust_p_values
from knowable_pipeline.scoring.sentences import counted
from knowable_vintages.progress import track

COLUMNS = (
    "column",
    "metric",
    "score",
    "skill",
    "p_value",
    "dependent",
    "redundant",
    "depends_on",
    "manner",
    "model",
    "trees",
    "note",
)
MIN_SKILL = 0.02
REDUNDANT_RMSE = 0.3
REDUNDANT_INNOVATION_RMSE = 0.5
REDUNDANT_AUC = 0.99
MANNER_PHRASES = {
    "linear": "linearly",
    "curve": "along a curve",
    "product": "through a product",
    "steps": "in steps",
    "trees": "by a tree ensemble",
}
# For each metric, its chart's title and axis.
CHART_TITLES = {
    "rmse": ("Error in predicting each column from the others", "RMSE (the mean scores about 1)"),
    "roc_auc": ("Predicting each category from the other columns", "ROC AUC (chance is 0.5)"),
}


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Predict each column from the other features, and report those that depend on them."""
    if len(data.columns) < 2:
        raise CannotRun(f"it needs 2 usable columns, and has {len(data.columns)}")
    data, sampling_notes = data.sample(options)
    table = _score_columns(data, options)

    ranked = table.dropna(subset="score").set_index("column")
    ranked = ranked.sort_values(["redundant", "dependent", "skill"], ascending=False)
    findings = _findings(ranked, data.ordered) if len(ranked) else []
    wandering = [column.name for column in data.features if data.wanders(column)]
    if len(wandering) > 1:
        findings.append(
            f"{len(wandering)} columns trend or wander ({join_names(wandering, 3)}), which flatters their "
            "scores. Their verdicts rest on moves from row to row. Diagnose their changes as well."
        )
    for note, rows in table[table["note"] != ""].groupby("note"):
        findings.append(f"Not scored ({note!s}): {join_names(rows['column'])}.")
    figures = [
        charts.flagged_bars(*CHART_TITLES[str(metric)], rows["score"], rows["dependent"], ("Dependent", "No evidence"))
        for metric, rows in ranked.groupby("metric")
    ]
    return Diagnosis("dependence", table[list(COLUMNS)].copy(), findings + sampling_notes, figures)


def _score_columns(data: Dataset, options: DiagnosticOptions) -> pd.DataFrame:
    """Return the part's table, with two more columns for the findings: `drivers` and `is_target`."""
    # The target predicts nothing: a feature is not redundant because the answer gives it away.
    predictors = design_matrix(data.features, data.index)
    models = QUICK_MODELS if options.model == "best" else (options.model,)
    records = []
    for column in track(data.columns, "Dependence", len(data.columns)):
        others = predictors.without(column.name)
        try:
            result = _summarise(predict_column(column, others, data.index, options, models, data.split))
        except CannotRun as reason:
            result = {"note": str(reason), "redundant": False, "depends_on": "", "manner": ""}
        records.append({"column": column.name, "metric": column.metric, "note": ""} | result)

    table = pd.DataFrame(records, columns=[*COLUMNS, "drivers"]).astype({"trees": "Int64", "skill": float})
    table["is_target"] = table.index == len(data.features)
    # The features are a search. The target, which comes last, is one question asked in advance.
    feature_p_values, target_p_value = np.split(table["p_value"].to_numpy(float), [len(data.features)])
    table["p_value"] = np.append(adjust_p_values(feature_p_values), target_p_value)
    table["dependent"] = (table["p_value"] <= ALPHA) & (table["skill"] >= MIN_SKILL)
    table["redundant"] &= table["dependent"]
    table.loc[~table["dependent"], ["depends_on", "manner"]] = ""
    return table


def _summarise(prediction: OutOfFoldPrediction) -> dict[str, object]:
    """Return one column's cells of the table, before any allowance for the other columns."""
    if np.isnan(prediction.score):
        raise CannotRun("a single class in the test rows")
    p_value = prediction.p_value()
    drivers = prediction.drivers() if p_value <= ALPHA else []
    return {
        "score": prediction.score,
        "skill": prediction.skill,
        "p_value": p_value,
        "redundant": _is_nearly_exact(prediction),
        "drivers": drivers,
        "depends_on": ", ".join(drivers),
        "manner": prediction.manner,
        "model": prediction.model,
        "trees": prediction.tree_count,
    }


def _is_nearly_exact(prediction: OutOfFoldPrediction) -> bool:
    if prediction.categorical:
        return prediction.auc >= REDUNDANT_AUC
    if prediction.rmse > REDUNDANT_RMSE:
        return False
    # Any two trends fit each other closely, so an ordered column's surprises must be matched too.
    return not prediction.index.ordered or prediction.innovation_rmse <= REDUNDANT_INNOVATION_RMSE


def _findings(ranked: pd.DataFrame, ordered: bool) -> list[str]:
    summary = f"No column depends on the others: none is predicted better than by {describe_null(ordered)}."
    if ranked["dependent"].any():
        summary = (
            f"Predictable from the others: {ranked['dependent'].sum()} of {counted(len(ranked), 'column')}. "
            f"Redundant, or nearly: {ranked['redundant'].sum() or 'none'}."
        )
    findings = [summary]
    about_features = []
    maybe_spurious = []
    for name, row in ranked.iterrows():
        score = f"{METRIC_NAMES[row['metric']]} {row['score']:.2f}"
        if row["dependent"]:
            drivers = join_names(row["drivers"]) or "several columns, none of which stands out"
            how = f"{drivers}, {MANNER_PHRASES[row['manner']]} ({score})"
            if row["is_target"]:
                warning = " That is close enough to suspect a leak." if row["redundant"] else ""
                findings.append(f"The target {name} depends on {how}.{warning}")
            else:
                verb = "is nearly redundant: it follows from" if row["redundant"] else "depends on"
                about_features.append(f"{name} {verb} {how}.")
        elif row["is_target"]:
            findings.append(
                f"The features predict the target {name} with {score}, which is not shown to beat "
                f"{describe_null(ordered)} (p = {row['p_value']:.2f})."
            )
        elif ordered and row["skill"] > 0.5:
            maybe_spurious.append(str(name))
    findings += first_sentences(about_features)
    if maybe_spurious:
        doubt = "so persistent that the fit may be no more than a shared trend or swing"
        findings.append(f"Well fitted, but {doubt}: {join_names(maybe_spurious)}.")
    return findings
