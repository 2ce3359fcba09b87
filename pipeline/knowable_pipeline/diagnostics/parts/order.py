"""The `order` diagnostic: does the row number leak the target, and which columns give the row number away?

A column that gives it away is a *clock*: a model can learn from it when a row is from.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from knowable_pipeline import charts
from knowable_pipeline.diagnostics.data.columns import Column, DesignMatrix, design_matrix
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import ALPHA, MIN_ROWS, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.models.prediction import OutOfFoldPrediction, predict_column
from knowable_pipeline.diagnostics.phrases import METRIC_NAMES, describe_null, join_names
from knowable_pipeline.diagnostics.statistics.null_model import trend_p_values
from knowable_vintages.progress import track


class _OrderCheck(NamedTuple):
    """One row of the table: a `leak` check of the target, or a `clock` check of a feature."""

    column: str
    check: str
    metric: str
    score: float
    score_without: float
    p_value: float
    flagged: bool


COLUMNS = _OrderCheck._fields
# The two kinds of check share the part's chance of a false alarm.
CHECK_COUNT = 2
MAX_CLOCK_RMSE = 0.9
# The share of the squared error that the row number must remove to count as a leak.
MIN_LEAK_GAIN = 0.01


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Predict the row number from each feature, and then try it as a feature of the target."""
    if not data.columns:
        raise CannotRun("it needs a usable column, and has none")
    data, notes = data.sample(options)
    if data.index.origin_count < MIN_ROWS:
        raise CannotRun(f"too short to tell, with {data.index.origin_count} origins where it needs {MIN_ROWS}")
    if data.index.is_panel:
        notes.append("The rows of an origin share one row number, and trends are judged on their means.")
    checks = _check_clocks(data, options)
    clocks = [check.column for check in checks if check.flagged]
    findings = [_clock_finding(data, clocks, options)] if checks else []
    try:
        leak, finding = _check_leak(data, clocks, options)
        checks.insert(0, leak)
        findings.insert(0, finding)
    except CannotRun as reason:
        findings.append(f"The row number was not tried as a feature: {reason}.")

    table = pd.DataFrame(checks, columns=COLUMNS)
    shown = table[table["check"] == "clock"].set_index("column")
    shown = shown.sort_values(["flagged", "score"], ascending=[False, True])
    chart = charts.flagged_bars(
        "Error in telling the row number from each column",
        "RMSE (no clue scores about 1)",
        shown["score"],
        shown["flagged"],
        ("Acts as a clock", "No evidence"),
    )
    return Diagnosis("order", table, findings + notes, [chart] if len(shown) else [])


def _row_number(data: Dataset) -> Column:
    return Column("", data.index.origins.astype(float))


def _row_number_rmse(columns: list[Column], data: Dataset, options: DiagnosticOptions) -> float:
    """Return the error in predicting the row number from these columns."""
    # Shuffled folds, since a block of row numbers cannot be learnt from the rest.
    shuffled = replace(data.index, ordered=False)
    return predict_column(_row_number(data), design_matrix(columns, data.index), shuffled, options, ("linear",)).rmse


def _check_clocks(data: Dataset, options: DiagnosticOptions) -> list[_OrderCheck]:
    """Check whether each feature counts up, or trends more than its persistence explains."""
    columns = [column for column in data.features if column.varies and column.known.sum() >= MIN_ROWS]
    if not columns:
        return []
    predictors = design_matrix(columns, data.index)
    trends = trend_p_values(predictors.values, 1, data.index, options.new_rng())
    checks = []
    for column in track(columns, "Order", len(columns)):
        ranks = column if column.categories else Column(column.name, rankdata(column.values, nan_policy="omit"))
        score = _row_number_rmse([ranks], data, options)
        p_value = min(1.0, CHECK_COUNT * float(trends[predictors.names == column.name].min()))
        counts_up = column.is_sorted and len(np.unique(column.values[column.known])) > 2
        flagged = counts_up or (p_value <= ALPHA and score <= MAX_CLOCK_RMSE)
        checks.append(_OrderCheck(column.name, "clock", "rmse", score, np.nan, p_value, flagged))
    return checks


def _clock_finding(data: Dataset, clocks: list[str], options: DiagnosticOptions) -> str:
    if not clocks:
        return f"No column acts as a clock: none follows the row number more than {describe_null(data.ordered)} would."
    return (
        f"Acting as a clock: {join_names(clocks, 8)}. The features give away the row number with RMSE "
        f"{_row_number_rmse(data.features, data, options):.2f}, where no clue scores 1, so a model can learn when a "
        "row is from."
    )


def _check_leak(data: Dataset, clocks: list[str], options: DiagnosticOptions) -> tuple[_OrderCheck, str]:
    """Predict the target with and without the row number. Return the check and its finding."""
    target = data.require_target()
    # A clock would stand in for the row number and hide the leak.
    features = design_matrix([column for column in data.features if column.name not in clocks], data.index)
    if not len(features.names):
        features = DesignMatrix(np.zeros((len(data), 1)), np.array([""]))
    numbered = DesignMatrix(np.hstack([features.values, _row_number(data).encoded]), np.append(features.names, ""))
    without_row = predict_column(target, features, data.index, options)
    with_row = predict_column(target, numbered, data.index, options)

    p_value = min(1.0, CHECK_COUNT * _residual_trend_p_value(without_row, data, options))
    row_helps = with_row.rmse**2 < (1 - MIN_LEAK_GAIN) * without_row.rmse**2
    # A lone event in the first or last row is sorted too, by luck.
    is_sorted = target.is_sorted and np.count_nonzero(target.values[target.known]) > 2
    flagged = bool(is_sorted or (row_helps and p_value <= ALPHA))

    metric = METRIC_NAMES[target.metric]
    effect = f"adding the row number takes its {metric} from {without_row.score:.2f} to {with_row.score:.2f}"
    if clocks:
        effect += " (clocks left out)"
    if is_sorted:
        finding = f"Row order leaks the target: {target.name} is in sorted order, and {effect}."
    elif flagged:
        finding = f"Row order leaks the target {target.name}: {effect}."
    else:
        finding = f"There is no evidence that row order leaks the target {target.name}: {effect}."
    check = _OrderCheck(target.name, "leak", target.metric, with_row.score, without_row.score, p_value, flagged)
    return check, finding


def _residual_trend_p_value(prediction: OutOfFoldPrediction, data: Dataset, options: DiagnosticOptions) -> float:
    """Test whether what the features leave unexplained in the target moves with the row number."""
    if prediction.index.origin_count < MIN_ROWS:
        raise CannotRun("too short to tell")
    # The training mean stays in, since that of a blocked fold itself moves with the row.
    residuals = prediction.truth - prediction.lift
    if data.ordered:
        return float(trend_p_values(residuals, 2, prediction.index, options.new_rng()).min())
    row_number = _row_number(data).encoded[: len(residuals)]
    predictor = DesignMatrix(row_number - row_number.mean(), np.array([""]))
    p_values = [
        predict_column(Column("", values), predictor, prediction.index, options).p_value()
        for values in residuals.T
        if np.ptp(values)
    ]
    return len(p_values) * min(p_values) if p_values else 1.0
