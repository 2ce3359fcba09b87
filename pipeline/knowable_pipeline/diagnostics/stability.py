"""Repeat feature selection across windows and criteria: what matters throughout, and what only once?"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from knowable_pipeline.diagnostics import figures
from knowable_pipeline.diagnostics.columns import Design, design
from knowable_pipeline.diagnostics.dataset import WANDERING, Dataset
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, LEVEL, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.folds import FEWEST_ORIGINS
from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.learners import LEARNERS
from knowable_pipeline.diagnostics.nulls import association, holm
from knowable_pipeline.diagnostics.phrases import chance, counted, foremost, listed
from knowable_pipeline.targets.event_scores import runs
from knowable_vintages.progress import track

COLUMNS = ("feature", "verdict", "periods", "importance", "selected", "p_value", "p_alone", "p_varies")
CRITERIA = ("correlation", "linear", "stumps", "forest")
MOST_SELECTED = 10
# A window's one-sided test at 5%, and the stricter one for naming it as a period.
PRESENT = 1.645
CLEAR = 2.576
VARIES = 0.01
FEW_SPELLS = 15


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    data.require_features(1)
    data = data.take(np.flatnonzero(data.require_target().known))
    data, notes = data.sample(options)
    target = data.require_target()
    predictors = design(data.features, data.layout)
    count = min(options.windows, len(data) // FEWEST_ROWS)
    if count < 2:
        raise CannotRun(f"too few rows have a label ({len(data)}, and two windows need {2 * FEWEST_ROWS})")
    count = min(count, data.layout.length // FEWEST_ORIGINS)
    if count < 2:
        raise CannotRun(f"too short to tell, as two windows need labels at {2 * FEWEST_ORIGINS} origins")
    if not len(predictors.owners):
        raise CannotRun("no feature varies in the labelled rows")
    if target.is_sorted and not data.ordered:
        windows = {f"subset {k + 1}": np.arange(k, len(data), count) for k in range(count)}
        notes.append("The rows are sorted by the target, so each window takes rows from all through the table.")
    else:
        blocks = map(data.layout.rows_at, np.array_split(np.arange(data.layout.length), count))
        windows = {data.span(rows[0], rows[-1]): rows for rows in blocks}
    if flat := [name for name, rows in windows.items() if np.ptp(target.encoded[rows], axis=0).max() == 0]:
        notes.append(f"Left out because the target has a single class or value there: {listed(flat)}.")
        windows = {name: rows for name, rows in windows.items() if name not in flat}
    if len(windows) < 2:
        raise CannotRun("the target has a single class or value in all windows but one at most")

    records = []
    for name, rows in track(windows.items(), "Stability", len(windows)):
        records += _importances(predictors.take(rows), target.encoded[rows], name)
    importances = pd.DataFrame(records, columns=["feature", "window", "criterion", "importance", "selected"])
    table = _verdicts(predictors, target.encoded, windows, data.layout)
    table = table.join(importances.groupby("feature")[["importance", "selected"]].mean(), on="feature")
    table = table.sort_values("importance", ascending=False, ignore_index=True)[list(COLUMNS)]

    by_window = importances.pivot_table("importance", "feature", "window").loc[table["feature"], list(windows)]
    by_window.columns = [name.split(" to ")[0] for name in windows]
    title = "Share of importance in each window, averaged over criteria"
    figure = figures.grid(title, "Window, by its start", by_window)
    findings = _findings(table, len(windows), data.ordered)
    if len(hints := table[(table["p_value"] > LEVEL) & (table["p_alone"] <= LEVEL)]):
        findings.append(f"Would pass alone, but not as one of {len(table)} tried: {listed(hints['feature'])}.")
    spells = len(runs(data.layout.end_to_end(target.values) == 1))
    if data.ordered and len(target.levels) == 2 and spells < FEW_SPELLS:
        findings.append(
            f"The rarer class of {target.name} comes in only {counted(spells, 'spell')}, so a feature "
            "can matter without being shown to."
        )
    return Diagnosis("stability", table, findings + notes, [figure], {"importances": importances})


def _importances(predictors: Design, y: np.ndarray, window: str) -> list[tuple]:
    """Each feature's share of importance under each criterion, and whether it is in the top third."""
    x = predictors.matrix - predictors.matrix.mean(axis=0)
    y = y - y.mean(axis=0)
    records = []
    for criterion in CRITERIA:
        if criterion == "correlation":
            raw = ((x.T @ y) ** 2).sum(axis=1) / ((x * x).sum(axis=0) + 1e-9)
        else:
            raw = LEARNERS[criterion](x, y).importance
        share = pd.Series(raw / (raw.sum() + 1e-12)).groupby(predictors.owners).sum()
        top = share.rank(ascending=False, method="first") <= min(MOST_SELECTED, np.ceil(len(share) / 3))
        records += [(name, window, criterion, value, top[name] and value > 0) for name, value in share.items()]
    return records


