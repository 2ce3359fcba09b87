"""The two bundled studies against their right answers, and their reports in a browser."""

import io
import shutil
import subprocess

import pandas as pd
import pytest
import sklearn
from packaging.version import Version

import knowable
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.workspace import RunOptions, open_workspace
from knowable_vintages.store.folder import Store
from tests.report_checks import assert_report_agrees
from tests.support import KNOWABLE, SHARED, Project, cli, needs_real_data

KEYS = {"features": ["origin"], "validation": ["horizon", "candidate", "fold"], "forecasts": ["origin", "horizon"]}
# The right answers are scikit-learn 1.9's, and later versions boost slightly differently.
BOOSTING_TOLERANCE = 1e-6 if Version(sklearn.__version__) < Version("1.10") else 1e-4


def assert_matches_expected(name, home, table, tolerance):
    shown = pd.read_csv(io.StringIO(cli("show", name, table, "--home", home, "--format", "csv").out)).set_index(
        KEYS[table]
    )
    expected = pd.read_csv(SHARED / f"expected/{name}-{table}.csv").set_index(KEYS[table])
    pd.testing.assert_frame_equal(
        shown.loc[expected.index, expected.columns], expected, check_dtype=False, rtol=0, atol=tolerance
    )


def test_lab(tmp_path, request):
    for name in ("pipeline.py", "assets.py"):
        (tmp_path / name).write_text("raise SystemExit('shadowed')")
    done = subprocess.run([KNOWABLE, "run", "lab"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "warn" not in done.stderr.lower(), done.stderr
    assert "miss every event" in done.stdout and "too little evidence to rule out chance" in done.stdout
    study = knowable.open("lab", home=(home := tmp_path / ".knowable"))
    assert study.table("labels")["outcome"].agg(["size", "sum"]).tolist() == [237, 46]
    assert study.table("labels").query("released <= '2010-01-31'")["origin"].max() == "2009-10"
    assert study.table("selection")["brier"].tolist() == pytest.approx(
        [0.200269, 0.206258, 0.204006, 0.200465], abs=BOOSTING_TOLERANCE
    )
    expected = {
        "n": 59,
        "events": 14,
        "brier": 0.177658,
        "baseline_brier": 0.183959,
        "log_loss": 0.534125,
        "roc_auc": 0.652381,
    }
    expected |= {
        "average_precision": 0.360076,
        "accuracy": 0.745763,
        "mcc": -0.073239,
        "tn": 44,
        "fp": 1,
        "fn": 14,
        "tp": 0,
    }
    assert study.table("scores").set_index("metric")["value"][list(expected)].to_dict() == pytest.approx(
        expected, abs=1e-6
    )
    assert study.table("audit")["passed"].tolist() == [True] * 237
    assert set(study.table("series")["series"]) == {"event", "indicator", "market", "noise"}
    for table in KEYS if SHARED.is_dir() else ():
        assert_matches_expected("lab", home, table, BOOSTING_TOLERANCE if table == "validation" else 1e-6)
    assert_report_agrees(page := request.getfixturevalue("page"), study, home / "lab/report.html")
    assert "shows only that the code works" in page.inner_text("body")


@needs_real_data
def test_recession(tmp_path, request):
    done = cli("run", "recession", "--data", SHARED / "data/us-2024-03", "--home", tmp_path)
    assert done.status == 0, done.err
    study = knowable.open("recession", home=tmp_path)
    for table in KEYS:
        assert_matches_expected("recession", tmp_path, table, 1e-6 if table == "features" else 1e-3)
    assert study.table("selections")["candidates"].tolist() == ["forest, forest, logistic"]
    scores = study.table("scores").groupby("metric")["value"].agg(lambda values: values.round(4).tolist())
    assert (scores["brier"], scores["baseline_brier"]) == ([0.0481, 0.0588, 0.0856], [0.0904, 0.0906, 0.0931])
    assert scores["benchmark_brier:nyfed_probit"] == [0.0788]
    assert study.table("episodes")["announced"].tolist() == ["2001-11-26", "2008-12-01", "2020-06-08"] * 3

    assert_report_agrees(request.getfixturevalue("page"), study, tmp_path / "recession/report.html")

    def forecast_with(month):
        workspace = open_workspace("recession", RunOptions(tmp_path, SHARED / f"data/us-{month}"))
        with workspace.working():
            workspace.ingest()
            Run(RunContext(workspace.results(), workspace.workers)).bring_up_to_date(graph.FORECASTS)
        return study.table("history")

    first, later = study.table("history"), forecast_with("2026-01")
    assert (len(first), len(later)) == (873, 873 + 3 * 22) and later[:873].equals(first)
    assert study.table("forecasts").query("missing == 'term_spread'")["origin"].min() == "2024-10"
    assert forecast_with("2024-03").equals(later)
    assert study.reproduce("2008-09")["same"].all()

    leaky = Project(tmp_path / "leaky")
    assert cli("init", leaky.folder, "--like", "recession").status == 0
    shutil.copytree(tmp_path / "recession", leaky.home / "leaky")
    with Store(leaky.home / "leaky").edit() as manifest:
        manifest.study_file, manifest.documents, manifest.tables = None, {}, {}
    leaky.write("study.yaml", leaky.path.read_text().replace("{spread: Spread}", "{spread: NBER_Rec}"))
    assert "Feature 'term_spread' equals the target" in str(leaky.open().audit("1990-01"))
