"""How one series was revised: its page, and the chart that the report shares."""

import re

import numpy as np
import pandas as pd

from knowable_pipeline.charts import BLACK, BLUE, BY_PERIOD, ORANGE, Chart, figure, line, numbers, titled
from knowable_pipeline.report.page import render
from knowable_pipeline.report.replay import change_log
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.digest import digest
from knowable_vintages.queries.facts import Facts
from knowable_vintages.queries.revisions import revision_summary

_PERIODS = {"type": "date", "showgrid": False, "hoverformat": "%Y-%m-%d"}
_MEASURES = ["first", "latest", "revision", "first_growth", "latest_growth", "growth_revision"]


def _periods(table: pd.DataFrame) -> list[str]:
    return table["period"].to_numpy("M8[D]").astype(str).tolist()


def _has_growth(table: pd.DataFrame) -> bool:
    return bool((table["first"].dropna() > 0).all() and table["growth_revision"].notna().any())


def revisions_by_period(name: str, table: pd.DataFrame) -> Chart:
    seen = table[table["first_seen"]]
    column, unit = ("growth_revision", "Growth, percentage points") if _has_growth(seen) else ("revision", "Value")
    traces = [line("Revision", _periods(seen), seen[column], BLUE, width=1)]
    return figure(f"{name}: latest less first release", traces, _PERIODS, titled(unit), 260, showlegend=False)


def revisions_page(facts: Facts, name: str, table: pd.DataFrame) -> tuple[str, str]:
    """The page's file name, and the page."""
    entity = facts.series[name].entity_names[0]
    own = facts.of_one(name, 0)
    history = own.history(name)
    vintages = own.vintages(name)
    steps = np.searchsorted(vintages, history.released)
    places = np.unique(history.end, return_inverse=True)[1]
    changes = pd.DataFrame({"step": steps, "place": places, "value": history.value}).sort_values("step", kind="stable")
    # Where the archive missed the first release, its own first value is not passed off as that.
    measures = table[_MEASURES].where(table["first_seen"], table[["latest", "latest_growth"]])
    data = {
        "periods": _periods(table),
        "released": table["first_released"].dt.strftime("%Y-%m-%d").where(table["first_seen"], "not seen").tolist(),
        "vintages": list(map(day_text, vintages)),
        "changes": change_log(changes),
        **{column: numbers(measures[column]) for column in _MEASURES},
    }
    page = render(
        "revisions.html",
        title=f"Revisions of {name} in {entity}" if entity else f"Revisions of {name}",
        data=data,
        years=table["period"].dt.year.unique().tolist(),
        has_growth=_has_growth(table),
        releases=_pair(f"{name}: first and latest release", "First release", "Latest"),
        vintages=_pair(f"{name}: two of {len(vintages):,} vintages", "One", "Other"),
        revisions={name: revision_summary(table)},
    )
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}-{digest(name, entity)[:6]}.html", page


def _pair(title: str, earlier: str, later: str) -> Chart:
    """Empty, for the page to fill by the reader's choices."""
    traces = [line(earlier, [], [], ORANGE), line(later, [], [], BLACK, 1.3)]
    return figure(title, traces, _PERIODS, titled("", hoverformat=",.6~r"), 360, **BY_PERIOD)