def _verdicts(predictors: Design, y: np.ndarray, windows: dict[str, np.ndarray], layout: Layout) -> pd.DataFrame:
    """Importances always rank something first, so the verdicts come from tests in each window."""
    # Distance from the middle catches a feature whose extremes matter on both sides.
    # A trending feature lies on one side for a whole window, and there it would only mimic the level.
    numeric = np.array([len(np.unique(x)) > 3 and layout.memory(x) <= WANDERING for x in predictors.matrix.T])
    terms = np.hstack([predictors.matrix, np.abs(predictors.matrix[:, numeric])])
    owners = np.tile(np.concatenate([predictors.owners, predictors.owners[numeric]]), y.shape[1])
    scores = np.empty((len(windows) + 1, len(owners)))
    for place, rows in enumerate([*windows.values(), np.arange(len(y))]):
        z, p = np.hstack([association(outcome[rows], terms[rows], layout.take(rows)) for outcome in y.T])
        scores[place] = np.sign(z) * np.maximum(-ndtri(np.maximum(p, 1e-300)), 0)
    records = [
        {"feature": str(name)}
        | _judge(scores[:-1, owners == name], scores[-1, owners == name], list(windows), layout.is_panel)
        for name in dict.fromkeys(predictors.owners)
    ]
    table = pd.DataFrame(records)
    table["p_alone"] = table["p_value"]
    table["p_value"] = holm(table["p_value"].to_numpy())
    table.loc[table["p_value"] > LEVEL, ["verdict", "periods"]] = ["no evidence", ""]
    return table


def _judge(scores: np.ndarray, overall: np.ndarray, windows: list[str], is_panel: bool) -> dict[str, object]:
    """One feature's verdict if it matters, from its terms' z-scores in each window and in all rows."""
    count = len(windows)
    pooled = 2 * ndtr(-np.abs(overall))
    anywhere = chdtrc(count, (scores**2).sum(axis=0))
    if is_panel:
        # Entities whose levels match by chance do so in every window, so only differences are fresh evidence.
        anywhere = chdtrc(count - 1, count * scores.var(axis=0))
    p_values = 2 * np.minimum(pooled, anywhere)
    z = scores[:, (scores**2).sum(axis=0).argmax()]
    # Being significant here and not there is no proof of a difference, so that has its own test.
    p_varies = float(chdtrc(count - 1, ((z - z.mean()) ** 2).sum()))
    present = z * np.sign(z.sum()) >= PRESENT
    clear = np.abs(z) >= CLEAR
    if present.all() or (p_varies > VARIES and present.mean() > 0.5):
        verdict = "throughout"
    elif p_varies > VARIES or not clear.any():
        verdict = "overall"
    elif z[clear].min() < 0 < z[clear].max():
        verdict = "changes sign"
    else:
        verdict = "one period" if clear.sum() == 1 else "some periods"
    named = [name for name, shown in zip(windows, clear, strict=True) if shown]
    return {
        "verdict": verdict,
        "periods": "" if verdict in ("throughout", "overall") else "; ".join(named),
        "p_value": min(1.0, len(p_values) * float(p_values.min())),
        "p_varies": p_varies,
    }


def _findings(table: pd.DataFrame, windows: int, ordered: bool) -> list[str]:
    named = table.groupby("verdict")["feature"].agg(listed)
    if (table["verdict"] == "no evidence").all():
        reason = f"in {windows} windows, none follows the target more than {chance(ordered)} would"
        return [f"No feature is shown to matter: {reason}."]
    findings = []
    if "throughout" in named:
        findings.append(f"Mattering throughout the {windows} windows: {named['throughout']}.")
    sentences = []
    for row in table[table["periods"] != ""].itertuples():
        periods = listed(row.periods.split("; "))
        if row.verdict == "changes sign":
            sentences.append(f"The effect of {row.feature} changes sign among {periods}.")
        else:
            sentences.append(f"{row.feature} is shown to matter only in {periods}.")
    findings += foremost(sentences)
    if "overall" in named:
        findings.append(f"Mattering overall, but too weakly to tell in which windows: {named['overall']}.")
    if "no evidence" in named:
        findings.append(f"Not shown to matter in any window: {named['no evidence']}.")
    return findings
