"""A study's tables and charts, as files for other programs."""

import io
from collections.abc import Iterator, Mapping
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from knowable.output import plain_values, write_csv
from knowable_pipeline.results.hub_files import check_hub_study, hub_file, recorded_forecasts
from knowable_pipeline.results.stored import Results, add_entity_column
from knowable_pipeline.results.tables import TABLES, read_table
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.leagues import league
from knowable_pipeline.stages.previews import preview
from knowable_pipeline.stages.provisional_forecast import provisional_forecast
from knowable_pipeline.stages.update import BEHIND, warn_if_behind
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.calendar import clock
from knowable_vintages.errors import InputError
from knowable_vintages.progress import tell, track

if TYPE_CHECKING:
    from xlsxwriter.format import Format
    from xlsxwriter.worksheet import Worksheet

    from knowable_pipeline.inputs.training import Inputs
    from knowable_pipeline.scoring.benchmarks import BenchmarkForecasts

SHEET_ROWS = 1_048_575
_ROWS_MEASURED = 1_000
_WIDEST_COLUMN = 60
# The facts are the publishers', and can be very many. The other two are working notes. `show` gives them all.
EXPORTED = [name for name in TABLES if name not in ("facts", "validation_forecasts", "tries")]


def exported_files(workspace: Workspace, layout: str, entity: str | None, with_charts: bool) -> dict[str, bytes]:
    """Return the contents of each table's and chart's file, by name.

    Each name begins with the study's, so that it takes the place of no file but an earlier export.
    """
    with preview(workspace) as run:
        results = run.results
        results.require_selection()  # refuses a study with no selection
        results.require_audit()
        if not run.is_current(graph.LEAGUE) or run.output(graph.PENDING_ORIGINS):
            raise InputError(f"{BEHIND} Run it first.")
        if entity is not None:
            read_table(results, "forecasts", entity=entity)  # refuses an unknown entity
        tables = {name: _entity_rows(read_table(results, name), entity) for name in EXPORTED}
        tables |= {name: read_table(results, name, entity=entity) for name in ("scores", "skipped")}
        if entity is not None:
            tables["league"] = _entity_rows(league(workspace, "entity"), entity)
        files = dict(_table_files(tables, layout))
        if with_charts:
            files |= _chart_files(results, run.output(graph.INPUTS), run.output(graph.BENCHMARK_FORECASTS), entity)
    return {f"{results.study.name}-{name}": data for name, data in files.items()}


def exported_hub_file(
    workspace: Workspace, origin: str | None, model: str | None, target: str | None
) -> dict[str, bytes]:
    """Return the file that a hub accepts, by name.

    A hub's deadline is the as-of day, and a forecast is only recorded once that has ended, so it may be provisional.
    """
    results = workspace.results()
    check_hub_study(results.study)
    results.require_audit()
    cadence = results.study.calendar.cadence
    today = clock.today(results.study.timezone)
    coming = cadence.first_to_see(today)
    is_up_to_date = cadence.name(cadence.last_complete(today)) in results.recorded_origins()
    is_due = is_up_to_date and cadence.last_day(coming) <= today
    if origin == cadence.name(coming) or (origin is None and is_due):
        rows = add_entity_column(provisional_forecast(workspace, None, {}, None, None).forecasts)
        tell(
            f"The as-of day of {cadence.name(coming)} has not ended, so this is provisional, as in `knowable forecast`."
        )
    else:
        rows = recorded_forecasts(results, origin)
        warn_if_behind(workspace)
    name, table = hub_file(results, rows, model, target)
    return {name: table.to_csv(index=False, lineterminator="\n").encode()}


def _entity_rows(table: pd.DataFrame, entity: str | None) -> pd.DataFrame:
    return table[table["entity"] == entity] if entity is not None and "entity" in table else table


def _table_files(tables: Mapping[str, pd.DataFrame], layout: str) -> Iterator[tuple[str, bytes]]:
    if layout == "xlsx":
        yield "tables.xlsx", _workbook(tables)
        return
    for name, table in track(tables.items(), "Writing the tables", len(tables)):
        yield f"{name}.{layout}", _csv(table) if layout == "csv" else table.to_parquet(index=False)


def _chart_files(
    results: Results, inputs: "Inputs", benchmarks: "list[BenchmarkForecasts]", entity: str | None
) -> Iterator[tuple[str, bytes]]:
    from knowable_pipeline.report.charts import result_charts
    from knowable_pipeline.report.pictures import render_pictures

    charts = result_charts(results, inputs, benchmarks, entity)
    heading = results.study.title or results.study.name
    for name, chart in track(charts.items(), "Drawing the charts", len(charts)):
        for suffix, data in render_pictures(chart, heading).items():
            yield f"{name}.{suffix}", data


def _csv(table: pd.DataFrame) -> bytes:
    text = io.StringIO()
    write_csv(table, text)
    return text.getvalue().encode()


def _workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    for name, table in tables.items():
        if len(table) > SHEET_ROWS:
            raise InputError(
                f"`{name}` has {len(table):,} rows, and a sheet holds {SHEET_ROWS:,}. Use --as parquet, or --entity."
            )
    import xlsxwriter

    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        bold = book.add_format({"bold": True})
        for name, table in tables.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            _fill_sheet(sheet, table, bold)
    return stream.getvalue()


def _fill_sheet(sheet: "Worksheet", table: pd.DataFrame, bold: "Format") -> None:
    """Write a table's cells by their types, so that text is never taken for a formula or a link."""
    writers = {
        bool: sheet.write_boolean,
        int: sheet.write_number,
        float: sheet.write_number,
        date: sheet.write_datetime,
    }
    table = table.replace([np.inf, -np.inf], ["inf", "-inf"])
    columns = [plain_values(column.dt.date if column.dtype.kind == "M" else column) for _, column in table.items()]
    for place, (heading, values) in enumerate(zip(map(str, table.columns), columns, strict=True)):
        width = max(len(str(value)) for value in [heading, *values[:_ROWS_MEASURED]])
        sheet.set_column(place, place, min(width, _WIDEST_COLUMN) + 2)
        sheet.write_string(0, place, heading, bold)
    for row, cells in enumerate(track(zip(*columns, strict=True), f"Writing {sheet.name}", len(table)), 1):
        for place, value in enumerate(cells):
            if write := writers.get(type(value)):
                write(row, place, value)
            elif value:
                sheet.write_string(row, place, str(value))
