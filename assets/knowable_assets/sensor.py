"""The sensor, which asks for whatever is stale one run at a time, and keeps the checks that need no run up to date."""

import time
from datetime import timedelta

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from pydantic import BaseModel

from knowable_assets import checks
from knowable_assets.file_assets import report_study_file, study_file_problem
from knowable_assets.file_changes import fingerprint_files
from knowable_assets.interruptions import close_killed_commands, is_freeze_unfinished, was_interrupted
from knowable_assets.jobs import AssetJob
from knowable_assets.names import (
    NOT_LIVE_TAG,
    THROUGH_TAG,
    TRIGGER_TAG,
    asset_key,
    definition_name,
    run_tags,
    source_key,
    study_file_key,
)
from knowable_assets.partitions import batch_range_tags
from knowable_assets.reloading import RELOAD, needs_reload
from knowable_assets.resources import StudyResource
from knowable_assets.run_log import DagsterRunLog, source_version
from knowable_assets.schedule import has_schedule, is_switched_on
from knowable_pipeline.results.health import source_problems
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.batches import HORIZON_ASSETS, INPUT_ASSETS, Batch, stale_batches
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.schedule import due_origin, origin_before_live, scheduled_time
from knowable_pipeline.study.selection import study_as_json
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.ingesting import may_have_changed

SENSOR_SECONDS = 10
RUN_RETRY_SECONDS = 1800
# A request that succeeds this often, and leaves the same work stale, is treated as one that fails.
MAX_REPEATS = 3
# An origin that is due is left to the schedule for this long.
SCHEDULE_GRACE_PERIOD = timedelta(minutes=5)
NOT_FROZEN = "Nothing is new. The study is not frozen: only a person can do that, by materialising `selection`."


class _Cursor(BaseModel):
    """What the sensor remembers from one tick to the next."""

    # Hashes of how the local files looked, and of the last request with all that it rested on.
    files: str = ""
    request: str = ""
    # How many times in a row that request has been made.
    repeats: int = 0


def stale_sensor(
    study: StudyFile, resource: StudyResource, jobs: list[AssetJob], switched_on: bool
) -> dg.SensorDefinition:
    """Return a study's sensor."""

    @dg.sensor(
        jobs=jobs,
        name=definition_name(study, "sources"),
        minimum_interval_seconds=SENSOR_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING if switched_on else dg.DefaultSensorStatus.STOPPED,
        description="Notices new files, polls servers, and asks for whatever is stale or was interrupted.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance = context.instance
        try:
            workspace = resource.workspace()
        except InputError as error:
            report_study_file(instance, study, resource.study, f"The study file does not load. {error}")
            return dg.SensorResult(skip_reason="The study file does not load.")
        report_study_file(instance, study, resource.study, study_file_problem(workspace))
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        may_go_live = not has_schedule(study) or is_switched_on(context, study, switched_on)
        decision = _decide(DagsterRunLog(instance), workspace, may_go_live, cursor)
        if isinstance(decision, str):
            return dg.SensorResult(skip_reason=decision, cursor=cursor.model_dump_json())
        return dg.SensorResult([decision], cursor=cursor.model_dump_json())

    return sensor


def _decide(log: DagsterRunLog, workspace: Workspace, may_go_live: bool, cursor: _Cursor) -> dg.RunRequest | str:
    """Return a request, or why there is none, and update the cursor."""
    results = workspace.results()
    study = results.study
    if needs_reload(study):
        return RELOAD
    may_freeze = study.forecasts and not results.selection and is_freeze_unfinished(log.instance, workspace)
    if not (workspace.store.manifest().builds or may_freeze):
        return "The study has not been built yet."
    if (files := fingerprint_files(workspace)) != cursor.files:
        cursor.files = files
        return "Waiting to see that the files are completely written."
    if _is_busy(log, workspace):
        return "The study is being updated."

    allowed = _last_origin_allowed(study, may_go_live) if study.forecasts else None
    _report_source_checks(log.instance, workspace)
    request: dg.RunRequest | str | None = _source_request(log, workspace, allowed)
    if request is None and allowed is not None and (results.selection or may_freeze):
        request = _stage_request(log, workspace, allowed)
    if not isinstance(request, dg.RunRequest):
        cursor.request = ""
        return request or (NOT_FROZEN if study.forecasts and not results.selection else "Nothing is new.")

    receipts = workspace.store.manifest().receipts
    request_hash = digest(files, receipts, study_as_json(study), request.tags, str(request.asset_selection))
    if request_hash == cursor.request and _has_just_failed(log.newest_runs(study), cursor.repeats):
        return "The last update failed. It is retried every half hour, or when a file changes."
    cursor.repeats = cursor.repeats + 1 if request_hash == cursor.request else 1
    cursor.request = request_hash
    return request if may_go_live else request.with_replaced_attrs(tags={**request.tags, NOT_LIVE_TAG: "true"})


def _is_busy(log: DagsterRunLog, workspace: Workspace) -> bool:
    """Tell whether a command, a run or a backfill is at work on the study, or is about to be."""
    if workspace.store.is_busy():
        return True
    close_killed_commands(log.instance, workspace)
    study = workspace.results().study
    # A run that has been silent for long, and does not hold the lock, has died.
    if any(not record.dagster_run.is_finished and _is_recent(record) for record in log.newest_runs(study)):
        return True
    backfills = log.instance.get_backfills(filters=BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]))
    return any(key.path[0] == study.name for backfill in backfills for key in backfill.asset_selection or ())


