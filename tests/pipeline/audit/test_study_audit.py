"""Leaks planted in our own gating, to prove that the audit can fail."""

import json

import numpy as np
import pandas as pd
import pytest

from knowable import CheckFailed
from knowable_pipeline.audit import overlay_trial
from knowable_pipeline.backtest import validation
from knowable_pipeline.inputs import features, labels
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.stages import graph, runner
from knowable_vintages.calendar.periods import parse_day, parse_month
from tests.support import HEADER, RIDGE, STUDY, invented_facts, monthly, tuples


def failed_cutoffs(project):
    with pytest.raises(CheckFailed) as failure:
        project.open().run()
    return project.open().table("audit").query("not passed")["cutoff"].tolist(), str(failure.value)


def train_on_later_labels(monkeypatch, later):
    honest = Inputs.training_set

    def leaky(self, origin, *rest):
        return honest(self, later(origin), *rest).before(origin)

    monkeypatch.setattr(Inputs, "training_set", leaky)


def test_an_honest_seeded_forest_passes_at_every_origin(project):
    forest = [{"sklearn.ensemble.RandomForestClassifier": {"n_estimators": 5}}]
    target = {"expression": "growth(x, 1) < 0", "release": 2, "horizons": [2], "within": True}
    project.small(candidates={"forest": forest}, target=target).open().run()
    verdict = project.open().audit(refit_all=True)
    assert (verdict.status, verdict.separately, verdict.reused, verdict.refitted) == ("passed", 33, 0, 18)


def test_a_feature_that_sees_one_later_release_in_a_single_month(project, monkeypatch):
    honest = features.windows_for

    def leaky(facts, names, cadence, days, *rest):
        return honest(facts, names, cadence, np.where(days == parse_day("2011-03"), days + 10, days), *rest)

    monkeypatch.setattr(features, "windows_for", leaky)
    failed = project.small().cli("run", "--workers", "1")
    assert failed.status == 1
    assert "features, 'level': differs from origin 2011-03" in failed.err
    assert "up to 1 month ahead, through later releases of x." in failed.err
    assert project.open().table("audit").query("not passed")["cutoff"].tolist() == ["2011-03"]
    assert project.cli("show", "scores").status == project.cli("audit").status == 1
    assert not (project.home / "small/report.html").exists()
    partial = project.cli("audit", "--cutoff", "2011-04")
    assert partial.status == 0 and "partial" in partial.out
    assert project.cli("show", "scores").status == 1


def test_a_fold_trained_on_labels_known_only_at_the_freeze(project, monkeypatch):
    train_on_later_labels(monkeypatch, lambda origin: max(origin, parse_month("2012-07")))
    months, message = failed_cutoffs(project.small())
    assert months == ["2011-07"]
    assert "training set" in message and "2 months ahead, through later releases of event" in message


def test_a_forecast_trained_on_unreleased_labels(project, monkeypatch):
    train_on_later_labels(monkeypatch, lambda origin: origin + (origin == parse_month("2012-09")))
    months, message = failed_cutoffs(project.small())
    assert months == ["2012-09"] and "training set" in message
    monkeypatch.undo()
    monkeypatch.setattr(runner, "code_version", lambda: "mended")
    assert not project.open().audit("2012-09").passed  # the record still holds that forecast
    project.open().run()
    assert tuples(project.open().table("history"), "origin", "cause")[-1] == ("2012-09", "a change in the code")


def test_labels_gated_a_month_late(project, monkeypatch):
    honest = labels.Labels.as_of
    monkeypatch.setattr(labels.Labels, "as_of", lambda self, days, *rest: honest(self, days + 31, *rest))
    assert "labels, 'horizon 1'" in failed_cutoffs(project.small())[1]


def test_a_selection_scored_on_labels_released_after_the_freeze(project, monkeypatch):
    def leaky(given, rows, horizon):
        return given.labels.as_of(np.array([parse_day("2020-01")]), rows.origins)[horizon].ravel()

    monkeypatch.setattr(validation, "scored_outcomes", leaky)
    months, message = failed_cutoffs(project.small())
    assert months == ["2012-07"] and "validation, in a separate archive, 'outcome'" in message


def test_a_recorded_probability_that_a_refit_does_not_give(ran):
    store = ran.results().store
    store.save("history", store.require("history").assign(probability=0.5), irreplaceable=True)
    assert [leak.stage for leak in ran.open().audit("2012-08").leaks] == ["forecast, in a separate archive"]


