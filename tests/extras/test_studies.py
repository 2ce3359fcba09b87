import os
import subprocess

import numpy as np
import pandas as pd
from statsforecast import models

from knowable_pipeline.models import workers
from tests.extras.test_chronos import BOLT, TWO, cached
from tests.extras.test_statsforecast import cross_validation, invented
from tests.support import KNOWABLE, monthly

TARGETS = invented(48)
FACTS = pd.concat(monthly(entity, values, lag=0) for entity, values in TARGETS.items())


def study(project, candidate, facts=FACTS):
    """Validates from 2023-01, and forecasts from 2023-07 to 2023-10."""
    return project.small(
        facts,
        through="2023-12-31",
        entities="all",
        features={},
        target={"kind": "number", "series": "x", "horizons": [1, 2], "quantiles": [0.1, 0.5, 0.9]},
        candidates={"model": candidate},
        calendar={"start": "2020-01", "folds": ["2023-01"], "freeze": "2023-07", "end": "2023-10"},
    )


def chronos(name, **settings):
    return {"model": {"knowable.Chronos": {"name": name, **settings}}, "saw_data_until": "never"}


def test_a_statsforecast_model_gives_what_cross_validation_does(project):
    study(project, {"model": {"statsforecast.models.AutoTheta": {"season_length": 12}}})
    history = FACTS.assign(period=pd.to_datetime(FACTS["period"]), target=FACTS["value"])
    expected = cross_validation(
        models.AutoTheta(12), history[["entity", "period", "target"]], h=2, n_windows=10, level=[80]
    )
    expected["horizon"] = expected.groupby(["unique_id", "cutoff"]).cumcount() + 1

    made = project.backtest().sort_values(["entity", "origin", "horizon"])
    tested = expected[expected["cutoff"] >= "2023-07"]
    np.testing.assert_array_equal(made[["value", "q0.1", "q0.9"]], tested[["value", "lo-80", "hi-80"]])

    # Validation scores the forecasts whose outcomes were known at the freeze.
    fold = expected[expected["ds"] <= "2023-07"]
    levels = np.array([0.1, 0.5, 0.9])
    errors = fold[["y"]].to_numpy() - fold[["lo-80", "value", "hi-80"]].to_numpy()
    wis = 2 * np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1)
    scores = project.open().table("validation")
    assert scores["n"].tolist() == fold.groupby("horizon").size().tolist()
    np.testing.assert_allclose(scores["wis"], fold.assign(wis=wis).groupby("horizon")["wis"].mean(), rtol=1e-12)


def test_chronos_by_name_is_audited_and_its_revision_recorded(project):
    done = study(project, chronos(TWO)).cli("run")
    assert done.status == 0, done.err
    opened = project.open()
    assert opened.table("audit")["passed"].all()
    assert not opened.table("forecasts")["fallback"].any()
    assert all(f"{TWO}={cached(TWO).name[:12]}" in words.split() for words in opened.table("history")["versions"])


def test_chronos_from_a_folder_gives_the_same_in_workers_as_by_name_here(project, monkeypatch):
    columns = ["value", "q0.1", "q0.9"]
    by_name = study(project, chronos(BOLT)).backtest()

    (project.folder / "weights").symlink_to(cached(BOLT))
    study(project, chronos("weights"))
    project.home = project.folder / "in workers"
    # Work as short as this would otherwise stay in this process.
    monkeypatch.setattr(workers.Workers, "_run", workers.Workers._run_in_pool)
    done = project.cli("run", "--workers", 2)
    assert done.status == 0, done.err
    opened = project.open()
    np.testing.assert_allclose(opened.table("forecasts")[columns], by_name[columns], rtol=0, atol=1e-9)
    assert opened.table("audit")["passed"].all()
    versions = opened.table("history")["versions"].iloc[0]
    assert " weights=" in versions and str(project.folder) not in versions


def test_a_folder_that_is_not_there_changes_nothing(project):
    study(project, {"model": "knowable.Theta"}).open().ingest()
    before = project.files()
    done = project.edit(candidates={"model": chronos("./weights")}).cli("run")
    assert done.status == 2 and "there is no folder" in done.err
    assert project.files() == before


def test_without_the_hub_only_cached_weights_will_do(project, tmp_path):
    def run(command, **environment):
        arguments = [KNOWABLE, command, project.path, "--home", project.home]
        environment = os.environ | {"HF_HUB_OFFLINE": "1"} | environment
        return subprocess.run(arguments, env=environment, capture_output=True, text=True)

    study(project, chronos(BOLT))
    done = run("run", HF_HUB_CACHE=str(tmp_path / "empty"))
    assert done.returncode == 2 and f"cannot fetch the weights of {BOLT}" in done.stderr
    assert "Traceback" not in done.stderr
    cached(BOLT)
    done = run("validate")
    assert done.returncode == 0, done.stderr
