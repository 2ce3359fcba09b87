"""The job that updates a study, and the schedule that launches it."""

import socket
import time

import dagster as dg
import psutil

from knowable_assets.executor import CAUSE_TAG, LONGEST_TAG, ORIGINS_TAG, DagsterExecutor
from knowable_assets.resources import STUDY_TAG, StudyResource, dagster_name
from knowable_pipeline.stages.notifications import notifying
from knowable_pipeline.stages.update import update
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.schedule import due_origin, schedule_day
from knowable_vintages.connectors.local import file_fingerprint, local_files
from knowable_vintages.digest import digest
from knowable_vintages.errors import CheckFailed, InputError

QUIET_SECONDS = 3
RETRY_POLICY = dg.RetryPolicy(max_retries=2, delay=60)
TRIGGER_TAG = "knowable/trigger"
THROUGH_TAG = "knowable/through"
PROCESS_TAG = "knowable/process"
# Each stage's run carries these too, so that the UI says who launched it and why.
_PASSED_ON = ("dagster/sensor_name", "dagster/schedule_name", TRIGGER_TAG, CAUSE_TAG)


def fingerprint_files(workspace: Workspace) -> str:
    """Return a hash of how every local file looks now, or of why it cannot be seen."""
    seen: list[object] = []
    for source in workspace.results().study.sources.values():
        try:
            # A commit is whole once it can be seen.
            files = {} if source.git else local_files(source, workspace.path.parent, workspace.options.data)
            seen.append({file: file_fingerprint(path) for file, path in files.items()})
        except (InputError, OSError) as error:
            seen.append(str(error))
    return digest(seen)


def _wait_for_files_to_settle(workspace: Workspace) -> None:
    """Wait until no file has changed for a few seconds, since one may still be being written."""
    before = None
    now = fingerprint_files(workspace)
    while now != before:
        time.sleep(QUIET_SECONDS)
        before = now
        now = fingerprint_files(workspace)


def has_died(run: dg.DagsterRun) -> bool:
    """Tell whether an unfinished run's process, on this machine, has gone."""
    host, _, process = run.tags.get(PROCESS_TAG, "").rpartition(" ")
    return not run.is_finished and host == socket.gethostname() and not psutil.pid_exists(int(process))


def update_job(resource: StudyResource) -> dg.JobDefinition:
    """Return the job that brings a study up to date."""
    name = dagster_name(resource.study.name)

    @dg.op(name=f"update_{name}", retry_policy=RETRY_POLICY)
    def bring_up_to_date(context: dg.OpExecutionContext) -> None:
        """Refresh the sources, then rerun the origins whose inputs changed, each stage as a run of its own."""
        run = context.run
        instance = context.instance
        instance.add_run_tags(run.run_id, {PROCESS_TAG: f"{socket.gethostname()} {psutil.Process().pid}"})
        try:
            workspace = resource.reopen()
            _wait_for_files_to_settle(workspace)
            through = run.tags.get(THROUGH_TAG)
            with workspace.working(), notifying(workspace):
                rerun = update(
                    DagsterExecutor(workspace, instance, {tag: run.tags[tag] for tag in _PASSED_ON if tag in run.tags}),
                    through=resource.study.calendar.cadence.parse(through) if through else None,
                    may_freeze=TRIGGER_TAG not in run.tags,
                )
        except (InputError, CheckFailed) as error:
            is_transient = isinstance(error, InputError) and error.is_transient
            raise dg.Failure(str(error), allow_retries=is_transient) from None
        cause = rerun.cause or run.tags.get(CAUSE_TAG, "nothing new")
        instance.add_run_tags(run.run_id, {ORIGINS_TAG: rerun.origins, CAUSE_TAG: cause[:LONGEST_TAG]})
        context.log.info(f"Origins rerun: {rerun.origins}. Cause: {cause}.")

    @dg.job(name=f"{name}_update", executor_def=dg.in_process_executor, tags={STUDY_TAG: resource.study.name})
    def job() -> None:
        """Do everything that `knowable run` does, under the frozen procedure."""
        bring_up_to_date()

    return job


def origin_schedule(resource: StudyResource, job: dg.JobDefinition, switched_on: bool) -> dg.ScheduleDefinition:
    """Return the schedule that launches the job once each origin has ended."""
    calendar = resource.study.calendar
    cadence = calendar.cadence

    @dg.schedule(
        cadence.cron(cadence.parse(calendar.freeze), schedule_day(resource.study), resource.study.schedule.hour),
        job=job,
        name=f"{dagster_name(resource.study.name)}_{cadence.how_often}",
        execution_timezone=resource.study.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING if switched_on else dg.DefaultScheduleStatus.STOPPED,
        description="Refreshes the sources, then forecasts and audits the origin just ended and any that were missed.",
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        through = cadence.name(due_origin(resource.study, context.scheduled_execution_time))
        tags = {TRIGGER_TAG: "schedule", THROUGH_TAG: through, CAUSE_TAG: f"origin {through} is due"}
        return dg.RunRequest(run_key=through, tags=tags)

    return schedule
