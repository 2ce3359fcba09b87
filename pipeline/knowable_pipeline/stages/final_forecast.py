"""Get the forecast from the end of a table, and say which of its entities or plans that lacks."""

import pandas as pd

from knowable_pipeline.results import tables
from knowable_pipeline.results.stored import add_entity_column
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.stages.provisional_forecast import provisional_forecast
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Step, day_text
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

    entities = tables.series(results.archive, procedure.target_series)["entities"].max()
    if stopped := entities - rows["entity"].nunique():
        tell(
            f"Of {entities:,} series, {stopped:,} got no forecast. A series needs a value in the last "
            f"{counted(procedure.max_age, cadence.unit)} (`max_age`), and to be `eligible`."
        )
    missing = rows["missing"].str.split(", ")
    for name, feature in procedure.features.items():
        sources = [results.archive.sources[source] for source in results.archive.sources_of(list(feature.series))]
        is_plain_plan = feature.is_at_target and feature.tree and feature.tree.is_series and sources[0].projections
        if is_plain_plan and (count := sum(name in names for names in missing)):
            tell(
                f"Warning: {counted(count, 'forecast')} of {len(rows):,} had no planned {feature.series[0]!r}. Give it "
                "in rows for the periods to come, with a blank target."
            )
    return rows.sort_values(["entity", "horizon"], ignore_index=True)
