import pytest
import time_machine

from knowable import InputError
from tests.support import HEADER, RIDGE, invented_facts, invented_panel

FACTS = invented_facts(48)


@pytest.fixture
def run_on(ran, server, monkeypatch):
    """Runs the study on a day, with the facts released `through` one, and gives the messages that it sent."""
    monkeypatch.setenv("TEAM", f"json://127.0.0.1:{server.server_port}/s3cret")

    def run(day, through=None, **notify):
        server.posts.clear()
        with time_machine.travel(day):
            ran.small(FACTS, through or day, notify={"to": "${TEAM}", **notify}, alerts={"miss_cost": 99})
            ran.open().run(refreeze=None if len(ran.results().selections) > 1 else "a lower threshold")
        return [post["message"] for post in server.posts]

    return run


def test_a_live_forecast_its_alert_and_a_late_series_are_each_sent_once(run_on, ran):
    forecast, alert = run_on("2013-03-02")
    probability = ran.open().table("forecasts").set_index("origin").loc["2013-02", "probability"]
    assert forecast == f"New live forecast, origin 2013-02.\n2013-03: {probability:.1%}"
    assert alert.startswith("ALERT at origin 2013-02")
    assert run_on("2013-03-03") == []
    (late,) = run_on("2013-06-15", through="2013-03-02", when=["late"])
    assert "no release since 2013-02-20" in late
    assert run_on("2013-06-25", through="2013-03-02", when=["late"]) == []
    assert not any(b"s3cret" in contents for contents in ran.files().values())


def test_a_failure_to_send_fails_no_run_and_is_made_up_for(run_on, server, capsys):
    server.post_status = 500
    run_on("2013-03-02", when=["forecast"])
    said = capsys.readouterr().err
    assert "could not notify ${TEAM}" in said and "s3cret" not in said
    server.post_status = 200
    assert len(run_on("2013-03-03", when=["forecast"])) == 1


def test_a_failed_run_is_sent_once_until_one_succeeds(run_on, ran, server):
    for expected in ([1, 0], [1]):
        run_on("2013-03-02", when=["failure"])
        bad = ran.write("data/bad.csv", HEADER + "x,2012-07,2012-08-25,many\n")
        for count in expected:
            with pytest.raises(InputError):
                run_on("2013-03-02", when=["failure"])
            assert ["The run failed" in post["message"] for post in server.posts] == [True] * count
        bad.unlink()


def test_an_address_in_the_study_file_is_refused(project):
    assert "${" in project.small(notify="json://127.0.0.1/s3cret").cli("run").err


def test_an_alert_on_a_low_number_lists_the_lowest(project, server, monkeypatch):
    monkeypatch.setenv("TEAM", f"json://127.0.0.1:{server.server_port}/")
    facts = invented_panel(entities="abcdefghi")
    facts["value"] += facts["entity"].map(lambda name: 1000 * "ihgfedcba".index(name) + 50_000)
    target, alerts = {"kind": "number", "series": "x", "horizons": [1]}, {"below": 99_000, "top": 7}
    project.panel(facts, target=target, alerts=alerts, candidates={"ridge": RIDGE})
    with time_machine.travel("2020-07-02"):
        project.edit(notify={"to": "${TEAM}", "when": ["alert"]}).open().run()
    _, *listed, rest = server.posts[0]["message"].splitlines()
    assert [line[0] for line in listed] == list("ihgfe") and ": 50,0" in listed[0] and rest == "And 2 more."
