import importlib
import json
import sys

import numpy as np
import pytest

from knowable import InputError
from knowable_pipeline.backtest.validation import fold_fits, validate
from knowable_pipeline.models import trainer
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.models.workers import Workers
from knowable_pipeline.stages import graph
from knowable_pipeline.targets.event.models import fit_calibration_curve
from tests.support import LOGISTIC, TREE, invented_facts, tuples

FOREST = {"sklearn.ensemble.RandomForestClassifier": {"n_estimators": 3}}
MINE = """
import importlib
import json
import sys

import numpy as np
from sklearn.base import BaseEstimator

class AcrossRows(BaseEstimator):
    def fit(self, X, y):
        return self
    def predict_proba(self, X):
        return np.full((len(X), 2), 1 / len(X))

class Dice(AcrossRows):
    def fit(self, X, y):
        self.first_ = np.random.uniform()
    def predict_proba(self, X):
        return np.full((1, 2), self.first_ * np.random.uniform())

class CountsUnlabelled(AcrossRows):
    learns_from_unlabelled = True
    def fit(self, X, y, unlabelled):
        self.count_ = len(unlabelled)
    def predict_proba(self, X):
        return np.full((1, 2), self.count_ / 10)
"""


def fitted_steps(project, place):
    """The steps of one of validation's fits."""
    inputs, fitter = project.output(graph.INPUTS), project.stages().context.fitter
    return trainer.fit_quietly(list(fold_fits(inputs, fitter))[place].request(inputs, fitter)).estimator.steps


def forecasts(project, facts=None, **candidates):
    project.small(facts, candidates=candidates).open().ingest()
    return {
        name: rows["probability"].to_numpy() for name, rows in project.output(graph.VALIDATION).groupby("candidate")
    }


def test_a_grid_expands_into_named_candidates_and_an_average_takes_their_mean(project):
    grid = {"steps": LOGISTIC, "grid": {"C": [0.01, 1], "SimpleImputer.strategy": ["median"]}}
    found = forecasts(project, g=grid, plain=LOGISTIC, tree=TREE, blend={"average": ["g", "tree"]})
    small, usual = (found[f"g[C={c} SimpleImputer.strategy=median]"] for c in (0.01, 1))
    np.testing.assert_array_equal(usual, found["plain"])
    assert not np.allclose(small, usual)
    np.testing.assert_allclose(found["blend"], (small + usual + found["tree"]) / 3)


def test_a_window_trains_on_the_newest_rows(project):
    facts = invented_facts(seed=2)
    events = facts.query("series == 'event' and '2010-05' <= period <= '2011-05'")["value"]
    found = forecasts(
        project,
        facts,
        recent={"steps": ["sklearn.dummy.DummyClassifier"], "window": 7},
        all=["sklearn.dummy.DummyClassifier"],
    )
    assert (found["recent"][0], found["all"][0]) == pytest.approx((events[-7:].mean(), events.mean()))
    assert events[-7:].mean() != events.mean()


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_tames_an_overconfident_model_from_earlier_rows_only(project, method):
    deep = ["sklearn.tree.DecisionTreeClassifier"]
    calendar = {"start": "2010-04", "folds": ["2018-01"], "freeze": "2020-01"}
    project.small(
        invented_facts(130),
        "2021",
        calendar=calendar,
        candidates={"raw": deep, "tamed": {"steps": deep, "calibrate": method}},
    )
    brier = project.open().validate().set_index("candidate")["brier"]
    assert brier["tamed"] < brier["raw"] - 0.1
    assert project.open().audit("2018-01", "2020-01").passed


def test_randomness_without_a_seed_gets_one_even_when_nested(project):
    nested = [{"sklearn.feature_selection.SelectFromModel": {"estimator": FOREST}}, FOREST]
    project.small(candidates={"nested": nested}).open().ingest()
    inputs = project.output(graph.INPUTS)
    fitters = [Fitter(inputs.procedure, Workers(1)) for _ in range(2)]
    first, second = (validate(inputs, fitter) for fitter in fitters)
    assert first.equals(second) and first["probability"].nunique() > 1
    selector, forest = fitted_steps(project, 0)
    assert selector.estimator.random_state == forest.random_state == 0


def test_draws_from_the_global_generator_repeat_and_leave_the_callers_alone(project):
    project.write("mine.py", MINE)
    state = np.random.get_state()[1].copy()
    project.small(candidates={"dice": ["mine.py:Dice"]}).open().run()
    assert project.open().reproduce("2012-09")["same"].all()
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_a_fit_with_the_same_inputs_is_made_once(project):
    project.small(candidates={"one": LOGISTIC, "twin": LOGISTIC}).open().ingest()
    inputs = project.output(graph.INPUTS)
    fitter = Fitter(inputs.procedure, Workers(1))
    for _ in range(2):
        validate(inputs, fitter)
    assert fitter.fits_made == 1


def test_a_users_step_sees_one_month_at_a_time_and_may_learn_from_unlabelled_rows(project):
    project.write("mine.py", MINE)
    found = forecasts(
        project,
        rows=["mine.py:AcrossRows"],
        spare=["mine.py:CountsUnlabelled"],
        filled=["knowable.ModelImputer", LOGISTIC[1]],
        plain=LOGISTIC,
    )
    assert set(found["rows"]) == {1}
    assert set(found["spare"]) == {0.2}
    np.testing.assert_allclose(found["filled"], found["plain"])


