"""Build Plotly figures as plain dictionaries, for the report and the diagnostics.

Plotly draws some HTML tags, so users' names are escaped.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from knowable_vintages.calendar.cadence import Cadence

# Plotly's JSON for a whole figure, and for one line or set of bars in it.
Chart = dict[str, Any]
Trace = dict[str, Any]
COLOURS = ("#0b5cad", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, ORANGE = COLOURS[:2]
GREY = "#7a8591"
BLACK = "#111111"
# Limits that keep a page small, and a chart legible on a phone.
MAX_POINTS = 400
MAX_POINTS_ALONG_ROWS = 600
MAX_BARS = 15
MAX_BAR_GROUPS = 8
MAX_TICK_LENGTH = 18
# A layout that has the page show every line's value at the period under the pointer.
HOVER_BY_PERIOD: dict[str, Any] = {"meta": {"by_period": True}}
# A column of a benchmark's forecasts is named by this, and then the benchmark.
BENCHMARK_PREFIX = "benchmark:"


def escape_text(text: str) -> str:
    """Escape text, so that Plotly shows it as it is. Quotation marks stay, since Plotly would show their codes."""
    return escape(text, quote=False)


def json_numbers(values: Iterable) -> list[float | None]:
    """Convert values for JSON: None for no value, and seven digits, which keeps a page small."""
    return [_round(value) if math.isfinite(value) else None for value in np.asarray(values, float).tolist()]


def _round(value: float) -> float:
    return round(value) if abs(value) >= 1e6 else float(f"{value:.7g}")


def thinned_positions(count: int) -> np.ndarray:
    """Choose evenly spread positions among `count` points, with the first and the last."""
    return np.linspace(0, count - 1, min(count, MAX_POINTS)).round().astype(int)


def line(name: str, x: Iterable, y: Iterable, colour: str, width: float = 2, dash: str = "solid", **more: Any) -> Trace:
    """Return the trace of a line. `more` adds to its Plotly keys, or replaces them."""
    along = np.asarray(x)
    return {
        "type": "scatter",
        "mode": "lines",
        "name": escape_text(name),
        "x": json_numbers(along) if along.dtype.kind == "f" else along.tolist(),
        "y": json_numbers(y),
        "line": {"color": colour, "width": width, "dash": dash},
        "marker": {"color": colour, "size": 5},
        **more,
    }


def column_line(name: str, rows: pd.DataFrame, column: str, colour: str, width: float = 2, **more: Any) -> Trace:
    """Return a line of one column of forecasts, by the period that each is about.

    Its `meta` names the column, so that a page can refill it for another entity.
    """
    return line(name, rows["period"], rows[column], colour, width, meta=column, **more)


def forecast_line(rows: pd.DataFrame, column: str) -> Trace:
    """Return the main line of forecasts. Under the pointer, each shows with its caption."""
    captions = rows["caption"].fillna("").tolist()
    return column_line("Forecast", rows, column, BLUE, captions=captions, mode=line_mode(rows))


def line_mode(rows: pd.DataFrame) -> str:
    """Return Plotly's mode for a line: with markers if it is short, since a line alone would not show one point."""
    return "lines+markers" if len(rows) < 30 else "lines"


def benchmark_lines(rows: pd.DataFrame, **more: Any) -> list[Trace]:
    """Return a line for each benchmark."""
    names = [column for column in rows.columns if column.startswith(BENCHMARK_PREFIX)]
    return [
        column_line(column.removeprefix(BENCHMARK_PREFIX), rows, column, COLOURS[2 + place % 4], 1.3, **more)
        for place, column in enumerate(names)
    ]


