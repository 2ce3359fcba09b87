"""Compare the test rows with the training rows, and set the difference against tables in which nothing changes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from scipy.stats import rankdata

from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.row_index import EPSILON, RowIndex, sample_evenly
from knowable_pipeline.diagnostics.diagnosis import ALPHA, CannotRun, DiagnosticOptions
from knowable_pipeline.diagnostics.models.folds import RowFold, blocked_folds, gap_length, stratified_folds
from knowable_pipeline.diagnostics.parts.drift.signals import Signal, make_signals
from knowable_pipeline.diagnostics.statistics.autoregression import partial_autocorrelations, variance_inflation
from knowable_pipeline.diagnostics.statistics.null_model import SIMULATIONS, fit_null, max_statistic_p_values
from knowable_pipeline.targets.event.scores import roc_auc
from knowable_vintages.progress import track

MIN_ORIGINS_A_SIDE = 10
# Spreads and relations are many and heavy-tailed. At full weight they would hide changes of level.
ASPECT_WEIGHTS = {"spread": 0.85, "relation": 0.8}
# Where series that do not drift are told apart this well, a higher AUC is no evidence.
SATURATED_AUC = 0.9


@dataclass(frozen=True)
class DriftComparison:
    """How the two sides of a split differ, as a whole and in each column."""

    # The rows used, and how many of them are training rows.
    data: Dataset
    split: int
    # The classifier's ROC AUC, and the one that it reaches one time in twenty without drift.
    auc: float
    null_auc: float
    p_value: float
    columns: pd.DataFrame
    # How much each origin looks like a test origin.
    resemblance: np.ndarray
    notes: list[str]

    @property
    def drifted(self) -> bool:
        """Whether the sides differ significantly."""
        return self.p_value <= ALPHA

    @property
    def drifted_columns(self) -> list[str]:
        """The columns that differ significantly by themselves."""
        return list(self.columns.loc[self.columns["drifted"], "column"])

    @property
    def first_test_origin(self) -> int:
        """The origin at which the test rows begin."""
        return int(self.data.index.origins[self.split])


def compare_sides(data: Dataset, split: int, options: DiagnosticOptions, test_count: int) -> DriftComparison:
    """Run a classifier on the first `split` rows and the rest, and then on simulations of them without drift.

    `test_count` comparisons share the chance of a false alarm.
    """
    rng = options.new_rng()
    data, split, notes = _sample_sides(data, split, options, rng)
    signals = make_signals(data)
    if not signals:
        raise CannotRun("nothing varies along the rows used")
    first_test = int(data.index.origins[split])
    series = np.column_stack([signal.values for signal in signals])
    is_test = np.arange(len(series)) >= first_test
    folds = _two_sided_folds(series, first_test, data.ordered, options.folds, rng)
    inflation = np.ones(series.shape[1])
    if data.ordered:
        within_sides = np.vstack([side - side.mean(axis=0) for side in np.split(series, [first_test])])
        inflation = variance_inflation(partial_autocorrelations(within_sides))

    def measure(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' scores, and a row for each table: its AUC, and then each signal's change in mean."""
        scores = _discriminant_scores(tables, first_test, folds, inflation)
        aucs = [roc_auc(is_test, of_table) for of_table in scores.T]
        return scores, np.column_stack([aucs, tables[first_test:].mean(axis=0) - tables[:first_test].mean(axis=0)])

    scores, (observed,) = measure(series[:, None, :])
    step_and_trend = np.column_stack([is_test, np.linspace(-1, 1, len(series))])
    null = fit_null(series, step_and_trend, data.ordered, rng)
    measurements = (row for batch in null.simulate() for row in measure(batch)[1])
    simulated = np.array(list(track(measurements, "Drift", SIMULATIONS)))

    weights = np.array([ASPECT_WEIGHTS.get(signal.aspect, 1.0) for signal in signals])
    contrast = np.where(is_test, 1 / is_test.sum(), -1 / first_test)
    change_z, null_change_z = (z * weights for z in null.z_scores(contrast, observed[1:], simulated[:, 1:]))
    null_auc = float(np.quantile(simulated[:, 0], 0.95))
    # The real table's AUC and then the simulations', as z-scores that can be set beside the changes'.
    auc_z = ndtri(np.clip(np.append(observed[0], simulated[:, 0]), 0.001, 0.999))
    auc_z = (auc_z - auc_z[1:].mean()) / (auc_z[1:].std() + 1e-6)
    if null_auc > SATURATED_AUC:
        auc_z[:] = 0
    p_values = max_statistic_p_values(np.append(auc_z[0], change_z), np.column_stack([auc_z[1:], null_change_z]))
    p_values = np.minimum(test_count * p_values, 1)
    columns = _column_table(signals, is_test, change_z, p_values[1:])
    resemblance = _calibrate(scores[:, 0], is_test)
    return DriftComparison(
        data, split, float(observed[0]), null_auc, float(p_values.min()), columns, resemblance, notes
    )


