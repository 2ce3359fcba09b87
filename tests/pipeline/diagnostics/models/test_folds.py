import numpy as np

from knowable_pipeline.diagnostics.data.row_index import RowIndex
from knowable_pipeline.diagnostics.models.folds import make_folds


def test_ordered_folds_are_blocks_with_a_gap_that_grows_with_persistence(series, rng):
    gaps = []
    for coefficient in (0.3, 0.9):
        folds = make_folds(series(600, 1, coefficient).to_numpy(), RowIndex.single_series(600, True), 5, rng)
        assert list(np.concatenate([test for _, test in folds])) == list(range(600))
        gaps.append(min(np.abs(train[:, None] - test).min() for train, test in folds) - 1)
    assert 1 <= gaps[0] <= 2 and gaps[1] >= 10
