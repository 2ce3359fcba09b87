"""The `artefacts` diagnostic: predict where a column is missing, outlying or much revised, to see if that is random.

A column's *marks* of one kind are a 0/1 column that says which of its rows are odd in that way.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from knowable_pipeline import charts
from knowable_pipeline.diagnostics.data.columns import Column, DesignMatrix, design_matrix
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.row_index import RowIndex, find_runs, sample_evenly
from knowable_pipeline.diagnostics.diagnosis import ALPHA, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.models.prediction import predict_column
from knowable_pipeline.diagnostics.phrases import describe_null, first_sentences, join_names
from knowable_pipeline.diagnostics.statistics.significance import adjust_p_values
from knowable_pipeline.scoring.sentences import counted
from knowable_vintages.progress import track


class _MarkTest(NamedTuple):
    """One way to predict marks: the models to try, and the table's columns that hold the result."""

    models: tuple[str, ...]
    auc: str
    p_value: str
    drivers: str


FROM_VALUES = _MarkTest(("linear", "stumps"), "auc_values", "p_values", "value_drivers")
FROM_MARKS = _MarkTest(("linear",), "auc_marks", "p_marks", "mark_drivers")
COLUMNS = (
    "column",
    "kind",
    "count",
    "verdict",
    "auc_values",
    "p_values",
    "value_drivers",
    "auc_marks",
    "p_marks",
    "mark_drivers",
    "p_bunched",
    "longest_run",
)
NOUNS = {"missing": "gaps", "outlier": "outliers", "revision": "large revisions"}
MIN_MARKS_TO_MODEL = 8
MIN_MARKS_FOR_RUNS_TEST = 5
MIN_RUNS = 3
MIN_AUC = 0.55
# An outlier lies this many robust standard deviations from the median.
OUTLIER_DISTANCE = 4.0
IQR_IN_SDS = 1.349
ROLLING_ROWS = 121
LARGE_REVISION_QUANTILE = 0.9


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    """Mark each column's oddities, and report whether they are predictable, bunched or random."""
    data.require_features(1)
    marks_by_kind = _mark_oddities(data)
    table = _judge_marks(marks_by_kind, data, options)
    findings = []
    figures = []
    for kind in marks_by_kind:
        noun = NOUNS[kind]
        rows = table[table["kind"] == kind].set_index("column")
        findings += _findings(noun, rows, data.ordered)
        areas = pd.DataFrame({"From other values": rows["auc_values"], f"From other {noun}": rows["auc_marks"]})
        best_first = areas.max(axis=1).dropna().sort_values(ascending=False).index
        if len(best_first):
            title = f"How well each column's {noun} can be predicted"
            figures.append(charts.grouped_bars(title, "ROC AUC (chance is 0.5)", areas.loc[best_first]))
    findings += _shared_gap_findings(marks_by_kind["missing"])
    if len(data) > options.max_rows and table["p_values"].notna().any():
        how = "from whole entities" if data.index.is_panel else "with as many of the marked rows as fit in half of it"
        findings.append(
            f"Counts are of all {len(data):,} rows. Each model used a sample of at most {options.max_rows:,}, {how}."
        )
    return Diagnosis("artefacts", table, findings, figures)


def _mark_oddities(data: Dataset) -> dict[str, list[Column]]:
    """Return, for each kind, the marks of the columns that have any. A mark is NaN where it cannot be told."""
    gaps = {column.name: 1.0 - column.known for column in data.columns}
    if data.ordered and isinstance(data.target, Column):
        # The newest labels are simply not in yet, which is no oddity.
        origins = data.index.origins
        gaps[data.target.name][origins > origins[data.target.known].max()] = np.nan
    outliers = {column.name: _mark_outliers(column, data) for column in data.columns if not column.categories}
    kinds = {"missing": gaps, "outlier": outliers}
    if data.revisions:
        kinds["revision"] = {name: _mark_large_revisions(values) for name, values in data.revisions.items()}
    return {
        kind: [Column(name, values, ("no", "yes")) for name, values in marks.items() if (values == 1).any()]
        for kind, marks in kinds.items()
    }


