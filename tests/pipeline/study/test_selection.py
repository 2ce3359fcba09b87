import sys

import pandas as pd
import pytest
import time_machine

from knowable import InputError
from knowable_pipeline.backtest.selection import compare_candidates
from knowable_pipeline.stages import graph
from knowable_pipeline.study.target import Alerts
from knowable_pipeline.targets.event import Event
from tests.support import HEADER, LOGISTIC, STUDY, TREE, invented_facts, tuples

SOURCE = STUDY["sources"]["facts"]


@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        ({"features": {"level": "x", "step": "change(x, 2)"}}, "features.step: was change(x, 1), now change(x, 2)"),
        ({"features": {"step": "change(x, 1)", "level": "x"}}, "order.features"),
        (
            {"candidates": {"logistic": [LOGISTIC[0], {LOGISTIC[1]: {"C": 2}}]}},
            "LogisticRegression.C: was not set, now 2",
        ),
        ({"target": {"series": "event", "horizons": [1, 2]}}, "target.horizons"),
        ({"alerts": {"miss_cost": 5}}, "alerts.miss_cost"),
        ({"timezone": "Asia/Tokyo"}, "timezone"),
        ({"calendar": STUDY["calendar"] | {"decision_lag": "3 days"}}, "calendar.decision_lag"),
        ({"sources": {"facts": SOURCE | {"snapshots": True}}}, "sources.facts.snapshots"),
    ],
)
def test_an_edit_to_the_frozen_procedure_stops_the_run(ran, edit, shown):
    before = ran.files()
    stopped = ran.edit(**edit).cli("run")
    assert stopped.status == 2
    assert shown in stopped.err and "knowable validate" in stopped.err and "--refreeze REASON" in stopped.err
    assert ran.files() == before


def test_what_is_not_frozen_may_change(ran):
    ran.edit(
        features={"level": "(x)", "step": "change( x,1 )"},
        sources={"facts": SOURCE | {"path": "data/*.csv"}},
        calendar=STUDY["calendar"] | {"end": "2012-10"},
        benchmarks={"coin": "0.5 + 0 * x"},
    ).open().run()
    assert ran.open().table("forecasts")["origin"].max() == "2012-10"
    assert tuples(ran.open().table("benchmarks"), "benchmark", "n", "brier") == [("coin", 3, 0.25)]
    assert len(ran.open().table("selections")) == 1


def test_a_refreeze_keeps_the_old_selection_and_its_forecasts(ran):
    old = ran.open().table("forecasts")
    assert ran.edit(candidates={"tree": TREE}).cli("run", "--refreeze", "a simpler model").status == 0
    study = ran.open()
    assert tuples(study.table("selections"), "selection", "candidates") == [(1, "logistic"), (2, "tree")]
    assert study.table("forecasts", selection=1).equals(old)
    assert set(study.table("forecasts")["candidate"]) == {"tree"}
    assert "The model has been chosen 2 times" in (ran.home / "small/report.html").read_text()


def test_validating_or_failing_to_refreeze_changes_no_table(ran):
    before = ran.tables()
    shown = ran.edit(features={"x": "x", "other": "lag(x, 5)"}).cli("validate")
    assert shown.status == 0 and "2012-" not in shown.out
    assert ran.edit(candidates={"bare": LOGISTIC[1:]}).cli("run", "--refreeze", "try").status == 2
    assert ran.tables() == before


def test_python_files_are_frozen_with_the_selection(project):
    project.write("mine.py", "def f(view):\n    return view['value'].iloc[-1]\n")
    project.small(features={"f": {"function": "mine.py:f", "series": ["x"]}}).backtest()
    project.write("mine.py", "def f(view):\n    return view['value'].iloc[-1]  # the newest\n")
    project.workspace().check_refreeze(None)
    project.write("mine.py", "def f(view):\n    return 0\n")
    with pytest.raises(InputError, match="mine.py: its code has changed"):
        project.open().run()
    assert project.open().reproduce("2012-08")["same"].all()


def test_no_selection_is_made_before_the_archive_and_the_clock_reach_the_freeze(project):
    with time_machine.travel("2012-07-05"):
        waiting = project.small(through="2012-06-30").cli("run")
    assert waiting.status == 0 and "No selection is made yet" in waiting.out
    with time_machine.travel("2012-08-01 02:00 +0000"):
        assert project.small(timezone="America/New_York").open().run() is None
    assert project.open().table("selections").empty
    with time_machine.travel("2012-08-01 05:00 +0000"):
        assert project.backtest()["origin"].tolist() == ["2012-07"]


def test_every_fold_needs_scored_rows(project):
    with pytest.raises(InputError, match="fold from 2012-06 has no scored rows"):
        project.small(calendar=STUDY["calendar"] | {"folds": ["2011-07", "2012-06"]}).open().run()


