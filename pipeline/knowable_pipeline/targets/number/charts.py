"""The report's charts of a number's forecasts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.charts import BLACK, BLUE, ORANGE, Chart, Trace, column_line, figure, horizon_line, titled_axis
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.number.scores import coverage
from knowable_vintages.calendar.cadence import Cadence


def fan(kind: TargetKind, rows: pd.DataFrame) -> list[Trace]:
    """Return the traces that shade each range around the forecast."""
    traces = []
    for name, (low, high) in kind.drawn_ranges.items():
        filled = {"fill": "tonexty", "fillcolor": "rgba(11, 92, 173, 0.16)"}
        traces += [
            column_line(name, rows, low, BLUE, 0, showlegend=False, legendgroup=name, hovertemplate="from %{y}"),
            column_line(name, rows, high, BLUE, 0, legendgroup=name, hovertemplate="to %{y}", **filled),
        ]
    return traces


def value_axis(unit: str) -> dict:
    """Return an axis for values in the target's unit."""
    return titled_axis(unit, hoverformat=",.4~r", exponentformat="B", zeroline=True, zerolinecolor="#c5ccd4")


def path_chart(kind: TargetKind, rows: pd.DataFrame, title: str, cadence: Cadence) -> Chart:
    """Draw the forecasts and their ranges over time, beside the outcome as first published and as now known."""
    traces = [
        *fan(kind, rows),
        charts.forecast_line(rows, kind.point, ",.4~r"),
        column_line("As first published", rows, "first_published", ORANGE, mode="markers"),
        column_line("As now known", rows, "now_known", BLACK, 1.5, mode=charts.line_mode(rows)),
        *charts.comparison_traces(rows),
    ]
    levels = [level for level in (kind.alerts.above, kind.alerts.below) if level is not None]
    shapes = [charts.level_line("Alert level", level) for level in levels]
    x, y = charts.time_axis(cadence, rows["period"]), value_axis(kind.target.unit)
    return figure(title, traces, x, y, 380, shapes=shapes, **charts.HOVER_BY_PERIOD)


def quality_charts(kind: TargetKind, by_horizon: Mapping[int, pd.DataFrame]) -> dict[str, Chart]:
    """Draw how often each central range held the outcome, if the levels bound any."""
    traces = []
    for place, (horizon, rows) in enumerate(by_horizon.items()):
        quantiles = rows[kind.quantile_columns].to_numpy(float)
        outcomes = rows["outcome"].to_numpy(float)
        shares = coverage(quantiles, np.array(kind.target.quantiles), outcomes)
        if shares:
            stated = np.array(list(shares)) / 100
            traces.append(horizon_line(horizon, place, stated, list(shares.values()), mode="lines+markers"))
    if not traces:
        return {}
    title = "Did the ranges hold the outcome?"
    return {
        "coverage": charts.shares_figure(
            title, [charts.diagonal([0, 1]), *traces], "Stated range", "Outcomes inside it"
        )
    }
