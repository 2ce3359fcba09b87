"""Matplotlib figures for a notebook: a forecast as a fan, and past forecasts beside their errors."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from knowable_pipeline.charts import BLACK, BLUE, GREY
from knowable_pipeline.report.pictures import STYLE, format_axis
from knowable_pipeline.targets.kind import TargetKind

# A fan comes after this many periods of history, or after three times its own length if that is more.
LEAST_HISTORY_SHOWN = 48


class NotebookFigure(Figure):
    """A figure that a notebook shows even if pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()


def fan_figure(
    history: pd.DataFrame, forecasts: pd.DataFrame, entities: Sequence[str], kind: TargetKind, title: str
) -> Figure:
    """Draw each entity's history, and then its forecasts. Both tables have `entity` and `period`."""
    columns = min(len(entities), 2)
    with _figure(title, math.ceil(len(entities) / columns), columns) as (figure, panels):
        for axes, entity in zip(panels, entities, strict=False):
            own = forecasts[forecasts["entity"] == entity]
            past = history[history["entity"] == entity].tail(max(LEAST_HISTORY_SHOWN, 3 * len(own)))
            axes.plot(past["period"], past["value"], color=BLACK, linewidth=1.2, marker=".", label="History")
            _draw_forecasts(axes, own, kind)
            axes.set_title(entity, loc="left")
        for axes in panels[len(entities) :]:
            axes.remove()
    return figure


def errors_figure(rows: pd.DataFrame, kind: TargetKind, title: str) -> Figure:
    """Draw one entity's forecasts at one horizon beside their outcomes, and below them their errors."""
    outcomes = rows["outcome"].astype(float)
    with _figure(title, rows=2, columns=1, sharex=True) as (figure, (above, below)):
        above.plot(rows["period"], outcomes, color=BLACK, linewidth=1.2, marker=".", label="Outcome")
        _draw_forecasts(above, rows, kind)
        below.vlines(rows["period"], 0, rows[kind.point] - outcomes, color=BLUE, linewidth=3)
        below.axhline(0, color=GREY, linewidth=1)
        below.set_title("Forecast less outcome", loc="left")
    return figure


@contextmanager
def _figure(title: str, rows: int, columns: int, sharex: bool = False) -> Iterator[tuple[Figure, list[Axes]]]:
    """Yield a figure and its panels in the common style, and then add the first panel's legend."""
    with rc_context(STYLE | {"font.size": 10}):
        figure = NotebookFigure((10, 1.2 + 2.6 * rows), layout="constrained")
        panels = list(figure.subplots(rows, columns, sharex=sharex, squeeze=False).flat)
        yield figure, panels
        for axes in figure.axes:
            format_axis(axes.xaxis, {"type": "date"})
            format_axis(axes.yaxis, {})
            axes.grid(axis="y", color="#e4e8ec")
            axes.set_axisbelow(True)
        figure.suptitle(title, x=0.01, ha="left", weight="bold")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower left", ncols=4, frameon=False)


def _draw_forecasts(axes: Axes, rows: pd.DataFrame, kind: TargetKind) -> None:
    axes.plot(rows["period"], rows[kind.point], color=BLUE, marker=".", label="Forecast")
    for place, (name, (low, high)) in enumerate(kind.drawn_ranges.items(), 1):
        if len(rows) > 1:
            axes.fill_between(rows["period"], rows[low], rows[high], color=BLUE, alpha=0.14 * place, lw=0, label=name)
        else:
            axes.vlines(rows["period"], rows[low], rows[high], color=BLUE, alpha=0.2 * place, lw=8, label=name)
