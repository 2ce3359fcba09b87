"""Charts of how a series was revised."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.features import whole_views
from pipeline.report.charts import COLOURS, GREY, Chart, figure, line, titled
from pipeline.report.page import write_page
from vintages.digest import digest
from vintages.facts import Facts
from vintages.periods import day_text
from vintages.revisions import revision_summary

VINTAGES_SHOWN = 8


def first_against_latest(name: str, table: pd.DataFrame) -> Chart:
    seen = table[table["first_seen"]]
    suffix, unit = ("_growth", "Growth on the period before, %") if (seen["first"] > 0).all() else ("", "Value")
    periods = seen["period"].dt.strftime("%Y-%m-%d")
    traces = [
        line("First release", periods, seen[f"first{suffix}"], COLOURS[1], width=1),
        line("Latest", periods, seen[f"latest{suffix}"], COLOURS[0], width=1),
    ]
    return figure(
        f"{name}: first release and latest",
        traces,
        titled("Period", type="date"),
        titled(unit),
        hovermode="x unified",
    )


def some_vintages(facts: Facts, name: str) -> Chart:
    vintages = facts.vintages(name)
    days = vintages[np.unique(np.linspace(0, len(vintages) - 1, VINTAGES_SHOWN).round().astype(int))]
    colours = [*[GREY, *COLOURS][: len(days) - 1], "#111111"]
    traces = [
        line(day_text(day), view["period"].dt.strftime("%Y-%m-%d"), view["value"], colour, width=1.3)
        for day, view, colour in zip(days, whole_views(facts, [name], days), colours, strict=True)
    ]
    return figure(
        f"{name}: {len(days)} of {len(vintages)} vintages",
        traces,
        titled("Period", type="date"),
        titled("Value"),
        440,
    )


def write_revisions_page(folder: Path, facts: Facts, name: str, table: pd.DataFrame) -> Path:
    entity = facts.series[name].entity
    file = f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}-{digest(name, entity)[:6]}.html"
    charts = [some_vintages(facts, name), first_against_latest(name, table)]
    title = f"Revisions of {name}" + f" in {entity}" * bool(entity)
    return write_page(
        folder / "revisions" / file,
        "revisions.html",
        title=title,
        charts=charts,
        revisions={name: revision_summary(table)},
    )
