"""The schedule that launches each origin's partition once the origin has ended."""

import dagster as dg

from knowable_assets.jobs import AssetJob
from knowable_assets.names import THROUGH_TAG, definition_name, file_keys, origin_tags, run_tags
from knowable_assets.resources import StudyResource
from knowable_pipeline.study.schedule import due_origin, schedule_day
from knowable_pipeline.study.study_file import StudyFile


def has_schedule(study: StudyFile) -> bool:
    """Tell whether a study goes on forecasting without end."""
    return study.forecasts and not study.calendar.end


def is_switched_on(context: dg.SensorEvaluationContext, study: StudyFile, by_default: bool) -> bool:
    """Tell whether the study's schedule, in the sensor's own code location, is running."""
    here = context.code_location_origin
    for state in context.instance.all_instigator_state():
        location = state.origin.repository_origin.code_location_origin.location_name
        is_ours = state.instigator_name == _name(study) and (here is None or location == here.location_name)
        if is_ours and state.status.value != "DECLARED_IN_CODE":
            return state.status.value == "RUNNING"
    return by_default


def origin_schedule(
    study: StudyFile, resource: StudyResource, job: AssetJob, switched_on: bool
) -> dg.ScheduleDefinition:
    """Return a study's schedule."""
    cadence = study.calendar.cadence
    freeze = cadence.parse(study.calendar.freeze)

    @dg.schedule(
        cadence.cron(freeze, schedule_day(study), study.schedule.hour),
        job=job,
        name=_name(study),
        execution_timezone=study.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING if switched_on else dg.DefaultScheduleStatus.STOPPED,
        description="Refreshes the sources, then forecasts and audits the origin just ended and any that were missed.",
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        due = due_origin(study, context.scheduled_execution_time)
        name = cadence.name(due)
        tags = run_tags(study, "schedule", f"origin {name} is due") | {THROUGH_TAG: name}
        if resource.workspace().results().selection is None or due < freeze:
            return dg.RunRequest(name, tags=tags, asset_selection=file_keys(study))
        if study.calendar.forecast_cadence.on_or_before(due) != due:
            return dg.SkipReason(f"The stride passes over {name}.")
        tags |= origin_tags(cadence, [due])
        return dg.RunRequest(name, tags=tags, partition_key=cadence.partition_key(due))

    return schedule


def _name(study: StudyFile) -> str:
    return definition_name(study, study.calendar.cadence.how_often)
