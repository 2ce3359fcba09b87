"""The report's charts as pictures for a slide. Plotly needs a browser to save one, so Matplotlib draws them."""

import io
from html import unescape
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from knowable_pipeline.charts import Chart, Trace

INCHES = (12.8, 7.2)
DOTS_PER_INCH = 150
STYLE: Any = {
    "font.size": 16,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a user's dollar signs stay text
    "svg.fonttype": "none",
}
_DASHES = {"solid": "-", "dash": "--", "dot": ":", "dashdot": "-."}
_MARKERS = {"diamond": {"marker": "D"}, "circle-open": {"marker": "o", "fillstyle": "none"}}


def render_pictures(chart: Chart, heading: str) -> dict[str, bytes]:
    """Render a chart as `{'png': bytes, 'svg': bytes}`."""
    layout = chart["layout"]
    files = {}
    with rc_context(STYLE):
        figure = Figure(INCHES, DOTS_PER_INCH)
        axes = figure.subplots()
        _draw(axes, chart)
        format_axis(axes.xaxis, layout["xaxis"])
        format_axis(axes.yaxis, layout["yaxis"])
        axes.set(xlim=layout["xaxis"].get("range"), ylim=layout["yaxis"].get("range"))
        axes.grid(axis="y", color="#e4e8ec")
        axes.set_title(unescape(layout["title"]["text"]), loc="left")
        figure.suptitle(heading, x=0.01, ha="left", weight="bold")
        if layout["showlegend"]:
            figure.legend(loc="outside lower left", ncols=4, frameon=False, fontsize="small")
        # Laid out once here, since a figure that owns its layout is drawn twice for each file.
        ConstrainedLayoutEngine().execute(figure)
        for suffix in ("png", "svg"):
            stream = io.BytesIO()
            figure.savefig(stream, format=suffix)
            files[suffix] = stream.getvalue()
    return files


def _draw(axes: Axes, chart: Chart) -> None:
    x_type = "M8[D]" if chart["layout"]["xaxis"].get("type") == "date" else "float"
    previous_y = np.array([])
    for trace in chart["data"]:
        x, y = np.array(trace["x"], x_type), np.array(trace["y"], float)
        if np.isnan(y).all():
            continue
        label = unescape(trace["name"]) if trace.get("showlegend", True) else None
        if trace["type"] == "bar":
            axes.bar(x, y, np.timedelta64(trace["width"], "ms"), color=trace["marker"]["color"], label=label)
        elif trace.get("fill"):
            # Each range lies over the wider ones, and its key must be as dark.
            alpha = 0.16 * (1 + len(axes.collections))
            axes.fill_between(x, previous_y, y, color=trace["line"]["color"], alpha=alpha, linewidth=0, label=label)
        else:
            axes.plot(x, y, label=label, **_line_style(trace))
        previous_y = y
    for level in chart["layout"].get("shapes", []):
        axes.axhline(level["y0"], color=level["line"]["color"], linestyle=":", label=level["name"])


def _line_style(trace: Trace) -> dict[str, Any]:
    line = trace["line"]
    marker = trace["marker"]
    style = {"color": marker["color"], "linewidth": line["width"], "markersize": marker["size"]}
    style["linestyle"] = _DASHES[line["dash"]] if "lines" in trace["mode"] else "none"
    if "markers" in trace["mode"]:
        style |= _MARKERS.get(marker.get("symbol"), {"marker": "o"})
    return style


def format_axis(axis: Axis, settings: dict[str, Any]) -> None:
    """Give an axis the title and the ticks that its Plotly keys ask for."""
    axis.set_label_text(unescape(settings.get("title", {}).get("text", "")))
    if settings.get("type") == "date":
        locator = AutoDateLocator(minticks=3)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        is_share = settings.get("tickformat", "").endswith("%")
        axis.set_major_formatter(PercentFormatter(1) if is_share else StrMethodFormatter("{x:,.10g}"))
