import pytest

from knowable_pipeline.models.steps import build_step
from knowable_pipeline.stages import graph
from knowable_pipeline.study.user_code import Code
from tests.support import STUDY, invented_facts

pytest.importorskip("catboost")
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
    step = build_step(Code({}, tmp_path), "lightgbm.LGBMRegressor", {"num_threads": 2, "verbosity": 1})
    settings = step.get_params()
    assert (settings["num_threads"], settings["n_jobs"], "verbose" in settings) == (2, None, False)


def validated(project, candidates, **keys):
    project.small(candidates=candidates, **keys).open().ingest()
    return project.output(graph.VALIDATION).pivot(columns="candidate", index="origin", values="probability")


def test_xgboost_takes_a_random_seed_and_settings_that_name_features(project, capfd):
    trees = {"n_estimators": 5, "min_child_weight": 0, "subsample": 0.5}
    settings = {
        "one": {"random_seed": 1},
        "same": {"random_state": 1},
        "other": {"random_seed": 2},
        "by name": {"monotone_constraints": {"S&P: indust": 1, "rate [%]": -1}},
        "by position": {"monotone_constraints": "(1,-1,0)"},
        "free": {},
    }
    candidates = {name: [{"xgboost.XGBClassifier": trees | more}] for name, more in settings.items()}
    found = validated(project, candidates, features=AWKWARD).to_dict("list")
    assert found["one"] == found["same"] != found["other"]
    assert found["by name"] == found["by position"] != found["free"]
    assert "warn" not in capfd.readouterr().err


def test_boosters_take_text_with_blanks(project):
    project.write("regime.csv", "id,released,regime\na,2010-09-01,calm\na,2011-03-01,wild\n")
    facts = invented_facts().assign(entity="a")
    sources = STUDY["sources"] | {
        "regimes": {"format": "attributes", "path": "regime.csv", "entity": "id", "text": ["regime"]}
    }
    names = ("lightgbm.LGBMClassifier", "xgboost.XGBClassifier", "catboost.CatBoostClassifier")
    candidates = {name: [{name: FEW_TREES}] for name in names}
    found = validated(
        project, candidates, facts=facts, sources=sources, entity="a", features={"x": "x", "kind [1]": "regime"}
    )
    assert found.shape[1] == 3 and found.gt(0).all(axis=None) and found.lt(1).all(axis=None)
