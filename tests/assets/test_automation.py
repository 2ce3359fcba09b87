"""The schedule and the sensor, by their evaluation calls."""

import json
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime

import dagster as dg
import pytest
import time_machine

from knowable_assets import job as update_job
from knowable_assets.instance import open_instance
from tests.assets.driving import definitions, launch, materialise, scheduled, ticker
from tests.support import HEADER, STUDY, TREE, invented_facts, tuples


def test_february_is_not_complete_until_it_ends_in_the_studys_time_zone(project):
    project.small(timezone="America/New_York", schedule={"day": 1, "hour": 0})
    for hour, origin in ((2, "2013-01"), (5, "2013-02")):
        assert scheduled(project, datetime(2013, 3, 1, hour, tzinfo=UTC)).run_key == origin
    project.edit(calendar=STUDY["calendar"] | {"decision_lag": "10 days"})
    assert definitions(project).resolve_schedule_def("small_monthly").cron_schedule == "0 0 11 * *"


@pytest.mark.parametrize("broken", [False, True])
def test_the_schedule_catches_up_under_the_frozen_procedure(ran, broken):
    ran.small(through="2013-02-28", candidates={"tree": TREE}, features={"other": "x"})
    if broken:
        ran.write("study.yaml", "name: small\nsources: [")
    with time_machine.travel(when := datetime(2013, 3, 1, 6, tzinfo=UTC)):
        assert launch(ran, scheduled(ran, when)).success
    assert tuples(ran.small().open().table("history"), "origin", "candidate", "reason")[6:] == [
        ("2013-01", "logistic", "backtest"),
        ("2013-02", "logistic", "live"),
    ]


def test_the_sensor_waits_for_whole_files_and_reruns_exactly_the_months_changed(ran):
    tick = ticker(ran)
    tick()
    assert launch(ran, tick()).success  # the copied files are new to it
    assert tick() == "Nothing is new."
    for text in (HEADER + "x,2012-07,2012-08-25,", HEADER + "x,2012-07,2012-08-25,3\n"):
        ran.write("data/late.csv", text)
        assert "completely written" in tick()
    run_id = launch(ran, tick()).run_id
    instance = open_instance(ran.home)
    tags = instance.get_run_by_id(run_id).tags
    assert (tags["knowable/months"], tags["knowable/cause"]) == ("2012-08, 2012-11 to 2012-12", "data/late.csv")
    stages = instance.get_runs(dg.RunsFilter(tags={"knowable/stage": "forecasts", "knowable/cause": "data/late.csv"}))
    assert sorted(run.tags["knowable/months"] for run in stages) == ["2012-08", "2012-11 to 2012-12"]
    assert tick() == "Nothing is new."


def test_the_sensor_leaves_a_new_month_to_its_scheduled_day_and_only_a_person_freezes(project):
    with time_machine.travel("2012-08-02"):
        project.small(through="2012-07-31", schedule={"day": 5}).open().ingest()
    tick = ticker(project)
    with time_machine.travel("2012-09-02"):
        project.small(through="2012-08-15", schedule={"day": 5})
        tick()
        assert launch(project, tick()).success
        assert project.open().table("selections").empty
        assert launch(project, scheduled(project, datetime(2012, 8, 5, 6, tzinfo=UTC))).success
        assert project.open().table("selections").empty
        assert materialise(project, "validation_scores", "selection", months=["1", "1"]).success
        assert launch(project, tick()).success
        assert project.open().table("history")["origin"].tolist() == ["2012-07"]
        assert tick() == "Nothing is new."
    with time_machine.travel("2012-09-06"):
        assert launch(project, tick()).success
    assert tuples(project.open().table("history"), "origin", "reason")[-1] == ("2012-08", "live")


