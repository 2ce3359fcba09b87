"""Runs that were cut short: close those that are ours, and find a freeze that a person asked for and did not get.

Dagster's database may be shared with another deployment, whose runs are left alone.
"""

import socket
from datetime import datetime
from pathlib import Path

import dagster as dg

from knowable_assets.instance import instance_folder
from knowable_assets.names import STUDY_TAG, TRIGGER_TAG, asset_key
from knowable_assets.run_log import DagsterRunLog
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.digest import digest
from knowable_vintages.store.folder import Store

HOME_TAG = "knowable/home"
# Dagster's own mark for a run that ended though nobody cancelled it and no step failed.
INTERRUPTED = {"dagster/failure_reason": "UNEXPECTED_TERMINATION"}
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
_FAILED = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def home_tag(home: Path) -> dict[str, str]:
    """Return the tag of the runs that work under this home, on this machine."""
    return {HOME_TAG: digest(socket.gethostname(), str(home))}


def claim_run(instance: dg.DagsterInstance, run: dg.DagsterRun, home: Path) -> None:
    """Tag a run that is starting as one of this home's."""
    instance.add_run_tags(run.run_id, home_tag(home))


def was_interrupted(run: dg.DagsterRun) -> bool:
    """Tell whether a run was cut short."""
    return INTERRUPTED.items() <= run.tags.items()


def close_killed_commands(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    """Fail the runs of a `knowable run` that was killed. Call it only when no other holds the store's lock."""
    tags = {STUDY_TAG: workspace.study_file.name, TRIGGER_TAG: "command", **home_tag(workspace.options.home)}
    for run in instance.get_runs(dg.RunsFilter(tags=tags, statuses=_UNFINISHED)):
        _mark_interrupted(instance, run)


def close_runs_of_stopped_ui(instance: dg.DagsterInstance, home: Path, stopped_at: datetime | None = None) -> None:
    """Mark as interrupted this home's unfinished runs, and those that have failed since the UI was told to stop."""
    runs = list(instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)))
    if stopped_at:
        runs += instance.get_runs(dg.RunsFilter(statuses=_FAILED, updated_after=stopped_at))
    for run in runs:
        if _is_ours(run, home) and not _may_be_at_work(run, home):
            claim_run(instance, run, home)
            _mark_interrupted(instance, run)


def _may_be_at_work(run: dg.DagsterRun, home: Path) -> bool:
    """Tell whether something holds the lock of a run's store, such as a command or another UI."""
    studies = {key.path[0] for key in run.asset_selection or ()} | {run.tags.get(STUDY_TAG, "")}
    return any(Store(home / name).is_busy() for name in studies if name and (home / name).is_dir())


def _is_ours(run: dg.DagsterRun, home: Path) -> bool:
    if HOME_TAG in run.tags:
        return home_tag(home).items() <= run.tags.items()
    # It never got as far as its first step, so it is known by where its code was loaded.
    pointer = run.job_code_origin and run.job_code_origin.repository_origin.code_pointer
    return getattr(pointer, "working_directory", None) == str(instance_folder(home))


def _mark_interrupted(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    if not run.is_finished:
        instance.report_run_failed(run, "Its process ended before it did.")
    instance.add_run_tags(run.run_id, INTERRUPTED)


def is_freeze_unfinished(instance: dg.DagsterInstance, workspace: Workspace) -> bool:
    """Tell whether a person asked in the UI for the selection and the forecasts of this very draft, and was cut short.

    Only a person may freeze a study, so only then does the sensor go on to the selection.
    """
    study = workspace.study_file
    selection = asset_key(study, graph.SELECTION.name)
    needed = {selection, asset_key(study, graph.FORECASTS.name)}
    last_selected = DagsterRunLog(instance).last_made(selection)
    files = [workspace.path, *(workspace.path.parent / name for name in study.python_files)]
    since = max([last_selected, *(file.stat().st_ctime for file in files)])
    for run in instance.get_runs(dg.RunsFilter(tags=INTERRUPTED | home_tag(workspace.options.home))):
        backfill = instance.get_backfill(run.tags.get("dagster/backfill", ""))
        if not backfill or backfill.status.value in ("CANCELING", "CANCELED"):
            continue
        if backfill.backfill_timestamp > since and needed <= set(backfill.asset_selection or ()):
            return True
    return False
