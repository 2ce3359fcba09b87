import numpy as np
import pytest

from knowable_pipeline.targets.number.scores import chance_above, interval_scores, range_scores

LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])


def test_the_interval_score_and_its_parts_agree_with_scoringrules():
    import scoringrules

    random = np.random.default_rng(0)
    quantiles, outcomes = np.sort(random.normal(size=(50, 5))), 2 * random.normal(size=50)
    theirs = scoringrules.crps_quantile(outcomes, quantiles, LEVELS)
    np.testing.assert_allclose(interval_scores(quantiles, LEVELS, outcomes), theirs)
    parts = range_scores(quantiles, LEVELS, outcomes)
    widths = 0.025 * (quantiles[:, 4] - quantiles[:, 0]) + 0.25 * (quantiles[:, 3] - quantiles[:, 1])
    assert parts["spread"] == pytest.approx(widths.mean() / 2.5)
    assert range_scores(quantiles, LEVELS, outcomes + 99)["overprediction"] == 0 < parts["overprediction"]
    assert parts["coverage_50"] == np.mean((quantiles[:, 1] <= outcomes) & (outcomes <= quantiles[:, 3]))


def test_the_chance_of_crossing_a_level_joins_the_quantiles():
    quantiles = np.array([[0, 1, 2, 3, 4], [9, 9, 9, 9, 9], [0, 0, 0, 0, 0], [-9, -8, -7, -6, -5.0]])
    assert chance_above(quantiles, LEVELS, 2.5).tolist() == [0.375, 1, 0, 0]
