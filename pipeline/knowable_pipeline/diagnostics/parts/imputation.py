"""The `imputation` diagnostic: hide known values and fill them again, to see if a model beats simple fills."""

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.diagnostics.data.columns import Column
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.row_index import RowIndex
from knowable_pipeline.diagnostics.diagnosis import ALPHA, MIN_ROWS, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.models.folds import fold_boundaries, make_folds
from knowable_pipeline.diagnostics.models.imputer import ModelImputer
from knowable_pipeline.diagnostics.phrases import METRIC_NAMES, first_sentences, join_names
from knowable_pipeline.diagnostics.statistics.significance import (
    adjust_p_values,
    positive_mean_p_value,
    prediction_p_value,
)
from knowable_pipeline.scoring.sentences import counted
from knowable_vintages.progress import track

# Each method of filling, and what findings call it.
METHODS = {"model": "the model", "mean": "the mean", "constant": "a constant", "carry_forward": "carrying forward"}
COLUMNS = ("column", "missing", "hidden", "metric", *METHODS, "best", "p_value", "model_pays")
# A method must cut another's error to this share to be preferred to it.
WORTHWHILE_SHARE = 0.95


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Score each method of filling each feature, and report where the model pays."""
    data.require_features(2)
    rng = options.new_rng()
    rows = data.index.sample_rows(options.max_rows, rng)
    records = _score_features(data, rows, options, rng)
    if not records:
        raise CannotRun(f"no feature has {MIN_ROWS} values")
    table = pd.DataFrame(records, columns=COLUMNS)
    table["p_value"] = adjust_p_values(table["p_value"])
    table["model_pays"] &= table["p_value"] <= ALPHA
    table["best"] = table["best"].mask(table["model_pays"], "model")

    ranked = table.sort_values(["missing", "model"], ascending=[False, True]).set_index("column")
    findings = _findings(ranked)
    is_early = data.index.origins < max(data.index.origin_count // 20, 12)
    late = [column.name for column in data.features if not column.known[is_early].any()]
    if data.ordered and late:
        findings.append(
            f"Starting late, so that no hidden value can test a fill for the early rows: {join_names(late)}."
        )
    if skipped := [column.name for column in data.features if column.name not in ranked.index]:
        findings.append(f"Not scored (too few values): {join_names(skipped)}.")
    figures = []
    for metric, shown in ranked.groupby("metric"):
        axis = "RMSE, standardised" if metric == "rmse" else "Share filled wrongly"
        errors = shown[list(METHODS)].rename(columns=lambda method: method.replace("_", " ").capitalize())
        figures.append(charts.grouped_bars("Error in filling hidden values", axis, errors))
    return Diagnosis("imputation", table, findings + data.index.describe_sample(rows), figures)


def _score_features(
    data: Dataset, rows: np.ndarray, options: DiagnosticOptions, rng: np.random.Generator
) -> list[dict[str, object]]:
    """Hide each feature in turn in these rows, fill it by each method, and return its row of the table."""
    index = data.index.take(rows)
    matrix = np.hstack([column.encoded[rows] for column in data.features])
    names = np.repeat([column.name for column in data.features], [column.encoded.shape[1] for column in data.features])
    folds = make_folds(np.nan_to_num(matrix), index, options.folds, rng)
    imputers = [ModelImputer().fit(matrix[fold.train]) for fold in folds]

    records = []
    for column in track(data.features, "Imputation", len(data.features)):
        known = column.known[rows]
        if known.sum() < MIN_ROWS:
            continue
        is_own = names == column.name
        # Each value is hidden as in one of the column's real gaps: with the same neighbours gone.
        is_hidden = np.tile(is_own, (len(rows), 1))
        if not known.all():
            is_hidden |= np.isnan(matrix[rng.choice(np.flatnonzero(~known), len(rows))])
        by_model = np.empty((len(rows), is_own.sum()))
        by_mean = np.empty_like(by_model)
        for (train, test), imputer in zip(folds, imputers, strict=True):
            by_model[test] = imputer.transform(np.where(is_hidden[test], np.nan, matrix[test]))[:, is_own]
            by_mean[test] = np.nansum(matrix[train][:, is_own], axis=0) / max(known[train].sum(), 1)
        carried = _carry_forward(column, data.index, rows, rng)
        fills = {"model": by_model, "mean": by_mean, "carry_forward": np.where(np.isnan(carried), by_mean, carried)}
        if not column.categories:
            fills["constant"] = np.full_like(by_mean, column.standardise(np.array(options.constant)))
        fills = {method: fill[known] for method, fill in fills.items()}
        boundaries = [int(known[:row].sum()) for row in fold_boundaries(folds)] if data.ordered else []
        truth = matrix[known][:, is_own]
        records.append(_score_fills(column, truth, fills, index.take(np.flatnonzero(known)), boundaries))
    return records


def _carry_forward(column: Column, index: RowIndex, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fill each row with the last known value from as far back as it lies in one of the column's real gaps."""
    gaps = index.positions[~column.known]
    last_known = index.last_known_rows(column.known, gaps)
    # Before the first value there is nothing to carry, which an age of the whole table reproduces.
    real_ages = np.where(last_known < 0, index.origin_count, gaps - index.positions[last_known])
    ages = rng.choice(real_ages, len(rows)) if len(real_ages) else 1
    source = index.last_known_rows(column.known, index.positions[rows] - ages)
    return np.where(source[:, None] < 0, np.nan, column.encoded[source])