def test_code_that_bypasses_the_overlay_is_not_audited(project, monkeypatch):
    honest = overlay_trial.rebuild
    monkeypatch.setattr(overlay_trial, "rebuild", lambda inputs, facts, origin: honest(inputs, inputs.facts, origin))
    project.small().open().ingest()
    assert project.open().audit("2011-01").status == "not audited"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return int(view.attrs['origin'][-2:])", "NOT AUDITED"),
        ("import random; return random.SystemRandom().random()", "not repeatable"),
    ],
)
def test_a_python_feature_that_ignores_the_view_does_not_pass(project, body, message):
    project.write("mine.py", f"def f(view):\n    {body}\n")
    assert message in str(project.small(features={"f": "mine.py:f"}).open().audit("2011-01"))


def test_verdicts_are_reused_while_the_facts_by_their_cutoffs_stand(ran):
    ran.write("data/late.csv", HEADER + "x,2012-07,2012-11-25,3\n")
    ran.open().ingest()
    assert ran.stages(preview=False).make(graph.AUDIT).verdict.reused == 31
    assert ran.stages(preview=False).make(graph.AUDIT).verdict.reused == 33


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("copy", "equals the target of the same month"),
        ("1 - lag(copy, 1)", "complement"),
        ("mean(copy, 3)", "Series 'copy'"),
    ],
)
def test_the_outcome_passed_off_as_a_feature_fails_unless_it_is_meant(project, expression, words):
    project.write("copy.csv", invented_facts().query("series == 'event'")[["period", "value"]][:-1])
    sources = STUDY["sources"] | {"copy": {"format": "table", "path": "copy.csv", "release_lag": 0}}
    failed = project.small(sources=sources, features={"f": expression}).cli("audit", "--cutoff", "2011-01")
    assert failed.status == 1 and words in failed.out
    assert "copy (assumed)" in failed.out and "never revised is an assumption" in failed.out
    assert project.edit(audit={"may_equal_target": ["f"]}).open().audit("2011-01").passed


def copies_in(project, series, features, **target):
    facts = pd.concat(monthly(entity, values, series=name) for (entity, name), values in series.items())
    keys = {
        "entities": "all",
        "features": {"level": "x"} | features,
        "target": {"kind": "number", "horizons": [1]} | (target or {"series": "x"}),
        "candidates": {"ridge": RIDGE},
        "calendar": {"start": "2020-03", "folds": ["2022-07"], "freeze": "2023-07", "decision_lag": "15 days"},
    }
    return project.small(facts, "2030", **keys).open().audit("2023-07").target_copies


WALKS = 100 + np.random.default_rng(0).normal(0, 3, (3, 49)).cumsum(axis=1)


def test_a_copy_of_the_level_gives_away_its_growth(project):
    series = {("a", "x"): WALKS[0, :-1], ("a", "z"): WALKS[0, 1:]}
    (copy,) = copies_in(project, series, {"z": "z"}, expression="growth(x, 1)")
    assert "Feature 'z' equals the target's series, x, 1 month later" in copy


def test_a_copy_may_have_a_scale_for_each_entity(project):
    series = {}
    for entity, size, walk in zip("abc", (1, 3, 10), WALKS, strict=True):
        series |= {(entity, "x"): size * walk[:-1], (entity, "rate"): walk[1:]}
    assert len(copies_in(project, series, {"rate": "rate"})) == 1


def test_last_years_value_of_a_seasonal_target_is_no_copy(project):
    season = np.tile([0, 0, 0, 1, 3, 8, 10, 9, 3, 1, 0, 0], 4)
    series = {("a", "x"): np.random.default_rng(0).poisson(200 + 1000 * season), ("a", "stores"): [5] * 48}
    assert not copies_in(project, series, {"last_year": "lag(x, 11) / stores"})


def test_the_targets_own_released_past_is_an_honest_feature(project):
    assert project.small(features={"f": "event"}).open().audit("2011-01").passed


def test_the_first_release_of_a_much_revised_target_is_an_honest_feature(project):
    facts = invented_facts(120)
    flipped = facts.query("series == 'event'")[::2].assign(released="2020-06-30", value=lambda rows: 1 - rows["value"])
    project.small(pd.concat([facts, flipped]), "2021", features={"f": "event"})
    assert project.open().audit("2011-01").passed


def test_hindsight_is_marked_and_leaves_the_store_alone(ran):
    before = ran.files()
    rows = json.loads(ran.cli("audit", "--hindsight", "--format", "json").out)
    assert [row["run"] for row in rows] == [
        "honest",
        "hindsight: final values",
        "hindsight: labels at once",
        "hindsight: both",
    ]
    assert rows[0]["brier"] == ran.open().table("scores").set_index("metric").at["brier", "value"]
    assert len({row["brier"] for row in rows}) == 4 and len({row["n"] for row in rows}) == 1
    assert ran.files() == before


def test_hindsight_is_worth_nothing_where_nothing_is_revised(project):
    project.small(invented_facts().drop_duplicates(["series", "period"])).open().run()
    changes = project.open().hindsight()[0].set_index("run")["brier_change"]
    assert changes["hindsight: final values"] == 0 != changes["hindsight: labels at once"]
