"""Hide known values and fill them again: does a model beat the mean, a constant and carrying forward?"""

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics import figures
from knowable_pipeline.diagnostics.columns import Column
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, LEVEL, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.folds import folds_for, seams
from knowable_pipeline.diagnostics.imputer import ModelImputer
from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.nulls import follows, holm, mean_is_positive
from knowable_pipeline.diagnostics.phrases import METRICS, counted, foremost, listed, sampled
from knowable_vintages.progress import track

METHODS = {"model": "the model", "mean": "the mean", "constant": "a constant", "carry_forward": "carrying forward"}
COLUMNS = ("column", "missing", "hidden", "metric", *METHODS, "best", "p_value", "model_pays")
# The model must cut the best simple fill's error to this share.
WORTHWHILE = 0.95


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    data.require_features(2)
    rng = options.generator()
    rows = data.layout.sample(options.max_rows, rng)
    layout = data.layout.take(rows)
    matrix = np.hstack([column.encoded[rows] for column in data.features])
    owners = np.repeat(np.arange(len(data.features)), [c.encoded.shape[1] for c in data.features])
    folds = folds_for(np.nan_to_num(matrix), layout, options.folds, rng)
    imputers = [ModelImputer().fit(matrix[train]) for train, _ in folds]

    records = []
    skipped = []
    for index, column in track(enumerate(data.features), "Imputation", len(data.features)):
        known = column.known[rows]
        own = owners == index
        if known.sum() < FEWEST_ROWS:
            skipped.append(column.name)
            continue
        # Each value is hidden as in one of the column's real gaps: with the same neighbours gone.
        hidden = np.tile(own, (len(rows), 1))
        if not known.all():
            hidden |= np.isnan(matrix[rng.choice(np.flatnonzero(~known), len(rows))])
        model, mean = np.empty((2, len(rows), own.sum()))
        for (train, test), imputer in zip(folds, imputers, strict=True):
            model[test] = imputer.transform(np.where(hidden[test], np.nan, matrix[test]))[:, own]
            mean[test] = np.nansum(matrix[train][:, own], axis=0) / max(known[train].sum(), 1)
        carried = _carried(column, data.layout, rows, rng)
        fills = {"model": model, "mean": mean, "carry_forward": np.where(np.isnan(carried), mean, carried)}
        if not column.levels:
            fills["constant"] = np.full_like(mean, column.on_scale(np.array(options.constant)))
        fills = {method: fill[known] for method, fill in fills.items()}
        joins = [int(known[:seam].sum()) for seam in seams(folds)] if data.ordered else []
        records.append(_score(column, matrix[known][:, own], fills, layout.take(np.flatnonzero(known)), joins))
    if not records:
        raise CannotRun(f"no feature has {FEWEST_ROWS} values")

    table = pd.DataFrame(records, columns=COLUMNS)
    table["p_value"] = holm(table["p_value"].to_numpy())
    table["model_pays"] &= table["p_value"] <= LEVEL
    table["best"] = table["best"].mask(table["model_pays"], "model")
    ranked = table.sort_values(["missing", "model"], ascending=[False, True]).set_index("column")
    findings = _findings(ranked)
    early = data.layout.origins < max(data.layout.length // 20, 12)
    if late := [c.name for c in data.features if data.ordered and not c.known[early].any()]:
        findings.append(f"Starting late, so that no hidden value can test a fill for the early rows: {listed(late)}.")
    if skipped:
        findings.append(f"Not scored (too few values): {listed(skipped)}.")
    charts = []
    for metric, shown in ranked.groupby("metric"):
        axis = "RMSE, standardised" if metric == "rmse" else "Share filled wrongly"
        errors = shown[list(METHODS)].rename(columns=lambda method: method.replace("_", " ").capitalize())
        charts.append(figures.grouped_bars("Error in filling hidden values", axis, errors))
    return Diagnosis("imputation", table, findings + sampled(rows, data.layout), charts)


def _carried(column: Column, layout: Layout, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row, the last known value as far back as it lies in one of the column's real gaps."""
    gaps = layout.places[~column.known]
    last_known = layout.latest(column.known, gaps)
    # Before the first value there is nothing to carry, which an age of the whole table reproduces.
    ages = np.where(last_known < 0, layout.length, gaps - layout.places[last_known])
    source = layout.latest(column.known, layout.places[rows] - (rng.choice(ages, len(rows)) if len(ages) else 1))
    return np.where(source[:, None] < 0, np.nan, column.encoded[source])


def _score(column: Column, truth: np.ndarray, fills: dict[str, np.ndarray], layout: Layout, joins: list[int]) -> dict:
    if column.levels:
        losses = {method: (_classes(fill) != _classes(truth)).astype(float) for method, fill in fills.items()}
        errors = {method: loss.mean() for method, loss in losses.items()}
    else:
        losses = {method: (fill - truth)[:, 0] ** 2 for method, fill in fills.items()}
        errors = {method: np.sqrt(loss.mean()) for method, loss in losses.items()}
    # The mean is the default, and gives way only to a clearly better fill.
    rival = min((method for method in errors if method != "model"), key=lambda method: errors[method])
    if errors[rival] >= WORTHWHILE * errors["mean"]:
        rival = "mean"
    # Any model must follow the hidden values. Against carrying forward, its lead must be steady too.
    p_value = follows(truth, fills["model"] - fills["mean"], layout, joins)
    if rival == "carry_forward":
        p_value = max(p_value, mean_is_positive(losses[rival] - losses["model"], layout))
    return errors | {
        "column": column.name,
        "missing": int((~column.known).sum()),
        "hidden": len(truth),
        "metric": "error_rate" if column.levels else "rmse",
        "best": rival,
        "p_value": p_value,
        "model_pays": bool(errors["model"] < WORTHWHILE * errors[rival]),
    }


def _classes(marks: np.ndarray) -> np.ndarray:
    return marks.argmax(axis=1) if marks.shape[1] > 1 else marks[:, 0] > 0.5


def _findings(table: pd.DataFrame) -> list[str]:
    summary = "Model-based filling does not pay: in no column does it clearly beat the best simple fill."
    if len(pays := table.index[table["model_pays"]]):
        summary = f"Model-based filling pays in {len(pays)} of {counted(len(table), 'column')}: {listed(pays)}."
    sentences = []
    for name, row in table[table["missing"] > 0].iterrows():
        rival = row[["mean", "constant", "carry_forward"]].astype(float).idxmin() if row["model_pays"] else row["best"]
        words = METHODS if row["metric"] == "rmse" else METHODS | {"mean": "the commonest category"}
        unproven = ", a lead that may be chance" if not row["model_pays"] and row["model"] < row[rival] else ""
        sentences.append(
            f"For the {counted(row['missing'], 'gap')} in {name}, prefer {words[row['best']]}: the model's "
            f"{METRICS[row['metric']]} is {row['model']:.2f} against {row[rival]:.2f} for {words[rival]}{unproven}."
        )
    return [summary, *foremost(sentences or ["No feature has gaps now. The scores are for single gaps to come."], 6)]