def _score_fills(
    column: Column, truth: np.ndarray, fills: dict[str, np.ndarray], index: RowIndex, boundaries: list[int]
) -> dict[str, object]:
    """Return each method's error, the best simple method, and the test of the model against it."""
    if column.categories:
        losses = {method: (_decode(fill) != _decode(truth)).astype(float) for method, fill in fills.items()}
        errors = {method: loss.mean() for method, loss in losses.items()}
    else:
        losses = {method: (fill - truth)[:, 0] ** 2 for method, fill in fills.items()}
        errors = {method: np.sqrt(loss.mean()) for method, loss in losses.items()}
    # The mean is the default, and gives way only to a clearly better fill.
    best_simple = min((method for method in errors if method != "model"), key=lambda method: errors[method])
    if errors[best_simple] >= WORTHWHILE_SHARE * errors["mean"]:
        best_simple = "mean"
    # Any model must follow the hidden values. Against carrying forward, its lead must be steady too.
    p_value = prediction_p_value(truth, fills["model"] - fills["mean"], index, boundaries)
    if best_simple == "carry_forward":
        p_value = max(p_value, positive_mean_p_value(losses[best_simple] - losses["model"], index))
    return errors | {
        "column": column.name,
        "missing": int((~column.known).sum()),
        "hidden": len(truth),
        "metric": "error_rate" if column.categories else "rmse",
        "best": best_simple,
        "p_value": p_value,
        "model_pays": bool(errors["model"] < WORTHWHILE_SHARE * errors[best_simple]),
    }


def _decode(encoded: np.ndarray) -> np.ndarray:
    """Return the likeliest category in each row of a categorical column's encoding."""
    return encoded.argmax(axis=1) if encoded.shape[1] > 1 else encoded[:, 0] > 0.5


def _findings(table: pd.DataFrame) -> list[str]:
    summary = "Model-based filling does not pay: in no column does it clearly beat the best simple fill."
    paying = table.index[table["model_pays"]]
    if len(paying):
        summary = f"Model-based filling pays in {len(paying)} of {counted(len(table), 'column')}: {join_names(paying)}."
    advice = [_advice(str(name), row) for name, row in table[table["missing"] > 0].iterrows()]
    return [
        summary,
        *first_sentences(advice or ["No feature has gaps now. The scores are for single gaps to come."], 6),
    ]


def _advice(name: str, row: pd.Series) -> str:
    """Say how to fill one column's gaps, with the errors of the model and of the best simple method."""
    simple = row["best"]
    if row["model_pays"]:
        simple = row[["mean", "constant", "carry_forward"]].astype(float).idxmin()
    words = METHODS if row["metric"] == "rmse" else METHODS | {"mean": "the commonest category"}
    caveat = ", a lead that may be chance" if not row["model_pays"] and row["model"] < row[simple] else ""
    return (
        f"For the {counted(row['missing'], 'gap')} in {name}, prefer {words[row['best']]}: the model's "
        f"{METRIC_NAMES[row['metric']]} is {row['model']:.2f} against {row[simple]:.2f} for {words[simple]}{caveat}."
    )
