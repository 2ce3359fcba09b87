"""The schedule and the sensor, by their evaluation calls."""

import json
import time
from datetime import UTC, datetime

import dagster as dg
import pytest
import time_machine

from knowable_assets import session
from knowable_assets.instance import open_instance
from knowable_pipeline.audit import plan
from knowable_pipeline.stages import runner
from tests.assets.driving import Sensor, definitions, described, latest_check, launch, materialise, scheduled, shown
from tests.support import HEADER, STUDY, TREE, invented_facts, invented_panel, tuples

FACTS = invented_facts(48)
FEBRUARY = datetime(2013, 2, 1, 6, tzinfo=UTC)
MARCH = datetime(2013, 3, 1, 6, tzinfo=UTC)


def recorded(project):
    return tuples(project.open().table("history"), "origin", "reason")


def test_february_is_not_complete_until_it_ends_in_the_studys_time_zone(project):
    project.small(timezone="America/New_York", schedule={"day": 1, "hour": 0})
    for hour, origin in ((2, "2013-01"), (5, "2013-02")):
        assert scheduled(project, datetime(2013, 3, 1, hour, tzinfo=UTC)).run_key == origin
    project.edit(calendar=STUDY["calendar"] | {"decision_lag": "10 days"})
    assert definitions(project).resolve_schedule_def("small_monthly").cron_schedule == "0 0 11 * *"


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_the_schedule_makes_the_origins_partition_from_the_sources_to_the_report_in_one_run(
    ran, is_upgraded, monkeypatch
):
    if is_upgraded:  # no earlier pass of the audit stands
        for module in (plan, runner):
            monkeypatch.setattr(module, "code_version", lambda: "another")
    ran.small(FACTS, "2013-01-31")
    instance = open_instance(ran.home)
    runs_before = instance.get_runs_count()
    with time_machine.travel(FEBRUARY):
        request = scheduled(ran, FEBRUARY)
        assert request.partition_key == "2013-01-01" and launch(ran, request).success
    assert instance.get_runs_count() == runs_before + 1
    assert recorded(ran)[6:] == [("2013-01", "live")]
    verdict = ran.results().verdict()
    assert (verdict.cutoffs, verdict.partial) == (34, False)
    assert "2013-01" in ran.results().report_path.read_text()


@pytest.mark.parametrize("broken", [False, True])
def test_the_schedule_catches_up_under_the_frozen_procedure(ran, broken):
    ran.small(through="2013-02-28", candidates={"tree": TREE}, features={"other": "x"})
    if broken:
        ran.write("study.yaml", "name: small\nsources: [")
    with time_machine.travel(MARCH):
        assert launch(ran, scheduled(ran, MARCH)).success
    assert tuples(ran.small().open().table("history"), "origin", "candidate", "reason")[6:] == [
        ("2013-01", "logistic", "backtest"),
        ("2013-02", "logistic", "live"),
    ]


def test_the_schedule_restates_what_its_own_ingest_changes_before_it_scores(ran):
    ran.small(FACTS, "2013-01-31").write("data/late.csv", HEADER + "x,2012-07,2012-08-25,3\n")
    with time_machine.travel(FEBRUARY):
        assert launch(ran, scheduled(ran, FEBRUARY)).success
        assert "Nothing has changed" in ran.cli("run").err
    assert "data/late.csv" in shown(ran, "forecasts", "2012-08-01")["reason"]


def test_the_sensor_waits_for_whole_files_and_asks_for_exactly_the_months_changed(ran):
    sensor = Sensor(ran)
    sensor.settle()  # the copied files are new to it
    for text in (HEADER + "x,2012-07,2012-08-25,", HEADER + "x,2012-07,2012-08-25,3\n"):
        ran.write("data/late.csv", text)
        assert "completely written" in sensor.tick()
    requests = sensor.settle()
    assert list(map(described, requests)) == [
        "study_file facts",
        "as_of features labels",
        "forecasts 2012-08",
        "forecasts 2012-11 to 2012-12",
        "audit diagnostics scores report 2012-08 to 2012-12",
    ]
    assert [request.tags["knowable/cause"] for request in requests[2:4]] == ["data/late.csv"] * 2
    assert "Nothing has changed" in ran.cli("run").err


