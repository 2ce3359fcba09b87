"""A study's origins, as Dagster's partitions of time."""

import dagster as dg

from knowable_pipeline.study.calendar import Calendar
from knowable_vintages.calendar.periods import Step, parse_day


def origin_partitions(calendar: Calendar, timezone: str) -> dg.PartitionsDefinition:
    """Return a partition for each origin from the freeze on."""
    cadence = calendar.cadence
    first = cadence.parse(calendar.freeze)
    start = cadence.partition_key(first)
    end = calendar.end and cadence.partition_key(Step(cadence.parse(calendar.end) + cadence.stride))
    window_ends = parse_day(cadence.partition_key(Step(first + cadence.stride)))
    return dg.TimeWindowPartitionsDefinition(
        start=start,
        end=end,
        fmt="%Y-%m-%d",
        cron_schedule=cadence.cron(first, parse_day(start) - cadence.last_day(first), 0),
        timezone=timezone,
        # Dagster lists a window once it has ended, but one that outlasts its origin is forecast before that.
        end_offset=int(window_ends > cadence.last_day(first) + 1),
    )
