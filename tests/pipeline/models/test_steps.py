import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from knowable_pipeline.models.steps import build_step
from knowable_pipeline.study.user_code import Code
from tests.support import LOGISTIC


@pytest.mark.filterwarnings("error")
def test_c_means_the_same_on_every_scikit_learn_and_raises_no_warning(tmp_path):
    table = np.arange(8.0)[:, None]
    outcomes = [0, 0, 1, 0, 1, 0, 1, 1]
    step = build_step(Code({}, tmp_path), LOGISTIC[1], {"C": 0.25}).fit(table, outcomes)
    # A quarter of the weight on the data is four times the penalty.
    expected = LogisticRegression().fit(table, outcomes, sample_weight=np.full(8, 0.25))
    np.testing.assert_allclose(step.coef_, expected.coef_, rtol=1e-6)
