"""The report's charts of an event's probabilities."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from knowable_pipeline import charts
from knowable_pipeline.charts import (
    GREY,
    Chart,
    Trace,
    column_line,
    figure,
    horizon_line,
    shares_figure,
    thinned_positions,
    titled_axis,
)
from knowable_pipeline.targets.event.scores import recalibrated
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar.cadence import Cadence

_DAY_IN_MS = 86_400_000


def shaded_periods(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the columns `happened` and `unsettled`, which are 1 where `path_chart` is shaded and NaN elsewhere."""
    is_settled = rows["outcome"].notna()
    has_later_outcome = is_settled[::-1].groupby([rows["entity"], rows["horizon"]]).cummax()
    flags = pd.DataFrame({"happened": rows["outcome"] == 1, "unsettled": ~has_later_outcome})
    return flags.astype(float).where(flags)


def path_chart(kind: TargetKind, rows: pd.DataFrame, title: str, threshold: float, cadence: Cadence) -> Chart:
    """Draw the probabilities over time. Each stands at the period that it is about, in line with the shaded events."""
    traces = [
        charts.forecast_line(rows, kind.point),
        column_line("Baseline", rows, "baseline", GREY, 1),
        *charts.comparison_traces(rows),
        _shading("It happened", rows, "happened", "#d3d9df", cadence),
        _shading("Not yet settled", rows, "unsettled", "#fbf0d3", cadence),
    ]
    shapes = [] if kind.alerts.top else [charts.level_line("Alert threshold", min(threshold, 1))]
    y = titled_axis("Probability", range=[-0.02, 1.02], tickformat=".0%", fixedrange=True)
    x = charts.time_axis(cadence, rows["period"])
    return figure(title, traces, x, y, 380, shapes=shapes, **charts.HOVER_BY_PERIOD, barmode="overlay")


def _shading(name: str, rows: pd.DataFrame, column: str, colour: str, cadence: Cadence) -> Trace:
    """Shade the periods at which a column is 1, with bars that touch and so read as one band."""
    days = cadence.stride * cadence.most_days_in_step
    bars = {"type": "bar", "name": name, "x": rows["period"].tolist(), "y": charts.json_numbers(rows[column])}
    marker = {"color": colour, "line": {"color": colour, "width": 1}}
    return bars | {"meta": column, "width": days * _DAY_IN_MS, "marker": marker}


def quality_charts(by_horizon: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
    """Draw the reliability, ROC and precision-recall curves, with a line for each horizon that has both outcomes."""
    reliability = [charts.diagonal([0, 1])]
    roc = [charts.diagonal([0, 1])]
    precision = []
    for place, (horizon, rows) in enumerate(by_horizon.items()):
        if rows["outcome"].nunique() < 2:
            continue
        order = np.argsort(-rows["probability"].to_numpy())
        outcome = rows["outcome"].to_numpy(int)[order]
        probability = rows["probability"].to_numpy()[order]
        # A threshold falls only between probabilities that differ.
        cuts = np.flatnonzero(np.diff(probability, append=-1))
        cuts = cuts[thinned_positions(len(cuts))]
        caught = outcome.cumsum()[cuts]
        alerted = cuts + 1
        recall = caught / caught[-1]
        false_rate = (alerted - caught) / (alerted - caught)[-1]
        reliability.append(horizon_line(horizon, place, probability[cuts], recalibrated(outcome, probability)[cuts]))
        roc.append(horizon_line(horizon, place, np.append(0, false_rate), np.append(0, recall)))
        precision.append(horizon_line(horizon, place, recall, caught / alerted))
    if not precision:
        return {}
    return {
        "reliability": shares_figure("Did it happen as often as forecast?", reliability, "Forecast", "Happened"),
        "roc": shares_figure("ROC curve", roc, "Non-events alerted", "Events caught"),
        "precision": shares_figure("Precision and recall", precision, "Events caught", "Alerts that were right"),
    }