def comparison_traces(rows: pd.DataFrame) -> list[Trace]:
    """Return the benchmarks' lines, and marks on the forecasts that were made live or have a caveat."""
    diamond = {"color": BLUE, "symbol": "diamond", "size": 9}
    ring = {"color": "#9a5b00", "symbol": "circle-open", "size": 9}
    return [
        *benchmark_lines(rows),
        column_line("Made live", rows, "live", BLUE, mode="markers", marker=diamond),
        column_line("Has a caveat", rows, "with_caveat", BLUE, mode="markers", marker=ring, hoverinfo="skip"),
    ]


def level_line(name: str, level: float) -> dict[str, Any]:
    """Return the shape of a dotted horizontal line, right across a chart."""
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": level, "y1": level}
    return across | {"line": {"color": ORANGE, "width": 1, "dash": "dot"}, "name": name, "showlegend": True}


def diagonal(ends: Sequence[float]) -> Trace:
    """Return the dotted line on which x equals y."""
    return line("Diagonal", ends, ends, GREY, 1, "dot", hoverinfo="skip", showlegend=False)


def horizon_line(horizon: str, place: int, x: Iterable, y: Iterable, **more: Any) -> Trace:
    """Return one horizon's line, styled by its `place` among them. Dashes tell them apart where colours cannot."""
    dash = ("solid", "dash", "dot", "dashdot")[place % 4]
    return line(horizon, x, y, COLOURS[place % len(COLOURS)], 2, dash, **more)


def figure(title: str, traces: list[Trace], x: dict, y: dict, height: int = 340, **layout: Any) -> Chart:
    """Return a chart in the common style. `x` and `y` add to its axes' Plotly keys, and `layout` to the rest."""
    axis = {"automargin": True, "gridcolor": "#eceff2", "zeroline": False}
    legend = {"orientation": "h", "xref": "container", "x": 0.01, "yref": "container", "y": 0, "traceorder": "normal"}
    base = {
        "title": {"text": escape_text(title), "font": {"size": 14}, "x": 0.01},
        "xaxis": axis | x,
        "yaxis": axis | y,
        "legend": legend,
        "showlegend": True,
        "margin": {"l": 10, "r": 14, "t": 44, "b": 50},
        "font": {"size": 12, "family": "system-ui, sans-serif", "color": "#1c2733"},
        "height": height,
    }
    return {"data": traces, "layout": base | layout}


def shares_figure(title: str, traces: list[Trace], x: str, y: str) -> Chart:
    """Return a chart whose two axes, with these titles, run from 0% to 100%."""
    share = {"range": [-0.02, 1.02], "tickformat": ".0%"}
    return figure(title, traces, titled_axis(x, **share), titled_axis(y, **share), 360)


def titled_axis(text: str, **more: Any) -> dict[str, Any]:
    """Return an axis with this title, and any `more` Plotly keys."""
    return {"title": {"text": escape_text(text), "standoff": 6}, **more}


def time_axis(cadence: Cadence, periods: Collection[str] = ()) -> dict[str, Any]:
    """Return the axis for periods that are given by their names."""
    axis = {"type": "date", "showgrid": False, "hoverformat": cadence.name_format}
    # Between a few months, Plotly would mark days.
    return axis | {"dtick": "M1"} if "%d" not in cadence.name_format and 0 < len(periods) < 7 else axis


def flagged_bars(title: str, axis: str, scores: pd.Series, flagged: pd.Series, legend: tuple[str, str]) -> Chart:
    """Chart a bar for each of the first scores, named by the index. `legend` words the flagged bars, then the rest."""
    shown = scores.iloc[:MAX_BARS]
    traces = [_bars(legend[0], ORANGE, shown.where(flagged)), _bars(legend[1], GREY, shown.mask(flagged))]
    traces = [trace for trace in traces if trace["x"]]
    height = 190 + 22 * len(shown)
    return _named_rows_figure(title, traces, titled_axis(axis), scores.index, len(shown), height, barmode="overlay")


