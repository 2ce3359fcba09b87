"""Use the row number as a feature, and as a target: leaks through order, and columns that act as a clock."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from knowable_pipeline.diagnostics import figures
from knowable_pipeline.diagnostics.columns import Column, Design, design
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, LEVEL, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.phrases import METRICS, chance, listed
from knowable_pipeline.diagnostics.substitution import predict
from knowable_pipeline.diagnostics.unchanged import trend_p_values
from knowable_vintages.progress import track

COLUMNS = ("column", "check", "metric", "score", "score_without", "p_value", "flagged")
# The two checks share the part's chance of a false alarm.
CHECKS = 2
CLOCK_RMSE = 0.9
LEAST_GAIN = 0.01


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    if not data.columns:
        raise CannotRun("it needs a usable column, and has none")
    data, notes = data.sample(options)
    if data.layout.length < FEWEST_ROWS:
        raise CannotRun(f"too short to tell, with {data.layout.length} origins where it needs {FEWEST_ROWS}")
    if data.layout.is_panel:
        notes.append("The rows of an origin share one row number, and trends are judged on their means.")
    position = Column("", data.layout.origins.astype(float))
    records = _clocks(data, position, options)
    clocks = [record["column"] for record in records if record["flagged"]]
    findings = _clock_findings(data, position, clocks, options) if records else []
    try:
        record, finding = _leak(data, position, clocks, options)
        records.insert(0, record)
        findings.insert(0, finding)
    except CannotRun as reason:
        findings.append(f"The row number was not tried as a feature: {reason}.")

    table = pd.DataFrame(records, columns=COLUMNS)
    shown = table[table["check"] == "clock"].set_index("column")
    shown = shown.sort_values(["flagged", "score"], ascending=[False, True])
    words = ("Error in telling the row number from each column", "RMSE (no clue scores about 1)")
    chart = figures.bars(*words, shown["score"], shown["flagged"], ("Acts as a clock", "No evidence"))
    return Diagnosis("order", table, findings + notes, [chart] if len(shown) else [])


def _clocks(data: Dataset, position: Column, options: DiagnosticOptions) -> list[dict]:
    columns = [column for column in data.features if column.varies and column.known.sum() >= FEWEST_ROWS]
    if not columns:
        return []
    predictors = design(columns, data.layout)
    trends = trend_p_values(predictors.matrix, 1, data.layout, options.generator())
    records = []
    for column in track(columns, "Order", len(columns)):
        ranks = column if column.levels else Column(column.name, rankdata(column.values, nan_policy="omit"))
        own = predictors.owners == column.name
        # Shuffled folds give the score, since a block of row numbers cannot be learnt from the rest.
        # The verdict comes from the trend's test, which keeps the persistence.
        score = predict(position, design([ranks], data.layout), _shuffled(data), options, ("linear",)).rmse
        p_value = min(1.0, CHECKS * float(trends[own].min()))
        counts_up = column.is_sorted and len(np.unique(column.values[column.known])) > 2
        flagged = counts_up or (p_value <= LEVEL and score <= CLOCK_RMSE)
        record = {"column": column.name, "check": "clock", "metric": "rmse", "score": score}
        records.append(record | {"p_value": p_value, "flagged": bool(flagged)})
    return records


def _shuffled(data: Dataset) -> Layout:
    return replace(data.layout, ordered=False)


def _clock_findings(data: Dataset, position: Column, clocks: list[str], options: DiagnosticOptions) -> list[str]:
    if not clocks:
        return [f"No column acts as a clock: none follows the row number more than {chance(data.ordered)} would."]
    together = predict(position, design(data.features, data.layout), _shuffled(data), options, ("linear",))
    return [
        f"Acting as a clock: {listed(clocks, 8)}. The features give away the row number with RMSE "
        f"{together.rmse:.2f}, where no clue scores 1, so a model can learn when a row is from."
    ]


def _leak(data: Dataset, position: Column, clocks: list[str], options: DiagnosticOptions) -> tuple[dict, str]:
    target = data.require_target()
    # A clock would stand in for the row number and hide the leak.
    features = design([column for column in data.features if column.name not in clocks], data.layout)
    if not len(features.owners):
        features = Design(np.zeros((len(data), 1)), np.array([""]))
    numbered = Design(np.hstack([features.matrix, position.encoded]), np.append(features.owners, ""))
    without, with_row = (predict(target, x, data.layout, options) for x in (features, numbered))

    # Against the whole mean, since the training mean of a blocked fold itself moves with the row.
    unexplained = without.truth - without.lift
    if without.layout.length < FEWEST_ROWS:
        raise CannotRun("too short to tell")
    if data.ordered:
        p_value = float(trend_p_values(unexplained, 2, without.layout, options.generator()).min())
    else:
        row = position.encoded[: len(unexplained)]
        alone = Design(row - row.mean(), np.array([""]))
        tests = [
            predict(Column("", part), alone, without.layout, options).p_value()
            for part in unexplained.T
            if np.ptp(part)
        ]
        p_value = len(tests) * min(tests) if tests else 1.0
    p_value = min(1.0, CHECKS * p_value)
    helps = with_row.rmse**2 < (1 - LEAST_GAIN) * without.rmse**2
    # A lone event in the first or last row is sorted too, by luck.
    is_sorted = target.is_sorted and np.count_nonzero(target.values[target.known]) > 2
    flagged = is_sorted or (helps and p_value <= LEVEL)

    metric = METRICS[target.metric]
    effect = f"adding the row number takes its {metric} from {without.score:.2f} to {with_row.score:.2f}"
    if clocks:
        effect += " (clocks left out)"
    if is_sorted:
        finding = f"Row order leaks the target: {target.name} is in sorted order, and {effect}."
    elif flagged:
        finding = f"Row order leaks the target {target.name}: {effect}."
    else:
        finding = f"There is no evidence that row order leaks the target {target.name}: {effect}."
    record = {"column": target.name, "check": "leak", "metric": target.metric}
    scores = {"score": with_row.score, "score_without": without.score}
    return record | scores | {"p_value": p_value, "flagged": bool(flagged)}, finding
