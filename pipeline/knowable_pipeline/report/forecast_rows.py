"""Build the table of past forecasts that the report carries.

Its charts, its tables and its csv are all made from this one table, so they cannot disagree.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY, was_made_live
from knowable_pipeline.charts import BENCHMARK_PREFIX, json_numbers
from knowable_pipeline.inputs.labels import build_logged_labels, label_table
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.report.featured_entities import FeaturedEntities
from knowable_pipeline.results import summary
from knowable_pipeline.results.periods import period_titles
from knowable_pipeline.results.stored import Results
from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock


def forecast_rows(
    results: Results, inputs: Inputs, featured: FeaturedEntities, benchmarks: list[BenchmarkForecasts]
) -> pd.DataFrame:
    """Return the featured entities' forecasts, with all that the page says of each, and empty rows in their gaps."""
    kind = inputs.kind
    rows = describe_forecasts(results, featured.forecasts, benchmarks)
    rows["caption"] = "as of " + rows["origin"] + (": " + rows["note"]).where(rows["note"] != "", "")
    rows["with_caveat"] = rows[kind.point].where(rows["note"] != "")
    rows = _add_gaps(rows, inputs)
    rows["period"] = drawn_periods(inputs, rows)
    outcomes = kind.drawn_outcomes(rows, partial(_read_releases, inputs, featured, rows))
    drawn = ["period", "title", "caption", "live", "with_caveat"]
    rows = rows.join(outcomes)
    return rows[list(dict.fromkeys([*csv_columns(kind, benchmarks), *drawn, *outcomes]))]


def describe_forecasts(results: Results, forecasts: pd.DataFrame, benchmarks: list[BenchmarkForecasts]) -> pd.DataFrame:
    """Add to official forecasts the period that each is about, how it was made, its caveats and the benchmarks'."""
    rows = forecasts.reset_index(drop=True)
    rows["about"] = summary.target_periods(results, rows)
    rows["title"] = summary.target_periods(results, rows, in_words=True)
    rows["made"] = np.where(was_made_live(rows), "live", "backtest")
    rows["note"] = summary.caveat_notes(rows, results.kind)
    for benchmark in benchmarks:
        rows[BENCHMARK_PREFIX + benchmark.name] = benchmark.at(rows)[results.kind.point]
    return rows


def _add_gaps(rows: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """Add an empty row for each origin that an entity skipped, so that its lines break there."""
    origins = sorted({*inputs.procedure.cadence.names(inputs.procedure.test_origins(inputs.origins)), *rows["origin"]})
    spans = rows.groupby(["horizon", "entity"])["origin"].agg(["min", "max"]).reset_index()
    grid = spans.merge(pd.DataFrame({"origin": origins}, dtype="str"), how="cross")
    grid = grid[grid["origin"].between(grid["min"], grid["max"])]
    return grid[KEY].merge(rows, how="left", on=KEY).sort_values(["horizon", "origin", "entity"], ignore_index=True)


def csv_columns(kind: TargetKind, benchmarks: list[BenchmarkForecasts]) -> list[str]:
    """Return the columns of `forecast_rows` that the report's csv has."""
    columns = [*KEY, "about", kind.point, *kind.drawn_bounds, "baseline"]
    columns += [*(BENCHMARK_PREFIX + benchmark.name for benchmark in benchmarks), "outcome"]
    columns += kind.extra_csv_columns
    if kind.has_events:
        columns.append("alert")
    return [*columns, "made", "candidate", "selection", "note"]


def drawn_periods(inputs: Inputs, rows: pd.DataFrame) -> np.ndarray:
    """Return where each forecast is drawn: at the period that it is about, or at its origin if it is about several."""
    cadence = inputs.procedure.cadence
    steps = cadence.steps_named(rows["origin"])
    if inputs.procedure.target.within:
        return cadence.names(steps)
    ahead = steps + rows["horizon"].to_numpy()
    if inputs.labels.periods.steps_in_period > cadence.stride:
        return cadence.names(ahead)  # forecasts of one period from several origins stay side by side
    return cadence.names(inputs.labels.periods.last_steps(ahead))


def drawn_period_titles(inputs: Inputs, periods: Iterable[str]) -> dict[str, str]:
    """Return the words for each step at which a forecast or an outcome is drawn, by its name."""
    cadence = inputs.procedure.cadence
    target = inputs.labels.periods
    names = sorted(set(periods))
    steps = cadence.steps_named(names)
    if inputs.procedure.target.within or target.steps_in_period == 1:
        titles = period_titles(cadence.last_day(steps), cadence.frequency)
    else:
        titles = period_titles(target.longest.end_of_period_holding(cadence.last_day(steps)), target.longest.frequency)
    return dict(zip(names, titles, strict=True))


def _read_releases(inputs: Inputs, featured: FeaturedEntities, rows: pd.DataFrame) -> pd.DataFrame:
    """Return each row's outcome at its first release and at its newest, whichever the study is judged on."""
    procedure = inputs.procedure
    reads_all = any(tree.reads_across_entities for tree in procedure.outcomes.values())
    at_newest = replace(procedure, target=procedure.target.model_copy(update={"release": "newest"}))
    newest = build_logged_labels(inputs.facts if reads_all else featured.facts, at_newest)
    logs = {"first_published": newest.map_logs(lambda log: log.only(log.is_first)), "now_known": newest}
    origins = procedure.test_origins(inputs.origins)
    today = clock.today(procedure.timezone)
    tables = {name: label_table(log, origins, today) for name, log in logs.items()}
    return pd.DataFrame({name: rows[KEY].merge(table, how="left")["outcome"] for name, table in tables.items()})


def pack_columns(rows: pd.DataFrame) -> dict[str, dict[str, Sequence[object]]]:
    """Pack a table by column, for the page's script. Text repeats, so it is given once and then by its place."""
    columns: dict[str, dict[str, Sequence[object]]] = {}
    for name in rows.columns:
        column = rows[name]
        if column.dtype.kind in "iuf":
            columns[name] = {"values": json_numbers(column)}
        else:
            places, distinct = pd.factorize(column)
            columns[name] = {"values": distinct.tolist(), "places": places.tolist()}
    return columns
