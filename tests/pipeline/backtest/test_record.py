import random
import re

import pandas as pd
import pytest
import time_machine

from knowable import CheckFailed
from knowable_pipeline.backtest.validation import fold_fits
from knowable_pipeline.results.summary import newest_forecasts
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.workspace import RunOptions, open_despite_edits
from knowable_vintages.ingest.forget import forget
from tests.support import HEADER, STUDY, TREE, invented_facts, invented_panel, tuples


def restated(project):
    return tuples(project.open().table("history").query("reason == 'restated'"), "origin", "cause")


def test_a_new_vintage_leaves_the_past_alone(ran):
    before = ran.open().table("history")
    ran.write("data/new.csv", HEADER + "x,2012-05,2013-01-10,99\nevent,2012-05,2013-01-10,1\n")
    ran.open().run()
    after = ran.open().table("history")
    assert after[: len(before)].equals(before)
    assert tuples(after[len(before) :], "origin", "reason") == [("2013-01", "backtest")]


def test_a_missed_vintage_restates_the_months_that_saw_it_and_those_that_trained_on_them(ran):
    before = ran.open().table("history")
    ran.write("data/late.csv", HEADER + "x,2012-07,2012-08-25,3\n")
    ran.write("data/new.csv", HEADER + "x,2012-12,2013-01-10,9\n")
    ran.open().run()
    # August's own row changes. Its label is released in November, when training takes that row in.
    assert restated(ran) == [(month, "data/late.csv") for month in ("2012-08", "2012-11", "2012-12")]
    assert ran.open().table("history")[: len(before)].equals(before)


def test_a_restatement_before_the_freeze_warns_and_leaves_the_selection(ran):
    before = ran.tables(["selection", "validation"])
    ran.write("data/late.csv", HEADER + "x,2011-07,2011-08-25,3\n")
    assert "The data behind validation has changed" in ran.cli("run").err
    assert ran.tables(["selection", "validation"]) == before
    assert len(restated(ran)) == 6


def test_the_live_forecast_stays_official_and_can_be_reproduced(project):
    with time_machine.travel("2012-10-02"):
        project.small(through="2012-09-30").open().run()
    assert project.open().table("history")["reason"].tolist() == ["backtest", "backtest", "live"]
    live = project.open().table("history")["probability"].iloc[-1]
    project.write("data/late.csv", HEADER + "x,2012-08,2012-09-25,3\n")
    study = project.small().open()
    study.run()
    september = study.table("forecasts").set_index("origin").loc["2012-09"]
    assert september["live"] == live != september["probability"]
    scores = study.table("scores").set_index("metric")["value"]
    assert (scores["n"], scores["live_n"]) == (2, 1)
    assert scores["live_brier"] == pytest.approx((live - september["outcome"]) ** 2)
    (project.folder / "data/facts.csv").unlink()
    assert tuples(study.reproduce("2012-09"), "reason", "rebuilt", "same") == [("live", live, True)]


def test_any_sequence_of_updates_ends_as_one_run_from_nothing(project):
    facts = invented_facts()
    project.small(through="2012-07-31").open().run()
    later = [rows for _, rows in facts[facts["released"].between("2012-08", "2012-12-31")].groupby("released")]
    random.Random(0).shuffle(later)
    for number, rows in enumerate(later):
        project.write(f"data/{number}.csv", rows)
        project.open().ingest()
        project.stages(preview=False).append(graph.FORECASTS)
    project.open().run()
    stepwise = project.tables()
    assert restated(project)
    project.home = project.folder / "at once"
    project.open().run()
    assert project.tables() == stepwise


def test_forgetting_a_wrong_copy(ran):
    before = ran.tables(["forecasts", "facts"])
    ran.write("data/wrong.csv", HEADER + "x,2012-10,2012-11-25,3\nx,2012-12,2013-01-10,9\n")
    ran.open().run()
    held = ran.files()
    assert "data/wrong.csv" in ran.cli("forget", "facts").out
    assert "Forecasts to be restated: 2012-11." in ran.cli("forget", "facts", "wrong.csv", "--dry-run").out
    assert all(path.read_bytes() == contents for path, contents in held.items())

    assert ran.cli("forget", "facts", ran.open().table("receipts")["hash"].iloc[-1][:8], "--yes").status == 0
    assert ran.tables(["forecasts", "facts"]) == before
    assert restated(ran) == [("2012-11", "data/wrong.csv"), ("2012-11", "forgetting data/wrong.csv (source facts)")]
    assert len(list((ran.home / "small/originals").iterdir())) == 1
    ran.write("data/renamed.csv", (ran.folder / "data/wrong.csv").read_bytes())
    ran.open().ingest()
    assert ran.tables(["forecasts", "facts"]) == before
    assert ran.cli("reproduce", "2013-01").status == 1


