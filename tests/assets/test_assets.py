import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime

import dagster as dg
import pandas as pd
import pytest
import time_machine

from knowable_assets.factory import build_definitions
from knowable_assets.instance import open_instance
from knowable_pipeline.stages.workspace import RunOptions
from tests.assets.driving import definitions, failed_checks, latest_check, launch, materialise, scheduled, shown
from tests.support import HEADER, RIDGE, ROOT, STUDY, Project, invented_facts, tuples

MATERIALISE = """
import sys
from pathlib import Path
import dagster as dg
from knowable_assets.factory import build_definitions
from knowable_assets.instance import open_instance
from knowable_pipeline.stages.workspace import RunOptions
study, home, first, last = sys.argv[1:]
job = build_definitions([study], RunOptions(Path(home))).resolve_implicit_global_asset_job_def()
tags = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
keys = [dg.AssetKey(["small", "forecasts"])]
job.execute_in_process(instance=open_instance(Path(home)), asset_selection=keys, tags=tags)
"""


def test_the_graph_is_as_designed_and_a_broken_study_hides_no_other(project):
    broken = project.write("broken.yaml", "name: broken\nsourcs: {}")
    defs = build_definitions(["lab", str(broken), "recession"], RunOptions(project.home))
    graph = defs.resolve_asset_graph()
    nodes = [graph.get(key) for key in graph.get_all_asset_keys()]
    assert {
        node.key.path[-1]: sorted(key.path[-1] for key in node.parent_keys)
        for node in nodes
        if node.group_name == "lab"
    } == {
        "study_file": [],
        "economy": ["study_file"],
        "as_of": ["economy"],
        "features": ["as_of"],
        "labels": ["as_of"],
        "diagnostics": ["features", "labels"],
        "validation_scores": ["features", "labels"],
        "selection": ["validation_scores"],
        "forecasts": ["features", "labels", "selection"],
        "audit": ["forecasts"],
        "scores": ["audit"],
        "report": ["diagnostics", "scores"],
    }
    months = graph.get(dg.AssetKey(["lab", "forecasts"])).partitions_def
    assert isinstance(months, dg.StaticPartitionsDefinition) and len(months.get_partition_keys()) == 59
    assert all(node.description for node in nodes)
    assert all(spec.description for asset in defs.assets for spec in asset.check_specs)
    assert [node.key.path[-1] for node in nodes if node.group_name == "broken_studies"] == ["broken.yaml"]
    assert ["Did you mean 'sources'" in node.description for node in nodes if node.group_name == "broken_studies"] == [
        True
    ]
    assert [schedule.name for schedule in defs.schedules] == ["recession_monthly"]  # lab has an end


def test_the_workspace_loads_both_bundled_studies(project):
    command = [sys.executable, "-m", "dagster", "job", "list", "-w", "workspace.yaml"]
    listed = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, env=os.environ | {"KNOWABLE_HOME": str(project.home)}
    )
    assert "lab_update" in listed.stdout and "recession_update" in listed.stdout, listed.stderr


def test_what_the_command_did_shows_as_materialised_and_is_not_done_twice(ran):
    instance, key = open_instance(ran.home), dg.AssetKey(["small", "forecasts"])
    assert set(instance.get_asset_keys()) == definitions(ran).resolve_asset_graph().get_all_asset_keys()
    events = [
        record.asset_materialization for record in instance.fetch_materializations(key, 100, ascending=True).records
    ]
    plotted = sorted((event.partition[:7], event.metadata["probability, horizon 1"].value) for event in events)
    assert plotted == tuples(ran.open().table("forecasts"), "origin", "probability")
    assert "forecasts" not in ran.cli("run").err  # the copied files are read again, and hold nothing new
    runs = instance.get_runs_count()
    assert "Nothing has changed" in ran.cli("run").err
    assert instance.get_runs_count() == runs


def test_a_month_with_no_data_is_materialised_empty_and_reruns_when_data_arrives(ran):
    (event,) = materialise(ran, "forecasts", partitions=["2013-01-01"] * 2).get_asset_materialization_events()
    assert "no release that gives it a row" in event.materialization.metadata["no rows because"].value
    assert "forecasts, audit, diagnostics, scores, report (2013-01)\n" in ran.small(through="2013-01-31").cli("run").err


