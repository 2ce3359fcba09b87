"""Predict where a column is missing, outlying or much revised: are its oddities random?"""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from knowable_pipeline.diagnostics import figures
from knowable_pipeline.diagnostics.columns import Column, Design, design
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import LEVEL, CannotRun, Diagnosis, DiagnosticOptions
from knowable_pipeline.diagnostics.layout import Layout, spread
from knowable_pipeline.diagnostics.nulls import holm
from knowable_pipeline.diagnostics.phrases import chance, counted, foremost, listed
from knowable_pipeline.diagnostics.substitution import predict
from knowable_pipeline.targets.event_scores import runs
from knowable_vintages.progress import track

# The two things that marks are predicted from, and the columns that hold each one's result.
SOURCES = {"values": ("auc_values", "p_values", "value_drivers"), "marks": ("auc_marks", "p_marks", "mark_drivers")}
COLUMNS = ("column", "kind", "count", "verdict", *SOURCES["values"], *SOURCES["marks"], "p_bunched", "longest_run")
NOUNS = {"missing": "gaps", "outlier": "outliers", "revision": "large revisions"}
FEWEST_MARKS = 8
FEWEST_BUNCHED = 5
FEWEST_RUNS = 3
LEAST_AUC = 0.55
OUTLYING = 4.0
IQR_IN_SDS = 1.349
LOCAL_ROWS = 121
LARGE_REVISION = 0.9


def run(data: Dataset, options: DiagnosticOptions) -> Diagnosis:
    data.require_features(1)
    marks = _oddities(data)
    values = design(data.columns, data.layout, options.generator())
    others = {kind: design(columns, None) for kind, columns in marks.items()}
    tasks = [(kind, column) for kind, columns in marks.items() for column in columns]
    records = [
        {"kind": kind} | _examine(column, {"values": values, "marks": others[kind]}, data, options)
        for kind, column in track(tasks, "Artefacts", len(tasks))
    ]
    tests = ["p_values", "p_marks", "p_bunched"]
    table = pd.DataFrame(records, columns=COLUMNS).astype(dict.fromkeys([*tests, "auc_values", "auc_marks"], float))
    table[tests] = holm(table[tests].to_numpy().ravel()).reshape(-1, len(tests))
    table["verdict"] = np.where(table["p_values"].notna(), "random", "too few")
    table.loc[table["p_bunched"] <= LEVEL, "verdict"] = "bunched"
    for auc, p_value, drivers in SOURCES.values():
        driven = _driven(table[auc], table[p_value])
        table[drivers] = table[drivers].where(driven, "")
        table.loc[driven, "verdict"] = "predictable"

    findings = []
    charts = []
    for kind in marks:
        rows = table[table["kind"] == kind].set_index("column")
        findings += _findings(NOUNS[kind], rows, data.ordered)
        areas = pd.DataFrame({"From other values": rows["auc_values"], f"From other {NOUNS[kind]}": rows["auc_marks"]})
        if len(best := areas.max(axis=1).dropna().sort_values(ascending=False)):
            title = f"How well each column's {NOUNS[kind]} can be predicted"
            charts.append(figures.grouped_bars(title, "ROC AUC (chance is 0.5)", areas.loc[best.index]))
    findings += _shared_gaps(marks["missing"])
    if len(data) > options.max_rows and table["p_values"].notna().any():
        how = "from whole entities" if data.layout.is_panel else "with as many of the marked rows as fit in half of it"
        findings.append(
            f"Counts are of all {len(data):,} rows. Each model used a sample of at most {options.max_rows:,}, {how}."
        )
    return Diagnosis("artefacts", table, findings, charts)


def _oddities(data: Dataset) -> dict[str, list[Column]]:
    """For each kind, the 0/1 marks of the columns that have any. NaN is where it cannot be told."""
    gaps = {column.name: 1.0 - column.known for column in data.columns}
    if data.ordered and isinstance(data.target, Column):
        # The newest labels are simply not in yet, which is no oddity.
        origins = data.layout.origins
        gaps[data.target.name][origins > origins[data.target.known].max()] = np.nan
    kinds = {"missing": gaps, "outlier": {c.name: _outliers(c, data) for c in data.columns if not c.levels}}
    if data.revisions:
        kinds["revision"] = {name: _large_revisions(values) for name, values in data.revisions.items()}
    return {
        kind: [Column(name, values, ("no", "yes")) for name, values in marks.items() if (values == 1).any()]
        for kind, marks in kinds.items()
    }


def _outliers(column: Column, data: Dataset) -> np.ndarray:
    """Values far from the median. A wandering series has no usual level, so its jumps are judged."""
    values = pd.Series(column.values)
    if data.wanders(column):
        values = values.groupby(data.layout.entities).diff()
        # In a panel, the rows around are mostly other entities at about that origin.
        around = values.rolling(LOCAL_ROWS, center=True, min_periods=10)
        low, middle, high = (around.quantile(share) for share in (0.25, 0.5, 0.75))
    else:
        low, middle, high = values.quantile([0.25, 0.5, 0.75])
    far = ((values - middle).abs() > OUTLYING * (high - low) / IQR_IN_SDS) & (high > low)
    return np.where(column.known, far, np.nan)


