"""A partition does its own work and no other's."""

import pytest

from knowable_assets.instance import open_instance
from knowable_pipeline.audit import plan
from tests.assets.driving import Sensor, definitions, failed_checks, key, materialise, shown
from tests.support import LOGISTIC, TREE, Project

TWO_HORIZONS = {"target": {"series": "event", "horizons": [1, 2]}, "candidates": {"logistic": LOGISTIC, "tree": TREE}}


def choose(project, horizon):
    assert materialise(project, "validation_scores", "selection", partitions=[horizon, horizon]).success


def months(first, last):
    return [f"2012-{first:02}-01", f"2012-{last:02}-01"]


def audited(project):
    return project.open().table("audit")["cutoff"].tolist()


@pytest.fixture
def forecast(project):
    """The small study, with every forecast made and none audited."""
    project.small().backtest()
    return project


def test_each_horizon_is_validated_alone_and_the_last_one_freezes_the_study(project, tmp_path):
    project.small(**TWO_HORIZONS).open().ingest()
    choose(project, "2")
    assert len(project.results().store.require("fits")) == 2  # two candidates, in one fold
    assert project.results().selection is None
    assert [row.data["selected"] for row in shown(project, "selection", "2")["preview"].records].count(True) == 1
    Sensor(project).settle()
    assert project.results().selection is None
    job = definitions(project).resolve_job_def("small_freeze")
    assert job.execute_in_process(instance=open_instance(project.home), partition_key="1").success
    at_once = Project(tmp_path / "at_once").small(**TWO_HORIZONS)
    at_once.backtest()
    assert project.tables(["validation", "selection"]) == at_once.tables(["validation", "selection"])


def test_a_horizon_that_was_chosen_for_before_an_edit_does_not_count_towards_the_freeze(project):
    project.small(**TWO_HORIZONS).open().ingest()
    choose(project, "1")
    choose(project.edit(features={"level": "x"}), "2")
    assert project.results().selection is None
    choose(project, "1")
    assert list(project.results().selection.frozen_study.features) == ["level"]


def test_forecasts_are_made_for_the_origins_asked_for(project):
    project.small().open().ingest()
    choose(project, "1")
    assert materialise(project, "forecasts", partitions=months(9, 10)).success
    assert project.open().table("history")["origin"].tolist() == ["2012-09", "2012-10"]
    assert materialise(project, "audit", partitions=months(7, 12)).success
    (refusal,) = materialise(project, "scores").get_step_failure_events()
    assert "2012-07 to 2012-08, 2012-11 to 2012-12 are missing" in refusal.step_failure_data.error.message


def test_the_audit_does_the_origins_asked_for_and_scores_wait_for_them_all(forecast, ran):
    assert materialise(forecast, "audit", partitions=months(9, 9)).success
    assert audited(forecast) == ["2012-09"] and "yet to cover" in forecast.cli("forecast").err
    (refusal,) = materialise(forecast, "scores").get_step_failure_events()
    assert "yet to cover 2012-07 to 2012-08, 2012-10 to 2012-12" in refusal.step_failure_data.error.message
    assert materialise(forecast, "audit", partitions=months(7, 8)).success
    assert (audited(forecast)[0], audited(forecast)[-1]) == ("2010-04", "2012-09")
    assert "Still to be audited: 2012-10 to 2012-12" in forecast.cli("status").out

    assert materialise(forecast, "audit", partitions=months(10, 12)).success
    verdict = forecast.results().verdict()
    assert verdict.passed and (verdict.cutoffs, verdict.reused, verdict.partial) == (33, 30, False)
    assert verdict.separately == ran.results().verdict().separately
    assert materialise(forecast, "scores", "report").success
    assert forecast.tables() == ran.tables()


def test_one_origin_fails_its_audit_alone_and_a_pass_elsewhere_does_not_lift_that(forecast):
    store = forecast.results().store
    record = store.require("history")
    record.loc[record["origin"] == "2012-10", "probability"] = 0.5
    store.save("history", record, irreplaceable=True)
    assert materialise(forecast, "audit", partitions=months(8, 8)).success
    assert not materialise(forecast, "audit", partitions=months(10, 10)).success

    forecast.edit(audit={"may_equal_target": ["level"]})  # so that the stored failure is out of date
    elsewhere = materialise(forecast, "audit", partitions=months(9, 9))
    assert elsewhere.success and "FAILED" in failed_checks(elsewhere)["the_future_cannot_change_the_past"]
    assert forecast.results().verdict().status == "failed"
    assert open_instance(forecast.home).get_materialized_partitions(key("audit")) == {"2012-08-01", "2012-09-01"}


def test_a_large_panel_keeps_its_sample_until_the_audit_is_complete(project, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_PANEL", 2)
    monkeypatch.setattr(plan, "SAMPLE", 2)
    project.panel().backtest()
    for weeks in (["2020-06-20", "2020-06-27"], ["2020-06-13", "2020-06-13"], ["2020-05-16", "2020-06-06"]):
        assert materialise(project, "audit", partitions=weeks).success
    assert "the oldest by now on 2)" in str(project.results().verdict())
