import json
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest
import time_machine

from knowable import exporting
from tests.support import HEADER, RIDGE, cli, invented_panel


def words_in(svg):
    return "\n".join(ElementTree.parse(svg).getroot().itertext())


def test_tables_and_charts_are_written_beside_a_users_own_files(ran, monkeypatch):
    out, theirs = ran.folder / "out", ran.write("out/forecasts.csv", "mine")
    assert ran.cli("export", "--to", out).status == 0
    assert (out / "small-forecasts.csv").read_text() == ran.cli("show", "forecasts", "--format", "csv").out
    assert (out / "small-forecasts-1.png").read_bytes().startswith(b"\x89PNG")
    assert "1 month ahead" in words_in(out / "small-forecasts-1.svg") and theirs.read_text() == "mine"
    assert ran.cli("export", "--to", out, "--as", "parquet").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet(out / "small-scores.parquet"), ran.open().table("scores"))
    monkeypatch.setattr(exporting, "SHEET_ROWS", 10)
    assert "Use --as parquet" in ran.cli("export", "--to", out, "--as", "xlsx").err


def test_a_users_text_stays_text_in_the_workbook_and_the_charts(project):
    names, out = ("=1+1", "$x^$ <b>", "01"), project.folder / "out"
    target = {"kind": "number", "series": "x", "horizons": [1], "quantiles": [0.025, 0.975]}
    project.panel(invented_panel(entities=names), target=target, candidates={"ridge": RIDGE}).open().run()
    assert project.cli("export", "--to", out, "--as", "xlsx").status == 0
    cells = openpyxl.load_workbook(out / "small-tables.xlsx")["forecasts"]["C"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {(name, "s") for name in names}
    assert project.cli("export", "--to", out, "--entity", names[1]).status == 0
    assert f"{names[1]}: 1 week ahead" in words_in(out / "small-forecasts-1.svg")
    assert set(pd.read_csv(out / "small-forecasts.csv")["entity"]) == {names[1]}


@pytest.mark.parametrize(("arguments", "message"), [("--entity x", "no entity"), ("--origin 2012-07", "hubverse")])
def test_a_wrong_option_writes_nothing(ran, arguments, message):
    assert message in ran.cli("export", "--to", ran.folder / "out", *arguments.split()).err
    assert not (ran.folder / "out").exists()


def test_results_that_new_data_has_overtaken_are_not_exported(ran):
    ran.write("data/late.csv", HEADER + "x,2012-07,2012-08-25,3\n")
    ran.open().ingest()
    assert ran.open().audit().passed
    for command in (["export", "--to", ran.folder / "out"], ["show", "scores"], ["status"]):
        assert "moved on since the last `knowable run`" in ran.cli(*command).err
    assert not (ran.folder / "out").exists()


def test_status_gives_the_age_late_series_the_next_run_and_edits(ran):
    with time_machine.travel("2013-01-05"):
        status = json.loads(ran.cli("status", "--format", "json").out)
    assert [status[key] for key in ("origin", "age_days", "study_file")] == ["2012-12", 5, None]
    assert status["next_run"].startswith("2013-02-01T06:00") and status["audit"].startswith("Audit passed")
    assert [(row["series"], row["late"]) for row in status["series"]] == [("event", False), ("x", False)]
    with time_machine.travel("2013-06-05"):
        said = ran.edit(features={"level": "x"}).cli("status").out
    assert (
        "156 days ago" in said
        and said.partition("Series")[2].count(" true") == 2
        and "frozen procedure is still in use" in said
    )
    ran.write("study.yaml", "name: [")
    assert "does not load" in ran.cli("status").out


def test_status_before_any_run_and_the_version(project):
    assert "no forecast yet" in project.small().cli("status").out and not project.home.exists()
    assert cli("--version").out == "knowable 0.3.0\n"


def test_a_hubs_file_can_be_written_on_its_deadline(project):
    target, written = {"kind": "number", "series": "x", "horizons": [1], "quantiles": [0.1, 0.9]}, []
    project.panel(target=target, candidates={"ridge": RIDGE})
    for day in ("2020-07-01", "2020-07-02"):
        with time_machine.travel(day):
            project.backtest()
            done = project.cli("export", "--as", "hubverse", "--target", "x", "--to", project.folder / day)
        assert ("provisional" in done.err) == (day == "2020-07-01")
        written.append((project.folder / day / "2020-07-04-Knowable-small.csv").read_text())
    assert written[0] == written[1]
