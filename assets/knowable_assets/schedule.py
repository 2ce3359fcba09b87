"""The schedule that launches each origin's partition once the origin has ended."""

import dagster as dg

from knowable_assets.jobs import AssetJob
from knowable_assets.names import THROUGH_TAG, definition_name, file_keys, origin_tags, run_tags
from knowable_assets.partitions import origin_range_tags
from knowable_assets.resources import StudyResource
from knowable_pipeline.results.documents import PENDING_ORIGINS
from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.study.schedule import due_origin, schedule_day
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import Step


def has_schedule(study: StudyFile) -> bool:
    """Tell whether a study goes on forecasting without end."""
    return study.forecasts and not study.calendar.end


def is_switched_on(instance: dg.DagsterInstance, study: StudyFile, by_default: bool) -> bool:
    """Tell whether a study's schedule is running."""
    states = instance.all_instigator_state()
    statuses = {state.status.value for state in states if state.instigator_name == _name(study)}
    return "STOPPED" not in statuses and (by_default or "RUNNING" in statuses)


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
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        due = due_origin(study, context.scheduled_execution_time)
        name = cadence.name(due)
        tags = run_tags(study, "schedule", f"origin {name} is due") | {THROUGH_TAG: name}
        results = resource.workspace().results()
        if results.selection is None or due < freeze:
            return dg.RunRequest(name, tags=tags, asset_selection=file_keys(study))
        origins = _from_first_missed(results, due)
        if origins == [due]:
            tags |= origin_tags(cadence, origins)
            return dg.RunRequest(name, tags=tags, partition_key=cadence.partition_key(due))
        return dg.RunRequest(name, tags=tags | origin_range_tags(cadence, origins))

    return schedule


def _name(study: StudyFile) -> str:
    return definition_name(study, study.calendar.cadence.how_often)


def _from_first_missed(results: Results, due: Step) -> list[Step]:
    """Return the origins up to the one that is due, from the first that the store has not forecast and audited."""
    calendar = results.study.calendar
    cadence = calendar.cadence
    audited = results.store.load(TableName.AUDIT)
    passed = set() if audited is None else set(audited.loc[audited["passed"], "cutoff"])
    done = passed.difference(PENDING_ORIGINS.read(results.store))
    origins = [Step(origin) for origin in range(cadence.parse(calendar.freeze), due + 1, cadence.stride)]
    first = next((origin for origin in origins if cadence.name(origin) not in done), due)
    return [origin for origin in origins if origin >= first]
