"""Run any model of the statsforecast library."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from knowable_pipeline.models.adapters.base import Adapter, EntitySeries


class StatsForecastModel(Adapter):
    """Fits an instance of a class in `statsforecast.models` to each entity, as that library's `cross_validation` does.

    The quantiles are the bounds of the model's own intervals, if it has any, and the median is its point forecast.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self._has_intervals = True

    @override
    def forecast(self, series: EntitySeries, levels: Sequence[float]) -> np.ndarray:
        widths = sorted({_width(level) for level in levels} - {0})
        found = self._run(series, widths)
        mean = np.asarray(found["mean"], float)
        if not widths or f"lo-{widths[0]}" not in found:
            return np.column_stack([mean] if widths else [mean] * (1 + len(levels)))
        # Simulated intervals need not hold the point forecast.
        median = np.clip(mean, found[f"lo-{widths[0]}"], found[f"hi-{widths[0]}"])
        bounds = [found[_bound(level)] if _width(level) else median for level in levels]
        return np.column_stack([mean, *bounds])

    def _run(self, series: EntitySeries, widths: list[float]) -> dict[str, np.ndarray]:
        """Call the model, with intervals of these widths if it has them."""
        arguments = {"y": series.filled(), "h": series.steps, "X": None, "X_future": None}
        if widths and self._has_intervals:
            try:
                return self.model.forecast(**arguments, level=widths)
            except Exception as error:
                # A model says that it has none only by a bare Exception, which asks for this setting.
                if "prediction_intervals" not in str(error):
                    raise
                self._has_intervals = False
        return self.model.forecast(**arguments)


def _width(level: float) -> float:
    """Return the coverage, in percent, of the central interval that ends at a level."""
    width = round(abs(200.0 * level - 100), 8)
    return int(width) if width.is_integer() else width


def _bound(level: float) -> str:
    return f"{'lo' if level < 0.5 else 'hi'}-{_width(level)}"
