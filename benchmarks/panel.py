"""Many monthly series, five lags and a pooled ridge refitted at 12 origins, beside mlforecast."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import knowable
from benchmarks.measuring import KNOWABLE, Measured, command, report, scratch

MONTHS = pd.period_range("2010-01", periods=120, freq="M")
STUDY = {
    "name": "panel",
    "sources": {"sales": {"format": "table", "path": "sales.parquet", "release_lag": 0}},
    "entities": "all",
    "max_age": 0,
    "features": {f"lag{lag + 1}": f"lag(y, {lag})" for lag in range(5)},
    "target": {"kind": "number", "series": "y", "horizons": [1]},
    "candidates": {"ridge": ["sklearn.linear_model.Ridge"]},
    "calendar": {"start": "2010-05", "folds": ["2018-11"], "freeze": "2018-12", "end": "2019-11"},
}
MLFORECAST = """
import sys
import pandas as pd
from mlforecast import MLForecast
from sklearn.linear_model import Ridge
table = pd.read_parquet(sys.argv[1]).rename(columns={"entity": "unique_id", "period": "ds"})
made = MLForecast({"ridge": Ridge()}, "MS", lags=[1, 2, 3, 4, 5]).cross_validation(table, n_windows=12, h=1)
print(((made["ridge"] - made["y"]) ** 2).mean() ** 0.5)
"""
FEATURES_AND_FITS = """
import sys
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.forecaster import OriginView, answer_here
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.previews import preview
from knowable_pipeline.stages.workspace import RunOptions, open_workspace
with preview(open_workspace(sys.argv[1], RunOptions.resolve(sys.argv[2]))) as run:
    procedure, fitter = run.results.procedure, run.context.fitter
    inputs = Inputs.from_facts(run.output(graph.AS_OF), procedure, run.context.origins)
    forecaster = fitter.forecasters["ridge"]
    for origin in inputs.origins[-12:]:
        wanted = [(1, inputs.features.at(origin).rows)]
        list(answer_here(forecaster.prepare(OriginView(inputs, origin), wanted)))
"""


def write_study(folder: Path, entities: int) -> Path:
    """Write a panel of this many series and a study of it, and return its path."""
    random = np.random.default_rng(0)
    levels = np.zeros((len(MONTHS), entities))
    for month in range(1, len(MONTHS)):
        levels[month] = 0.8 * levels[month - 1] + random.normal(size=entities)
    rows = {
        "entity": pd.array([f"e{k:06}" for k in range(entities)], "str").repeat(len(MONTHS)),
        "period": np.tile(MONTHS.to_timestamp(), entities),
        "y": (100 + levels).T.ravel(),
    }
    folder.mkdir(exist_ok=True)
    pd.DataFrame(rows).to_parquet(folder / "sales.parquet")
    (folder / "study.yaml").write_text(json.dumps(STUDY))
    return folder / "study.yaml"


def run(study: Path) -> Measured:
    """Measure `knowable run` from nothing."""
    return command(KNOWABLE, "run", study, "--home", study.parent / "home")


def python_with(folder: Path, *packages: str) -> Path:
    """Install a peer in an environment of its own, since it needs an older pandas than the lock has."""
    uv = Path(sys.executable).with_name("uv")
    python = folder / "bin" / "python"
    command(uv, "venv", "--python", sys.executable, folder)
    command(uv, "pip", "install", "--compile-bytecode", "--python", python, *packages, "pyarrow")
    return python


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    with scratch() as folder:
        study = write_study(folder / "small", 10_000)
        python = python_with(folder / "mlforecast", "mlforecast")
        theirs = command(python, "-c", MLFORECAST, study.with_name("sales.parquet"), repeats=2)
        ours = run(study)
        scores = knowable.open(study, home=study.parent / "home").table("scores").set_index("metric")["value"]
        np.testing.assert_allclose(scores["rmse"], float(theirs.result), rtol=1e-6)
        report("10,000 series from nothing, audited, against mlforecast", ours, theirs, "at most 3x")
        alone = command(sys.executable, "-c", FEATURES_AND_FITS, study, study.parent / "home")
        report("Its features and fits alone", alone, theirs, "at most 0.5x")
        large = run(write_study(folder / "large", 100_000))
        report("Ten times the entities", large, ours, "at most 12x and 3,000 MB")
