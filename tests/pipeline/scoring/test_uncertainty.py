import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from benchmarks.significance import Case, measure
from knowable_pipeline.scoring.uncertainty import cosine_count, diebold_mariano, uncertainty_scores


def persistent(rho, count, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).standard_normal(count))


def losses_and_baseline(seed, ratio=1.5):
    return persistent(0.7, 300, seed) ** 2, ratio * persistent(0.7, 300, seed + 1000) ** 2


def test_the_test_is_students_t_on_the_slowest_cosines():
    series = persistent(0.7, 200) + 0.4
    count = cosine_count(series)
    waves = np.sqrt(2 / 200) * np.cos(np.pi * np.outer(np.arange(1, count + 1), np.arange(200) + 0.5) / 200)
    statistic = series.mean() / np.sqrt(np.mean((waves @ series) ** 2) / 200)
    assert diebold_mariano(series) == pytest.approx((statistic, 2 * stats.t.sf(abs(statistic), count)))


def test_the_standard_error_agrees_with_arch_on_a_long_series():
    from arch.covariance.kernel import QuadraticSpectral

    series = persistent(0.7, 20000) + 1
    variance = len(series) * (series.mean() / diebold_mariano(series)[0]) ** 2
    assert variance == pytest.approx(QuadraticSpectral(series, bandwidth=60).cov.long_run[0, 0], rel=0.15)


@pytest.mark.parametrize("rho, count", [(0, 60), (0.5, 120), (0.8, 300), (0.95, 300)])
def test_the_test_holds_its_level_under_persistence(rho, count):
    assert 0.03 < np.mean([diebold_mariano(persistent(rho, count, seed))[1] < 0.05 for seed in range(2000)]) < 0.07


def test_the_test_still_finds_a_real_difference():
    assert np.mean([diebold_mariano(persistent(0.8, 300, seed) + 1.2)[1] < 0.05 for seed in range(300)]) > 0.85


@pytest.mark.parametrize("case", [Case(291, 10), Case(700, 20, uneven=True)], ids=str)
def test_with_episodes_the_test_holds_its_level_and_the_interval_covers(case):
    shares = measure(case, 1000, np.random.default_rng(1))
    assert shares["rejects"] <= 0.07 and 0.92 <= shares["covers"] <= 0.98
    assert shares["beats the baseline"] > 0.85 and shares["unbounded"] < 0.01


def test_the_interval_leaves_out_zero_exactly_when_the_test_rejects():
    rejected = []
    for seed in range(200):
        losses, baseline = losses_and_baseline(seed, ratio=1.5 if seed % 2 else 0.7)
        scores = uncertainty_scores(losses, baseline, True)
        assert scores["skill_low"] < 1 - losses.mean() / baseline.mean() < scores["skill_high"] <= 1
        assert (scores["dm_p_value"] < 0.05) == (scores["skill_low"] > 0 or scores["skill_high"] < 0)
        rejected.append(scores["dm_p_value"] < 0.05)
    assert 0.2 < np.mean(rejected) < 0.8


def test_with_too_few_episodes_the_interval_and_the_p_value_are_withheld():
    scores = uncertainty_scores(*losses_and_baseline(0), False)
    assert {name for name, value in scores.items() if np.isnan(value)} == {"skill_low", "skill_high", "dm_p_value"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "losses, baseline",
    [
        ([], []),
        ([0.1, 0.2], [0.3, 0.1]),
        ([0.1, 0.2, 0.4], [0.1, 0.2, 0.4]),
        ([0, 0, 0, 0], [0.1, 0.2, 0.4, 0.1]),
        ([0.1, 0.2, 0.4, 0.1], [0, 0, 0, 0]),
        ([0.1] * 30, [0.001] * 27 + [0.9] * 3),
    ],
)
def test_there_is_no_interval_where_the_losses_cannot_give_one(losses, baseline):
    scores = uncertainty_scores(np.array(losses, float), np.array(baseline, float), True)
    assert np.isnan(scores["skill_low"]) and np.isnan(scores["skill_high"])