def test_the_sensor_leaves_a_new_month_to_its_scheduled_day_and_only_a_person_freezes(project):
    with time_machine.travel("2012-08-02"):
        project.small(through="2012-07-31", schedule={"day": 5}).open().ingest()
    sensor = Sensor(project)
    with time_machine.travel("2012-09-02"):
        project.small(through="2012-08-15", schedule={"day": 5})
        sensor.settle()
        assert launch(project, scheduled(project, datetime(2012, 8, 5, 6, tzinfo=UTC))).success
        assert project.open().table("selections").empty
        assert materialise(project, "validation_scores", "selection", partitions=["1", "1"]).success
        sensor.settle()
        assert recorded(project) == [("2012-07", "backtest")]
    with time_machine.travel("2012-09-06"):
        sensor.settle()
    assert recorded(project)[-1] == ("2012-08", "live")


def test_with_the_schedule_off_the_sensor_makes_no_live_forecast(ran):
    with time_machine.travel("2013-03-05"):
        Sensor(ran.small(FACTS, "2013-02-28"), schedule_is_on=False).settle()
        assert recorded(ran)[6:] == [("2013-01", "backtest")]
        assert materialise(ran, "scores", "report").success and len(recorded(ran)) == 7
        Sensor(ran).settle()
    assert recorded(ran)[-1] == ("2013-02", "live")


def test_with_the_schedule_off_the_sensor_does_not_forecast_a_freeze_that_is_live(project):
    with time_machine.travel("2012-08-02"):
        project.small(through="2012-07-31").open().ingest()
        assert materialise(project, "validation_scores", "selection", partitions=["1", "1"]).success
        Sensor(project, schedule_is_on=False).settle(until="left to the schedule")
    assert project.results().record().empty


def test_with_the_schedule_off_an_entity_that_comes_late_gets_no_live_forecast(project):
    facts = invented_panel()
    is_late = facts["entity"].eq("03") & facts["released"].gt("2020-05-27")
    with time_machine.travel("2020-07-02"):
        assert project.panel(facts[~is_late]).cli("run").status == 0
        project.write("data/late.csv", facts[is_late & facts["released"].le("2020-07-01")])
        Sensor(project, schedule_is_on=False).settle()
    newest = project.open().table("history").query("origin == '2020-06-27' and entity == '03'")
    assert newest["reason"].tolist() in (["backtest"], ["restated"])


def test_a_forecast_that_rested_on_a_forgotten_copy_is_no_longer_shown(ran):
    ran.write("data/wrong.csv", HEADER + "x,2012-12,2013-01-10,30\n")
    with time_machine.travel(FEBRUARY):
        assert launch(ran, scheduled(ran, FEBRUARY)).success
        assert ran.cli("forget", "facts", "data/wrong.csv").status == 0
    assert "no rows because" in shown(ran, "forecasts", "2013-01-01")


def test_the_sensor_shows_what_a_notebook_has_restated(ran):
    sensor = Sensor(ran)
    sensor.settle()
    ran.write("data/late.csv", HEADER + "x,2012-07,2012-08-25,3\n")
    ran.open().run()
    assert materialise(ran, "forecasts", partitions=["2012-07-01"] * 2).success
    sensor.settle()
    restated = ran.open().table("forecasts").set_index("origin").loc["2012-08", "probability"]
    assert shown(ran, "forecasts", "2012-08-01")["probability, horizon 1"] == restated


def test_urls_are_polled_and_a_source_that_fails_is_seen_and_retried(project, server, monkeypatch):
    monkeypatch.setattr(session, "MAX_RETRIES", 1)
    monkeypatch.setattr(session, "STEP_RETRY_SECONDS", 0)
    project.archive(format="releases", url=server.url).ingest()
    server.answers = [*[(503, {}, b"")] * 6, (304, {}, b"")]
    sensor = Sensor(project)
    assert len(sensor.settle(until="last update failed")) == 1
    with time_machine.travel(time.time() + 1900):
        assert len(sensor.settle()) == 1
    with time_machine.travel(time.time() + 25 * 3600):
        assert sensor.tick().tags["knowable/cause"] == "polling s"
    assert len(server.requests) == 8


