"""The two built-in models, exponential smoothing and Theta. Each forecasts a series with its season taken out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from knowable_pipeline.models.adapters.base import Adapter, EntitySeries, check_count
from knowable_pipeline.models.adapters.season import find_season
from knowable_vintages.errors import InputError

# In fewer values than this, a slope is mostly noise.
MIN_VALUES_FOR_TREND = 8


class _SeasonallyAdjusted(Adapter):
    """A model that takes out any season, forecasts what is left, and puts the season back.

    It gives no quantiles. Those of its formulas know nothing of revisions, so ranges from earlier errors are better.
    """

    def __init__(self, season_length: int | None = None) -> None:
        if season_length is not None:
            check_count(type(self).__name__, "season_length", season_length)
        self.season_length = season_length

    def _extend(self, values: np.ndarray, steps: int) -> np.ndarray:
        """Forecast a series that has no season, and a standard deviation of 1."""
        raise NotImplementedError

    @override
    def forecast(self, series: EntitySeries, levels: Sequence[float]) -> np.ndarray:
        values = series.filled()
        season = find_season(values, self.season_length or series.season_length)
        adjusted = season.remove(values)
        path = np.full(series.steps, adjusted[-1])
        if len(values) > 2 and not np.allclose(adjusted, adjusted[-1], rtol=1e-12, atol=0):
            # The optimiser's tolerances are absolute, so without this the fit would depend on the unit.
            centre = adjusted.mean()
            spread = adjusted.std()
            path = centre + spread * self._extend((adjusted - centre) / spread, series.steps)
        path = season.restore(path)
        if values.min() >= 0:
            path = np.maximum(path, 0)
        return path[:, None]


class ExponentialSmoothing(_SeasonallyAdjusted):
    """Exponential smoothing with a damped trend, and a season where the series shows one.

    `season_length` defaults to the cadence's, and 1 means none. `trend=False` smooths only the level. A series that has
    never been negative is not forecast below zero.
    """

    def __init__(self, season_length: int | None = None, trend: bool = True) -> None:
        super().__init__(season_length)
        if not isinstance(trend, bool):
            raise InputError(f"ExponentialSmoothing's trend must be true or false, not {trend!r}.")
        self.trend = trend

    @override
    def _extend(self, values: np.ndarray, steps: int) -> np.ndarray:
        has_trend = self.trend and len(values) >= MIN_VALUES_FOR_TREND
        fit = _smooth_with_trend(values) if has_trend else _smooth(values)
        damping = fit.params["damping_trend"] if has_trend else 0.0
        slope = fit.trend[-1] if has_trend else 0.0
        # The fit's own `forecast` would smooth the whole series again.
        return fit.level[-1] + slope * np.cumsum(damping ** np.arange(1, steps + 1))


class Theta(_SeasonallyAdjusted):
    """The Theta method: a smoothed level, half of the long-run slope, and a season where the series shows one.

    `season_length` defaults to the cadence's, and 1 means none. A series that has never been negative is not forecast
    below zero.
    """

    @override
    def _extend(self, values: np.ndarray, steps: int) -> np.ndarray:
        # This is the formula of statsmodels' ThetaModel, which fits the level by a far slower Kalman filter.
        fit = _smooth(values)
        weight = fit.params["smoothing_level"]
        slope = np.polyfit(np.arange(len(values)), values, 1)[0] if len(values) >= MIN_VALUES_FOR_TREND else 0.0
        # The smoothed level lags behind a trend by this many steps.
        lag = np.sum((1 - weight) ** np.arange(len(values)))
        return fit.level[-1] + slope / 2 * (lag + np.arange(steps))


def _smooth(values: np.ndarray) -> Any:
    """Fit a smoothed level."""
    from statsmodels.tsa import holtwinters

    model = holtwinters.ExponentialSmoothing(values, initialization_method="estimated")
    # Given a start, statsmodels skips its search of a grid, which takes most of a fit's time.
    return model.fit(start_params=[0.5, values[0]])


def _smooth_with_trend(values: np.ndarray) -> Any:
    """Fit a smoothed level and a damped trend."""
    from statsmodels.tsa import holtwinters

    model = holtwinters.ExponentialSmoothing(
        values, trend="add", damped_trend=True, initialization_method="estimated", bounds={"damping_trend": (0.8, 0.98)}
    )
    return model.fit(start_params=[0.5, 0.05, values[0], 0.0, 0.95], minimize_kwargs={"options": {"ftol": 1e-5}})
