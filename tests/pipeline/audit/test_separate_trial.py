"""Faults planted below the overlay, in each layer from the store to the fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from knowable import InputError
from knowable_pipeline.audit import plan
from knowable_pipeline.audit.leaks import Leak
from knowable_pipeline.audit.separate_trial import SEPARATE, SeparateTrial
from knowable_pipeline.expressions import evaluation
from knowable_pipeline.inputs import features
from knowable_pipeline.models import trainer
from knowable_pipeline.stages import graph
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.errors import CheckFailed
from knowable_vintages.ingest import build
from knowable_vintages.queries import as_of, loading, stored
from tests.support import HEADER, STUDY, invented_facts, invented_panel


def early_in_the_store(monkeypatch):
    honest = stored.read_parquet
    monkeypatch.setattr(
        stored, "read_parquet", lambda *given: honest(*given).select("* REPLACE (released - 15 AS released)")
    )


def early_while_loading(monkeypatch):
    monkeypatch.setattr(loading, "_FACTS", loading._FACTS.replace("(released - DATE", "(released - 15 - DATE"))


def a_late_as_of_day(monkeypatch):
    monkeypatch.setattr(Cadence, "as_of_day", lambda self, origins: self.last_day(origins) + 15)


def a_loose_join(monkeypatch):
    monkeypatch.setattr(as_of, "_VIEWS", as_of._VIEWS.replace("released <= day", "released <= day + 15"))


def the_mean_of_the_whole_sample(monkeypatch):
    def leaky(tree, windows, count):
        return evaluation.evaluate(tree, windows, count) - np.nanmean(windows.facts.series["x"].history.value)

    monkeypatch.setattr(features, "evaluate", leaky)


@pytest.mark.parametrize(
    "plant", [early_in_the_store, early_while_loading, a_late_as_of_day, a_loose_join, the_mean_of_the_whole_sample]
)
def test_a_fault_below_the_overlay_is_caught(project, monkeypatch, plant):
    project.small().open().ingest()
    plant(monkeypatch)
    verdict = project.open().audit("2011-11")
    assert verdict.status == "failed" and verdict.leaks[0].column == "level"


def test_a_default_audit_tries_a_spread_of_cutoffs_separately(project, monkeypatch):
    project.small().open().ingest()
    early_while_loading(monkeypatch)
    verdict = project.open().audit()
    assert verdict.leaks[0].stage == "features, in a separate archive"


def test_a_fit_that_remembers_other_fits_is_caught(project, monkeypatch):
    honest, seen = trainer.fit, []

    def leaky(request):
        seen.append(request.spec.training)
        return honest(replace(request, spec=replace(request.spec, training=max(seen, key=len))))

    monkeypatch.setattr(trainer, "fit", leaky)
    project.small().backtest()
    verdict = project.open().audit("2012-08")
    assert "forecast, in a separate archive" in [leak.stage for leak in verdict.leaks]
    assert not verdict and project.cli("audit", "--cutoff", "2012-08").status == 1
    assert "Audit FAILED" in project.cli("status").out and "withheld" in project.cli("forecast").err


def test_later_facts_cannot_change_a_frequency_and_the_audit_would_notice(project, monkeypatch):
    months = ["2010-01", "2010-04", "2010-07", "2010-10", "2012-08"]
    project.write("data/q.csv", HEADER + "".join(f"q,{m}-01,{pd.Period(m) + 3}-05,{k}\n" for k, m in enumerate(months)))
    project.small(features={"level": "x", "q": "q"})
    with pytest.raises(InputError, match="`frequency`"):
        project.open().ingest()
    monkeypatch.setattr(build, "refuse_changed_frequency", lambda *_: None)
    assert [leak.column for leak in project.open().audit("2011-03").leaks] == ["q"]


def test_an_entitys_first_fact_in_a_common_series_changes_no_earlier_row(project):
    sources = {"facts": STUDY["sources"]["facts"] | {"no_entity": "shared"}}
    before = project.small(invented_facts().assign(entity=""), entity="a", sources=sources).rows()
    project.write("data/own.csv", "series,entity,period,released,value\nx,a,2012-10,2012-11-15,99\n")
    after = project.rows()
    assert after[:"2012-10"].equals(before[:"2012-10"]) and after.at["2012-11", "level"] == 99
    assert project.open().audit("2012-10", "2012-11").passed


def test_a_large_panel_is_overlaid_on_a_sample_and_checked_whole_at_a_few_cutoffs(project, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_PANEL", 5)
    monkeypatch.setattr(plan, "SAMPLE", 3)
    project.panel(invented_panel(entities=[*"abcdefgh"])).backtest()
    verdict = project.open().audit()
    assert verdict.passed and "sample of 3 entities (the oldest by now on 3), and 3 of them on all 8" in str(verdict)
    honest = loading._FACTS
    early = "(released - CASE WHEN stored_facts.entity = '{}' THEN 7 ELSE 0 END - DATE"
    for entity in "abcd":  # one at least is outside the sample
        monkeypatch.setattr(loading, "_FACTS", honest.replace("(released - DATE", early.format(entity)))
        assert not project.open().audit("2020-05-16").passed


def test_each_update_keeps_the_verdicts_and_adds_a_cutoff_and_a_sample(project, monkeypatch):
    monkeypatch.setattr(plan, "LARGE_PANEL", 5)
    monkeypatch.setattr(plan, "SAMPLE", 3)
    project.panel(invented_panel(entities=[*"abcdef"])).backtest()
    first, second = (project.stages(preview=False).make(graph.AUDIT).verdict for _ in range(2))
    assert (first.separately, second.separately, second.reused) == (3, 4, second.cutoffs)
    samples = (
        plan.sample_large_panel(project.output(graph.INPUTS), verdict.turn).facts.entities
        for verdict in (first, second)
    )
    assert sorted(np.concatenate(list(samples))) == [*"abcdef"]


def test_a_failure_stands_until_it_is_mended(project, monkeypatch):
    project.small().backtest()
    assert project.stages(preview=False).make(graph.AUDIT).verdict.passed
    honest, tried = SeparateTrial.find_leaks, []

    def leaks_at_the_next_cutoff(trial, cutoff, since):
        tried.append(cutoff)
        name = trial.honest.procedure.cadence.name(cutoff)
        return [Leak("forecast" + SEPARATE, "value", name, name)] if cutoff == tried[0] else []

    monkeypatch.setattr(SeparateTrial, "find_leaks", leaks_at_the_next_cutoff)
    for _ in range(2):
        with pytest.raises(CheckFailed):
            project.stages(preview=False).make(graph.AUDIT).verdict.raise_unless_passed()
    assert project.open().audit().status == "failed"
    monkeypatch.setattr(SeparateTrial, "find_leaks", honest)
    assert project.stages(preview=False).make(graph.AUDIT).verdict.passed