def test_the_upkeep_of_a_chronology_needs_no_refreeze(project):
    turns = "kind,month,announced\ntrough,2009-06,2009-12-01\npeak,2010-08,2010-12-01\ntrough,2010-11,2011-02-01\n"

    def run(text, complete_through):
        project.write("turns.csv", text)
        cycle = {"format": "chronology", "path": "turns.csv", "quiet_months": 3, "complete_through": complete_through}
        project.small(
            sources=STUDY["sources"] | {"cycle": cycle}, target={"series": "cycle", "horizons": [0]}
        ).open().run()
        return project.open().table("labels")["origin"].max()

    assert run(turns, "2012-10-31") == "2012-07"
    assert run(turns + "peak,2012-09,2012-12-15\n", "2013-03-31") == "2012-09"
    assert restated(project) == [
        (month, "turns.csv, a change in how it is read (source cycle)") for month in ("2012-11", "2012-12")
    ]
    assert len(project.open().table("selections")) == 1
    assert project.open().reproduce("2012-12")["same"].all()
    project.write("study.yaml", "half: [edited")
    fallback = open_despite_edits(project.path, RunOptions(project.home))
    assert str(fallback.results().study.sources["cycle"].complete_through) == "2013-03-31"


def test_after_a_refreeze_each_number_is_shown_with_its_own_selection(project):
    with time_machine.travel("2012-10-02"):
        live = project.small(through="2012-09-30").backtest()["probability"].iloc[-1]
        project.edit(candidates={"tree": TREE}).open().run(refreeze="simpler")
    results = project.results()
    (newest,) = newest_forecasts(results, results.forecasts(results.selection), 1).to_dict("records")
    stored = project.open().table("forecasts").iloc[-1]
    assert (newest["candidate"], newest["probability"]) == ("tree", stored["probability"])
    assert (stored["live"], stored["live_selection"]) == (live, 1) and live != stored["probability"]
    assert f"under selection 1, was {live:.1%}" in newest["note"]


def test_a_forecast_on_a_series_that_has_stopped_is_marked_wherever_it_is_shown(project):
    facts = invented_facts()
    stopped = facts.query("series == 'x' and period <= '2012-08'").assign(series="y")
    with time_machine.travel("2013-01-02"):
        done = project.small(pd.concat([facts, stopped]), features={"x": "x", "y": "y"}).cli("run")
    study = project.open()
    assert (
        study.table("forecasts")["stale"].tolist() == study.table("history")["stale"].tolist() == [""] * 4 + ["y"] * 2
    )
    assert "stale: y" in done.out and "no new period of 'y' since 2012-09-10" in done.err
    assert "stale: y" in (project.home / "small/report.html").read_text()
    assert study.explain("2012-12").training["stale"].tolist() == ["y"]


@pytest.mark.parametrize(("factor", "command"), [(1000, "accept"), (0.001, "forget")])
def test_a_copy_in_other_units_stops_the_live_forecast_until_it_is_accepted_or_forgotten(project, factor, command):
    with time_machine.travel("2013-01-02"):
        project.small().backtest()
    view = project.open().as_of("2012-12-31", "x").drop(columns="entity")
    project.write("data/units.csv", view.assign(released="2013-01-10", value=view["value"] * factor))
    project.write("data/next.csv", HEADER + "x,2012-12,2013-01-11,9\n")
    with time_machine.travel("2013-02-02"):
        with pytest.raises(CheckFailed, match="data/units.csv .* by 1,000") as stopped:
            project.backtest()
        assert len(project.open().table("history")) == 6
        arguments = re.search(rf"knowable {command} STUDY (.*?)`", str(stopped.value))[1].split()
        assert project.cli(command, *arguments).status == 0
        project.backtest()
    assert tuples(project.open().table("history"), "origin", "reason")[-1] == ("2013-01", "live")


def test_refit_every_shares_a_fit_in_folds_and_in_forecasts(project):
    rows = project.small(calendar=STUDY["calendar"] | {"refit_every": 4}).backtest()["train_rows"]
    assert rows.tolist() == [25] * 4 + [29] * 2
    run = project.stages()
    assert [len(fit.panel) for fit in fold_fits(run.output(graph.INPUTS), run.context.fitter)] == [4, 4, 4]
    assert project.open().audit("2012-09").passed


