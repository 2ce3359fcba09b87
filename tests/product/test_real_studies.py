"""The reference studies against their right answers. `test_bundled.py` has `lab` and `recession`."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.scoring.comparisons import benchmark_scores
from knowable_pipeline.stages import graph
from tests.support import SHARED, Project, needs_real_data

pytestmark = needs_real_data
FLU = SHARED / "data/flu"


@pytest.fixture
def reference(tmp_path, monkeypatch):
    def opened(name):
        if name.startswith("flu"):
            monkeypatch.setenv("KNOWABLE_DATA", str(FLU))
        project = Project(tmp_path)
        project.path = SHARED / f"studies/{name}.yaml"
        return project

    return opened


def assert_right(project, name, table, ours=None, only=None):
    expected = pd.read_csv(SHARED / f"expected/{name}-{table}.csv", dtype={"entity": "str"}).drop(
        columns="survey", errors="ignore"
    )
    keys = [key for key in ("origin", "horizon", "entity", "candidate", "fold") if key in expected]
    ours = (project.open().table(table) if ours is None else ours).set_index(keys)
    expected = expected.set_index(keys)[only or slice(None)]
    np.testing.assert_allclose(ours.loc[expected.index, expected.columns].astype(float), expected, 1e-4, 1e-4)


def beside_benchmarks(project):
    results, inputs = project.results(), project.output(graph.INPUTS)
    table = benchmark_scores(
        project.output(graph.BENCHMARK_FORECASTS),
        results.forecasts(results.selection).dropna(subset="outcome"),
        inputs.kind,
    )
    return table.rename(columns={inputs.kind.score_name: "ensemble", f"our_{inputs.kind.score_name}": "ours"})


def test_flu_surge(reference):
    project = reference("flu-surge")
    done = project.cli("run")
    assert done.status == 0 and "Audit passed at 180 cutoffs" in done.out, done.err
    assert len(project.open().table("forecasts")) == 7696
    for table in ("validation", "forecasts"):
        assert_right(project, "flu-surge", table)
    benchmarks = project.open().table("benchmarks").rename(columns={"brier": "ensemble", "our_brier": "ours"})
    assert_right(project, "flu-surge", "benchmarks", benchmarks)


def test_flu_admissions_and_its_file_for_the_hub(reference, tmp_path):
    project = reference("flu-admissions")
    project.backtest()
    assert_right(project, "flu-admissions", "forecasts", only=["train_rows", "outcome"])
    for table, ours, score in (
        ("validation", project.open().table("validation"), "wis"),
        ("benchmarks", beside_benchmarks(project), "ours"),
    ):
        assert_right(project, "flu-admissions", table, ours, only=["n"])
        plain_errors = pd.read_csv(SHARED / f"expected/flu-admissions-{table}.csv")
        assert np.average(ours[score], weights=ours["n"]) < 1.02 * np.average(
            plain_errors[score], weights=plain_errors["n"]
        )

    assert project.cli("export", "--as", "hubverse", "--origin", "2025-01-04", "--to", tmp_path).status == 0
    written = pd.read_csv(tmp_path / "2025-01-11-Knowable-flu_admissions.csv", dtype={"location": "str"})
    subprocess.run(["git", "clone", "-q", "--bare", FLU / "FluSight-forecast-hub.bundle", tmp_path / "hub"], check=True)
    config = json.loads(subprocess.check_output(["git", "-C", tmp_path / "hub", "show", "HEAD:hub-config/tasks.json"]))
    (task,) = (
        t for t in config["rounds"][0]["model_tasks"] if t["task_ids"]["target"]["optional"] == ["wk inc flu hosp"]
    )
    assert set(written) == {*task["task_ids"], "output_type", "output_type_id", "value"}
    assert all(written[column].isin(allowed["optional"]).all() for column, allowed in task["task_ids"].items())
    groups, levels = (
        written.groupby(["location", "horizon"]),
        task["output_type"]["quantile"]["output_type_id"]["required"],
    )
    assert groups["output_type_id"].agg(list).tolist() == [levels] * 52 * 4 and set(written["horizon"]) == {0, 1, 2, 3}
    assert groups["value"].is_monotonic_increasing.all() and written["value"].min() >= 0
    assert written["value"].dtype == "int64"
    assert "no quantiles of 'wk inc flu'" in project.cli("export", "--as", "hubverse", "--target", "wk inc flu").err


def test_gdp(reference):
    project = reference("gdp")
    project.backtest()
    for table in ("validation", "forecasts"):
        assert_right(project, "gdp", table)
    assert beside_benchmarks(project).loc[0, ["n", "ensemble", "ours"]].tolist() == pytest.approx(
        [97, 1.96, 3.19], abs=0.005
    )


def test_juice(reference):
    project = reference("juice")
    done = project.cli("run")
    assert done.status == 0 and "Audit passed at 106 cutoffs" in done.out, done.err
    assert_right(project, "juice", "forecasts")
    league = project.open().table("league", by="horizon").rename(columns={"forecaster": "candidate"})
    assert_right(project, "juice", "league", league)


def test_transit(reference):
    project = reference("transit")
    assert len(project.backtest()) == 287
    assert_right(project, "transit", "forecasts")


def test_sari(reference):
    project = reference("sari")
    assert len(project.backtest()) == 1092
    assert_right(project, "sari", "forecasts", only=["value", "train_rows", "outcome"])


def test_repeat_buyers(reference):
    project = reference("repeat-buyers")
    forecasts = project.backtest()
    assert_right(project, "repeat-buyers", "forecasts")
    assert project.open().table("validation").loc[0, ["n", "brier"]].tolist() == pytest.approx(
        [47_140, 0.117899], abs=1e-6
    )
    assert (len(forecasts), ((forecasts["probability"] - forecasts["outcome"]) ** 2).mean()) == pytest.approx(
        (94_280, 0.098938), abs=1e-6
    )
