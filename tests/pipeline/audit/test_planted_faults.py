"""Faults planted above the inputs. The audit must catch the first kind, and plain checks the second."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ranges import MODELS, Case, covered
from knowable_pipeline.backtest import provisional, validation
from knowable_pipeline.inputs import features, grids, training
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models import estimators
from knowable_pipeline.scoring import benchmarks
from knowable_pipeline.stages import graph
from knowable_pipeline.targets import number
from knowable_pipeline.targets.event import Event
from knowable_pipeline.targets.training_set import TrainingSet
from tests.support import LOGISTIC, STUDY, invented_facts, monthly, read_windows_late

SCALED = [{"sklearn.preprocessing.FunctionTransformer": {"func": "sklearn.preprocessing.scale"}}, *LOGISTIC]


def a_fold_fitted_at_its_last_origin(monkeypatch):
    monkeypatch.setattr(validation.FoldFit, "origin", property(lambda fit: int(fit.panel.origins[-1])))


def a_baseline_trained_on_later_labels(monkeypatch):
    honest_set, honest_baseline, latest = Inputs.training_set, Event.baseline, []

    def noting_the_latest(self, origin, *rest):
        latest[:] = [honest_set(self, self.origins[-1], *rest)]
        return honest_set(self, origin, *rest)

    monkeypatch.setattr(Inputs, "training_set", noting_the_latest)
    monkeypatch.setattr(Event, "baseline", lambda self, name, recipe, _: honest_baseline(self, name, recipe, *latest))


def a_provisional_forecast_that_sees_30_more_days(monkeypatch):
    honest = provisional.known_on
    monkeypatch.setattr(provisional, "known_on", lambda facts, day: honest(facts, day + 30))


def a_step_that_is_shown_the_whole_fold(monkeypatch):
    monkeypatch.setattr(estimators, "_is_plain_sklearn", lambda steps: True)


def a_benchmark_read_a_month_late(monkeypatch):
    read_windows_late(monkeypatch, benchmarks, days_late=31)


@pytest.mark.parametrize(
    ("plant", "stage"),
    [
        (lambda monkeypatch: None, None),
        (a_fold_fitted_at_its_last_origin, "validation"),
        (a_baseline_trained_on_later_labels, "validation"),
        (a_provisional_forecast_that_sees_30_more_days, "provisional forecast"),
        (a_step_that_is_shown_the_whole_fold, "validation"),
        (a_benchmark_read_a_month_late, "benchmark theirs"),
    ],
)
def test_a_default_audit_catches_a_fault_in_what_is_forecast(project, monkeypatch, plant, stage):
    plant(monkeypatch)
    candidates = (
        {"scaled": SCALED} if plant is not a_provisional_forecast_that_sees_30_more_days else STUDY["candidates"]
    )
    project.small(candidates=candidates, benchmarks={"theirs": {"forecast": "lag(x, 1) / 20"}}).backtest()
    assert {leak.stage for leak in project.open().audit().leaks} == (
        {f"{stage}, in a separate archive"} if stage else set()
    )


def errors_taken_in_sample(monkeypatch):
    honest = number.forward_blocks
    monkeypatch.setattr(number, "forward_blocks", lambda whole: [(whole, later) for _, later in honest(whole)])


def test_errors_for_quantiles_are_not_taken_in_sample(monkeypatch):
    monkeypatch.setitem(MODELS, "tree", {"steps": ["sklearn.tree.DecisionTreeRegressor"]})
    assert covered(Case("noise"), "tree", runs=20, seed=0)[..., 0].mean() > 0.8
    errors_taken_in_sample(monkeypatch)
    assert covered(Case("noise"), "tree", runs=20, seed=0)[..., 0].mean() < 0.2


def test_a_calibration_is_not_fitted_in_sample(project, monkeypatch):
    candidates = {"tree": {"steps": ["sklearn.tree.DecisionTreeClassifier"], "calibrate": "sigmoid"}}
    calendar = {"start": "2010-04", "folds": ["2016-01"], "freeze": "2017-01"}
    project.small(
        invented_facts(90), "2030", features={"x": "x"}, candidates=candidates, calendar=calendar
    ).open().ingest()

    def sureness():
        return (project.output(graph.VALIDATION)["probability"] - 0.5).abs().mean()

    honest = sureness()
    monkeypatch.setattr(TrainingSet, "before", lambda self, origin: self)
    assert honest < 0.25 < sureness()


def newest_vintage_rows_are_as_known(project):
    """Where nothing is revised, and every fact is dated, the two ways of training give the same rows."""
    project.write("plans.csv", "id,released,seats\na,2020-01-01,1\na,2020-09-15,5\n")
    sources = STUDY["sources"] | {"plans": {"format": "attributes", "path": "plans.csv", "entity": "id"}}
    keys = {"sources": sources, "entities": "all", "features": {"x": "x", "seats": "seats"}}
    keys |= {
        "target": {"expression": "x > 5", "horizons": [1]},
        "calendar": {"start": "2020-02", "folds": ["2020-07"], "freeze": "2020-10"},
    }
    project.small(monthly("a", np.arange(14) + 0.5), "2030", **keys).open().ingest()
    inputs = project.output(graph.INPUTS)
    known, newest = (
        inputs.training_rows(inputs.origins[-1], inputs.procedure.horizons[0], way)
        for way in ("as_known", "newest_vintage")
    )
    return np.array_equal(known.values, newest.values)


def rows_that_read_a_period_ahead(monkeypatch):
    honest = features.newest_vintage_rows

    def ahead(facts, procedure, origins, now):
        rows = honest(facts, procedure, origins + 1, now)
        return replace(rows, origins=rows.origins - 1)

    monkeypatch.setattr(training, "newest_vintage_rows", ahead)


def rows_that_take_todays_attributes(monkeypatch):
    honest = grids.attribute_grid
    monkeypatch.setattr(
        grids, "attribute_grid", lambda *given, **keys: (grid := honest(*given, **keys))[..., -1:] + 0 * grid
    )


@pytest.mark.parametrize("plant", [rows_that_read_a_period_ahead, rows_that_take_todays_attributes])
def test_rows_from_the_newest_vintage_hold_nothing_later_than_their_origins(project, monkeypatch, plant):
    assert newest_vintage_rows_are_as_known(project)
    plant(monkeypatch)
    assert not newest_vintage_rows_are_as_known(project)
