"""Plotly figures, as plain dictionaries. Plotly draws some tags, so users' names are escaped."""

from collections.abc import Collection, Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from knowable_vintages.calendar.cadence import Cadence

Chart = dict[str, Any]
Trace = dict[str, Any]
COLOURS = ("#0b5cad", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, ORANGE, GREY, BLACK = *COLOURS[:2], "#7a8591", "#111111"
MOST_POINTS = 400
# A layout in which the pointer shows every line at the nearest period.
BY_PERIOD: dict[str, Any] = {"hovermode": "x unified", "hoverdistance": -1}
# A column of a benchmark's forecasts is named by this, and then the benchmark.
BENCHMARK = "benchmark:"


def plain(text: str) -> str:
    """Plotly would show an escaped quotation mark as its code."""
    return escape(text, quote=False)


def numbers(values: Iterable) -> list[float | None]:
    """For JSON: None for no value, and seven digits, which keeps a page small."""
    floats = np.asarray(values, float)
    shortened = (round(v) if abs(v) >= 1e6 else float(f"{v:.7g}") for v in np.nan_to_num(floats).tolist())
    return [value if is_finite else None for value, is_finite in zip(shortened, np.isfinite(floats), strict=True)]


def thinned(count: int) -> np.ndarray:
    """Evenly spread places among `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, MOST_POINTS)).round().astype(int)


def line(name: str, x: Iterable, y: Iterable, colour: str, width: float = 2, dash: str = "solid", **more: Any) -> Trace:
    along = np.asarray(x)
    return {
        "type": "scatter",
        "mode": "lines",
        "name": plain(name),
        "x": numbers(along) if along.dtype.kind == "f" else along.tolist(),
        "y": numbers(y),
        "line": {"color": colour, "width": width, "dash": dash},
        "marker": {"color": colour, "size": 5},
        **more,
    }


def column_line(name: str, rows: pd.DataFrame, column: str, colour: str, *style: Any, **more: Any) -> Trace:
    """A column of forecasts, by the period that each is about. By `meta`, a page can refill it for another entity."""
    return line(name, rows["period"], rows[column], colour, *style, meta=column, **more)


def forecast_line(rows: pd.DataFrame, column: str, format: str) -> Trace:
    captions = list(map(plain, rows["caption"]))
    hover = f"%{{y:{format}}}, %{{customdata}}"
    return column_line("Forecast", rows, column, BLUE, customdata=captions, hovertemplate=hover, mode=line_mode(rows))


def line_mode(rows: pd.DataFrame) -> str:
    """A line alone would not show a single forecast."""
    return "lines+markers" if len(rows) < 30 else "lines"


def comparisons(rows: pd.DataFrame) -> list[Trace]:
    """The benchmarks, and marks on the forecasts that were made live or have a caveat."""
    names = [column for column in rows if column.startswith(BENCHMARK)]
    traces = [
        column_line(column.removeprefix(BENCHMARK), rows, column, COLOURS[2 + place % 4], 1.3)
        for place, column in enumerate(names)
    ]
    diamond = {"color": BLUE, "symbol": "diamond", "size": 9}
    ring = {"color": "#9a5b00", "symbol": "circle-open", "size": 9}
    return [
        *traces,
        column_line("Made live", rows, "live", BLUE, mode="markers", marker=diamond),
        column_line("Has a caveat", rows, "with_caveat", BLUE, mode="markers", marker=ring, hoverinfo="skip"),
    ]


def level_line(name: str, level: float) -> dict[str, Any]:
    """A shape, right across a chart."""
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": level, "y1": level}
    return across | {"line": {"color": ORANGE, "width": 1, "dash": "dot"}, "name": name, "showlegend": True}


def diagonal(ends: Sequence[float]) -> Trace:
    return line("Diagonal", ends, ends, GREY, 1, "dot", hoverinfo="skip", showlegend=False)


def horizon_line(horizon: int, place: int, x: Iterable, y: Iterable, **more: Any) -> Trace:
    """Dashes tell the horizons apart where colours cannot."""
    dash = ("solid", "dash", "dot", "dashdot")[place % 4]
    return line(f"Horizon {horizon}", x, y, COLOURS[place % len(COLOURS)], 2, dash, **more)


def figure(title: str, traces: list[Trace], x: dict, y: dict, height: int = 340, **layout: Any) -> Chart:
    axis = {"automargin": True, "gridcolor": "#eceff2", "zeroline": False}
    legend = {"orientation": "h", "xref": "container", "x": 0.01, "yref": "container", "y": 0, "traceorder": "normal"}
    base = {
        "title": {"text": plain(title), "font": {"size": 14}, "x": 0.01},
        "xaxis": axis | x,
        "yaxis": axis | y,
        "legend": legend,
        "showlegend": True,
        "margin": {"l": 10, "r": 14, "t": 44, "b": 50},
        "font": {"size": 12, "family": "system-ui, sans-serif", "color": "#1c2733"},
        "height": height,
    }
    return {"data": traces, "layout": base | layout}


def titled(text: str, **more: Any) -> dict[str, Any]:
    return {"title": {"text": plain(text), "standoff": 6}, **more}


def time_axis(cadence: Cadence, periods: Collection[str] = ()) -> dict[str, Any]:
    """Return the axis for periods that are given by their names."""
    axis = {"type": "date", "showgrid": False, "hoverformat": cadence.name_format}
    # Between a few months, Plotly would mark days.
    return axis | {"dtick": "M1"} if "%d" not in cadence.name_format and 0 < len(periods) < 7 else axis