def _has_just_failed(newest_runs: list[dg.RunRecord], repeats: int) -> bool:
    """Tell whether the study's newest run is a recent one of the sensor's, that ran to its end and did not help."""
    if not newest_runs:
        return False
    run = newest_runs[0].dagster_run
    has_failed = (run.is_failure and not was_interrupted(run)) or (run.is_success and repeats >= MAX_REPEATS)
    return run.tags.get(TRIGGER_TAG) == "sensor" and has_failed and _is_recent(newest_runs[0])


def _is_recent(record: dg.RunRecord) -> bool:
    return time.time() - record.update_timestamp.timestamp() < RUN_RETRY_SECONDS


def _last_origin_allowed(study: StudyFile, may_go_live: bool) -> Step:
    """Return the newest origin whose first forecast the sensor may ask for."""
    return due_origin(study, clock.now("UTC") - SCHEDULE_GRACE_PERIOD) if may_go_live else origin_before_live(study)


def _report_source_checks(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    """Check the sources again, since one turns late by nothing happening."""
    results = workspace.results()
    manifest = workspace.store.manifest()
    for name in results.study.sources:
        if results.archive.is_current(name, manifest):
            for check, problem in source_problems(results, name).items():
                checks.report(instance, source_key(results.study, name), check, problem)


def _source_request(log: DagsterRunLog, workspace: Workspace, allowed: Step | None) -> dg.RunRequest | None:
    """Ask for the sources that have new files, are due to be polled, or are not shown as they are."""
    results = workspace.results()
    study = results.study
    manifest = workspace.store.manifest()
    polled_since = time.time() - 3600 * study.schedule.poll_hours
    if allowed is not None:
        # No origin is forecast from a server's files without asking the server first.
        polled_since = max(polled_since, scheduled_time(study, allowed).timestamp())
    causes = {}
    for name, source in study.sources.items():
        key = source_key(study, name)
        is_polled = source.is_remote and not workspace.options.data
        if is_polled and log.last_made(key) < polled_since:
            causes[key] = f"polling {name}"
        elif not is_polled and may_have_changed(results.archive, name, workspace.options.data):
            causes[key] = f"new or changed files in {name}"
        elif not (results.archive.is_current(name, manifest) and log.shows(key, source_version(manifest.builds[name]))):
            causes[key] = f"{name} is out of date"
    if not causes and log.shows(study_file_key(study)):
        return None
    tags = _tags(study, ", ".join(causes.values()) or "not yet materialised", allowed)
    return dg.RunRequest(
        job_name=definition_name(study, "update"), asset_selection=[study_file_key(study), *causes], tags=tags
    )


def _stage_request(log: DagsterRunLog, workspace: Workspace, allowed: Step) -> dg.RunRequest | str | None:
    """Ask for the first batch of stages that is stale."""
    results = workspace.results()
    study = results.study
    run = Run(RunContext(results, workspace.workers, _through(study, allowed)), preview=True)
    try:
        batch = next(stale_batches(run, log), None)
    except InputError as error:  # a run will show it
        batch = Batch(INPUT_ASSETS, str(error))
    if batch is None:
        return None
    if graph.FORECASTS in batch.stages and allowed < results.procedure.freeze and results.record().empty:
        return "The first forecast is left to the schedule."
    return dg.RunRequest(
        job_name=definition_name(study, "freeze" if batch.stages == HORIZON_ASSETS else "update"),
        asset_selection=[asset_key(study, stage.name) for stage in batch.stages],
        tags=_tags(study, batch.cause, allowed) | batch_range_tags(study, batch),
    )


def _through(study: StudyFile, allowed: Step) -> Step:
    """Return the last origin that the sensor's runs cover. Validation needs those up to the freeze."""
    return max(allowed, study.calendar.cadence.parse(study.calendar.freeze))


def _tags(study: StudyFile, cause: str, allowed: Step | None) -> dict[str, str]:
    through = {} if allowed is None else {THROUGH_TAG: study.calendar.cadence.name(_through(study, allowed))}
    return run_tags(study, "sensor", cause) | through
