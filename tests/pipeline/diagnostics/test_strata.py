import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from knowable_pipeline.diagnostics.api import StratifiedTargetKFold, strata
from knowable_vintages.errors import InputError


@pytest.fixture
def claims(series, rng):
    table = series()
    table.loc[rng.choice(300, 10, replace=False), "e"] = rng.uniform(50, 200, 10)
    return table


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


def test_the_table_compares_stratified_with_plain_folds(claims, said):
    result = strata(claims, target="e", bins=[20])
    top = result.iloc[-1]
    assert (top.rows, top.fewest_stratified, top.most_stratified) == (10, 2, 2)
    assert top.fewest_plain < 2 < top.most_plain and "each get 2 of them" in said(result)


def test_even_classes_need_no_strata(series, rng, said):
    result = strata(series().assign(y=rng.choice(list("pq"), 300)), target="y")
    assert sorted(result.stratum) == ["p", "q"] and "No stratum is rare" in said(result)


def test_ordered_rows_are_not_stratified(claims, dated, said):
    result = strata(dated(claims), target="e", time="month")
    assert result.fewest_stratified.isna().all() and "do not stratify" in said(result)


def test_classes_with_long_numbers_keep_their_names(series):
    result = strata(series().assign(y=[1000001, 1000002] * 150), target="y")
    assert sorted(result.stratum) == ["1000001", "1000002"]
