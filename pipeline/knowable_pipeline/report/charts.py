"""The report's charts, by name. Of many entities, those of one entity show the first in rank."""

import json
from collections.abc import Mapping

import pandas as pd

from knowable_pipeline.charts import BENCHMARK, GREY, Chart, figure, horizon_line, line_mode, time_axis, titled
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.featured_entities import FeaturedEntities, choose_shown
from knowable_pipeline.report.forecast_rows import forecast_rows
from knowable_pipeline.report.revisions_page import revisions_by_period
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import Outside
from knowable_pipeline.scoring.sentences import count
from knowable_pipeline.scoring.uncertainty import by_origin
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.queries.revisions import revision_table

MOST_SERIES_TABLED = 12
MOST_SERIES_CHARTED = 4


def result_charts(results: Results, inputs: Inputs, outside: list[Outside], entity: str | None) -> dict[str, Chart]:
    """Plotly figures, under names that can serve as file names."""
    shown = choose_shown(results, inputs, entity)
    if not shown.entities:
        return {}
    rows = forecast_rows(results, inputs, shown, outside)
    revisions = revision_tables(shown, revised_series(shown))
    return charts_of(results, inputs, shown, rows, revisions)


def charts_of(
    results: Results,
    inputs: Inputs,
    shown: FeaturedEntities,
    rows: pd.DataFrame,
    revisions: Mapping[str, pd.DataFrame],
) -> dict[str, Chart]:
    kind = inputs.kind
    procedure = inputs.procedure
    first = shown.entities[0]
    charts = {}
    prefix = f"{shown.name(first)}: " if first else ""
    for horizon, of_horizon in rows.groupby("horizon"):
        lacking = [name for name in rows if name.startswith(BENCHMARK) and of_horizon[name].isna().all()]
        own = of_horizon[of_horizon["entity"] == first].drop(columns=lacking)
        title = prefix + ahead(procedure, horizon)
        threshold = results.numbered().thresholds[horizon]
        charts[f"forecasts-{horizon}"] = kind.charts.path_chart(kind, own, title, threshold, procedure.cadence)
    if shown.tested:
        charts["lead"] = _lead_chart(inputs, shown.tested)
    charts |= kind.charts.quality_charts(kind, shown.tested)
    for number, name in enumerate(list(revisions)[:MOST_SERIES_CHARTED], 1):
        charts[f"revisions-{number}"] = revisions_by_period(name, revisions[name])
    return charts


def diagnostic_charts(diagnostics: pd.DataFrame) -> dict[str, Chart]:
    return {
        f"diagnostics-{part.name}-{number}": chart
        for part in diagnostics.itertuples()
        for number, chart in enumerate(json.loads(part.charts), 1)
    }


def ahead(procedure: Procedure, horizon: int) -> str:
    """A horizon in words."""
    span = count(abs(horizon), procedure.cadence.unit)
    if procedure.target.within:
        return f"Within {span}"
    return f"{span} {'ahead' if horizon > 0 else 'back'}" if horizon else "The current period"


def _lead_chart(inputs: Inputs, tested: Mapping[int, pd.DataFrame]) -> Chart:
    """When the skill was earned or lost. As a share of the baseline's whole loss, horizons can share an axis."""
    kind = inputs.kind
    traces = []
    for place, (horizon, rows) in enumerate(tested.items()):
        ours, theirs = (by_origin(rows, kind.losses_in(rows, names)) for names in (kind.columns, kind.baseline_columns))
        origins = rows[["origin"]].drop_duplicates()
        lead = (theirs - ours).cumsum() / (theirs.sum() or float("nan"))
        traces.append(horizon_line(horizon, place, origins["origin"], lead, mode=line_mode(origins)))
    y = titled("Baseline's loss saved so far", tickformat=".0%", zeroline=True, zerolinecolor=GREY)
    return figure("When did it gain on the baseline?", traces, time_axis(inputs.procedure.cadence), y, 360)


def revised_series(shown: FeaturedEntities) -> list[str]:
    """Those of the first entity."""
    facts = shown.facts
    place = shown.place(shown.entities[0])
    return [name for name in facts.dated(facts.series) if not facts.of_one(name, place).history(name).is_first.all()]


def revision_tables(shown: FeaturedEntities, names: list[str]) -> dict[str, pd.DataFrame]:
    place = shown.place(shown.entities[0])
    return {name: revision_table(shown.facts, name, entity=place) for name in names[:MOST_SERIES_TABLED]}
