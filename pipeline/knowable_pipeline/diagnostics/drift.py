"""Tell training rows from test rows: whether they differ, in what, and which rows resemble the test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics import figures
from knowable_pipeline.diagnostics.columns import Column
from knowable_pipeline.diagnostics.comparison import Comparison, compare
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import CannotRun, Chart, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.phrases import foremost, listed
from knowable_pipeline.diagnostics.preparing import persistent

OF_FEATURES = ("auc", "p_value", "drifted", "columns", "null_auc_95", "train_rows", "test_rows", "split")
COLUMNS = (*OF_FEATURES, "target_p_value", "target_drifted", "target_change")


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    data.require_features(1)
    notes = []
    if data.split is None:
        split = data.layout.last_quarter()
        unit = "origins" if data.layout.is_panel else "rows"
        notes.append(f"No split was given, so the last quarter of the {unit} stands for the test rows.")
    else:
        split = min(data.split, len(data))
    target, target_findings = _target(data, split, options) if isinstance(data.target, Column) else ({}, [])
    features = compare(data, split, options, questions=2 if target else 1)

    used = features.data
    columns = features.columns
    summary = {
        "auc": features.auc,
        "p_value": features.p_value,
        "drifted": features.drifted,
        "columns": ", ".join(columns.loc[columns["drifted"], "column"]),
        "null_auc_95": features.null_auc,
        "train_rows": features.split,
        "test_rows": len(used) - features.split,
        "split": data.labels[split],
    }
    table = pd.DataFrame([summary | target], columns=COLUMNS).astype({"target_drifted": "boolean"})
    resemblance = pd.DataFrame({"row": used.rows, "time": used.labels})
    resemblance["resemblance"] = features.resemblance[used.layout.origins]
    if used.layout.is_panel:
        notes.append("Entities move together, so this compares origins, by their means over the entities.")
    details = {"columns": columns, "resemblance": resemblance[: features.split]}
    findings = _findings(features, data.labels[split]) + target_findings + notes + features.notes
    return Diagnosis("drift", table, findings, _charts(features), details)


def _target(data: Dataset, split: int, options: DiagnosticOptions) -> tuple[dict[str, object], list[str]]:
    """The same test of the target alone, on the rows that have a label."""
    try:
        target = data.require_target()
        # A target may come in spells although no feature shows the rows to be in time order.
        in_spells = not options.unordered and bool(persistent([target]))
        layout = replace(data.layout, ordered=data.ordered or in_spells)
        alone = replace(data, features=[target], layout=layout).take(np.flatnonzero(target.known))
        found = compare(alone, int(target.known[:split].sum()), options, questions=2)
    except CannotRun as reason:
        return {}, [f"The target was not tested for drift: {reason}."]
    change = found.columns["change"].iloc[0]
    evidence = f"({_before_and_after(target, split)}p = {found.p_value:.3f})"
    if found.drifted:
        finding = f"Drift in the target {target.name}: the test rows have {change or 'other values'} {evidence}."
    else:
        finding = f"There is no evidence of drift in the target {target.name} {evidence}."
    return {"target_p_value": found.p_value, "target_drifted": found.drifted, "target_change": change}, [finding]


def _before_and_after(target: Column, split: int) -> str:
    if len(target.levels) > 2:
        return ""
    before, after = (np.nanmean(side) for side in np.split(target.values, [split]))
    if target.levels:
        return f"it is {target.levels[1]} in {before:.1%} of training rows and {after:.1%} of test rows; "
    return f"its mean goes from {before:.4g} to {after:.4g}; "


def _charts(features: Comparison) -> list[Chart]:
    data = features.data
    shown = features.columns.set_index("column")
    words = ("How far each column tells test rows from training rows", "ROC AUC alone (chance is 0.5)")
    legend = ("Drifted", "Usual for its persistence" if data.ordered else "No evidence")
    charts = [figures.bars(*words, shown["auc"], shown["drifted"], legend)]
    if data.ordered and np.ptp(features.resemblance):
        title = "How much each row resembles the test rows (shaded)"
        labels = data.labels[data.layout.starts]
        shaded = [slice(data.layout.origins[features.split], len(labels))]
        charts.append(figures.through_time(title, "Probability", labels, features.resemblance, shaded))
    return charts


def _findings(features: Comparison, first_test: str) -> list[str]:
    data = features.data
    columns = features.columns
    resemblance = features.resemblance[: data.layout.origins[features.split]]
    rival = "series of the same persistence that do not drift" if data.ordered else "shuffled rows"
    evidence = (
        f"A classifier tells them apart with ROC AUC {features.auc:.2f}, where {rival} reach "
        f"{features.null_auc:.2f} one time in twenty."
    )
    p_value = f"p = {features.p_value:.3f}"
    sides = f"rows from {first_test} on differ from the earlier ones"
    if not features.drifted:
        findings = [f"No drift in the features: there is no evidence that the {sides} ({p_value}). {evidence}"]
    else:
        if features.auc <= features.null_auc:
            evidence += " So the evidence lies in single columns, not in that score."
        changes = columns[columns["drifted"]].groupby("change", sort=False)["column"]
        sentences = [f"The test rows have {change} in {listed(names)}." for change, names in changes]
        findings = [f"Drift in the features: the {sides} ({p_value}). {evidence}"]
        findings += foremost(sentences) or ["No single column accounts for it."]
        alike = f"Training rows that look more like test rows: {(resemblance > 0.5).mean():.0%}."
        if data.ordered:
            length = max(len(resemblance) // 10, 1)
            start = int(np.convolve(resemblance, np.ones(length), "valid").argmax())
            alike += f" The most alike stretch is {data.span(*data.layout.starts[[start, start + length - 1]])}."
        findings.append(alike if np.ptp(resemblance) else "The classifier cannot rank the training rows.")
    flagged = set(columns.loc[columns["drifted"], "column"])
    if loose := [c.name for c in data.features if c.name not in flagged and data.wanders(c)]:
        findings.append(
            f"So persistent that even a large move is no evidence of drift: {listed(loose)}. "
            "A model may still meet values there that it was never trained on."
        )
    return findings
