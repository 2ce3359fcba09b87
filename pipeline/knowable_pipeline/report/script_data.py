"""Gather what the report's scripts draw and list."""

import pandas as pd

from knowable_pipeline.charts import BENCHMARK_PREFIX, json_numbers
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.featured_entities import FeaturedEntities, entity_nouns
from knowable_pipeline.report.forecast_rows import csv_columns, drawn_period_titles, pack_columns
from knowable_pipeline.report.horizons import few_horizons, horizon_title
from knowable_pipeline.report.outlook import Outlook
from knowable_pipeline.report.replay import replay_data
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts


def script_data(
    results: Results,
    inputs: Inputs,
    featured: FeaturedEntities,
    outlook: Outlook,
    rows: pd.DataFrame,
    benchmarks: list[BenchmarkForecasts],
) -> dict[str, object]:
    """Return what the page's scripts read as `data`."""
    kind = inputs.kind
    history = outlook.history
    horizons = few_horizons(sorted(outlook.forecasts["horizon"].unique().tolist()))
    return {
        "name": results.study.name,
        "is_panel": inputs.facts.is_panel,
        "is_count": outlook.is_count,
        "nouns": entity_nouns(results.study.entity_label),
        "point": kind.point,
        "unit": kind.target.unit,
        "crossing": kind.alerts.crossing,
        "ranges": kind.drawn_ranges,
        "covered_range": kind.reported_ranges[-1:],
        "benchmarks": {benchmark.name: BENCHMARK_PREFIX + benchmark.name for benchmark in benchmarks},
        "titles": drawn_period_titles(inputs, [*rows["period"], *outlook.forecasts["period"].unique(), *history]),
        "names": featured.names.to_dict(),
        "featured": featured.entities,
        "ranked_horizons": [[horizon, horizon_title(inputs.labels.periods, horizon)] for horizon in horizons],
        "newest": pack_columns(outlook.forecasts),
        "history": {
            "periods": history.columns.tolist(),
            "entities": history.index.tolist(),
            "values": [json_numbers(values) for values in history.to_numpy()],
        },
        "rows": pack_columns(rows),
        "saved": csv_columns(kind, benchmarks),
        "replay": replay_data(inputs, featured),
    }
