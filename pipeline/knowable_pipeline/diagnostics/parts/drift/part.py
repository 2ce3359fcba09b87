"""Run the `drift` diagnostic on the features and on the target, and word its findings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.diagnostics.data.columns import Column
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.preparing import find_persistent
from knowable_pipeline.diagnostics.diagnosis import CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.parts.drift.comparison import DriftComparison, compare_sides
from knowable_pipeline.diagnostics.phrases import first_sentences, join_names

COLUMNS = (
    "auc",
    "p_value",
    "drifted",
    "columns",
    "null_auc_95",
    "train_rows",
    "test_rows",
    "split",
    "target_p_value",
    "target_drifted",
    "target_change",
)


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Tell training rows from test rows: whether they differ, in what, and which rows resemble the test."""
    data.require_features(1)
    notes = []
    if data.split is None:
        split = data.index.last_quarter_start
        unit = "origins" if data.index.is_panel else "rows"
        notes.append(f"No split was given, so the last quarter of the {unit} stands for the test rows.")
    else:
        split = min(data.split, len(data))
    target_cells, target_findings = _test_target(data, split, options)
    comparison = compare_sides(data, split, options, test_count=2 if target_cells else 1)

    used = comparison.data
    feature_cells = {
        "auc": comparison.auc,
        "p_value": comparison.p_value,
        "drifted": comparison.drifted,
        "columns": ", ".join(comparison.drifted_columns),
        "null_auc_95": comparison.null_auc,
        "train_rows": comparison.split,
        "test_rows": len(used) - comparison.split,
        "split": data.row_names[split],
    }
    table = pd.DataFrame([feature_cells | target_cells], columns=COLUMNS).astype({"target_drifted": "boolean"})
    resemblance = pd.DataFrame(
        {"row": used.table_rows, "time": used.row_names, "resemblance": comparison.resemblance[used.index.origins]}
    )
    if used.index.is_panel:
        notes.append("Entities move together, so this compares origins, by their means over the entities.")
    details = {"columns": comparison.columns, "resemblance": resemblance[: comparison.split].copy()}
    findings = _feature_findings(comparison, data.row_names[split]) + target_findings + notes + comparison.notes
    return Diagnosis("drift", table, findings, _draw(comparison), details)


def _test_target(data: Dataset, split: int, options: DiagnosticOptions) -> tuple[dict[str, object], list[str]]:
    """Test any target by itself, on the rows that have a label. Return its cells of the table, and its finding."""
    if not isinstance(data.target, Column):
        return {}, []
    try:
        target = data.require_target()
        # A target may come in spells although no feature shows the rows to be in time order.
        in_spells = not options.unordered and bool(find_persistent([target]))
        index = replace(data.index, ordered=data.ordered or in_spells)
        alone = replace(data, features=[target], index=index).take(np.flatnonzero(target.known))
        comparison = compare_sides(alone, int(target.known[:split].sum()), options, test_count=2)
    except CannotRun as reason:
        return {}, [f"The target was not tested for drift: {reason}."]
    change = comparison.columns["change"].iloc[0]
    evidence = f"({_describe_means(target, split)}p = {comparison.p_value:.3f})"
    if comparison.drifted:
        finding = f"Drift in the target {target.name}: the test rows have {change or 'other values'} {evidence}."
    else:
        finding = f"There is no evidence of drift in the target {target.name} {evidence}."
    cells = {"target_p_value": comparison.p_value, "target_drifted": comparison.drifted, "target_change": change}
    return cells, [finding]


def _describe_means(target: Column, split: int) -> str:
    """Return a clause with the target's mean on each side of the split, or nothing if it has several classes."""
    if len(target.categories) > 2:
        return ""
    before = np.nanmean(target.values[:split])
    after = np.nanmean(target.values[split:])
    if target.categories:
        return f"it is {target.categories[1]} in {before:.1%} of training rows and {after:.1%} of test rows; "
    return f"its mean goes from {before:.4g} to {after:.4g}; "


def _draw(comparison: DriftComparison) -> list[charts.Chart]:
    data = comparison.data
    columns = comparison.columns.set_index("column")
    title = "How far each column tells test rows from training rows"
    legend = ("Drifted", "Usual for its persistence" if data.ordered else "No evidence")
    figures = [charts.flagged_bars(title, "ROC AUC alone (chance is 0.5)", columns["auc"], columns["drifted"], legend)]
    if data.ordered and np.ptp(comparison.resemblance):
        title = "How much each row resembles the test rows (shaded)"
        names = data.row_names[data.index.origin_starts]
        test_origins = slice(comparison.first_test_origin, len(names))
        figures.append(charts.line_along_rows(title, "Probability", names, comparison.resemblance, [test_origins]))
    return figures


def _feature_findings(comparison: DriftComparison, first_test_name: str) -> list[str]:
    data = comparison.data
    null = "series of the same persistence that do not drift" if data.ordered else "shuffled rows"
    evidence = (
        f"A classifier tells them apart with ROC AUC {comparison.auc:.2f}, where {null} reach "
        f"{comparison.null_auc:.2f} one time in twenty."
    )
    claim = f"rows from {first_test_name} on differ from the earlier ones (p = {comparison.p_value:.3f})"
    if comparison.drifted:
        if comparison.auc <= comparison.null_auc:
            evidence += " So the evidence lies in single columns, not in that score."
        by_change = comparison.columns[comparison.columns["drifted"]].groupby("change", sort=False)["column"]
        changes = [f"The test rows have {change!s} in {join_names(names)}." for change, names in by_change]
        findings = [f"Drift in the features: the {claim}. {evidence}"]
        findings += first_sentences(changes) or ["No single column accounts for it."]
        findings.append(_resemblance_finding(comparison))
    else:
        findings = [f"No drift in the features: there is no evidence that the {claim}. {evidence}"]
    drifted = set(comparison.drifted_columns)
    if wandering := [column.name for column in data.features if column.name not in drifted and data.wanders(column)]:
        findings.append(
            f"So persistent that even a large move is no evidence of drift: {join_names(wandering)}. "
            "A model may still meet values there that it was never trained on."
        )
    return findings


def _resemblance_finding(comparison: DriftComparison) -> str:
    """Say how many training rows look like test rows, and which tenth of them does most."""
    data = comparison.data
    resemblance = comparison.resemblance[: comparison.first_test_origin]
    if not np.ptp(resemblance):
        return "The classifier cannot rank the training rows."
    finding = f"Training rows that look more like test rows: {(resemblance > 0.5).mean():.0%}."
    if not data.ordered:
        return finding
    length = max(len(resemblance) // 10, 1)
    start = int(np.convolve(resemblance, np.ones(length), "valid").argmax())
    first, last = data.index.origin_starts[[start, start + length - 1]]
    return f"{finding} The most alike stretch is {data.name_span(first, last)}."