def test_months_before_1970(project):
    facts = invented_facts().replace({"period": {"^201": "196"}, "released": {"^201": "196"}}, regex=True)
    calendar = {"start": "1960-04", "folds": ["1961-07"], "freeze": "1962-07"}
    assert project.small(facts, "1962-12-31", calendar=calendar, timezone="America/New_York").cli("run").status == 0
    key, instance = dg.AssetKey(["small", "forecasts"]), open_instance(project.home)
    months = definitions(project).resolve_asset_graph().get(key).partitions_def
    status = instance.get_status_by_partition(key, months.get_partition_keys()[:7], months)
    assert [(month, bool(state)) for month, state in status.items()][-2:] == [
        ("1962-12-01", True),
        ("1963-01-01", False),
    ]


def test_four_backfills_at_once_match_a_serial_run(ran, tmp_path):
    project = Project(tmp_path / "four").small()
    assert materialise(project, "source/facts").success
    assert materialise(project, "validation_scores", "selection", partitions=["1", "1"]).success
    spans = [("07", "09"), ("09", "10"), ("11", "11"), ("10", "12")]
    commands = [
        [sys.executable, "-c", MATERIALISE, project.path, project.home, *(f"2012-{month}-01" for month in span)]
        for span in spans
    ]
    backfills = [subprocess.Popen(command) for command in commands]
    while any(backfill.poll() is None for backfill in backfills):
        assert len(project.open().as_of("2010-03-31")) == 3
        time.sleep(0.3)
    assert [backfill.returncode for backfill in backfills] == [0] * 4
    assert project.tables(["forecasts"]) == ran.tables(["forecasts"])
    assert len(project.open().table("history")) == 6


@pytest.mark.parametrize(
    "edit", [{"target": {"series": "event", "horizons": [2]}}, {"calendar": STUDY["calendar"] | {"stride": 2}}]
)
def test_other_partitions_than_were_loaded_ask_for_a_reload(project, edit):
    assert materialise(project.small(), "source/facts").success
    project.edit(**edit)
    (failure,) = materialise(project, "features").get_step_failure_events()
    assert "Reload the definitions" in failure.step_failure_data.error.message


def test_a_failed_audit_takes_the_place_of_the_scores_and_the_report_until_it_passes(ran):
    store = ran.results().store
    sound = store.require("history")
    store.save("history", sound.assign(probability=0.5), irreplaceable=True)
    result = materialise(ran, "audit", partitions=["2012-07-01", "2012-12-01"])
    assert list(failed_checks(result)) == ["the_future_cannot_change_the_past"]
    assert not result.success and not result.get_asset_materialization_events()
    for asset in ("scores", "report"):
        assert list(shown(ran, asset)) == ["withheld because"] and "FAILED" in shown(ran, asset)["withheld because"]
        assert not latest_check(ran, asset, "audit_has_passed").passed
    assert not materialise(ran, "report").success
    store.save("history", sound, irreplaceable=True)
    assert ran.cli("run").status == 0
    assert "brier, horizon 1" in shown(ran, "scores") and latest_check(ran, "report", "audit_has_passed").passed


def test_an_origin_of_a_panel_is_a_table_by_entity_with_the_live_number_beside_a_restated_one(project):
    target = {"kind": "number", "series": "x", "horizons": [1], "quantiles": [0.025, 0.1, 0.5, 0.9, 0.975]}
    with time_machine.travel("2020-07-02"):
        assert project.panel(target=target, candidates={"ridge": RIDGE}).cli("run").status == 0
        live = project.open().table("forecasts").query("origin == '2020-06-27'")["value"].tolist()
        project.write("data/late.csv", "series,entity,period,released,value\nx,02,2020-06-13,2020-06-30,1\n")
        assert project.cli("run").status == 0
    details = shown(project, "forecasts", "2020-06-27")
    rows = pd.DataFrame([record.data for record in details["forecasts"].records])
    restated = project.open().table("forecasts").query("origin == '2020-06-27'")
    assert [column.name for column in details["forecasts"].schema.columns] == [
        "entity",
        "horizon",
        "value",
        "live",
        "q0.025",
        "q0.975",
        "reason",
    ]
    assert rows["entity"].tolist() == ["01", "02", "03"] and set(rows["reason"]) == {"restated"}
    assert rows["live"].tolist() == pytest.approx(live) != rows["value"].tolist()
    assert rows[["value", "q0.975"]].to_numpy() == pytest.approx(restated[["value", "q0.975"]].to_numpy())
    assert not any(name.startswith("value") for name in details)


