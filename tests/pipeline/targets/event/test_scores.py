import numpy as np
import pytest

from knowable_pipeline.targets.event.scores import probability_scores


def test_the_split_of_brier_agrees_with_model_diagnostics():
    from model_diagnostics.scoring import SquaredError, decompose

    random = np.random.default_rng(0)
    probability = random.uniform(size=200).round(1)
    outcome = (random.uniform(size=200) < probability**2).astype(int)
    ours, theirs = (
        probability_scores(outcome, probability),
        decompose(outcome, probability, scoring_function=SquaredError()),
    )
    for name in ("miscalibration", "discrimination", "uncertainty"):
        assert ours[name] == pytest.approx(theirs[name][0])
