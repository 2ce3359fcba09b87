import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.forecasting.theta import ThetaModel

import knowable
from knowable_pipeline.models.adapters.base import Adapter
from knowable_pipeline.models.adapters.season import find_season
from knowable_pipeline.study.pretrained import pin_weights

NAN = np.nan
built_in = pytest.mark.parametrize("model", [knowable.ExponentialSmoothing, knowable.Theta])


def tables(targets, horizons=(1, 2, 3), every="MS", **extras):
    """`history` and `future` for targets of one length, by entity. The origin is their last step."""
    length = len(next(iter(targets.values())))
    periods = pd.date_range("2000-01-01", periods=length + max(*horizons, 0), freq=every)
    history = pd.concat(
        pd.DataFrame({"entity": entity, "period": periods[:length], "target": np.array(values, float), **extras})
        for entity, values in targets.items()
    )
    rows = [(entity, horizon, periods[length - 1 + horizon]) for entity in targets for horizon in horizons]
    return history.reset_index(drop=True), pd.DataFrame(rows, columns=["entity", "horizon", "period"])


def forecast(model, values, steps=3, every="MS"):
    with warnings.catch_warnings(action="error"):
        return model(*tables({"": values}, range(1, steps + 1), every), [])["value"].to_numpy()


class Counting(Adapter):
    """Adds 1 for each step, with quantiles in the wrong order."""

    uses_covariates = True

    def forecast(self, series, levels):
        self.seen = series
        if series.values[-1] < 0:
            raise ValueError("it is negative\nand more")
        path = series.values[-1] + np.arange(1, series.steps + 1)
        return np.column_stack([path, *(path + 0.5 - level for level in levels)])


def test_a_late_series_takes_more_steps_and_a_known_value_is_given_as_it_is():
    history, future = tables({"a": [1, 2, 10], "late": [NAN, 20, NAN], "other": [NAN] * 3}, horizons=[0, 2, 2])
    future = future[future["entity"] != "other"].iloc[::-1]
    made = Counting()(history, future, [0.75, 0.25])
    pd.testing.assert_frame_equal(made[list(future)], future)
    assert made["value"].tolist() == [23, 23, 21, 12, 12, 10]
    np.testing.assert_array_equal(made["q0.25"], [22.75, 22.75, 20.75, 11.75, 11.75, NAN])
    np.testing.assert_array_equal(made["q0.75"], [23.25, 23.25, 21.25, 12.25, 12.25, NAN])


def test_a_gap_is_filled_from_the_values_around_it():
    model = Counting()
    made = model(*tables({"": [NAN, 1, 2, NAN, 6]}, horizons=[-4, -1, 1]), [0.25, 0.75])
    assert model.seen.filled().tolist() == [1, 2, 4, 6]
    assert made["value"].tolist() == [1, 4, 7]
    assert made["q0.25"].tolist() == [0.75, 3.75, 6.75]


def test_a_quarterly_target_on_a_monthly_grid_moves_by_quarters():
    model = Counting()
    history, future = tables({"": [NAN, NAN, 5, NAN, NAN, 7, NAN, NAN]}, horizons=[1, 4], x=[*range(1, 8), NAN])
    assert model(history, future, [])["value"].tolist() == [8, 9]
    assert model.seen.season_length == 4
    np.testing.assert_array_equal(model.seen.covariates[:, 0], [2, 5, 7, NAN])


@pytest.mark.parametrize(("every", "length"), [("MS", 12), ("QS", 4), ("YS", 1), ("7D", 52), ("D", 7)])
def test_the_season_comes_from_the_spacing(every, length):
    model = Counting()
    assert forecast(model, [1, 2, 3], every=every).tolist() == [4, 5, 6]
    assert model.seen.season_length == length


def test_entities_that_fail_get_nan_and_one_warning():
    with pytest.warns(UserWarning) as caught:
        made = Counting()(*tables({"a": [1, -1], "b": [1, 1], "c": [1, -2]}, horizons=[0, 1]), [0.5])
    assert [str(warning.message) for warning in caught] == ["ValueError: it is negative (entity 'a')"]
    np.testing.assert_array_equal(made["value"], [-1, NAN, 1, 2, -2, NAN])


def test_no_rows_to_forecast():
    history, future = tables({"": [1, 2]})
    assert knowable.Theta()(history, future[:0], []).empty