def _mark_outliers(column: Column, data: Dataset) -> np.ndarray:
    """Mark the values far from the median. A wandering series has no usual level, so its jumps are judged."""
    values = pd.Series(column.values)
    if data.wanders(column):
        values = values.groupby(data.index.entities).diff()
        # In a panel, the rows around are mostly other entities at about that origin.
        around = values.rolling(ROLLING_ROWS, center=True, min_periods=10)
        low, median, high = (around.quantile(share) for share in (0.25, 0.5, 0.75))
    else:
        low, median, high = np.nanquantile(column.values, [0.25, 0.5, 0.75])
    is_far = ((values - median).abs() > OUTLIER_DISTANCE * (high - low) / IQR_IN_SDS) & (high > low)
    return np.where(column.known, is_far, np.nan)


def _mark_large_revisions(revisions: np.ndarray) -> np.ndarray:
    sizes = np.abs(revisions)
    if np.isnan(sizes).all():
        return sizes
    # Rounding is no revision, and neither is a shift that every value shares.
    is_large = (sizes >= np.nanquantile(sizes, LARGE_REVISION_QUANTILE)) & (sizes > np.nanmedian(sizes) + 1e-9)
    return np.where(np.isnan(sizes), np.nan, is_large)


def _judge_marks(marks_by_kind: dict[str, list[Column]], data: Dataset, options: DiagnosticOptions) -> pd.DataFrame:
    values = design_matrix(data.columns, data.index, options.new_rng())
    predictors = {
        kind: {FROM_VALUES: values, FROM_MARKS: design_matrix(columns, None)} for kind, columns in marks_by_kind.items()
    }
    tasks = [(kind, marks) for kind, columns in marks_by_kind.items() for marks in columns]
    records = [
        {"kind": kind} | _test_marks(marks, predictors[kind], data, options)
        for kind, marks in track(tasks, "Artefacts", len(tasks))
    ]
    p_columns = ["p_values", "p_marks", "p_bunched"]
    table = pd.DataFrame(records, columns=COLUMNS).astype(dict.fromkeys([*p_columns, "auc_values", "auc_marks"], float))
    table[p_columns] = adjust_p_values(table[p_columns])
    table["verdict"] = np.where(table["p_values"].notna(), "random", "too few")
    table.loc[table["p_bunched"] <= ALPHA, "verdict"] = "bunched"
    for test in (FROM_VALUES, FROM_MARKS):
        is_predictable = _is_predictable(table, test)
        table[test.drivers] = table[test.drivers].where(is_predictable, "")
        table.loc[is_predictable, "verdict"] = "predictable"
    return table


def _test_marks(
    marks: Column, predictors: dict[_MarkTest, DesignMatrix], data: Dataset, options: DiagnosticOptions
) -> dict[str, object]:
    """Test whether one column's marks come in runs, and whether other columns predict them."""
    marked = int((marks.values == 1).sum())
    unmarked = int((marks.values == 0).sum())
    record = {"column": marks.name, "count": marked, "longest_run": _name_longest_run(marks, data)}
    # A panel's marks may bunch within an origin or within an entity.
    orderings = [marks.values, marks.values[data.index.rows_by_entity]] if data.index.is_panel else [marks.values]
    run_count = min(len(find_runs(values[~np.isnan(values)] == 1)) for values in orderings)
    if marked >= MIN_MARKS_FOR_RUNS_TEST and unmarked:
        # The exact runs test. It describes the marks, and claims no cause.
        record["p_bunched"] = len(orderings) * hypergeom.cdf(run_count, marked + unmarked, unmarked + 1, marked)
    # In time, a single long run is one observation, and any slow series would seem to explain it.
    if min(marked, unmarked) < MIN_MARKS_TO_MODEL or (data.ordered and run_count < MIN_RUNS):
        return record
    rows = _sample_rows(marks, data.index, options)
    for test, matrix in predictors.items():
        others = matrix.take(rows).without(marks.name)
        try:
            prediction = predict_column(
                marks.take(rows), others, data.index.take(rows), options, test.models, data.split_among(rows)
            )
        except CannotRun:
            continue
        p_value = prediction.p_value()
        record[test.auc] = prediction.auc
        record[test.p_value] = p_value
        record[test.drivers] = ", ".join(prediction.drivers()) if p_value <= ALPHA else ""
    return record