def _large_revisions(revisions: np.ndarray) -> np.ndarray:
    sizes = np.abs(revisions)
    if np.isnan(sizes).all():
        return sizes
    # Rounding is no revision, and neither is a shift that every value shares.
    least = np.nanquantile(sizes, LARGE_REVISION)
    large = (sizes >= least) & (sizes > np.nanmedian(sizes) + 1e-9)
    return np.where(np.isnan(sizes), np.nan, large)


def _examine(marks: Column, sources: dict[str, Design], data: Dataset, options: DiagnosticOptions) -> dict[str, object]:
    marked = int((marks.values == 1).sum())
    clear = int((marks.values == 0).sum())
    record = {"column": marks.name, "count": marked, "longest_run": _longest_run(marks, data)}
    # A panel's marks may bunch within an origin or within an entity.
    orders = [marks.values, marks.values[data.layout.by_entity]] if data.layout.is_panel else [marks.values]
    stretches = min(len(runs(values[~np.isnan(values)] == 1)) for values in orders)
    if marked >= FEWEST_BUNCHED and clear:
        # The exact runs test. It describes the marks, and claims no cause.
        record["p_bunched"] = len(orders) * hypergeom.cdf(stretches, marked + clear, clear + 1, marked)
    # In time, a single long run is one observation, and any slow series would seem to explain it.
    if min(marked, clear) < FEWEST_MARKS or (data.ordered and stretches < FEWEST_RUNS):
        return record
    rows = _sample(marks, data.layout, options)
    for source, predictors in sources.items():
        models = ("linear", "stumps") if source == "values" else ("linear",)
        others = predictors.take(rows).without(marks.name)
        try:
            prediction = predict(
                marks.take(rows), others, data.layout.take(rows), options, models, data.split_among(rows)
            )
        except CannotRun:
            continue
        p_value = prediction.p_value()
        drivers = ", ".join(prediction.drivers()) if p_value <= LEVEL else ""
        record.update(zip(SOURCES[source], (prediction.auc, p_value, drivers), strict=True))
    return record


def _longest_run(marks: Column, data: Dataset) -> str:
    first, last = max(runs(data.layout.end_to_end(marks.values) == 1), key=lambda run: run[1] - run[0])
    rows = data.layout.end_to_end(np.arange(len(data)))
    return data.span(int(rows[first]), int(rows[last]))


def _sample(marks: Column, layout: Layout, options: DiagnosticOptions) -> np.ndarray:
    rng = options.generator()
    if layout.is_panel:
        return layout.sample(options.max_rows, rng)
    marked = np.flatnonzero(marks.values == 1)
    clear = np.flatnonzero(marks.values == 0)
    marked = spread(marked, max(options.max_rows // 2, options.max_rows - len(clear)), rng)
    return np.union1d(marked, spread(clear, options.max_rows - len(marked), rng))


def _driven(auc: pd.Series, p_value: pd.Series) -> pd.Series:
    return (p_value <= LEVEL) & (auc >= LEAST_AUC)


def _findings(noun: str, table: pd.DataFrame, ordered: bool) -> list[str]:
    if table.empty:
        return [f"No column has {noun}."]
    sentences = []
    for row in table[table["verdict"] == "predictable"].sort_values("auc_values", ascending=False).itertuples():
        causes = []
        if _driven(row.auc_values, row.p_values):
            causes.append(f"the values of {row.value_drivers or 'other columns'} (ROC AUC {row.auc_values:.2f})")
        if _driven(row.auc_marks, row.p_marks):
            causes.append(f"the {noun} in {row.mark_drivers or 'other columns'} (ROC AUC {row.auc_marks:.2f})")
        sentences.append(f"The {noun} in {row.Index} are not random: they go with {listed(causes)}.")
    findings = foremost(sentences, 5)
    if len(bunched := table[table["verdict"] == "bunched"].sort_values("count", ascending=False)):
        places = [f"{name} (longest {run})" for name, run in bunched["longest_run"].items()]
        findings.append(f"The {noun} come in runs, which no other column is shown to explain, in {listed(places, 4)}.")
    if random := listed(table.index[table["verdict"] == "random"]):
        reason = f"the other columns predict them no better than {chance(ordered)} would"
        findings.append(f"The {noun} in {random} look random: {reason}.")
    if few := listed(table.index[table["verdict"] == "too few"]):
        findings.append(f"There is too little to model the {noun} in {few}.")
    return findings


def _shared_gaps(marks: list[Column]) -> list[str]:
    """Columns with the very same gaps. When those form one run, no blocked fold can learn it."""
    names_by_gaps = defaultdict(list)
    for column in marks:
        names_by_gaps[tuple(np.flatnonzero(column.values == 1))].append(column.name)
    shared = [(names, len(gaps)) for gaps, names in names_by_gaps.items() if len(names) > 1 and len(gaps) > 2]
    return foremost([f"{listed(names)} are missing in the same {counted(count, 'row')}." for names, count in shared], 3)
