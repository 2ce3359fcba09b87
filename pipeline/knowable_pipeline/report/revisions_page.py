"""The page that `knowable revisions` writes of one series, and the chart of revisions that the report shares."""

import re

import numpy as np
import pandas as pd

from knowable_pipeline.charts import (
    BLACK,
    BLUE,
    HOVER_BY_PERIOD,
    ORANGE,
    Chart,
    figure,
    json_numbers,
    line,
    titled_axis,
)
from knowable_pipeline.report.rendering import render
from knowable_pipeline.report.series_views import change_log
from knowable_pipeline.results.periods import period_titles
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.digest import digest
from knowable_vintages.queries.facts import Facts
from knowable_vintages.queries.revisions import revision_summary

_PERIOD_AXIS = {"type": "date", "showgrid": False, "hoverformat": "%Y-%m-%d"}
_MEASURES = ["first", "latest", "revision", "first_growth", "latest_growth", "growth_revision"]


def _period_names(table: pd.DataFrame) -> list[str]:
    return table["period"].to_numpy("M8[D]").astype(str).tolist()


def _has_growth(table: pd.DataFrame) -> bool:
    """Tell whether growth rates make sense, which takes a series that is positive throughout."""
    return bool((table["first"].dropna() > 0).all() and table["growth_revision"].notna().any())


def revisions_by_period(name: str, table: pd.DataFrame) -> Chart:
    """Draw each period's revision since its first release: of its growth if it has any, or else of its value."""
    seen = table[table["first_seen"]]
    column, unit = ("growth_revision", "Growth, percentage points") if _has_growth(seen) else ("revision", "Value")
    traces = [line("Revision", _period_names(seen), seen[column], BLUE, width=1)]
    return figure(f"{name}: latest less first release", traces, _PERIOD_AXIS, titled_axis(unit), 260, showlegend=False)


def render_revisions_page(facts: Facts, name: str, table: pd.DataFrame, entity_name: str = "") -> tuple[str, str]:
    """Return a series' page, for the first entity in `facts`: its path within the store, and its HTML."""
    entity = facts.series[name].entity_names[0]
    entity_facts = facts.for_series_and_entity(name, 0)
    history = entity_facts.history(name)
    vintages = entity_facts.vintages(name)
    steps = np.searchsorted(vintages, history.released)
    ends, places = np.unique(history.end, return_inverse=True)
    changes = pd.DataFrame({"step": steps, "place": places, "value": history.value}).sort_values("step", kind="stable")
    # Where the archive missed the first release, its own first value is not passed off as that.
    measures = table[_MEASURES].where(table["first_seen"], table[["latest", "latest_growth"]])
    data = {
        "periods": _period_names(table),
        "titles": dict(zip(_period_names(table), period_titles(ends, facts.series[name].frequency), strict=True)),
        "released": table["first_released"].dt.strftime("%Y-%m-%d").where(table["first_seen"], "not seen").tolist(),
        "vintages": list(map(day_text, vintages)),
        "changes": change_log(changes),
        **{column: json_numbers(measures[column]) for column in _MEASURES},
    }
    page = render(
        "revisions.html",
        title=f"Revisions of {name} in {entity_name or entity}" if entity else f"Revisions of {name}",
        data=data,
        years=table["period"].dt.year.unique().tolist(),
        has_growth=_has_growth(table),
        releases=_empty_chart(f"{name}: first and latest release", "First release", "Latest"),
        vintages=_empty_chart(f"{name}: two of {len(vintages):,} vintages", "One", "Other"),
        revisions={name: revision_summary(table)},
    )
    return f"revisions/{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}-{digest(name, entity)[:6]}.html", page


def _empty_chart(title: str, earlier: str, later: str) -> Chart:
    """Return a chart of two lines with no data, for the page to fill by the reader's choices."""
    traces = [line(earlier, [], [], ORANGE, exact=True), line(later, [], [], BLACK, 1.3, exact=True)]
    return figure(title, traces, _PERIOD_AXIS, titled_axis(""), 360, **HOVER_BY_PERIOD)
