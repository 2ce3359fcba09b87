"""When the schedule forecasts each origin."""

from dataclasses import replace
from datetime import datetime, time
from zoneinfo import ZoneInfo

from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import to_date, to_day


def schedule_day(study: StudyFile) -> int:
    """How many days after its last day an origin is forecast."""
    cadence = study.calendar.cadence
    return min(max(study.schedule.day, cadence.lag + 1), cadence.max_decision_lag + 1)


def due_origin(study: StudyFile, when: datetime) -> int:
    """The newest origin whose turn has come."""
    local = when.astimezone(ZoneInfo(study.timezone))
    day = to_day(local.date()) - (local.hour < study.schedule.hour)
    return replace(study.calendar.cadence, lag=schedule_day(study) - 1).last_complete(day)


def next_turn(study: StudyFile, when: datetime) -> datetime | None:
    """A study with an `end` has no schedule."""
    if study.calendar.end:
        return None
    cadence = study.calendar.cadence
    day = to_date(cadence.last_day(due_origin(study, when) + cadence.stride) + schedule_day(study))
    return datetime.combine(day, time(study.schedule.hour), ZoneInfo(study.timezone))