def grouped_bars(title: str, axis: str, scores: pd.DataFrame) -> Chart:
    """Chart a group for each of the first rows, named by the index, with a bar for each column."""
    shown = scores.iloc[:MAX_BAR_GROUPS]
    traces = [_bars(name, colour, shown[name]) for name, colour in zip(shown.columns, COLOURS, strict=False)]
    height = 210 + (10 + 10 * len(traces)) * len(shown)
    return _named_rows_figure(title, traces, titled_axis(axis), scores.index, len(shown), height)


def heat_map(title: str, axis: str, shares: pd.DataFrame) -> Chart:
    """Chart the first rows of a table as shaded cells."""
    shown = shares.to_numpy()[:MAX_BARS]
    trace = {
        "type": "heatmap",
        "z": [json_numbers(row) for row in shown],
        "zmin": 0,
        "colorscale": [[0, "#f2f6fa"], [1, COLOURS[-1]]],
        "showscale": False,
        "texttemplate": "%{z:.2f}",
        "hoverinfo": "z",
        "xgap": 2,
        "ygap": 2,
    }
    x = titled_axis(axis, showgrid=False) | _ticks(range(shares.shape[1]), shares.columns)
    return _named_rows_figure(title, [trace], x, shares.index, len(shown), 170 + 24 * len(shown), showlegend=False)


def line_along_rows(title: str, axis: str, row_names: np.ndarray, values: np.ndarray, shaded: Sequence[slice]) -> Chart:
    """Chart one value for each row, with some spans shaded. A long line keeps the most unusual of each stretch."""
    distance = np.nan_to_num(np.abs(values - np.nanmedian(values)), nan=-1)
    stretches = np.array_split(np.arange(len(values)), min(len(values), MAX_POINTS_ALONG_ROWS))
    rows = [int(stretch[distance[stretch].argmax()]) for stretch in stretches]
    names = [escape_text(name) for name in row_names[rows]]
    hover = "%{text}: %{y:.2f}<extra></extra>"
    trace = line(axis, rows, values[rows].round(4), BLUE, 1.2, text=names, hovertemplate=hover)
    ticks = [round((len(row_names) - 1) * share) for share in (0.1, 0.5, 0.9)]
    x = titled_axis("Row" if row_names[0].startswith("row ") else "Time") | _ticks(ticks, row_names[ticks])
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": ORANGE, "opacity": 0.25}
    shapes = [band | {"x0": span.start - 0.5, "x1": span.stop - 0.5, "line": {"width": 0}} for span in shaded]
    return figure(title, [trace], x, titled_axis(axis), 300, shapes=shapes, showlegend=False)


def _bars(name: str, colour: str, values: pd.Series) -> Trace:
    """Return a trace of horizontal bars, one for each value that is not NaN."""
    positions = np.flatnonzero(values.notna())
    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "x": json_numbers(values.iloc[positions]),
        "y": positions.tolist(),
        "hovertext": [escape_text(label) for label in values.index[positions]],
        "hoverinfo": "x+text",
        "marker": {"color": colour},
    }


def _named_rows_figure(
    title: str, traces: list[Trace], x: dict[str, Any], names: pd.Index, shown: int, height: int, **layout: object
) -> Chart:
    """Return a chart with the first `shown` names down its side."""
    if shown < len(names):
        title += f" (first {shown} of {len(names)})"
    # On a phone, long names leave little room for the title under the bars.
    x = x | {"title": x["title"] | {"font": {"size": 11}}}
    y = titled_axis(str(names.name).capitalize(), range=[shown - 0.5, -0.5], showgrid=False)
    return figure(title, traces, x, y | _ticks(range(shown), names[:shown]), height, **layout)


def _ticks(positions: Iterable[int], names: Iterable[str]) -> dict[str, Any]:
    """Return an axis' keys for names at given positions. Two long names may shorten to the same text."""
    shortened = [name if len(name) <= MAX_TICK_LENGTH else f"{name[:10]}…{name[-7:]}" for name in names]
    return {"tickvals": list(positions), "ticktext": [escape_text(name) for name in shortened]}
