"""Plotly figures as plain dictionaries, laid out to be read on a phone."""

import html
import math
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from knowable_pipeline.diagnostics.diagnosis import Chart

MOST_BARS = 15
MOST_GROUPS = 8
FLAGGED, PLAIN = "#d55e00", "#8a99a8"
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")
LONGEST_NAME = 18


def bars(title: str, axis: str, scores: pd.Series, flagged: pd.Series, legend: tuple[str, str]) -> Chart:
    """A bar for each of the first scores, named by the index. `legend` words the flagged bars, then the others."""
    shown = scores.iloc[:MOST_BARS]
    traces = [_bar(legend[0], FLAGGED, shown.where(flagged)), _bar(legend[1], PLAIN, shown.mask(flagged))]
    layout = _named_layout(title, axis, scores.index, len(shown), 190 + 22 * len(shown))
    return {"data": [trace for trace in traces if trace["x"]], "layout": layout | {"barmode": "overlay"}}


def grouped_bars(title: str, axis: str, scores: pd.DataFrame) -> Chart:
    """A group for each of the first rows, named by the index, with a bar for each column."""
    shown = scores.iloc[:MOST_GROUPS]
    traces = [_bar(label, colour, shown[label]) for label, colour in zip(shown, COLOURS, strict=False)]
    height = 210 + (10 + 10 * len(traces)) * len(shown)
    return {"data": traces, "layout": _named_layout(title, axis, scores.index, len(shown), height)}


def through_time(title: str, axis: str, labels: np.ndarray, values: np.ndarray, shaded: Sequence[slice]) -> Chart:
    """A line along the rows. A long one keeps the value furthest from usual in each of 600 stretches."""
    distance = np.nan_to_num(np.abs(values - np.nanmedian(values)), nan=-1)
    stretches = np.array_split(np.arange(len(values)), min(len(values), 600))
    rows = [int(stretch[distance[stretch].argmax()]) for stretch in stretches]
    trace = {
        "type": "scatter",
        "mode": "lines",
        "x": rows,
        "y": _numbers(values[rows]),
        "text": [html.escape(label) for label in labels[rows]],
        "hovertemplate": "%{text}: %{y:.2f}<extra></extra>",
        "line": {"color": COLOURS[0], "width": 1.2},
    }
    layout = _layout(title, "Row" if labels[0].startswith("row ") else "Time", axis, 300)
    ticks = [round((len(labels) - 1) * share) for share in (0.1, 0.5, 0.9)]
    layout["xaxis"] |= {"tickvals": ticks, "ticktext": [_short(labels[tick]) for tick in ticks]}
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": FLAGGED, "opacity": 0.25}
    layout["shapes"] = [band | {"x0": span.start - 0.5, "x1": span.stop - 0.5, "line": {"width": 0}} for span in shaded]
    return {"data": [trace], "layout": layout}


def grid(title: str, axis: str, shares: pd.DataFrame) -> Chart:
    """A heat map of the first rows."""
    shown = shares.to_numpy()[:MOST_BARS]
    trace = {
        "type": "heatmap",
        "z": [_numbers(row) for row in shown],
        "zmin": 0,
        "colorscale": [[0, "#f2f6fa"], [1, "#56b4e9"]],
        "showscale": False,
        "texttemplate": "%{z:.2f}",
        "hoverinfo": "z",
        "xgap": 2,
        "ygap": 2,
    }
    layout = _named_layout(title, axis, shares.index, len(shown), 170 + 24 * len(shown))
    layout["xaxis"] |= _ticks(shares.columns) | {"showgrid": False}
    layout["yaxis"] |= {"showgrid": False}
    return {"data": [trace], "layout": layout | {"showlegend": False}}


def _bar(label: str, colour: str, values: pd.Series) -> dict[str, object]:
    places = np.flatnonzero(values.notna())
    return {
        "type": "bar",
        "orientation": "h",
        "name": label,
        "x": _numbers(values.iloc[places]),
        "y": places.tolist(),
        "hovertext": [html.escape(name) for name in values.index[places]],
        "hoverinfo": "x+text",
        "marker": {"color": colour},
    }


def _layout(title: str, x: str, y: str, height: int) -> dict:
    lines = [html.escape(line, quote=False) for line in textwrap.wrap(title, 42)]
    return {
        "title": {"text": "<br>".join(lines), "font": {"size": 14}, "x": 0.02},
        "xaxis": {"title": {"text": x}, "automargin": True},
        "yaxis": {"title": {"text": y, "standoff": 6}, "automargin": True},
        "legend": {"orientation": "h", "xref": "container", "x": 0.02, "yref": "container", "y": 0},
        "margin": {"l": 10, "r": 12, "t": 30 + 20 * len(lines), "b": 45},
        "font": {"size": 11},
        "height": height,
    }


def _named_layout(title: str, axis: str, names: pd.Index, shown: int, height: int) -> dict:
    """A layout with the first names down its side."""
    if shown < len(names):
        title += f" (first {shown} of {len(names)})"
    layout = _layout(title, axis, names.name.capitalize(), height)
    layout["yaxis"] |= _ticks(names[:shown]) | {"range": [shown - 0.5, -0.5]}
    return layout | {"showlegend": True}


def _ticks(names: pd.Index) -> dict[str, object]:
    # Marks sit on positions, since two long names may shorten to the same text.
    return {"tickvals": list(range(len(names))), "ticktext": [_short(name) for name in names], "zeroline": False}


def _short(name: str) -> str:
    return html.escape(name if len(name) <= LONGEST_NAME else f"{name[:10]}…{name[-7:]}")


def _numbers(values: Iterable[float]) -> list[float | None]:
    return [round(float(value), 4) if math.isfinite(value) else None for value in values]
