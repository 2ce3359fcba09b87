"""The `stability` diagnostic: select features in several windows, to see which matter throughout and which once."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from knowable_pipeline import charts
from knowable_pipeline.diagnostics.data.columns import Column, DesignMatrix, design_matrix
from knowable_pipeline.diagnostics.data.dataset import WANDERING_AUTOCORRELATION, Dataset
from knowable_pipeline.diagnostics.data.row_index import EPSILON, RowIndex, find_runs
from knowable_pipeline.diagnostics.diagnosis import ALPHA, MIN_ROWS, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.models.folds import MIN_ORIGINS
from knowable_pipeline.diagnostics.models.learners import LEARNERS
from knowable_pipeline.diagnostics.phrases import describe_null, first_sentences, join_names
from knowable_pipeline.diagnostics.statistics.significance import adjust_p_values, correlation_test
from knowable_pipeline.scoring.sentences import counted
from knowable_vintages.progress import track

COLUMNS = ("feature", "verdict", "periods", "importance", "selected", "p_value", "p_alone", "p_varies")
CRITERIA = ("correlation", "linear", "stumps", "forest")
MAX_SELECTED = 10
# The z-score of a window's one-sided test at 5%, and the stricter one for naming it as a period.
PRESENT_Z = 1.645
CLEAR_Z = 2.576
# The level of the test that an effect differs between windows.
VARIATION_ALPHA = 0.01
FEW_SPELLS = 15

# The rows of each window, by its name.
WindowRows = dict[str, np.ndarray]


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Rank and test the features in each window, and report when each one matters to the target."""
    data.require_features(1)
    data = data.take(np.flatnonzero(data.require_target().known))
    data, notes = data.sample(options)
    target = data.require_target()
    window_count = _count_windows(data, options.windows)
    predictors = design_matrix(data.features, data.index)
    if not len(predictors.names):
        raise CannotRun("no feature varies in the labelled rows")
    windows = _make_windows(data, target, window_count, notes)

    records = []
    for name, rows in track(windows.items(), "Stability", len(windows)):
        records += _rank_features(predictors.take(rows), target.encoded[rows], name)
    importances = pd.DataFrame(records, columns=["feature", "window", "criterion", "importance", "selected"])
    table = _judge_features(predictors, target.encoded, windows, data.index)
    table = table.join(importances.groupby("feature")[["importance", "selected"]].mean(), on="feature")
    table = table[list(COLUMNS)].sort_values("importance", ascending=False, ignore_index=True)

    by_window = importances.pivot_table("importance", "feature", "window").loc[table["feature"], list(windows)]
    by_window.columns = pd.Index([name.split(" to ")[0] for name in windows])
    title = "Share of importance in each window, averaged over criteria"
    chart = charts.heat_map(title, "Window, by its start", by_window)
    findings = _findings(table, len(windows), data.ordered)
    near_misses = table.loc[(table["p_value"] > ALPHA) & (table["p_alone"] <= ALPHA), "feature"]
    if len(near_misses):
        findings.append(f"Would pass alone, but not as one of {len(table)} tried: {join_names(near_misses)}.")
    spells = len(find_runs(data.index.stack_entities(target.values) == 1))
    if data.ordered and len(target.categories) == 2 and spells < FEW_SPELLS:
        findings.append(
            f"The rarer class of {target.name} comes in only {counted(spells, 'spell')}, so a feature "
            "can matter without being shown to."
        )
    return Diagnosis("stability", table, findings + notes, [chart], {"importances": importances})


