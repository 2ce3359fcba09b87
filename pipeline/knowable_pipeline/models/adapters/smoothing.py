"""The two built-in models, exponential smoothing and Theta. Each forecasts a series with its season taken out."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from typing_extensions import override

from knowable_pipeline.models.adapters.base import Adapter, EntitySeries, check_count
from knowable_pipeline.models.adapters.damped_trend import LEVEL_ONLY, WITH_TREND, fit_all
from knowable_pipeline.models.adapters.season import find_season, line_slope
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

    def _extend(self, all_values: list[np.ndarray], steps: int) -> list[np.ndarray]:
        """Forecast series that have no season, and whose last value is 0."""
        raise NotImplementedError

    @override
    def forecast_all(self, all_series: Sequence[EntitySeries], levels: Sequence[float]) -> list[np.ndarray | Exception]:
        filled = [series.filled() for series in all_series]
        seasons = [
            find_season(values, self.season_length or series.season_length)
            for values, series in zip(filled, all_series, strict=True)
        ]
        adjusted = [season.remove(values) for season, values in zip(seasons, filled, strict=True)]
        # Counted from the last value, a constant series stays exactly as it is. So does one that is too short to fit.
        centred = [values - values[-1] if len(values) > 2 else np.zeros(1) for values in adjusted]
        changes = self._extend(centred, max((series.steps for series in all_series), default=0))
        paths: list[np.ndarray | Exception] = []
        for place, series in enumerate(all_series):
            path = seasons[place].restore(adjusted[place][-1] + changes[place][: series.steps])
            floor = 0 if filled[place].min() >= 0 else -np.inf
            paths.append(np.maximum(path, floor)[:, None])
        return paths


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
    def _extend(self, all_values: list[np.ndarray], steps: int) -> list[np.ndarray]:
        has_trend = [self.trend and len(values) >= MIN_VALUES_FOR_TREND for values in all_values]
        trended = iter(fit_all(list(compress(all_values, has_trend)), WITH_TREND))
        level = iter(fit_all(list(compress(all_values, np.logical_not(has_trend))), LEVEL_ONLY))
        fits = [next(trended if its_trend else level) for its_trend in has_trend]
        return [fit.level + fit.slope * np.cumsum(fit.damping ** np.arange(1, steps + 1)) for fit in fits]


class Theta(_SeasonallyAdjusted):
    """The Theta method: a smoothed level, half of the long-run slope, and a season where the series shows one.

    `season_length` defaults to the cadence's, and 1 means none. A series that has never been negative is not forecast
    below zero.
    """

    @override
    def _extend(self, all_values: list[np.ndarray], steps: int) -> list[np.ndarray]:
        paths = []
        for values, fit in zip(all_values, fit_all(all_values, LEVEL_ONLY), strict=True):
            slope = line_slope(values) if len(values) >= MIN_VALUES_FOR_TREND else 0.0
            # The smoothed level lags behind a trend by this many steps.
            lag = np.sum((1 - fit.level_weight) ** np.arange(len(values)))
            paths.append(fit.level + slope / 2 * (lag + np.arange(steps)))
        return paths
