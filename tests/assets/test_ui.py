"""The real webserver and daemon, as a person sees them in a browser."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import httpx
import pandas as pd
import pytest
import time_machine

from knowable_assets.instance import open_instance
from tests.assets.driving import key
from tests.assets.serving import serving
from tests.support import HEADER, STUDY, invented_facts, tuples, wait_for

ENDED = STUDY["calendar"] | {"end": "2012-12"}
HELD_UP = """
import time
from pathlib import Path
from sklearn.linear_model import LogisticRegression

class HeldUp(LogisticRegression):
    def fit(self, X, y):
        while Path({folder!r}, "hold").exists():
            Path({folder!r}, "held").touch()
            time.sleep(0.1)
        return super().fit(X, y)
"""


@pytest.fixture
def slow(project):
    """The small study, whose fits wait while there is a file named `hold`, and say so with one named `held`."""
    project.write("slow.py", HELD_UP.format(folder=str(project.folder)))
    return project.small(calendar=ENDED, candidates={"logistic": ["sklearn.impute.SimpleImputer", "slow.py:HeldUp"]})


def test_materialize_all_goes_on_after_ctrl_c_and_plots_every_month(slow, page, ran):
    hold = slow.write("hold", "")
    with serving(slow, page) as screen:
        screen.graph().get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Launch backfill").click()
        wait_for((slow.folder / "held").exists)
    hold.unlink()
    assert slow.results().selection is None
    with serving(slow, page) as screen:
        wait_for(slow.results().report_path.exists)
        screen.wait_for_colours()
        forecasts = tuples(slow.open().table("forecasts"), "origin", "probability")
        assert screen.plotted("forecasts") == {f"{origin}-01": probability for origin, probability in forecasts}
    assert slow.tables() == ran.tables()


def test_an_audit_goes_on_after_ctrl_c_and_its_failure_turns_the_scores_and_the_report_red(slow, page):
    slow.backtest()
    hold = slow.write("hold", "")
    with serving(slow, page):
        wait_for((slow.folder / "held").exists)
    hold.unlink()
    with serving(slow, page) as screen:
        wait_for(slow.results().report_path.exists)
        screen.wait_for_colours()

    with serving(slow, page) as screen:  # the report was made under another port
        report = screen.follow_report_link()
        assert report.text == slow.results().report_path.read_text()
        assert httpx.get(str(report.url).replace("report.html", "manifest.json")).status_code == 404

        store = slow.results().store
        store.save("history", store.require("history").assign(probability=0.5), irreplaceable=True)
        slow.write("study.yaml", "name: [")
        screen.wait_for_colours(study_file="red", audit="red", scores="red", report="red")
        for asset, why in (("study_file", "does not load"), ("scores", "Audit FAILED"), ("report", "Audit FAILED")):
            screen.asset(asset).get_by_text(why).first.wait_for()
        assert screen.asset("scores").get_by_text("brier").count() == 0
        assert "Audit FAILED" in screen.follow_report_link().text


def test_the_daemon_polls_ticks_notices_a_late_source_and_notifies(project, page, server, monkeypatch):
    """It is just before midnight, when the schedule is due and `prices` turns late."""
    midnight = datetime(2013, 2, 1, tzinfo=UTC)
    facts = invented_facts(40)

    def publish(through):
        server.answers = [(200, {}, facts[facts["released"] <= through].to_csv(index=False).encode())]

    weeks = pd.date_range(end="2013-01-16", periods=9, freq="7D").strftime("%Y-%m-%d")
    project.write("prices.csv", HEADER + "".join(f"price,{week},{week},1\n" for week in weeks))
    monkeypatch.setenv("TEAM", f"json://127.0.0.1:{server.server_port}/")
    project.small(
        sources={
            "facts": {"format": "releases", "url": server.url},
            "prices": {"format": "releases", "path": "prices.csv"},
        },
        schedule={"hour": 0, "poll_hours": 1},
    )
    with time_machine.travel(midnight - timedelta(hours=2)):
        publish("2012-12-31")
        assert project.cli("run").status == 0
    project.edit(notify={"to": "${TEAM}", "when": ["forecast", "late"]})
    publish("2013-01-31")

    instance = open_instance(project.home)
    with serving(project, page, now=midnight - timedelta(seconds=75)) as screen:
        wait_for(lambda: instance.get_runs(dg.RunsFilter(tags={"knowable/cause": "polling facts"})))
        screen.wait_for_colours(prices="red")
        wait_for(lambda: any("New live forecast, origin 2013-01" in post["message"] for post in server.posts))
        wait_for(lambda: any("'prices' has had no release since" in post["message"] for post in server.posts))
        for automation in ("small_monthly", "small_sources"):
            screen.asset("forecasts").locator(f"a[href$='/{automation}']").first.wait_for()
        page.get_by_text("2013-01-01").first.wait_for()

        screen.open("/locations/knowable/schedules/small_monthly").locator("label:has([type=checkbox])").first.click()
        wait_for(lambda: "STOPPED" in {state.status.value for state in instance.all_instigator_state()})
        project.edit(title="Edited")
        wait_for(lambda: instance.get_runs(dg.RunsFilter(tags={"knowable/not_live": "true"})))

    (tick,) = instance.get_runs(dg.RunsFilter(tags={"dagster/schedule_name": "small_monthly"}))
    assert tick.tags["dagster/partition"] == "2013-01-01"
    assert instance.fetch_materializations(key("forecasts"), 1).records[0].run_id == tick.run_id
    assert tuples(project.open().table("history"), "origin", "reason")[-1] == ("2013-01", "live")
    assert not instance.telemetry_enabled
