"""Build the report's charts, by name. In a study of many entities, a chart of one entity shows the first in rank."""

import json
from collections.abc import Mapping

import pandas as pd

from knowable_pipeline.charts import (
    GREY,
    Chart,
    figure,
    horizon_line,
    line_mode,
    time_axis,
    titled_axis,
)
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.featured_entities import FeaturedEntities, choose_featured
from knowable_pipeline.report.forecast_rows import forecast_rows
from knowable_pipeline.report.horizons import few_horizons, horizon_title
from knowable_pipeline.report.outlook import Outlook, build_outlook, outlook_chart
from knowable_pipeline.report.revisions_page import revisions_by_period
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.scoring.metrics import split_by_horizon
from knowable_pipeline.scoring.uncertainty import mean_by_origin
from knowable_vintages.queries.revisions import revision_table

MOST_SERIES_TABLED = 12
MOST_SERIES_CHARTED = 4


def result_charts(
    results: Results, inputs: Inputs, benchmarks: list[BenchmarkForecasts], entity: str | None
) -> dict[str, Chart]:
    """Return the report's charts for export, under names that can serve as file names."""
    featured = choose_featured(results, inputs, entity)
    if not featured.entities:
        return {}
    rows = forecast_rows(results, inputs, featured, benchmarks)
    newest = featured.newest[featured.newest["entity"] == featured.entities[0]]
    outlook = build_outlook(results, inputs, featured, newest, benchmarks)
    revisions = revision_tables(featured, revised_series(featured))
    return build_charts(results, inputs, featured, outlook, rows, revisions)


def build_charts(
    results: Results,
    inputs: Inputs,
    featured: FeaturedEntities,
    outlook: Outlook,
    rows: pd.DataFrame,
    revisions: Mapping[str, pd.DataFrame],
) -> dict[str, Chart]:
    """Return the charts of the forecasts, of their quality and of the revisions, from tables already made."""
    kind = inputs.kind
    procedure = inputs.procedure
    first = featured.entities[0]
    prefix = f"{featured.name(first)}: " if first else ""
    charts = {}
    if first in outlook.history.index:
        charts["outlook"] = outlook_chart(inputs, outlook, first, f"{prefix}The outlook")
    for horizon, horizon_rows in split_by_horizon(rows).items():
        entity_rows = horizon_rows[horizon_rows["entity"] == first]
        title = prefix + horizon_title(inputs.labels.periods, horizon)
        threshold = results.require_selection().thresholds[horizon]
        charts[f"forecasts-{horizon}"] = kind.path_chart(entity_rows, title, threshold, procedure.cadence)
    tested = {
        horizon_title(inputs.labels.periods, horizon): featured.tested[horizon]
        for horizon in few_horizons(list(featured.tested))
    }
    if tested:
        charts["lead"] = _lead_chart(inputs, tested)
    charts |= kind.quality_charts(tested)
    for number, name in enumerate(list(revisions)[:MOST_SERIES_CHARTED], 1):
        charts[f"revisions-{number}"] = revisions_by_period(name, revisions[name])
    return charts


def diagnostic_charts(diagnostics: pd.DataFrame) -> dict[str, Chart]:
    """Return the charts that are stored with the diagnostics."""
    return {
        f"diagnostics-{name}-{number}": chart
        for name, charts in zip(diagnostics["name"], diagnostics["charts"], strict=True)
        for number, chart in enumerate(json.loads(charts), 1)
    }


def _lead_chart(inputs: Inputs, tested: Mapping[str, pd.DataFrame]) -> Chart:
    """Draw when the skill was earned or lost. It is a share of the baseline's whole loss, so horizons share an axis."""
    kind = inputs.kind
    traces = []
    for place, (horizon, rows) in enumerate(tested.items()):
        ours = mean_by_origin(rows, kind.losses_in(rows))
        theirs = mean_by_origin(rows, kind.baseline_losses_in(rows))
        origins = rows[["origin"]].drop_duplicates()
        lead = (theirs - ours).cumsum() / (theirs.sum() or float("nan"))
        traces.append(horizon_line(horizon, place, origins["origin"], lead, mode=line_mode(origins)))
    y = titled_axis("Baseline's loss saved so far", tickformat=".0%", zeroline=True, zerolinecolor=GREY)
    return figure("When did it gain on the baseline?", traces, time_axis(inputs.procedure.cadence), y, 360)


def revised_series(featured: FeaturedEntities) -> list[str]:
    """List the series that have been revised for the first entity."""
    facts = featured.facts
    place = featured.place(featured.entities[0])
    return [
        name
        for name in facts.dated(facts.series)
        if not facts.for_series_and_entity(name, place).history(name).is_first.all()
    ]


def revision_tables(featured: FeaturedEntities, names: list[str]) -> dict[str, pd.DataFrame]:
    """Return the first entity's table of revisions for each of the first few series."""
    place = featured.place(featured.entities[0])
    return {name: revision_table(featured.facts, name, entity=place) for name in names[:MOST_SERIES_TABLED]}
