"""Compare the test rows with the training rows, and set the difference against tables in which nothing changes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from scipy.stats import rankdata

from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.row_index import EPSILON, sample_evenly
from knowable_pipeline.diagnostics.diagnosis import ALPHA, CannotRun, DiagnosticOptions
from knowable_pipeline.diagnostics.parts.drift.discriminant import discriminant_scores, two_sided_folds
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


@dataclass(frozen=True)
class _SimulationTest:
    """The classifier's result on the real table, measured against the simulated ones."""

    origin_scores: np.ndarray
    auc: float
    null_auc: float
    auc_p_value: float
    # For each signal, the size of its change and its p-value.
    z_scores: np.ndarray
    p_values: np.ndarray


def compare_sides(data: Dataset, split: int, options: DiagnosticOptions, test_count: int) -> DriftComparison:
    """Compare the first `split` rows with the rest. `test_count` comparisons share the chance of a false alarm."""
    rng = options.new_rng()
    data, split, notes = _sample_sides(data, split, options, rng)
    signals = make_signals(data)
    if not signals:
        raise CannotRun("nothing varies along the rows used")
    first_test = int(data.index.origins[split])
    test = _test_by_simulation(signals, first_test, data.ordered, options.folds, rng)
    is_test = np.arange(data.index.origin_count) >= first_test
    p_value = min(test_count * min(test.auc_p_value, float(test.p_values.min())), 1.0)
    columns = _column_table(signals, is_test, test.z_scores, np.minimum(test_count * test.p_values, 1))
    resemblance = _calibrate(test.origin_scores, is_test)
    return DriftComparison(data, split, test.auc, test.null_auc, p_value, columns, resemblance, notes)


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


def _test_by_simulation(
    signals: list[Signal], split: int, ordered: bool, fold_count: int, rng: np.random.Generator
) -> _SimulationTest:
    """Run the classifier on the signals, and then on simulations of them without drift."""
    series = np.column_stack([signal.values for signal in signals])
    is_test = np.arange(len(series)) >= split
    folds = two_sided_folds(series, split, ordered, fold_count, rng)
    inflation = np.ones(series.shape[1])
    if ordered:
        within_sides = np.vstack([side - side.mean(axis=0) for side in np.split(series, [split])])
        inflation = variance_inflation(partial_autocorrelations(within_sides))

    def measure(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' scores, and a row for each table: its AUC, and then each signal's change in mean."""
        scores = discriminant_scores(tables, split, folds, inflation)
        aucs = [roc_auc(is_test, of_table) for of_table in scores.T]
        return scores, np.column_stack([aucs, tables[split:].mean(axis=0) - tables[:split].mean(axis=0)])

    scores, (observed,) = measure(series[:, None, :])
    step_and_trend = np.column_stack([is_test, np.linspace(-1, 1, len(series))])
    null = fit_null(series, step_and_trend, ordered, rng)
    measurements = (row for batch in null.simulate() for row in measure(batch)[1])
    simulated = np.array(list(track(measurements, "Drift", SIMULATIONS)))

    weights = np.array([ASPECT_WEIGHTS.get(signal.aspect, 1.0) for signal in signals])
    contrast = np.where(is_test, 1 / is_test.sum(), -1 / split)
    change_z, null_change_z = (z * weights for z in null.z_scores(contrast, observed[1:], simulated[:, 1:]))
    null_auc = float(np.quantile(simulated[:, 0], 0.95))
    # The real table's AUC and then the simulations', as z-scores that can be set beside the changes'.
    auc_z = ndtri(np.clip(np.append(observed[0], simulated[:, 0]), 0.001, 0.999))
    auc_z = (auc_z - auc_z[1:].mean()) / (auc_z[1:].std() + 1e-6)
    if null_auc > SATURATED_AUC:
        auc_z[:] = 0
    p_values = max_statistic_p_values(np.append(auc_z[0], change_z), np.column_stack([auc_z[1:], null_change_z]))
    return _SimulationTest(scores[:, 0], float(observed[0]), null_auc, float(p_values[0]), change_z, p_values[1:])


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
