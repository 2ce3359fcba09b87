import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from knowable_pipeline.diagnostics.data.row_index import RowIndex
from knowable_pipeline.diagnostics.statistics.significance import adjust_p_values, correlation_test
from knowable_pipeline.targets.event.scores import roc_auc


def test_persistent_series_fool_only_the_test_for_independent_rows(series):
    tables = [series(200, 10, 0.95).to_numpy() for _ in range(60)]
    naive, kept = (
        np.mean(
            [
                correlation_test(table[:, 0], table[:, 1:], RowIndex.single_series(200, ordered))[1] < 0.025
                for table in tables
            ]
        )
        for ordered in (False, True)
    )
    assert naive > 0.4 and 0.01 < kept < 0.08


def test_rare_marks_that_coincide_by_chance_are_not_significant(rng):
    marks = (rng.random((500, 3000)) < 0.02).astype(float)
    assert (correlation_test(marks[:, 0], marks[:, 1:], RowIndex.single_series(500, False))[1] < 0.001).mean() < 0.003


def test_the_correction_skips_tests_that_were_not_made():
    expected = [1 - 0.97**2, np.nan, 1 - 0.99**3, 1 - 0.97**2]
    assert adjust_p_values([0.04, np.nan, 0.01, 0.03]) == pytest.approx(expected, nan_ok=True)


@pytest.mark.filterwarnings("error")
def test_the_correction_takes_a_table_with_certainties_and_bounds_above_one():
    assert adjust_p_values([[0, 1], [1.7, np.nan]]) == pytest.approx(np.array([[0, 1], [1, np.nan]]), nan_ok=True)


def test_the_correction_leaves_the_column_that_it_is_given():
    p_values = pd.Series([0.01, 0.02])
    adjust_p_values(p_values)
    assert list(p_values) == [0.01, 0.02]


def test_auc_agrees_with_scikit_learn_under_ties(rng):
    truth, scores = rng.random(200) < 0.3, rng.integers(5, size=200)
    assert roc_auc(truth, scores) == pytest.approx(roc_auc_score(truth, scores))
