"""The report's charts of a number's forecasts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.charts import BLACK, BLUE, ORANGE, Chart, Trace, column_line, figure, horizon_line, titled_axis
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.number.scores import coverage
from knowable_vintages.calendar.cadence import Cadence

# A narrower range lies over the wider, and is darker in the legend too.
_RANGE_COLOURS = ("rgba(11, 92, 173, 0.14)", "rgba(11, 92, 173, 0.36)")


def fan(ranges: Mapping[str, list[str]], rows: pd.DataFrame) -> list[Trace]:
    """Return the traces that shade each range, widest first, between the columns of its bounds."""
    traces = []
    for (name, (low, high)), colour in zip(ranges.items(), _RANGE_COLOURS, strict=False):
        traces += [
            column_line(name, rows, low, BLUE, 0, showlegend=False, legendgroup=name),
            column_line(name, rows, high, BLUE, 0, legendgroup=name, fill="tonexty", fillcolor=colour),
        ]
    return traces


def value_axis(unit: str) -> dict:
    """Return an axis for values in the target's unit."""
    return titled_axis(unit, exponentformat="B", separatethousands=True, zeroline=True, zerolinecolor="#c5ccd4")


def alert_levels(kind: TargetKind) -> list[dict]:
    """Return the line of the level that is alerted on, if there is one."""
    levels = [level for level in (kind.alerts.above, kind.alerts.below) if level is not None]
    return [charts.level_line("Alert level", level) for level in levels]


def path_chart(kind: TargetKind, rows: pd.DataFrame, title: str, cadence: Cadence) -> Chart:
    """Draw the forecasts and their ranges over time, beside the outcome as first published and as now known."""
    traces = [
        *fan(kind.drawn_ranges, rows),
        charts.forecast_line(rows, kind.point),
        column_line("As first published", rows, "first_published", ORANGE, mode="markers"),
        column_line("As now known", rows, "now_known", BLACK, 1.5, mode=charts.line_mode(rows)),
        *charts.comparison_traces(rows),
    ]
    x, y = charts.time_axis(cadence, rows["period"]), value_axis(kind.target.unit)
    return figure(title, traces, x, y, 380, shapes=alert_levels(kind), **charts.HOVER_BY_PERIOD)


def quality_charts(kind: TargetKind, by_horizon: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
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
