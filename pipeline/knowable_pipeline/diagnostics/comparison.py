"""Setting the test rows' features against the training rows', and against tables in which nothing changes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from scipy.stats import rankdata

from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.diagnosis import LEVEL, CannotRun, DiagnosticOptions
from knowable_pipeline.diagnostics.discriminant import out_of_fold_scores, paired_folds
from knowable_pipeline.diagnostics.layout import spread
from knowable_pipeline.diagnostics.persistence import partial_autocorrelations, variance_inflation
from knowable_pipeline.diagnostics.signals import Signal, signals_of
from knowable_pipeline.diagnostics.unchanged import SIMULATIONS, against_largest, unchanged
from knowable_pipeline.targets.event_scores import roc_auc
from knowable_vintages.progress import track

FEWEST_A_SIDE = 10
# Spreads and relations are many and heavy-tailed. At full weight they would hide changes of level.
WEIGHTS = {"spread": 0.85, "relation": 0.8}
# Where series that do not drift are told apart this well, a higher AUC is no evidence.
SATURATED_AUC = 0.9


@dataclass(frozen=True)
class Comparison:
    # The rows used, and how many of them are training rows.
    data: Dataset
    split: int
    auc: float
    null_auc: float
    p_value: float
    columns: pd.DataFrame
    # How much each origin looks like a test origin.
    resemblance: np.ndarray
    notes: list[str]

    @property
    def drifted(self) -> bool:
        return self.p_value <= LEVEL


def compare(data: Dataset, split: int, options: DiagnosticOptions, questions: int) -> Comparison:
    """Compare the first `split` rows with the rest. So many `questions` share the chance of a false alarm."""
    rng = options.generator()
    data, split, notes = _sides(data, split, options, rng)
    signals = signals_of(data)
    if not signals:
        raise CannotRun("nothing varies along the rows used")
    first_test = int(data.layout.origins[split])
    scores, auc, null_auc, sizes, p_values = _contest(signals, first_test, data.ordered, options, rng)
    p_values = np.minimum(questions * p_values, 1)
    is_test = np.arange(data.layout.length) >= first_test
    columns = _by_column(signals, is_test, sizes, p_values[1:])
    resemblance = _probabilities(scores, is_test)
    return Comparison(data, split, auc, null_auc, float(p_values.min()), columns, resemblance, notes)


def _sides(
    data: Dataset, split: int, options: DiagnosticOptions, rng: np.random.Generator
) -> tuple[Dataset, int, list[str]]:
    """The rows to use, how many are training rows, and the sentence that says if they are a sample."""
    tests = len(data) - split
    earlier = int(data.layout.starts.searchsorted(split))
    later = data.layout.length - earlier
    if min(earlier, later) < FEWEST_A_SIDE:
        sides = f"{earlier:,} training and {later:,} test {'origins' if data.layout.is_panel else 'rows'}"
        raise CannotRun(f"too short to tell, as the split leaves {sides}, and it needs {FEWEST_A_SIDE} of each")
    if data.layout.length <= options.max_rows:
        return data, split, []
    # One rate for both sides keeps their persistence alike, unless that would starve the smaller.
    rate = options.max_rows / data.layout.length
    before, after = (
        data.layout.rows_at(spread(side, max(round(len(side) * rate), options.max_rows // 10), rng))
        for side in np.split(np.arange(data.layout.length), [earlier])
    )
    note = (
        f"This used a sample of {len(before):,} of the {split:,} training rows and {len(after):,} of the "
        f"{tests:,} test rows, spread evenly through them."
    )
    return data.take(np.concatenate([before, after])), len(before), [note]


def _contest(
    signals: list[Signal], split: int, ordered: bool, options: DiagnosticOptions, rng: np.random.Generator
) -> tuple[np.ndarray, float, float, np.ndarray, np.ndarray]:
    """Run the classifier on the table, then on simulations of it without drift.

    Returns the rows' scores, their AUC, the simulations' 95th percentile of it, the size of each
    signal's change, and p-values for the AUC followed by each signal.
    """
    series = np.column_stack([signal.values for signal in signals])
    is_test = np.arange(len(series)) >= split
    folds = paired_folds(series, split, ordered, options.folds, rng)
    inflation = np.ones(series.shape[1])
    if ordered:
        within = np.vstack([side - side.mean(axis=0) for side in np.split(series, [split])])
        inflation = variance_inflation(partial_autocorrelations(within))

    def measure(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = out_of_fold_scores(tables, split, folds, inflation)
        changes = tables[split:].mean(axis=0) - tables[:split].mean(axis=0)
        return scores, np.column_stack([[roc_auc(is_test, one) for one in scores.T], changes])

    scores, observed = measure(series[:, None, :])
    terms = np.column_stack([is_test, np.linspace(-1, 1, len(series))])
    null = unchanged(series, terms, ordered, rng)
    batches = (measure(batch)[1] for batch in null.tables())
    simulated = np.array(list(track((row for batch in batches for row in batch), "Drift", SIMULATIONS)))

    weights = np.array([WEIGHTS.get(signal.aspect, 1.0) for signal in signals])
    contrast = np.where(is_test, 1 / is_test.sum(), -1 / split)
    sizes, null_sizes = (size * weights for size in null.sizes(contrast, observed[0, 1:], simulated[:, 1:]))
    areas = ndtri(np.clip(np.append(observed[0, 0], simulated[:, 0]), 0.001, 0.999))
    areas = (areas - areas[1:].mean()) / (areas[1:].std() + 1e-6)
    null_auc = float(np.quantile(simulated[:, 0], 0.95))
    if null_auc > SATURATED_AUC:
        areas[:] = 0
    p_values = against_largest(np.append(areas[0], sizes), np.column_stack([areas[1:], null_sizes]))
    return scores[:, 0], float(observed[0, 0]), null_auc, sizes, p_values


def _by_column(signals: list[Signal], is_test: np.ndarray, sizes: np.ndarray, p_values: np.ndarray) -> pd.DataFrame:
    """Each column's plainest change. A new level also moves the spread and products, so it comes first."""
    moved = {s.column for s, p in zip(signals, p_values, strict=True) if p <= LEVEL and not s.partner}
    records = []
    for signal, size, p_value in zip(signals, sizes, p_values, strict=True):
        if signal.partner and (signal.column in moved or signal.partner in moved):
            continue
        area = roc_auc(is_test, signal.values)
        rises = signal.values[is_test].mean() > signal.values[~is_test].mean()
        plain = signal.aspect == "level" and p_value <= LEVEL
        for name, change in signal.changes(rises).items():
            records.append((name, max(area, 1 - area), p_value, p_value <= LEVEL, change, plain, size))
    table = pd.DataFrame(records, columns=["column", "auc", "p_value", "drifted", "change", "plain", "size"])
    table = table.sort_values(["plain", "size"], ascending=False).drop_duplicates("column")
    table["change"] = table["change"].where(table["drifted"], "")
    return table.sort_values(["drifted", "auc"], ascending=False, ignore_index=True).iloc[:, :5]


def _probabilities(scores: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """The scores calibrated, with both sides equally likely. Scores that tell nothing give 0.5."""
    # By rank, like the AUC, so that a few wild rows do not set the slope.
    scores = ndtri(rankdata(scores) / (len(scores) + 1))
    train = scores[~is_test]
    test = scores[is_test]
    slope = max(test.mean() - train.mean(), 0) / ((train.var() + test.var()) / 2 + 1e-12)
    return expit(slope * (scores - (train.mean() + test.mean()) / 2))