def test_the_sensor_asks_the_server_before_it_makes_up_for_a_missed_tick(project, server):
    def publish(through):
        server.answers = [(200, {}, FACTS[FACTS["released"] <= through].to_csv(index=False).encode())]

    project.small(sources={"facts": {"format": "releases", "url": server.url}}, schedule={"poll_hours": 1000})
    with time_machine.travel("2012-09-15"):
        publish("2012-09-15")
        assert project.cli("run").status == 0
    with time_machine.travel("2012-10-02"):
        publish("2012-09-30")
        first, *_ = Sensor(project).settle()
    assert first.tags["knowable/cause"] == "polling facts" and recorded(project)[-1] == ("2012-09", "live")


def test_a_failure_is_sent_once_though_the_runs_before_it_succeed(ran, server, monkeypatch):
    monkeypatch.setenv("TEAM", f"json://127.0.0.1:{server.server_port}/")
    store = ran.edit(notify={"to": "${TEAM}", "when": ["failure"]}).results().store
    store.save("history", store.require("history").assign(probability=0.5), irreplaceable=True)
    sensor = Sensor(ran)
    sensor.settle(until="last update failed")
    assert materialise(ran, "source/facts").success
    sensor.settle(until="last update failed")
    assert ["Audit FAILED" in post["message"] for post in server.posts] == [True]


def test_a_source_turns_late_with_no_ingest_and_recovers(ran):
    def is_on_time():
        return latest_check(ran, "source/facts", "release_is_on_time").passed

    sensor = Sensor(ran)
    with time_machine.travel("2013-01-15"):
        sensor.settle()
        assert is_on_time()
    with time_machine.travel("2013-04-02"):
        assert "facts" not in " ".join(map(described, sensor.settle()))
        assert not is_on_time()
    with time_machine.travel(may := datetime(2013, 5, 1, 6, tzinfo=UTC)):
        assert launch(ran.small(FACTS, "2013-04-30"), scheduled(ran, may)).success
        assert is_on_time()
    assert recorded(ran)[-1] == ("2013-04", "live")


def test_a_live_forecast_waits_for_a_file_that_is_posted_within_its_time(project):
    def post(months):
        rows = invented_facts().query("series == 'x'").drop_duplicates("period")[:months]
        project.write("prices.csv", rows[["period", "value"]].rename(columns={"value": "price"}))

    prices = {"format": "table", "path": "prices.csv", "release_lag": 0, "posted_within": "10 days"}
    project.small(sources=STUDY["sources"] | {"prices": prices}, features={"price": "price"})
    with time_machine.travel("2012-08-12"):
        post(31)
        project.open().run()
    with time_machine.travel(when := datetime(2012, 9, 1, 6, tzinfo=UTC)):
        assert launch(project, scheduled(project, when)).success
        assert project.open().table("history")["origin"].tolist() == ["2012-07"]
    with time_machine.travel("2012-09-06"):
        post(32)
        first, *_ = Sensor(project).settle()
    assert first.tags["knowable/cause"] == "new or changed files in prices"
    history = tuples(project.open().table("history"), "origin", "reason", "ages")
    assert history[-1] == ("2012-08", "live", '{"price": 0}')


def test_the_study_file_fails_its_check_and_says_why_until_it_is_mended(ran):
    sensor = Sensor(ran)
    for text, problem in (
        (json.dumps(STUDY | {"features": {"level": "2 * x"}}), "has been edited"),
        ("name: [", "does not load"),
        (json.dumps(STUDY | {"calendar": STUDY["calendar"] | {"end": "2012-10"}}), "Reload the definitions"),
    ):
        ran.write("study.yaml", text)
        sensor.tick()
        check = latest_check(ran, "study_file", "study_file_is_in_use")
        assert not check.passed and check.severity is dg.AssetCheckSeverity.ERROR
        assert problem in check.description and problem in shown(ran, "study_file")["problem"]
    sensor.project.small()
    sensor.tick()
    assert latest_check(ran, "study_file", "study_file_is_in_use").passed
    assert "problem" not in shown(ran, "study_file")


def test_a_draft_whose_file_breaks_says_so_too(project):
    sensor = Sensor(project.small())
    project.write("study.yaml", "name: [")
    assert sensor.tick() == "The study file does not load."
    assert not latest_check(project, "study_file", "study_file_is_in_use").passed
