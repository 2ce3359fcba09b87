import numpy as np
import pytest
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from knowable_pipeline.diagnostics.api import ModelImputer


@pytest.fixture
def whole(rng):
    return 100 + 5 * (rng.normal(size=(400, 1)) + 0.2 * rng.normal(size=(400, 6)))


@pytest.fixture
def holed(whole, rng):
    return np.where(rng.random(whole.shape) < 0.3, np.nan, whole)


def test_it_is_a_scikit_learn_step_that_takes_gaps():
    check_estimator(ModelImputer(), on_skip=None)
    assert get_tags(ModelImputer()).input_tags.allow_nan and ModelImputer.learns_from_unlabelled


def test_gaps_are_predicted_better_with_more_passes_and_known_values_kept(whole, holed):
    gaps = np.isnan(holed)
    once, often = (ModelImputer(passes).fit_transform(holed) for passes in (1, 10))
    assert (often - whole)[gaps].std() < (once - whole)[gaps].std()
    assert (often - whole)[gaps].std() < 0.3 * whole.std()
    assert (often[~gaps] == whole[~gaps]).all()


def test_a_row_is_filled_the_same_to_the_last_digit_whatever_is_beside_it(holed):
    step = ModelImputer().fit(holed[:200])
    assert (step.transform(holed) == np.vstack([step.transform(row[None]) for row in holed])).all()


def test_it_learns_from_unlabelled_rows(whole):
    labelled = whole[:50].copy()
    labelled[:, 0] = np.nan
    alone = ModelImputer().fit_transform(labelled)
    taught = ModelImputer().fit(labelled, unlabelled=whole[50:]).transform(labelled)
    assert alone.shape == labelled.shape and (alone[:, 0] == 0).all()
    assert np.abs(taught[:, 0] - whole[:50, 0]).mean() < 1.5


def test_constants_empty_rows_and_wild_values_give_sane_fills(whole):
    whole[:, 5] = 0.1
    filled = ModelImputer().fit(whole).transform([[np.nan] * 6, [np.nan, 1e9, 1e9, 1e9, 1e9, np.nan]])
    assert filled[0] == pytest.approx(whole.mean(axis=0))
    assert whole.max() < filled[1, 0] < 150 and filled[1, 5] == pytest.approx(0.1)
