"""The real webserver and daemon."""

import signal
import subprocess
from contextlib import contextmanager, suppress

import dagster as dg
import httpx
import psutil

from knowable_assets.instance import open_instance
from tests.support import HEADER, KNOWABLE, STUDY, free_port, tuples, wait_for


@contextmanager
def serving(project):
    """Started as a background job would be, with SIGINT ignored, beside files that could shadow ours."""
    for name in ("pipeline.py", "assets.py"):
        project.write(name, "raise SystemExit('shadowed')")
    port = free_port()
    command = [
        "sh",
        "-c",
        'trap "" INT; exec "$@"',
        "sh",
        KNOWABLE,
        "ui",
        "study.yaml",
        "--home",
        "home",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command, cwd=project.folder) as ui:

        def answers():
            assert ui.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/server_info").is_success

        try:
            wait_for(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            started = psutil.Process(ui.pid).children(recursive=True)
            ui.send_signal(signal.SIGTERM)
    assert ui.returncode == 0
    wait_for(lambda: not any(is_alive(process) for process in started), 30)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_materialize_all_builds_a_study_from_nothing(project, page, ran):
    project.small(calendar=STUDY["calendar"] | {"end": "2012-12"})
    with serving(project) as address:
        page.set_default_timeout(120_000)
        page.goto(f"{address}/locations/knowable/asset-groups/small")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Launch backfill").click()
        page.get_by_text("Created backfill").wait_for()
        page.goto("about:blank")
        instance = open_instance(project.home)
        wait_for(lambda: instance.get_backfills()[0].status.value != "REQUESTED", 600)
        assert instance.get_backfills()[0].status.value == "COMPLETED_SUCCESS"
        assert len(instance.get_asset_keys()) == 11
        assert all(instance.get_latest_materialization_events(instance.get_asset_keys()).values())
        page.goto(f"{address}/assets/small/report")
        link = page.get_by_role("link", name="report.html").first.get_attribute("href")
        assert httpx.get(link).text == project.results().report_path.read_text()
        assert httpx.get(link.replace("report.html", "manifest.json")).status_code == 404
    assert project.tables() == ran.tables()


def test_the_daemon_reruns_the_months_that_a_late_vintage_changes(ran):
    with serving(ran):
        instance = open_instance(ran.home)
        ran.write("data/late.csv", HEADER + "x,2012-07,2012-08-25,3\n")
        done = dg.RunsFilter(
            job_name="small_update", tags={"knowable/cause": "data/late.csv"}, statuses=[dg.DagsterRunStatus.SUCCESS]
        )
        (run,) = wait_for(lambda: instance.get_runs(done))
        assert {state.instigator_name for state in instance.all_instigator_state()} == {
            "small_monthly",
            "small_sources",
        }
        assert ran.cli("run").status == 0
    (stage, *_) = instance.get_runs(dg.RunsFilter(tags={"knowable/stage": "forecasts"}))
    assert stage.tags["dagster/sensor_name"] == "small_sources"
    assert run.tags["knowable/months"] == "2012-08, 2012-11 to 2012-12"
    assert tuples(ran.open().table("history"), "origin", "reason")[6:] == [
        (m, "restated") for m in ("2012-08", "2012-11", "2012-12")
    ]
    assert not instance.telemetry_enabled
