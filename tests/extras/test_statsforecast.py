import warnings

import numpy as np
import pytest
from statsforecast import StatsForecast, models
from statsforecast.utils import ConformalIntervals

from knowable_pipeline.models.adapters.statsforecast import StatsForecastModel
from tests.pipeline.models.test_adapters import tables

BOUNDS = {"q0.025": "lo-95", "q0.1": "lo-80", "q0.9": "hi-80", "q0.975": "hi-95"}
LEVELS = [0.025, 0.1, 0.5, 0.9, 0.975]


def invented(months=48):
    random = np.random.default_rng(0)
    wave = 5 * np.sin(np.arange(months) * np.pi / 6)
    return {entity: (50 + wave + random.normal(size=months).cumsum()).round(3) for entity in "ab"}


def cross_validation(model, history, **settings):
    table = history.rename(columns={"entity": "unique_id", "period": "ds", "target": "y"})
    made = StatsForecast([model], "MS").cross_validation(df=table, **settings)
    return made.rename(columns=lambda name: name.removeprefix(f"{model}-")).rename(columns={str(model): "value"})


@pytest.mark.parametrize(
    "model",
    [
        models.AutoARIMA(),
        models.AutoETS(12),
        models.AutoETS(12, "MNM"),
        models.AutoCES(12),
        models.AutoTheta(12),
        models.MSTL(12),
        models.SeasonalNaive(12),
        models.RandomWalkWithDrift(),
        models.WindowAverage(3, prediction_intervals=ConformalIntervals(h=3)),
    ],
    ids=str,
)
def test_a_model_with_intervals_gives_what_cross_validation_does(model):
    targets = invented()
    expected = cross_validation(model, tables(targets)[0], h=3, level=[80, 95])
    made = StatsForecastModel(model)(*tables({name: values[:-3] for name, values in targets.items()}), LEVELS)
    np.testing.assert_array_equal(made[["value", *BOUNDS]], expected[["value", *BOUNDS.values()]])
    np.testing.assert_array_equal(made["q0.5"], expected["value"].clip(expected["lo-80"], expected["hi-80"]))


@pytest.mark.parametrize(
    "model",
    [models.CrostonClassic(), models.ADIDA(), models.WindowAverage(3), models.MSTL(12, models.WindowAverage(3))],
    ids=str,
)
def test_a_model_without_intervals_gives_no_quantiles(model):
    targets = invented()
    made = StatsForecastModel(model)(*tables({name: values[:-3] for name, values in targets.items()}), LEVELS)
    assert list(made) == ["entity", "horizon", "period", "value"]
    np.testing.assert_array_equal(made["value"], cross_validation(model, tables(targets)[0], h=3)["value"])


@pytest.mark.parametrize("model", [models.AutoETS(12), models.SeasonalNaive(12)], ids=str)
def test_a_series_that_is_too_short_gets_nan(model):
    targets = invented() | {"new": [np.nan] * 46 + [1, 2]}
    with warnings.catch_warnings(record=True, action="always") as caught:
        made = StatsForecastModel(model)(*tables(targets), LEVELS)
    assert len(caught) == 1 and "(entity 'new')" in str(caught[0].message)
    assert (made["q0.9"].isna() == (made["entity"] == "new")).all()
