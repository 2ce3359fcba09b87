"""Whatever was cut short is stale and goes on, and nobody else's runs are touched."""

import subprocess
import time
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from knowable_assets.instance import open_instance
from knowable_assets.interruptions import close_runs_of_stopped_ui, home_tag, was_interrupted
from knowable_assets.partitions import RANGE_END_TAG, RANGE_START_TAG
from tests.assets.driving import Sensor, definitions, described, key
from tests.support import KNOWABLE

STARTED = dg.DagsterRunStatus.STARTED


def started(project, *names, tags):
    """Make a run that has begun and has no process."""
    defs = definitions(project)
    keys = set(map(key, names))
    job = defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection=keys)
    return open_instance(project.home).create_run_for_job(job, status=STARTED, tags=tags, asset_selection=keys)


def interrupt_backfill(project, *names):
    instance = open_instance(project.home)
    failed = BulkActionStatus.COMPLETED_FAILED
    instance.add_backfill(
        PartitionBackfill("cut", failed, False, {}, time.time(), asset_selection=list(map(key, names)))
    )
    started(project, "source/facts", tags={"dagster/backfill": "cut"} | home_tag(project.home))
    close_runs_of_stopped_ui(instance, project.home)


def test_a_first_backfill_that_is_cut_short_goes_on_through_the_freeze(project, ran):
    interrupt_backfill(project.small(), "source/facts", "selection", "forecasts")
    assert list(map(described, Sensor(project).settle())) == [
        "study_file facts",
        "as_of features labels",
        "validation_scores selection",
        "forecasts audit diagnostics scores report 2012-07 to 2012-12",
    ]
    assert project.tables() == ran.tables()


@pytest.mark.parametrize("is_edited", [False, True])
def test_it_freezes_nothing_that_the_person_did_not_ask_for(project, is_edited):
    project.small().open().ingest()
    interrupt_backfill(project, "source/facts", *(["selection", "forecasts"] if is_edited else ["validation_scores"]))
    if is_edited:
        project.edit(features={"level": "x"})
    Sensor(project).settle()
    assert project.results().selection is None


def test_the_red_partitions_of_a_killed_command_turn_green(ran):
    sensor = Sensor(ran)
    sensor.settle()
    tags = {"knowable/study": "small", "knowable/trigger": "command", **home_tag(ran.home)}
    killed = started(ran, "audit", tags=tags | {RANGE_START_TAG: "2012-09-01", RANGE_END_TAG: "2013-02-01"})
    assert list(map(described, sensor.settle())) == ["audit diagnostics scores report 2012-09 to 2013-02"]
    assert was_interrupted(open_instance(ran.home).get_run_by_id(killed.run_id))


def test_runs_of_another_deployment_in_the_same_database_are_left_alone(ran):
    @dg.job
    def theirs():
        pass

    instance = open_instance(ran.home)
    same_study = {"knowable/study": "small", "knowable/trigger": "command", **home_tag(Path("elsewhere"))}
    others = [instance.create_run_for_job(theirs, status=STARTED), started(ran, "features", tags=same_study)]
    ours = started(ran, "labels", tags=home_tag(ran.home))
    close_runs_of_stopped_ui(instance, ran.home)
    assert ran.cli("run").status == 0
    assert [instance.get_run_by_id(run.run_id).status for run in others] == [STARTED] * 2
    assert instance.get_run_by_id(ours.run_id).is_failure


def test_ctrl_c_ends_the_command_plainly(project):
    project.write(
        "stop.py",
        "import os, signal, time\ndef stop(view):\n    os.kill(os.getpid(), signal.SIGINT)\n    time.sleep(9)",
    )
    command = [KNOWABLE, "run", project.small(features={"x": "stop.py:stop"}).path, "--home", project.home]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 130 and "Traceback" not in ended.stderr