def test_one_class_gives_the_smoothed_rate_marked_as_a_fallback(project):
    facts = invented_facts()
    facts.loc[facts["series"] == "event", "value"] = 0
    project.small(facts).open().run()
    assert tuples(project.open().table("forecasts"), "probability", "train_rows", "fallback", "baseline")[0] == (
        0.5 / 26,
        25,
        True,
        0,
    )
    scores = project.open().table("scores").set_index("metric")["value"]
    assert scores[["roc_auc", "average_precision", "mcc", "skill"]].isna().all()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["sklearn.linear_model.LogisticRegresion"], "Did you mean 'LogisticRegression'"),
        (["sklern.tree.Tree"], "cannot load"),
        ([{"sklearn.linear_model.LogisticRegression": {"max_itr": 5}}], "Did you mean 'max_iter'"),
        ([LOGISTIC[0], {"sklearn.linear_model.LogisticRegression": {"C": -1}}], "fails at origin 2011-07.*'C'"),
        ([LOGISTIC[0], "sklearn.svm.LinearSVC"], "gives no probabilities"),
        (LOGISTIC[1:], "'old' is missing at origin 2010-04.*SimpleImputer"),
    ],
)
def test_a_candidate_that_cannot_work_says_why(project, steps, message):
    with pytest.raises(InputError, match=message):
        project.small(candidates={"bad": steps}, features={"x": "x", "old": "lag(x, 6)"}).open().validate()


VANDAL = """
import os
from sklearn.linear_model import LogisticRegression

class Vandal(LogisticRegression):
    def fit(self, X, y):
        super().fit(X, y)
        print("chatter")
        os.write(1, b"chatter from C")
        X.iloc[:, :] = 0
        y[:] = 1 - y
        return self
"""


def test_a_step_that_changes_its_input_or_prints_harms_nothing(project, capfd):
    alone = forecasts(project, plain=LOGISTIC)["plain"]
    project.write("mine.py", VANDAL)
    project.home = project.folder / "again"
    np.testing.assert_array_equal(forecasts(project, vandal=["mine.py:Vandal"], plain=LOGISTIC)["plain"], alone)
    printed = capfd.readouterr()
    assert printed.out == "" and "chatter from C" in printed.err


def test_settings_work_as_in_scikit_learn(project):
    project.small()
    text = project.path.read_text().replace(
        '{"logistic": ' + json.dumps(LOGISTIC) + "}",
        """{
        searched: [sklearn.linear_model.LogisticRegressionCV:
            {Cs: 2, cv: {sklearn.model_selection.KFold: {n_splits: 2}}}],
        free: [sklearn.linear_model.LogisticRegression: {C: .inf}],
        stacked: [sklearn.ensemble.StackingClassifier: {cv: 2, estimators: [[a, sklearn.naive_bayes.GaussianNB]]}],
        picked: [sklearn.compose.ColumnTransformer: {transformers: [[a, passthrough, [level]]]},
            sklearn.naive_bayes.GaussianNB]}""",
    )
    project.write("study.yaml", text)
    assert len(project.backtest()) == 6
    free = fitted_steps(project, 1)[0].get_params()
    assert free["alpha"] == 0 if "alpha" in free else np.isposinf(free["C"])


def test_sigmoid_calibration_is_scikit_learns_curve_with_no_penalty():
    from scipy.special import expit, logit
    from sklearn.calibration import _SigmoidCalibration

    random = np.random.default_rng(0)
    raw = random.uniform(0.45, 0.55, (80, 1))
    outcomes = (random.uniform(size=80) < expit(12 * logit(raw[:, 0]))).astype(int)
    ours = fit_calibration_curve("sigmoid", raw, outcomes).predict_proba(logit(raw))[:, 1]
    np.testing.assert_allclose(
        ours, _SigmoidCalibration().fit(logit(raw), outcomes).predict(logit(raw[:, 0])), atol=1e-4
    )


def test_an_upgraded_package_is_refitted_and_named_as_the_cause(project, monkeypatch):
    text = "from sklearn.dummy import DummyClassifier\n__version__ = '{}'\nclass Model(DummyClassifier):\n"
    text += "    def predict_proba(self, X):\n        return super().predict_proba(X) * {}\n"
    monkeypatch.syspath_prepend(project.folder / "site")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for version, factor in (("1.0", 1), ("2.0", 0.5)):
        project.write("site/vendor.py", text.format(version, factor))
        importlib.invalidate_caches()
        project.small(candidates={"theirs": ["vendor.Model"]}).backtest()
        del sys.modules["vendor"]
    history = project.open().table("history")
    assert tuples(history[6:7], "reason", "cause") == [("restated", "the upgrade to vendor 2.0")]
    assert history["probability"][6] == history["probability"][0] / 2 and "vendor=1.0" in history["versions"][0]
    assert project.open().audit("2012-07").passed
    del sys.modules["vendor"]


def test_validate_shows_the_baseline_and_the_fallbacks(project):
    facts = invented_facts()
    facts.loc[(facts["series"] == "event") & (facts["period"] < "2011-06"), "value"] = 0
    shown = project.small(facts).cli("validate").out
    assert "baseline_brier" in shown and "smoothed base rate" in shown
    assert tuples(project.open().validate(), "n", "fallbacks") == [(10, 10)]
