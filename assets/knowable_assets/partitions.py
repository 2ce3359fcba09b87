"""A study's horizons and origins as Dagster's partitions, and the tags that ask for a range of them."""

from collections.abc import Sequence

import dagster as dg

from knowable_assets.names import origin_tags
from knowable_pipeline.stages.batches import Batch
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Day, Step, parse_day

RANGE_START_TAG = "dagster/asset_partition_range_start"
RANGE_END_TAG = "dagster/asset_partition_range_end"
# A study with a stride and no end has partitions this far past the day on which the code was loaded.
DAYS_AHEAD = 366


def horizon_partitions(study: StudyFile) -> dg.StaticPartitionsDefinition:
    """Return a partition for each horizon."""
    return dg.StaticPartitionsDefinition([str(horizon) for horizon in study.target.horizons])


def origin_partitions(study: StudyFile) -> dg.PartitionsDefinition:
    """Return a partition for each origin from the freeze on."""
    calendar = study.calendar
    cadence = calendar.cadence
    first = cadence.parse(calendar.freeze)
    if calendar.end or calendar.stride > 1:
        # Dagster's plots ignore the end of a time window, and no cron line gives every stride.
        last = (
            cadence.parse(calendar.end)
            if calendar.end
            else cadence.step_of(Day(clock.today(study.timezone) + DAYS_AHEAD))
        )
        origins = range(first, max(first, last) + 1, calendar.forecast_cadence.stride)
        return dg.StaticPartitionsDefinition([cadence.partition_key(Step(origin)) for origin in origins])
    start = cadence.partition_key(first)
    window_ends = parse_day(cadence.partition_key(Step(first + cadence.stride)))
    return dg.TimeWindowPartitionsDefinition(
        start=start,
        fmt="%Y-%m-%d",
        cron_schedule=cadence.cron(first, parse_day(start) - cadence.last_day(first), 0),
        timezone=study.timezone,
        # Dagster lists a window once it has ended, but one that outlasts its origin is forecast before that.
        end_offset=int(window_ends > cadence.last_day(first) + 1),
    )


def origin_range_tags(cadence: Cadence, origins: Sequence[Step]) -> dict[str, str]:
    """Return the tags that launch consecutive origins as one run."""
    ends = {RANGE_START_TAG: cadence.partition_key(origins[0]), RANGE_END_TAG: cadence.partition_key(origins[-1])}
    return ends | origin_tags(cadence, origins)


def batch_range_tags(study: StudyFile, batch: Batch) -> dict[str, str]:
    """Return the tags that ask for a batch's partitions, if it has any."""
    if batch.origins:
        return origin_range_tags(study.calendar.forecast_cadence, batch.origins)
    if batch.stages[0].partitions == "horizon":
        return {RANGE_START_TAG: str(study.target.horizons[0]), RANGE_END_TAG: str(study.target.horizons[-1])}
    return {}


def last_partition(run: dg.DagsterRun) -> str | None:
    """Return the key of the last partition that a run asks for, if it asks for any."""
    return run.tags.get(RANGE_END_TAG) or run.tags.get("dagster/partition")
