"""Charts of numbers."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.charts import BLACK, BLUE, ORANGE, Chart, Trace, column_line, figure, horizon_line, titled
from knowable_pipeline.targets.kind import TargetKind
from knowable_pipeline.targets.number_scores import coverage
from knowable_vintages.calendar.cadence import Cadence


def ranges(kind: TargetKind) -> dict[str, list[str]]:
    """The ranges that are shown, widest first, each with the columns of its bounds."""
    pairs = [pair for pair in (kind.brief_columns[1:], ["q0.25", "q0.75"]) if len(set(pair) & set(kind.columns)) == 2]
    return {f"{100 * (float(high[1:]) - float(low[1:])):.4g}% range": [low, high] for low, high in pairs}


def fan(kind: TargetKind, rows: pd.DataFrame) -> list[Trace]:
    traces = []
    for name, (low, high) in ranges(kind).items():
        filled = {"fill": "tonexty", "fillcolor": "rgba(11, 92, 173, 0.16)"}
        traces += [
            column_line(name, rows, low, BLUE, 0, showlegend=False, legendgroup=name, hovertemplate="from %{y}"),
            column_line(name, rows, high, BLUE, 0, legendgroup=name, hovertemplate="to %{y}", **filled),
        ]
    return traces


def value_axis(unit: str) -> dict:
    return titled(unit, hoverformat=",.4~r", exponentformat="B", zeroline=True, zerolinecolor="#c5ccd4")


def path_chart(kind: TargetKind, rows: pd.DataFrame, title: str, threshold: float, cadence: Cadence) -> Chart:
    traces = [
        *fan(kind, rows),
        charts.forecast_line(rows, kind.point, ",.4~r"),
        column_line("As first published", rows, "first_published", ORANGE, mode="markers"),
        column_line("As now known", rows, "now_known", BLACK, 1.5, mode=charts.line_mode(rows)),
        *charts.comparisons(rows),
    ]
    levels = [level for level in (kind.alerts.above, kind.alerts.below) if level is not None]
    shapes = [charts.level_line("Alert level", level) for level in levels]
    x, y = charts.time_axis(cadence, rows["period"]), value_axis(kind.target.unit)
    return figure(title, traces, x, y, 380, shapes=shapes, **charts.BY_PERIOD)


def quality_charts(kind: TargetKind, by_horizon: Mapping[int, pd.DataFrame]) -> dict[str, Chart]:
    """How often each central range held the outcome, if the levels make any."""
    traces = []
    for place, (horizon, rows) in enumerate(by_horizon.items()):
        quantiles = rows[kind.columns[1:]].to_numpy(float)
        outcomes = rows["outcome"].to_numpy(float)
        if held := coverage(quantiles, np.array(kind.target.quantiles), outcomes):
            traces.append(
                horizon_line(horizon, place, np.array(list(held)) / 100, [*held.values()], mode="lines+markers")
            )
    if not traces:
        return {}
    share = {"range": [-0.02, 1.02], "tickformat": ".0%"}
    x, y = titled("Stated range", **share), titled("Outcomes inside it", **share)
    return {"coverage": figure("Did the ranges hold the outcome?", [charts.diagonal([0, 1]), *traces], x, y, 360)}