def _name_longest_run(marks: Column, data: Dataset) -> str:
    first, last = max(find_runs(data.index.stack_entities(marks.values) == 1), key=lambda ends: ends[1] - ends[0])
    rows = data.index.stack_entities(np.arange(len(data)))
    return data.name_span(int(rows[first]), int(rows[last]))


def _sample_rows(marks: Column, index: RowIndex, options: DiagnosticOptions) -> np.ndarray:
    """Choose at most `max_rows` rows. In a single series, marked rows may fill half, so that rare ones are kept."""
    rng = options.new_rng()
    if index.is_panel:
        return index.sample_rows(options.max_rows, rng)
    marked = np.flatnonzero(marks.values == 1)
    unmarked = np.flatnonzero(marks.values == 0)
    marked = sample_evenly(marked, max(options.max_rows // 2, options.max_rows - len(unmarked)), rng)
    return np.union1d(marked, sample_evenly(unmarked, options.max_rows - len(marked), rng))


def _is_predictable(table: pd.DataFrame, test: _MarkTest) -> pd.Series:
    return (table[test.p_value] <= ALPHA) & (table[test.auc] >= MIN_AUC)


def _findings(noun: str, table: pd.DataFrame, ordered: bool) -> list[str]:
    """State the verdicts on one kind of mark. The table is indexed by column."""
    if table.empty:
        return [f"No column has {noun}."]
    causes = defaultdict(list)
    for test, predictor in ((FROM_VALUES, "the values of"), (FROM_MARKS, f"the {noun} in")):
        for name, row in table[_is_predictable(table, test)].iterrows():
            causes[name].append(f"{predictor} {row[test.drivers] or 'other columns'} (ROC AUC {row[test.auc]:.2f})")
    predictable = table[table["verdict"] == "predictable"].sort_values("auc_values", ascending=False).index
    sentences = [
        f"The {noun} in {name} are not random: they go with {join_names(causes[name])}." for name in predictable
    ]
    findings = first_sentences(sentences, 5)
    bunched = table[table["verdict"] == "bunched"].sort_values("count", ascending=False)
    if where := join_names([f"{name} (longest {span})" for name, span in bunched["longest_run"].items()], 4):
        findings.append(f"The {noun} come in runs, which no other column is shown to explain, in {where}.")
    if random := join_names(table.index[table["verdict"] == "random"]):
        reason = f"the other columns predict them no better than {describe_null(ordered)} would"
        findings.append(f"The {noun} in {random} look random: {reason}.")
    if too_few := join_names(table.index[table["verdict"] == "too few"]):
        findings.append(f"There is too little to model the {noun} in {too_few}.")
    return findings


def _shared_gap_findings(gap_marks: list[Column]) -> list[str]:
    """Name the columns that have the very same gaps. When those form one run, no blocked fold can learn it."""
    names_by_gaps = defaultdict(list)
    for marks in gap_marks:
        names_by_gaps[tuple(np.flatnonzero(marks.values == 1))].append(marks.name)
    sentences = [
        f"{join_names(names)} are missing in the same {counted(len(gaps), 'row')}."
        for gaps, names in names_by_gaps.items()
        if len(names) > 1 and len(gaps) > 2
    ]
    return first_sentences(sentences, 3)
