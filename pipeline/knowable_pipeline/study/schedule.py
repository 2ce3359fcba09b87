"""When the schedule forecasts each origin."""

from dataclasses import replace
from datetime import datetime, time
from zoneinfo import ZoneInfo

from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Step, to_date, to_day


def schedule_day(study: StudyFile) -> int:
    """Return how many days after its last day an origin is forecast. That is always after its as-of day."""
    return study.calendar.cadence.schedule_day(study.schedule.day)


def due_origin(study: StudyFile, when: datetime) -> Step:
    """Return the newest origin whose scheduled time has come."""
    local = when.astimezone(ZoneInfo(study.timezone))
    day = to_day(local.date())
    if local.hour < study.schedule.hour:
        day = Day(day - 1)
    return replace(study.calendar.cadence, lag=schedule_day(study) - 1).last_complete(day)


def origin_before_live(study: StudyFile) -> Step:
    """Return the newest origin whose first forecast, if made now, would not be the official one."""
    cadence = study.calendar.cadence
    return Step(cadence.last_complete(clock.today(study.timezone)) - cadence.stride)


def scheduled_time(study: StudyFile, origin: Step) -> datetime:
    """Return the time at which an origin is due to be forecast."""
    day = Day(study.calendar.cadence.last_day(origin) + schedule_day(study))
    return datetime.combine(to_date(day), time(study.schedule.hour), ZoneInfo(study.timezone))


def next_scheduled_time(study: StudyFile, when: datetime) -> datetime | None:
    """Return the time of the next scheduled forecast, or None for a study with an `end`, which has no schedule."""
    if study.calendar.end:
        return None
    return scheduled_time(study, study.calendar.forecast_cadence.on_or_after(Step(due_origin(study, when) + 1)))
