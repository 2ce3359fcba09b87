"""Predict each column from the others: which are redundant, on what, and in what manner."""

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics import figures
from knowable_pipeline.diagnostics.columns import design
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import LEVEL, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.nulls import holm
from knowable_pipeline.diagnostics.phrases import METRICS, chance, counted, foremost, listed
from knowable_pipeline.diagnostics.substitution import QUICK_MODELS, Prediction, predict
from knowable_vintages.progress import track

VERDICT = ("p_value", "dependent", "redundant", "depends_on", "manner")
COLUMNS = ("column", "metric", "score", "skill", *VERDICT, "model", "trees", "note")
LEAST_SKILL = 0.02
REDUNDANT_RMSE = 0.3
REDUNDANT_RMSE_OF_NEWS = 0.5
REDUNDANT_AUC = 0.99
MANNERS = {
    "linear": "linearly",
    "curve": "along a curve",
    "product": "through a product",
    "steps": "in steps",
    "trees": "by a tree ensemble",
}
CHART_WORDS = {
    "rmse": ("Error in predicting each column from the others", "RMSE (the mean scores about 1)"),
    "roc_auc": ("Predicting each category from the other columns", "ROC AUC (chance is 0.5)"),
}


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    if len(data.columns) < 2:
        raise CannotRun(f"it needs 2 usable columns, and has {len(data.columns)}")
    data, sampling = data.sample(options)
    # The target predicts nothing: a feature is not redundant because the answer gives it away.
    predictors = design(data.features, data.layout)
    models = QUICK_MODELS if options.model == "best" else (options.model,)
    records = []
    for column in track(data.columns, "Dependence", len(data.columns)):
        others = predictors.without(column.name)
        try:
            result = _measure(predict(column, others, data.layout, options, models, data.split))
        except CannotRun as reason:
            result = {"note": str(reason)}
        records.append({"column": column.name, "metric": column.metric, "note": ""} | result)

    table = pd.DataFrame(records, columns=[*COLUMNS, "drivers"]).astype({"trees": "Int64", "skill": float})
    # The features are a search. The target, which comes last, is one question asked in advance.
    table["is_target"] = table.index == len(data.features)
    table["p_value"] = table["p_value"].astype(float).groupby(table["is_target"]).transform(holm)
    table["dependent"] = (table["p_value"] <= LEVEL) & (table["skill"] >= LEAST_SKILL)
    table["redundant"] = table["dependent"] & table["redundant"].eq(True)
    for name in ("depends_on", "manner"):
        table[name] = table[name].where(table["dependent"], "")

    ranked = table.dropna(subset="score").set_index("column")
    ranked = ranked.sort_values(["redundant", "dependent", "skill"], ascending=False)
    findings = _findings(ranked, data.ordered) if len(ranked) else []
    if len(wandering := [column.name for column in data.features if data.wanders(column)]) > 1:
        findings.append(
            f"{len(wandering)} columns trend or wander ({listed(wandering, 3)}), which flatters their "
            "scores. Their verdicts rest on moves from row to row. Diagnose their changes as well."
        )
    for note, rows in table[table["note"] != ""].groupby("note"):
        findings.append(f"Not scored ({note}): {listed(rows['column'])}.")
    charts = [
        figures.bars(*CHART_WORDS[metric], rows["score"], rows["dependent"], ("Dependent", "No evidence"))
        for metric, rows in ranked.groupby("metric")
    ]
    return Diagnosis("dependence", table[list(COLUMNS)], findings + sampling, charts)


def _measure(prediction: Prediction) -> dict[str, object]:
    if np.isnan(prediction.score):
        raise CannotRun("a single class in the test rows")
    p_value = prediction.p_value()
    drivers = prediction.drivers() if p_value <= LEVEL else []
    return {
        "score": prediction.score,
        "skill": prediction.skill,
        "p_value": p_value,
        "redundant": _is_close(prediction),
        "drivers": drivers,
        "depends_on": ", ".join(drivers),
        "manner": prediction.manner,
        "model": prediction.model,
        "trees": prediction.trees,
    }


def _is_close(prediction: Prediction) -> bool:
    if prediction.categorical:
        return prediction.auc >= REDUNDANT_AUC
    # Any two trends fit each other closely, so an ordered column's surprises must be matched too.
    matches_news = not prediction.layout.ordered or prediction.rmse_of_news <= REDUNDANT_RMSE_OF_NEWS
    return prediction.rmse <= REDUNDANT_RMSE and matches_news


def _findings(ranked: pd.DataFrame, ordered: bool) -> list[str]:
    summary = f"No column depends on the others: none is predicted better than by {chance(ordered)}."
    if dependent := ranked["dependent"].sum():
        summary = (
            f"Predictable from the others: {dependent} of {counted(len(ranked), 'column')}. "
            f"Redundant, or nearly: {ranked['redundant'].sum() or 'none'}."
        )
    findings = [summary]
    sentences = []
    mimics = []
    for row in ranked.itertuples():
        score = f"{METRICS[row.metric]} {row.score:.2f}"
        if row.dependent:
            on = listed(row.drivers) or "several columns, none of which stands out"
            how = f"{on}, {MANNERS[row.manner]} ({score})"
            if row.is_target:
                warning = " That is close enough to suspect a leak." if row.redundant else ""
                findings.append(f"The target {row.Index} depends on {how}.{warning}")
            else:
                verb = "is nearly redundant: it follows from" if row.redundant else "depends on"
                sentences.append(f"{row.Index} {verb} {how}.")
        elif row.is_target:
            findings.append(
                f"The features predict the target {row.Index} with {score}, which is not shown to beat "
                f"{chance(ordered)} (p = {row.p_value:.2f})."
            )
        elif ordered and row.skill > 0.5:
            mimics.append(row.Index)
    findings += foremost(sentences)
    if mimics:
        doubt = "so persistent that the fit may be no more than a shared trend or swing"
        findings.append(f"Well fitted, but {doubt}: {listed(mimics)}.")
    return findings