@built_in
@pytest.mark.parametrize("every,length", [("MS", 12), ("QS", 4), ("7D", 52), ("D", 7)])
@pytest.mark.parametrize("level", [-50, 50])
def test_a_season_is_continued_in_phase(model, every, length, level):
    truth = level + 10 * np.sin(np.arange(5 * length + 3) * 2 * np.pi / length)
    values = truth[:-length] + np.random.default_rng(0).normal(0, 0.1, len(truth) - length)
    np.testing.assert_allclose(forecast(model(), values, length, every), truth[-length:], atol=0.5)
    rises = np.diff(forecast(model(season_length=1), values, length, every))
    assert (rises >= 0).all() or (rises <= 0).all()


def test_a_season_that_grows_with_the_level_multiplies():
    months = np.arange(60)
    wave = np.sin(months * np.pi / 6)
    assert find_season((100 + 5 * months) * (1 + 0.3 * wave), 12).multiplies
    assert not find_season(100 + 5 * months + 30 * wave, 12).multiplies
    assert not find_season(wave[:23], 12).pattern.any()


def test_noise_and_random_walks_seldom_have_a_season():
    noise = np.random.default_rng(0).normal(size=(50, 48))
    assert sum(np.ptp(find_season(values, 12).pattern) > 0 for values in [*noise, *noise.cumsum(axis=1)]) <= 4


def test_the_trend_is_damped_or_can_be_left_out():
    rises = np.diff(forecast(knowable.ExponentialSmoothing(), np.arange(30), 12), prepend=29)
    assert 0.9 < rises[0] < 1.05 and (np.diff(rises) < 0).all() and rises[-1] > 0.5
    np.testing.assert_allclose(forecast(knowable.ExponentialSmoothing(trend=False), np.arange(30)), 29, atol=0.01)


def test_theta_agrees_with_statsmodels():
    random = np.random.default_rng(0)
    values = 50 + random.normal(0.3, 1, 120).cumsum() + random.normal(0, 1, 120)
    expected = ThetaModel(values, deseasonalize=False).fit().forecast(6)
    np.testing.assert_allclose(forecast(knowable.Theta(), values, 6), expected, atol=0.02)


@built_in
@pytest.mark.parametrize(
    "values", [[3], [3, 4], [3, 5, 4], [0] * 40, [-2.5] * 40, [0.1] * 40, [0] * 39 + [1], [0, 0, 3, 0, 1] * 8]
)
def test_awkward_series_stay_within_their_values(model, values):
    made = forecast(model(), values)
    assert (made >= min(values) - 1e-9).all() and (made <= max(values) + 1e-9).all()


@built_in
def test_only_a_series_that_has_been_negative_is_forecast_below_zero(model):
    assert forecast(model(), np.arange(20, -1, -1)).tolist() == [0, 0, 0]
    assert (forecast(model(), np.arange(20, -2, -1)) < -1).all()


@built_in
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_unit_does_not_matter(model, unit):
    values = 50 + np.random.default_rng(0).normal(size=40).cumsum()
    np.testing.assert_allclose(forecast(model(), values * unit) / unit, forecast(model(), values), rtol=1e-4)


@built_in
def test_ranges_are_left_to_earlier_errors(model):
    assert list(model()(*tables({"": [1, 3, 2]}), [0.1, 0.9])) == ["entity", "horizon", "period", "value"]


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (knowable.Theta, {"season_length": 0}),
        (knowable.ExponentialSmoothing, {"season_length": "year"}),
        (knowable.ExponentialSmoothing, {"trend": "add"}),
        (knowable.Chronos, {"batch_size": 0, "name": "amazon/chronos-2"}),
    ],
)
def test_a_wrong_setting_is_named(model, settings):
    with pytest.raises(knowable.InputError, match=f"{next(iter(settings))} must be"):
        model(**settings)


@pytest.mark.skipif(find_spec("chronos") is not None, reason="the extra is installed")
def test_chronos_names_its_extra(tmp_path):
    with pytest.raises(knowable.InputError, match=r"knowable\[chronos\]"):
        pin_weights({"name": "amazon/chronos-2"}, tmp_path)
    with pytest.raises(knowable.InputError, match=r"knowable\[chronos\]"):
        forecast(knowable.Chronos("amazon/chronos-2"), [1, 2])


@pytest.mark.parametrize(
    ("extra", "candidate"),
    [
        ("statsforecast", {"model": "statsforecast.models.Naive"}),
        ("chronos", {"model": {"knowable.Chronos": {"name": "amazon/chronos-2"}}, "saw_data_until": "never"}),
    ],
)
def test_a_study_names_the_extra_that_it_lacks(project, extra, candidate):
    if find_spec(extra):
        pytest.skip("the extra is installed")
    project.small(target={"kind": "number", "series": "x", "horizons": [1]}, candidates={"model": candidate})
    done = project.cli("run")
    assert done.status == 2 and f"knowable[{extra}]" in done.err