def _count_windows(data: Dataset, wanted: int) -> int:
    """Return as many of the wanted windows as the rows allow, which must be two at least."""
    if len(data) < 2 * MIN_ROWS:
        raise CannotRun(f"too few rows have a label ({len(data)}, and two windows need {2 * MIN_ROWS})")
    if data.index.origin_count < 2 * MIN_ORIGINS:
        raise CannotRun(f"too short to tell, as two windows need labels at {2 * MIN_ORIGINS} origins")
    return min(wanted, len(data) // MIN_ROWS, data.index.origin_count // MIN_ORIGINS)


def _make_windows(data: Dataset, target: Column, count: int, notes: list[str]) -> WindowRows:
    """Split the rows into windows, and keep those in which the target varies."""
    if target.is_sorted and not data.ordered:
        windows = {f"subset {first + 1}": np.arange(first, len(data), count) for first in range(count)}
        notes.append("The rows are sorted by the target, so each window takes rows from all through the table.")
    else:
        blocks = map(data.index.rows_at, np.array_split(np.arange(data.index.origin_count), count))
        windows = {data.name_span(rows[0], rows[-1]): rows for rows in blocks}
    if constant := [name for name, rows in windows.items() if np.ptp(target.encoded[rows], axis=0).max() == 0]:
        notes.append(f"Left out because the target has a single class or value there: {join_names(constant)}.")
    if len(windows) - len(constant) < 2:
        raise CannotRun("the target has a single class or value in all windows but one at most")
    return {name: rows for name, rows in windows.items() if name not in constant}


def _rank_features(predictors: DesignMatrix, y: np.ndarray, window: str) -> list[tuple[str, str, str, float, bool]]:
    """Return each feature's share of importance under each criterion, and whether it is in the top third."""
    x = predictors.values - predictors.values.mean(axis=0)
    y = y - y.mean(axis=0)
    records = []
    for criterion in CRITERIA:
        if criterion == "correlation":
            importance = ((x.T @ y) ** 2).sum(axis=1) / ((x * x).sum(axis=0) + 1e-9)
        else:
            importance = LEARNERS[criterion](x, y).importance
        shares = pd.Series(importance / (importance.sum() + EPSILON)).groupby(predictors.names).sum()
        is_top = shares.rank(ascending=False, method="first") <= min(MAX_SELECTED, np.ceil(len(shares) / 3))
        for name, share, is_selected in zip(shares.index, shares, is_top & (shares > 0), strict=True):
            records.append((name, window, criterion, share, is_selected))
    return records


def _judge_features(predictors: DesignMatrix, y: np.ndarray, windows: WindowRows, index: RowIndex) -> pd.DataFrame:
    """Give each feature a verdict from tests in each window. Importances cannot: they always rank something first."""
    # Distance from the middle catches a feature whose extremes matter on both sides.
    # A trending feature lies on one side for a whole window, and there it would only mimic the level.
    has_middle = np.array(
        [len(np.unique(x)) > 3 and index.autocorrelation(x) <= WANDERING_AUTOCORRELATION for x in predictors.values.T]
    )
    terms = np.hstack([predictors.values, np.abs(predictors.values[:, has_middle])])
    names = np.tile(np.concatenate([predictors.names, predictors.names[has_middle]]), y.shape[1])

    def z_scores(rows: np.ndarray) -> np.ndarray:
        """Test each term against each outcome in these rows, and turn the p-values back into signed z-scores."""
        z, p_values = np.hstack([correlation_test(outcome[rows], terms[rows], index.take(rows)) for outcome in y.T])
        return np.sign(z) * np.maximum(-ndtri(np.maximum(p_values, 1e-300)), 0)

    by_window = np.array([z_scores(rows) for rows in windows.values()])
    overall = z_scores(np.arange(len(y)))
    table = pd.DataFrame(
        _judge_feature(str(name), by_window[:, names == name], overall[names == name], list(windows), index.is_panel)
        for name in dict.fromkeys(predictors.names)
    )
    table["p_value"] = adjust_p_values(table["p_alone"])
    table.loc[table["p_value"] > ALPHA, ["verdict", "periods"]] = ["no evidence", ""]
    return table


def _judge_feature(
    name: str, by_window: np.ndarray, overall: np.ndarray, window_names: list[str], is_panel: bool
) -> dict[str, object]:
    """Test whether one feature matters, and say when if it does, from its terms' z-scores by window and overall."""
    count = len(window_names)
    p_pooled = 2 * ndtr(-np.abs(overall))
    if is_panel:
        # Entities whose levels match by chance do so in every window, so only differences are fresh evidence.
        p_anywhere = chdtrc(count - 1, count * by_window.var(axis=0))
    else:
        p_anywhere = chdtrc(count, (by_window**2).sum(axis=0))
    p_values = 2 * np.minimum(p_pooled, p_anywhere)
    # The verdict is that of the strongest term.
    z = by_window[:, (by_window**2).sum(axis=0).argmax()]
    # Being significant here and not there is no proof of a difference, so that has its own test.
    p_varies = float(chdtrc(count - 1, ((z - z.mean()) ** 2).sum()))
    is_present = z * np.sign(z.sum()) >= PRESENT_Z
    is_clear = np.abs(z) >= CLEAR_Z
    if is_present.all() or (p_varies > VARIATION_ALPHA and is_present.mean() > 0.5):
        verdict = "throughout"
    elif p_varies > VARIATION_ALPHA or not is_clear.any():
        verdict = "overall"
    elif z[is_clear].min() < 0 < z[is_clear].max():
        verdict = "changes sign"
    else:
        verdict = "one period" if is_clear.sum() == 1 else "some periods"
    clear_windows = [window_names[position] for position in np.flatnonzero(is_clear)]
    return {
        "feature": name,
        "verdict": verdict,
        "periods": "" if verdict in ("throughout", "overall") else "; ".join(clear_windows),
        "p_alone": min(1.0, len(p_values) * float(p_values.min())),
        "p_varies": p_varies,
    }


def _findings(table: pd.DataFrame, window_count: int, ordered: bool) -> list[str]:
    if (table["verdict"] == "no evidence").all():
        reason = f"in {window_count} windows, none follows the target more than {describe_null(ordered)} would"
        return [f"No feature is shown to matter: {reason}."]
    names_by_verdict = {verdict: join_names(names) for verdict, names in table.groupby("verdict")["feature"]}
    findings = []
    if "throughout" in names_by_verdict:
        findings.append(f"Mattering throughout the {window_count} windows: {names_by_verdict['throughout']}.")
    sentences = []
    for _, row in table[table["periods"] != ""].iterrows():
        periods = join_names(row["periods"].split("; "))
        if row["verdict"] == "changes sign":
            sentences.append(f"The effect of {row['feature']} changes sign among {periods}.")
        else:
            sentences.append(f"{row['feature']} is shown to matter only in {periods}.")
    findings += first_sentences(sentences)
    if "overall" in names_by_verdict:
        findings.append(f"Mattering overall, but too weakly to tell in which windows: {names_by_verdict['overall']}.")
    if "no evidence" in names_by_verdict:
        findings.append(f"Not shown to matter in any window: {names_by_verdict['no evidence']}.")
    return findings
