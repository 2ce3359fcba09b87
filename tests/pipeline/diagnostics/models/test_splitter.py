import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from knowable_pipeline.diagnostics.api import StratifiedTargetKFold
from knowable_vintages.errors import InputError


@pytest.mark.parametrize("bins", [5, [20]])
def test_each_fold_gets_its_share_of_rare_large_values(claims, bins):
    folds = list(StratifiedTargetKFold(bins=bins).split(claims, claims.e))
    assert [(claims.e[test] > 20).sum() for _, test in folds] == [2] * 5
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(300))
    assert all(sorted([*train, *test]) == list(range(300)) for train, test in folds)


def test_scikit_learn_takes_the_splitter_and_the_seed_decides_the_folds(claims):
    def scores(seed):
        splitter = StratifiedTargetKFold(3, random_state=seed)
        return list(cross_val_score(LinearRegression(), claims[["a"]], claims.e, cv=splitter))

    assert len(scores(0)) == 3 and scores(0) == scores(0) != scores(1)


def test_the_splitter_explains_bad_input(claims):
    with pytest.raises(InputError, match="needs the target"):
        next(StratifiedTargetKFold().split(claims))
    with pytest.raises(InputError, match="rising order"):
        StratifiedTargetKFold(bins=[3, 1])
