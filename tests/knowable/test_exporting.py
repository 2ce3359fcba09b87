import json
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest
import time_machine

from knowable import exporting
from tests.support import HEADER, RIDGE, STUDY, cli, invented_panel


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
    assert ran.cli("export", "--to", out, "--as", "xlsx").status == 0
    periods = pd.read_excel(out / "small-tables.xlsx", "forecasts", engine="openpyxl")["period"]
    assert periods.tolist() == ran.open().table("forecasts")["period"].tolist()
    monkeypatch.setattr(exporting, "SHEET_ROWS", 10)
    assert "Use --as parquet" in ran.cli("export", "--to", out, "--as", "xlsx").err


def test_the_charts_can_be_left_out(ran):
    assert ran.cli("export", "--to", ran.folder / "out", "--no-charts").status == 0
    assert {file.suffix for file in (ran.folder / "out").iterdir()} == {".csv"}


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


TASK = {
    "task_ids": {
        "target": {"optional": ["wk inc"]},
        "horizon": {"optional": [-1, 0, 1]},
        "location": {"optional": ["01", "02", "03"]},
    },
    "output_type": {"quantile": {"output_type_id": {"required": [0.1, 0.5, 0.9]}}},
    "target_metadata": [{"target_units": "count"}],
}


def for_a_hub(project, facts, **target):
    """Export a study that reads a hub's folder. Returns what was said, and the file if there is one."""
    project.write("hub/hub-config/tasks.json", json.dumps({"rounds": [{"model_tasks": [TASK]}]}))
    theirs = "reference_date,target,target_end_date,location,output_type,output_type_id,value\n"
    project.write(
        "hub/model-output/A-b/2020-05-23-A-b.csv", theirs + "2020-05-23,wk inc,2020-05-23,01,quantile,0.5,20\n"
    )
    hub = {
        "format": "hubverse",
        "path": "hub/model-output/A-b",
        "made_before_reference": "3 days",
        "series": {"e": {"target": "wk inc"}},
    }
    target = {"kind": "number", "series": "x", "horizons": [1], "quantiles": [0.1, 0.5, 0.9]} | target
    keys = {"target": target, "candidates": {"ridge": RIDGE}, "max_age": 20, "features": {"x": "x"}}
    project.panel(facts, sources=STUDY["sources"] | {"hub": hub}, **keys).backtest()
    done = project.cli("export", "--as", "hubverse", "--origin", "2020-06-27", "--to", project.folder / "out")
    return done, next((pd.read_csv(path) for path in (project.folder / "out").glob("*.csv")), None)


COUNTS = invented_panel().assign(value=lambda rows: rows["value"].round())


def test_a_hubs_file_has_whole_counts_and_only_what_the_hub_takes(project):
    facts = COUNTS.query("entity != '03' or period < '2020-03-25'")
    done, written = for_a_hub(project, facts, horizons=[1, 2, 3], quantiles=[0.05, 0.1, 0.5, 0.9])
    assert written["value"].dtype == "int64" and set(written["horizon"]) == {0, 1}
    assert "horizon 2." in done.err and "output_type_id 0.05." in done.err and "is late: 03." in done.err


def test_it_leaves_out_a_week_that_was_already_reported(project):
    is_early = (COUNTS["entity"] == "01") | (COUNTS["period"] == "2020-06-27") & (COUNTS["entity"] == "02")
    later = (pd.to_datetime(COUNTS["released"]) + pd.Timedelta(days=7)).astype(str)
    done, written = for_a_hub(project, COUNTS.assign(released=COUNTS["released"].where(is_early, later)), horizons=[0])
    assert "2 forecasts are of weeks that had been reported" in done.err and set(written["location"]) == {3}


@pytest.mark.parametrize(
    ("facts", "target", "message"),
    [
        (COUNTS, {"quantiles": [0.1, 0.9]}, "requires the levels 0.5"),
        (invented_panel(), {}, "is a count, and the study's target is not"),
        (COUNTS.assign(value=COUNTS["value"] / 1000), {}, "Name the hub's target"),
    ],
)
def test_a_file_that_the_hub_would_refuse_is_not_written(project, facts, target, message):
    done, written = for_a_hub(project, facts, **target)
    assert done.status == 2 and message in done.err and written is None