def test_urls_are_polled_and_a_source_that_fails_is_seen_and_retried(project, server, monkeypatch):
    monkeypatch.setattr(update_job, "RETRY_POLICY", dg.RetryPolicy(max_retries=1))
    project.archive(format="releases", url=server.url).ingest()
    tick, server.answers = ticker(project), [*[(503, {}, b"")] * 6, (304, {}, b"")]
    tick()
    assert not launch(project, tick()).success
    assert "last update failed" in tick()
    with time_machine.travel(time.time() + 1900):
        assert launch(project, tick()).success
        assert tick() == "Nothing is new."
    with time_machine.travel(time.time() + 25 * 3600):
        assert tick().tags["knowable/cause"] == "polling s"
    assert len(server.requests) == 8


def latest_check(project, asset, name):
    key = dg.AssetCheckKey(dg.AssetKey(["small", *asset.split("/")]), name)
    return open_instance(project.home).get_latest_asset_check_evaluation_record(key).evaluation


def test_a_source_turns_late_and_recovers(ran):
    facts = invented_facts(48)
    for month, through, is_on_time in ((4, "2012-12-31", False), (5, "2013-04-30", True)):
        with time_machine.travel(when := datetime(2013, month, 1, 6, tzinfo=UTC)):
            assert launch(ran.small(facts, through), scheduled(ran, when)).success
        assert latest_check(ran, "source/facts", "release_is_on_time").passed == is_on_time
    assert tuples(ran.open().table("history"), "origin", "reason")[-1] == ("2013-04", "live")
    scheduled_runs = open_instance(ran.home).get_runs(dg.RunsFilter(tags={"knowable/stage": "forecasts"}), limit=1)
    assert scheduled_runs[0].tags["dagster/schedule_name"] == "small_monthly"


def test_a_live_forecast_waits_for_a_file_that_is_posted_within_its_time(project):
    def post(months):
        rows = invented_facts().query("series == 'x'").drop_duplicates("period")[:months]
        project.write("prices.csv", rows[["period", "value"]].rename(columns={"value": "price"}))

    prices = {"format": "table", "path": "prices.csv", "release_lag": 0, "posted_within": "10 days"}
    project.small(sources=STUDY["sources"] | {"prices": prices}, features={"price": "price"})
    with time_machine.travel("2012-08-12"):
        post(31)
        project.open().run()
    tick = ticker(project)
    with time_machine.travel(when := datetime(2012, 9, 1, 6, tzinfo=UTC)):
        assert launch(project, scheduled(project, when)).success
        assert project.open().table("history")["origin"].tolist() == ["2012-07"]
    with time_machine.travel("2012-09-06"):
        post(32)
        tick()
        assert launch(project, request := tick()).success
    assert request.tags["knowable/cause"] == "new or changed files in prices"
    assert tuples(project.open().table("history"), "origin", "reason", "ages")[-1] == (
        "2012-08",
        "live",
        '{"price": 0}',
    )


def test_a_run_whose_process_died_is_failed_and_taken_up_at_once(ran):
    tick, instance = ticker(ran), open_instance(ran.home)
    tick()
    assert launch(ran, tick()).success
    (ended := subprocess.Popen([sys.executable, "-c", ""])).wait()
    tags = {update_job.PROCESS_TAG: f"{socket.gethostname()} {ended.pid}"}
    job = definitions(ran).resolve_job_def("small_update")
    dead = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=tags)
    assert tick().tags["knowable/cause"] == "the last update was interrupted"
    assert instance.get_run_by_id(dead.run_id).status == dg.DagsterRunStatus.FAILURE


def test_a_broken_or_edited_study_file_fails_a_check_until_it_is_mended(ran):
    defs, cursor, sound = definitions(ran), None, ran.path.read_text()
    edited = json.dumps(STUDY | {"features": {"level": "2 * x"}})
    for text, problem in ((edited, "has been edited"), ("name: [", "does not load"), (sound, None)):
        ran.write("study.yaml", text)
        context = dg.build_sensor_context(open_instance(ran.home), cursor, definitions=defs)
        result = defs.resolve_sensor_def("small_sources").evaluate_tick(context)
        cursor, (check,) = result.cursor, result.asset_events
        assert check.passed if problem is None else not check.passed and problem in check.description
