"""A daily study, through the schedule, the sensor and every command."""

from datetime import UTC, datetime

import time_machine

from tests.assets.driving import Sensor, definitions, key, launch, scheduled
from tests.support import DAILY, invented_sales, tuples


def test_a_daily_study_goes_live_and_keeps_its_record_when_the_plan_changes(project):
    with time_machine.travel("2024-02-22 07:00"):
        done = project.shop(through="2024-02-21").cli("run")
        assert done.status == 0 and "Audit passed at 45 cutoffs" in done.out, done.err
        defs = definitions(project)
        assert defs.resolve_schedule_def("small_daily").cron_schedule == "0 6 * * *"
        partitions = defs.resolve_assets_def(key("forecasts")).partitions_def
        assert partitions.get_partition_keys() == ["2024-02-19", "2024-02-20", "2024-02-21"]
    first = project.open().table("history")

    sales = invented_sales()
    sales.loc[sales["date"] == "2024-02-23", "price"] = 9
    morning = datetime(2024, 2, 23, 6, tzinfo=UTC)
    with time_machine.travel(morning):
        request = scheduled(project.shop(sales, "2024-02-22"), morning, "daily")
        assert request.partition_key == "2024-02-22" and launch(project, request).success
    with time_machine.travel("2024-02-24 07:00"):
        Sensor(project.shop(sales, "2024-02-23")).settle()
        history = project.open().table("history")
        assert history[: len(first)].equals(first)
        assert set(tuples(history[len(first) :], "origin", "reason")) == {
            ("2024-02-22", "live"),
            ("2024-02-23", "live"),
        }
        study = project.open()
        assert study.reproduce("2024-02-21")["same"].all()
        assert len(study.hindsight()[0]) == 8 and study.diagnose(horizon=2, only="drift")
        assert "2024-02-23" in project.results().report_path.read_text()


def test_with_a_decision_lag_a_day_is_forecast_once_its_as_of_day_has_ended(project):
    project.shop(calendar=DAILY | {"decision_lag": "2 days"}, schedule={"day": 9})
    assert scheduled(project, datetime(2024, 2, 23, 6, tzinfo=UTC), "daily").run_key == "2024-02-20"
