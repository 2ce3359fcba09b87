"""Get the forecast from the end of a table, and say which of its entities or plans that lacks."""

import pandas as pd

from knowable_pipeline.results import tables
from knowable_pipeline.results.stored import Results, add_entity_column
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.stages.provisional_forecast import provisional_forecast
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Step, day_text
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.progress import tell


def final_forecast(workspace: Workspace, origin: Step) -> pd.DataFrame:
    """Return an origin's forecasts from the record or, if it is off the stride or not yet over, provisionally."""
    results = workspace.results()
    procedure = results.procedure
    cadence = procedure.cadence
    rows = tables.forecasts(results, results.require_selection())
    rows = rows[rows["origin"] == cadence.name(origin)]
    if rows.empty:
        day = min(cadence.as_of_day(origin), clock.today(procedure.timezone))
        rows = add_entity_column(provisional_forecast(workspace, day_text(day), {}, None, None).forecasts)

    _tell_of_stopped_entities(rows, results)
    _tell_of_missing_plans(rows, procedure, results.archive)
    return rows.sort_values(["entity", "horizon"], ignore_index=True)


def _tell_of_stopped_entities(rows: pd.DataFrame, results: Results) -> None:
    procedure = results.procedure
    entities = tables.series(results.archive, procedure.target_series)["entities"].max()
    if (stopped := entities - rows["entity"].nunique()) and results.study.entities == "all":
        tell(
            f"Of {entities:,} series, {stopped:,} got no forecast. A series needs a value in the last "
            f"{counted(procedure.max_age, procedure.cadence.unit)} (`max_age`), and to be `eligible`."
        )


def _tell_of_missing_plans(rows: pd.DataFrame, procedure: Procedure, archive: Archive) -> None:
    catalog = archive.catalog()
    plans = {
        name: feature.series[0]
        for name, feature in procedure.features.items()
        if feature.is_at_target and feature.tree and feature.tree.is_series
        if archive.sources[catalog[feature.series[0]].source].projections
    }
    missing = [plans.keys() & names for names in rows["missing"].str.split(", ")]
    if count := sum(map(bool, missing)):
        columns = ", ".join(sorted({plans[name] for names in missing for name in names}))
        tell(
            f"Warning: {counted(count, 'forecast')} of {len(rows):,} had to do without a planned {columns}. Give plans "
            "in rows for the periods to come, with a blank target."
        )