def _sample_sides(
    data: Dataset, split: int, options: DiagnosticOptions, rng: np.random.Generator
) -> tuple[Dataset, int, list[str]]:
    """Return the rows to use, how many are training rows, and any finding that says they are a sample."""
    origin_count = data.index.origin_count
    earlier = int(data.index.origin_starts.searchsorted(split))
    later = origin_count - earlier
    if min(earlier, later) < MIN_ORIGINS_A_SIDE:
        sides = f"{earlier:,} training and {later:,} test {'origins' if data.index.is_panel else 'rows'}"
        raise CannotRun(f"too short to tell, as the split leaves {sides}, and it needs {MIN_ORIGINS_A_SIDE} of each")
    if origin_count <= options.max_rows:
        return data, split, []

    def sample(origins: np.ndarray) -> np.ndarray:
        # One rate for both sides keeps their persistence alike, unless that would starve the smaller.
        count = max(round(len(origins) * (options.max_rows / origin_count)), options.max_rows // 10)
        return data.index.rows_at(sample_evenly(origins, count, rng))

    before = sample(np.arange(earlier))
    after = sample(np.arange(earlier, origin_count))
    note = (
        f"This used a sample of {len(before):,} of the {split:,} training rows and {len(after):,} of the "
        f"{len(data) - split:,} test rows, spread evenly through them."
    )
    return data.take(np.concatenate([before, after])), len(before), [note]


def _column_table(
    signals: list[Signal], is_test: np.ndarray, z_scores: np.ndarray, p_values: np.ndarray
) -> pd.DataFrame:
    """Return each column's plainest change. A new level also moves the spread and products, so it comes first."""
    is_significant = p_values <= ALPHA
    moved = {signals[position].column for position in np.flatnonzero(is_significant) if not signals[position].partner}
    records = []
    for signal, z, p_value, drifted in zip(signals, z_scores, p_values, is_significant, strict=True):
        if signal.partner and (signal.column in moved or signal.partner in moved):
            continue
        auc = roc_auc(is_test, signal.values)
        rises = signal.values[is_test].mean() > signal.values[~is_test].mean()
        is_new_level = signal.aspect == "level" and drifted
        for name, change in signal.describe_change(rises).items():
            records.append((name, max(auc, 1 - auc), p_value, drifted, change if drifted else "", is_new_level, z))
    table = pd.DataFrame(records, columns=["column", "auc", "p_value", "drifted", "change", "is_new_level", "z"])
    table = table.sort_values(["is_new_level", "z"], ascending=False).drop_duplicates("column")
    return table.drop(columns=["is_new_level", "z"]).sort_values(["drifted", "auc"], ascending=False, ignore_index=True)


def _calibrate(scores: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """Turn scores into probabilities, with both sides equally likely. Scores that tell nothing give 0.5."""
    # By rank, like the AUC, so that a few wild rows do not set the slope.
    scores = ndtri(rankdata(scores) / (len(scores) + 1))
    train = scores[~is_test]
    test = scores[is_test]
    slope = max(test.mean() - train.mean(), 0) / ((train.var() + test.var()) / 2 + EPSILON)
    return expit(slope * (scores - (train.mean() + test.mean()) / 2))


def _two_sided_folds(
    signals: np.ndarray, split: int, ordered: bool, count: int, rng: np.random.Generator
) -> list[RowFold]:
    """Return folds that each test rows from both sides of the split: a contiguous block of each, if ordered."""
    row_count = len(signals)
    count = min(count, split, row_count - split)
    if not ordered:
        return stratified_folds(np.arange(row_count) >= split, count, rng)

    def folds_of(side: np.ndarray) -> list[RowFold]:
        return blocked_folds(len(side), count, gap_length(side, RowIndex.single_series(len(side), True), count))

    return [
        RowFold(np.concatenate([early.train, late.train + split]), np.concatenate([early.test, late.test + split]))
        for early, late in zip(folds_of(signals[:split]), folds_of(signals[split:]), strict=True)
    ]


def _discriminant_scores(tables: np.ndarray, split: int, folds: list[RowFold], inflation: np.ndarray) -> np.ndarray:
    """Score, out of fold, how much each row looks like a test row. `tables` is rows by simulations by signals.

    This is a diagonal linear discriminant, written out so that it can be fitted to hundreds of tables at once.
    A signal's weight fades unless its difference between the sides is large for its variance `inflation`, so a few
    real changes are not drowned by many idle signals.
    """
    row_count, table_count, width = tables.shape
    centred = tables - tables.mean(axis=0)
    flat = centred.reshape(row_count, -1)
    squares = flat * flat
    scores = np.empty((row_count, table_count))
    for train, test in folds:
        # For each side of the split, 1 at the rows that the fold learns from.
        membership = np.zeros((2, row_count), dtype=tables.dtype)
        membership[(train >= split).astype(int), train] = 1
        sizes = membership.sum(axis=1, keepdims=True)
        means = (membership / sizes @ flat).reshape(2, table_count, width)
        mean_squares = (membership / sizes @ squares).reshape(2, table_count, width)
        difference = means[1] - means[0]
        variance = np.maximum(mean_squares - means**2, 0).mean(axis=0) + 0.01 * difference**2 + 1e-9
        z_squared = difference**2 / (variance * inflation * (1 / sizes).sum())
        weights = difference / variance * (z_squared / (z_squared + 2 * np.log(width + 1))) ** 2
        scores[test] = np.einsum("rsc,sc->rs", centred[test] - means.mean(axis=0), weights.astype(tables.dtype))
    return scores