def test_an_origin_whose_label_is_already_known_is_marked_and_not_scored(project):
    facts = invented_facts()
    facts.loc[(facts["series"] == "event") & (facts["period"] == "2012-08"), "released"] = "2012-08-31"
    project.small(facts, target={"series": "event", "horizons": [0]}).open().run()
    forecasts = project.open().table("forecasts")
    assert forecasts.query("label_known")["origin"].tolist() == ["2012-08"]
    assert project.open().table("scores").set_index("metric").at["n", "value"] == forecasts["outcome"].count() - 1


def test_a_tie_goes_to_the_first_candidate_and_thresholds_follow_the_cost():
    rows = pd.DataFrame({"horizon": 1, "probability": [0.1, 0.2, 0.3, 0.4], "outcome": [0, 1, 0, 1]})
    predictions = pd.concat([rows.assign(candidate="b"), rows.assign(candidate="a")])
    rules = [
        Alerts(),
        Alerts(miss_cost=3),
        Alerts(miss_cost=3, threshold="validated"),
        Alerts(miss_cost=0.5, threshold="validated"),
    ]
    chosen = [compare_candidates(predictions, Event(None, alerts)).query("selected").iloc[0] for alerts in rules]
    assert {row["candidate"] for row in chosen} == {"b"}
    assert [row["threshold"] for row in chosen] == pytest.approx([0.5, 0.25, 0.15, 0.35])


def test_labels_released_after_the_freeze_never_move_a_threshold(project):
    thresholds = []
    for flipped_after in ("2020", "2012-07-31", "2011-12-31"):
        facts = invented_facts()
        later = (facts["series"] == "event") & (facts["released"] > flipped_after)
        facts.loc[later, "value"] = 1 - facts.loc[later, "value"]
        project.home = project.folder / flipped_after
        project.small(facts, alerts={"miss_cost": 2, "threshold": "validated"}).open().ingest()
        run = project.stages(preview=False)
        run.append(graph.SELECTION)
        thresholds.append(run.output(graph.SELECTION).thresholds[1])
    assert thresholds[0] == thresholds[1] != thresholds[2]


def test_a_renamed_source_leaves_the_frozen_procedure_running(ran):
    ran.edit(sources={"renamed": SOURCE}).open().validate()
    assert list(ran.results().procedure.sources) == ["facts"]


def test_a_key_that_was_asked_for_needs_no_refreeze_but_changing_the_answer_does(ran):
    ran.write("data/odd.csv", HEADER + "x,2012-07,09/08/2012,3\n")
    with pytest.raises(InputError, match="date_format"):
        ran.open().run()
    ran.edit(sources={"facts": SOURCE | {"date_format": "%m/%d/%Y"}}).workspace().check_refreeze(None)
    ran.backtest()
    assert len(ran.open().table("selections")) == 1
    for edit in ({"date_format": "%d/%m/%Y"}, {"date_format": "%m/%d/%Y", "release_lag": 1}):
        with pytest.raises(InputError, match="differs from the procedure"):
            ran.edit(sources={"facts": SOURCE | edit}).open().run()


def test_what_a_python_file_imports_from_beside_it_is_frozen_too(project):
    project.write(
        "mine.py",
        "import helper\ndef f(view):\n    from tools.deep import twice\n    return twice(helper.last(view))\n",
    )
    project.write("helper.py", "def last(view):\n    return view['value'].iloc[-1]\n")
    project.write("tools/deep.py", "from . import factor\ndef twice(value):\n    return factor.TWO * value\n")
    project.write("tools/factor.py", "TWO = 2\n")
    project.small(features={"f": {"function": "mine.py:f", "series": ["x"]}, "x": "x"}).backtest()
    rows = project.rows()
    assert (rows["f"] == 2 * rows["x"]).all()
    project.write("tools/factor.py", "TWO = 3\n")
    with pytest.raises(InputError, match="tools/factor.py: its code has changed"):
        project.open().run()
    assert project.rows().equals(rows) and "helper" not in sys.modules


def test_validating_with_a_later_freeze_is_a_look_at_the_test_period(ran):
    assert "nothing of the test period was used" in ran.cli("validate").out
    ran.edit(calendar=STUDY["calendar"] | {"freeze": "2012-11"})
    for _ in range(2):
        shown = ran.cli("validate").out
    assert "reaches into the test period of selection 1" in shown and "nothing of the test period" not in shown
    assert "1 look" in ran.small().open().run().read_text()


def test_only_the_definitions_that_the_procedure_uses_are_frozen(project):
    project.small(define={"used": "x + 1"}, features={"f": "used"}).backtest()
    project.edit(define={"used": "x + 1", "half": "0.5 + 0 * used"}, benchmarks={"b": "half"}, title="New")
    project.workspace().check_refreeze(None)
    assert set(project.output(graph.BENCHMARK_FORECASTS)[0].forecasts["probability"]) == {0.5}
    with pytest.raises(InputError, match="define.used"):
        project.edit(define={"used": "x + 2"}, benchmarks={}).workspace().check_refreeze(None)