def test_a_forecast_whose_row_has_gone_is_withdrawn(project):
    project.write("data/other.csv", invented_panel(entities=["04"]).query("released <= '2020-07-01'"))
    assert set(project.panel().backtest()["entity"]) == {"01", "02", "03", "04"}
    results = project.results()
    forget(results.archive, [receipt for receipt in results.store.manifest().receipts if "other" in receipt.file])
    assert set(project.backtest()["entity"]) == {"01", "02", "03"}
    withdrawn = project.open().table("history", entity="04").query("reason == 'restated'")
    assert len(withdrawn) == 7 and withdrawn["probability"].isna().all()
    assert project.output(graph.PENDING_ORIGINS) == {}


def test_forecasts_follow_an_entity_that_is_renamed_withdrawn_and_brought_back(project):
    facts, sources = invented_panel(), {"facts": STUDY["sources"]["facts"]}

    def entities_after(facts):
        if project.home.exists():
            forget(project.results().archive, project.results().store.manifest().active_receipts("facts"))
        return set(project.panel(facts, sources=sources, features={"x": "x"}).backtest().tail(3)["entity"])

    assert entities_after(facts) == {"01", "02", "03"}
    assert entities_after(facts.replace({"entity": {"03": "04"}})) == {"01", "02", "04"}
    assert entities_after(facts.query("entity != '03'")) == {"01", "02"}
    assert entities_after(facts.replace({"entity": {"03": "04"}})[::-1]) == {"01", "02", "04"}


def test_origins_between_quarterly_releases_are_forecast_live(project):
    facts = invented_facts()
    quarters = facts.query("series == 'x'").drop_duplicates("period")[2::3]
    quarters["period"] = [str(pd.Period(month, "Q")) for month in quarters["period"]]
    facts = pd.concat([quarters, facts.query("series == 'event'")])
    for day in ("2012-11-02", "2012-12-02", "2013-01-02", "2013-06-02"):
        with time_machine.travel(day):
            project.small(facts, through="2012-10-31", features={"x": "x"}).backtest()
    live = project.open().table("history").query("reason == 'live'")["origin"].tolist()
    assert live == ["2012-10", "2012-11", "2012-12"] and project.open().table("forecasts")["origin"].max() == "2012-12"


def test_live_forecasts_keep_their_own_threshold_and_meet_the_benchmarks(project):
    with time_machine.travel("2012-10-02"):
        project.small(through="2012-09-30", alerts={"miss_cost": 999}).backtest()
    project.small(alerts={"miss_cost": 0.001}, benchmarks={"half": "0.5 + 0 * x"}).open().run(refreeze="fewer alerts")
    scores = project.open().table("scores").set_index("metric")["value"]
    assert scores["live_tp"] + scores["live_fp"] == 1 and scores["tp"] + scores["fp"] == 0
    assert tuples(project.open().table("benchmarks"), "benchmark", "n", "brier")[1] == ("half (live)", 1, 0.25)


def test_a_benchmark_that_repeats_itself_is_still_scored(ran):
    steady = invented_facts().query("series == 'x'").assign(series="guess", period="2010-01", value=0.5)
    ran.write("guess.csv", steady.drop_duplicates("released"))
    sources = STUDY["sources"] | {"guess": {"format": "releases", "path": "guess.csv"}}
    ran.edit(sources=sources, benchmarks={"steady": "coalesce(guess, 0.5)"}).open().run()
    assert ran.open().table("benchmarks")["n"].item() == ran.open().table("scores")["value"][0] > 0


def test_live_forecasts_of_another_column_are_not_scored_on_the_new_one(project):
    facts = invented_facts()
    facts = pd.concat([facts, facts.query("series == 'event'").assign(series="other", value=lambda f: 1 - f["value"])])

    def target_is(theirs):
        return {"facts": STUDY["sources"]["facts"] | {"series": {"x": "x", "event": theirs}}}

    with time_machine.travel("2012-10-02"):
        project.small(facts, "2012-09-30", sources=target_is("event")).backtest()
    project.small(facts, sources=target_is("other")).open().run(refreeze="another target")
    assert "live_n" not in set(project.open().table("scores")["metric"])


def test_a_forecast_from_a_prepared_source_is_reproduced_with_the_frozen_code(project):
    project.write("mine.py", "import pandas as pd\ndef read(path):\n    return pd.read_csv(path)\n")
    project.small(sources={"facts": STUDY["sources"]["facts"] | {"prepare": "mine.py:read"}}).backtest()
    project.write("mine.py", "def read(path):\n    raise ValueError\n")
    assert project.open().reproduce("2012-09")["same"].tolist() == [True]
