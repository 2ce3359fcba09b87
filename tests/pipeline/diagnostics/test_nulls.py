import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.nulls import association, holm
from knowable_pipeline.diagnostics.persistence import Persistence, neighbour_correlation
from knowable_pipeline.targets.event_scores import roc_auc


def test_persistent_series_fool_only_the_test_for_independent_rows(series):
    tables = [series(200, 10, 0.95).to_numpy() for _ in range(60)]
    naive, kept = (
        np.mean([association(table[:, 0], table[:, 1:], Layout.series(200, ordered))[1] < 0.025 for table in tables])
        for ordered in (False, True)
    )
    assert naive > 0.4 and 0.01 < kept < 0.08


def test_rare_marks_that_coincide_by_chance_are_not_significant(rng):
    marks = (rng.random((500, 3000)) < 0.02).astype(float)
    assert (association(marks[:, 0], marks[:, 1:], Layout.series(500, False))[1] < 0.001).mean() < 0.003


def test_simulations_keep_persistence_and_cross_correlation(series, rng):
    table = series(2000, 2, 0.8)
    table["b"] = 0.6 * table.a + 0.8 * table.b
    (batch,) = Persistence.fit((table - table.mean()).to_numpy()).simulate(2000, 20, rng)
    assert np.mean([neighbour_correlation(one) for one in batch[:, :, 0].T]) == pytest.approx(0.8, abs=0.03)
    assert np.corrcoef(batch.reshape(-1, 2).T)[0, 1] == pytest.approx(0.6, abs=0.05)


def test_holm_skips_tests_that_were_not_made():
    assert holm(np.array([0.04, np.nan, 0.01, 0.03])) == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


def test_auc_agrees_with_scikit_learn_under_ties(rng):
    truth, scores = rng.random(200) < 0.3, rng.integers(5, size=200)
    assert roc_auc(truth, scores) == pytest.approx(roc_auc_score(truth, scores))
