import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from knowable_pipeline.models.steps import build_step
from knowable_pipeline.study.user_code import Code
from tests.support import LOGISTIC

# Without their punctuation, the last two would be one name.
AWKWARD = {"S&P: indust": "x", "rate [%]": "change(x, 1)", "rate {%}": "lag(x, 1)"}
FEW_TREES = {"n_estimators": 3, "random_seed": 1}


@pytest.mark.parametrize(
    ("name", "settings", "threads"),
    [
        ("lightgbm.LGBMClassifier", FEW_TREES | {"min_child_samples": 2}, "n_jobs"),
        ("xgboost.XGBClassifier", {"n_estimators": 3, "min_child_weight": 0}, "n_jobs"),
        ("catboost.CatBoostClassifier", FEW_TREES, "thread_count"),
    ],
)
def test_boosters_take_any_feature_name_and_work_quietly_on_one_thread(
    project, capfd, monkeypatch, name, settings, threads
):
    pytest.importorskip(name.partition(".")[0])
    monkeypatch.chdir(project.folder)
    candidates = {"booster": [{name: settings}]}
    forecasts = project.small(features=AWKWARD, candidates=candidates).backtest()["probability"]
    assert capfd.readouterr() == ("", "Source 'facts': kept 1 new file.\n")
    assert {path.name for path in project.folder.iterdir()} == {"data", "home", "study.yaml"}

    study = project.open()
    model = study.model("2012-12")
    assert getattr(model[-1], "step", model[-1]).get_params()[threads] == 1
    assert model.predict_proba(study.training_set("2012-12")[list(AWKWARD)]).shape[1] == 2

    project.home = project.folder / "plain"
    plain = project.edit(features=dict(zip("abc", AWKWARD.values(), strict=True))).backtest()["probability"]
    assert forecasts.nunique() > 1 and forecasts.tolist() == plain.tolist()


def test_a_studys_own_choice_of_threads_and_logging_stands(tmp_path):
    pytest.importorskip("lightgbm")
    step = build_step(Code({}, tmp_path), "lightgbm.LGBMRegressor", {"num_threads": 2, "verbosity": 1})
    settings = step.get_params()
    assert (settings["num_threads"], settings["n_jobs"], "verbose" in settings) == (2, None, False)


@pytest.mark.filterwarnings("error")
def test_c_means_the_same_on_every_scikit_learn_and_raises_no_warning(tmp_path):
    table = np.arange(8.0)[:, None]
    outcomes = [0, 0, 1, 0, 1, 0, 1, 1]
    step = build_step(Code({}, tmp_path), LOGISTIC[1], {"C": 0.25}).fit(table, outcomes)
    # A quarter of the weight on the data is four times the penalty.
    expected = LogisticRegression().fit(table, outcomes, sample_weight=np.full(8, 0.25))
    np.testing.assert_allclose(step.coef_, expected.coef_, rtol=1e-6)
