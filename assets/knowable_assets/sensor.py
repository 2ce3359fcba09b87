"""The sensor that notices new files, edits to the study file, and runs that failed or died."""

import time

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from pydantic import BaseModel

from knowable_assets.checks import study_file_evaluation
from knowable_assets.executor import CAUSE_TAG
from knowable_assets.instance import INTERRUPTED_TAG, mark_interrupted
from knowable_assets.job import THROUGH_TAG, TRIGGER_TAG, fingerprint_files, has_died
from knowable_assets.resources import StudyResource, dagster_name
from knowable_pipeline.stages.update import is_finished
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.schedule import due_origin
from knowable_pipeline.study.selection import study_as_json
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.ingest.ingesting import may_have_changed

SENSOR_SECONDS = 10
RETRY_SECONDS = 1800


class _Cursor(BaseModel):
    """What the sensor remembers from one tick to the next."""

    # What was wrong with the study file.
    problem: str | None = None
    # Hashes of how the local files looked, and of all that the last request rested on.
    marks: str = ""
    situation: str = ""
    # When the last request was made, in seconds since 1970.
    polled: float = 0


def source_sensor(resource: StudyResource, job: dg.JobDefinition, switched_on: bool) -> dg.SensorDefinition:
    """Return the sensor that launches the job when a study has fallen behind."""

    @dg.sensor(
        job=job,
        name=f"{dagster_name(resource.study.name)}_sources",
        minimum_interval_seconds=SENSOR_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING if switched_on else dg.DefaultSensorStatus.STOPPED,
        description="Notices new or changed files, polls servers, and retries an update that failed.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        workspace = resource.reopen()
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        events = []
        if resource.study.forecasts and (problem := workspace.file_problem()) != cursor.problem:
            events = [study_file_evaluation(resource.key("as_of"), problem)]
            cursor.problem = problem
        decision = _decide(context.instance, workspace, job.name, cursor)
        if isinstance(decision, str):
            return dg.SensorResult(skip_reason=decision, cursor=cursor.model_dump_json(), asset_events=events)
        return dg.SensorResult([decision], cursor=cursor.model_dump_json(), asset_events=events)

    return sensor


def _decide(instance: dg.DagsterInstance, workspace: Workspace, job: str, cursor: _Cursor) -> dg.RunRequest | str:
    """Return a request, or why there is none, and update the cursor."""
    if not workspace.store.manifest().builds:
        return "The study has not been built yet."
    study = workspace.results().study
    fingerprint = fingerprint_files(workspace)
    now = time.time()
    if cursor.marks != fingerprint:
        cursor.marks = fingerprint
        return "Waiting to see that the files are completely written."
    last, age = _last_run(instance, job)
    if _is_busy(instance, workspace) or (last and not last.is_finished and age < RETRY_SECONDS):
        return "The study is being updated."
    due = due_origin(study, clock.now("UTC")) if study.forecasts else None
    situation = digest(fingerprint, due, workspace.store.manifest().receipts, study_as_json(study))
    reason = _reason(workspace, due, now - cursor.polled)
    if last and not last.is_success:
        was_interrupted = INTERRUPTED_TAG in last.tags or last.status == dg.DagsterRunStatus.CANCELED
        if not was_interrupted and situation == cursor.situation and age < RETRY_SECONDS:
            return "The last update failed. It is retried every half hour, or when a file changes."
        reason = reason or f"the last update {'was interrupted' if was_interrupted else 'failed'}"
    if not reason:
        return "Nothing is new."
    cursor.polled = now
    cursor.situation = situation
    through = {} if due is None else {THROUGH_TAG: study.calendar.cadence.name(due)}
    return dg.RunRequest(tags={TRIGGER_TAG: "sensor", CAUSE_TAG: reason, **through})


def _last_run(instance: dg.DagsterInstance, job: str) -> tuple[dg.DagsterRun | None, float]:
    """Return the job's newest run, and the seconds since its status changed. A dead one is first marked as failed."""
    for record in instance.get_run_records(dg.RunsFilter(job_name=job), limit=1):
        if has_died(record.dagster_run):
            mark_interrupted(instance, record.dagster_run)
        return instance.get_run_by_id(record.dagster_run.run_id), time.time() - record.update_timestamp.timestamp()
    return None, float("inf")


def _is_busy(instance: dg.DagsterInstance, workspace: Workspace) -> bool:
    backfills = instance.get_backfills(filters=BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]))
    studies = {key.path[0] for backfill in backfills for key in backfill.asset_selection or ()}
    return workspace.store.is_busy() or workspace.study_file.name in studies


def _reason(workspace: Workspace, due: Step | None, seconds_since_poll: float) -> str | None:
    archive = workspace.results().archive
    data = workspace.options.data
    remote = [name for name, source in archive.sources.items() if source.is_remote and not data]
    if changed := [name for name in archive.sources if name not in remote and may_have_changed(archive, name, data)]:
        return f"new or changed files in {', '.join(changed)}"
    if remote and seconds_since_poll >= 3600 * workspace.study_file.schedule.poll_hours:
        return f"polling {', '.join(remote)}"
    if due is not None and workspace.results().selection and not is_finished(workspace, due):
        return "results are behind the archive or the calendar"
    return None