def test_source_checks_warn_without_blocking(project):
    rows = "".join(f"x,2020-0{m},2020-0{day}-10,1\n" for day in (4, 5, 6) for m in (1, 2, 3))
    project.write("x.csv", HEADER + rows)
    project.write("turns.csv", "kind,month,announced\ntrough,2000-01,2000-06-15\n")
    cycle = {"format": "chronology", "path": "turns.csv", "quiet_months": 12, "complete_through": "2019-07-31"}
    project.archive(format="releases", path="x.csv")
    project.edit(sources={"s": {"format": "releases", "path": "x.csv", "snapshots": True}, "cycle": cycle})
    with time_machine.travel("2020-07-20"):
        assert failed_checks(materialise(project, "source/s", "source/cycle")) == {}
    project.write("x.csv", HEADER + rows + "x,2020-03,2020-07-10,1\n")
    with time_machine.travel("2020-09-20"):
        result = materialise(project, "source/s", "source/cycle")
    assert result.success
    assert set(failed_checks(result)) == {"release_is_on_time", "history_is_kept", "chronology_is_recent"}
    assert "withdraws 2 of the 3 values" in failed_checks(result)["history_is_kept"]


def test_names_that_dagster_cannot_tell_apart_are_refused(project):
    paths = [str(project.write(f"{name}.yaml", json.dumps(STUDY | {"name": name}))) for name in ("a-b", "a_b")]
    graph = build_definitions(paths, RunOptions(project.home)).resolve_asset_graph()
    nodes = [graph.get(key) for key in graph.get_all_asset_keys()]
    assert [
        "counting - and _ as alike" in node.description for node in nodes if node.group_name == "broken_studies"
    ] == [True]


def test_weekly_partitions_and_a_weekly_schedule_make_a_live_forecast(project):
    with time_machine.travel("2020-06-27"):
        project.panel(through="2020-06-24", timezone="America/New_York").backtest()
    schedule = definitions(project.panel(timezone="America/New_York")).resolve_schedule_def("small_weekly")
    assert schedule.cron_schedule == "0 6 * * 4"
    with time_machine.travel(when := datetime(2020, 7, 2, 10, tzinfo=UTC)):
        request = scheduled(project, when, "weekly")
        assert request.tags["knowable/weeks"] == "2020-06-27"
        assert launch(project, request).success
    assert tuples(project.open().table("history"), "origin", "entity", "reason")[-1] == ("2020-06-27", "03", "live")
    weeks = open_instance(project.home).get_materialized_partitions(dg.AssetKey(["small", "forecasts"]))
    assert (min(weeks), max(weeks), len(weeks)) == ("2020-05-16", "2020-06-27", 7)


def test_quarterly_partitions_and_schedule(project):
    calendar = {"every": "quarter", "start": "2010-05", "folds": ["2011-05"], "freeze": "2012-02"}
    defs = definitions(project.small(calendar=calendar, target={"series": "event", "horizons": [3]}))
    assert defs.resolve_schedule_def("small_quarterly").cron_schedule == "0 6 1 3,6,9,12 *"
    assert scheduled(project, datetime(2012, 9, 1, 6, tzinfo=UTC), "quarterly").run_key == "2012-08"
    partitions = defs.resolve_asset_graph().get(dg.AssetKey(["small", "forecasts"])).partitions_def
    assert partitions.get_partition_keys(datetime(2012, 9, 1, 6, tzinfo=UTC)) == [
        "2012-02-01",
        "2012-05-01",
        "2012-08-01",
    ]
