"""Leaks planted in our own gating, to prove that the audit can fail."""

import numpy as np
import pytest

from knowable import CheckFailed
from knowable_pipeline.audit import overlay_trial
from knowable_pipeline.backtest import validation
from knowable_pipeline.inputs import features, labels
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.stages import graph, runner
from knowable_vintages.calendar.periods import parse_day, parse_month
from tests.support import HEADER, tuples


def failed_cutoffs(project):
    """Forecast and audit as a run does, and return the cutoffs that failed with the verdict's words."""
    project.backtest()
    with pytest.raises(CheckFailed) as failure:
        project.stages(preview=False).output(graph.AUDITED_RECORD)
    return project.open().table("audit").query("not passed")["cutoff"].tolist(), str(failure.value)


def train_on_later_labels(monkeypatch, later):
    honest = Inputs.training_set

    def leaky(self, origin, *rest):
        return honest(self, later(origin), *rest).before(origin)

    monkeypatch.setattr(Inputs, "training_set", leaky)


def test_an_honest_seeded_forest_passes_at_every_origin(project):
    forest = [{"sklearn.ensemble.RandomForestClassifier": {"n_estimators": 5}}]
    target = {"expression": "growth(x, 1) < 0", "release": 2, "horizons": [2], "within": True}
    calendar = {"start": "2010-04", "folds": ["2011-03"], "freeze": "2011-07"}
    forecasts = project.small(
        through="2011-08-31", candidates={"forest": forest}, target=target, calendar=calendar
    ).backtest()
    assert not forecasts["fallback"].any()
    verdict = project.open().audit(refit_all=True)
    assert (verdict.status, verdict.separately, verdict.reused, verdict.refitted) == ("passed", 17, 0, 6)


def test_a_feature_that_sees_one_later_release_in_a_single_month(project, monkeypatch):
    honest = features.build_windows

    def leaky(facts, names, cadence, days, *rest):
        return honest(facts, names, cadence, np.where(days == parse_day("2011-03"), days + 10, days), *rest)

    monkeypatch.setattr(features, "build_windows", leaky)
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
    project.backtest()
    assert project.stages(preview=False).make(graph.AUDIT).verdict.passed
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
    honest = overlay_trial._rebuild_origin
    monkeypatch.setattr(
        overlay_trial, "_rebuild_origin", lambda inputs, facts, origin: honest(inputs, inputs.facts, origin)
    )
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
