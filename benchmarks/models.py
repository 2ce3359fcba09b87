"""Validating a statsforecast model and Chronos, beside each library's own calls at the same origins, on one core."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measuring import Measured, command, report, scratch

ROOT = Path(__file__).resolve().parents[1]
# The environment of `make test-models`, which has the extras.
BIN = ROOT / ".venv" / "models" / "bin"
MONTHS = pd.period_range("2010-01", periods=120, freq="M")
# Its fold has 12 origins, whose outcomes are all known by the freeze.
STUDY = {
    "name": "models",
    "sources": {"sales": {"format": "table", "path": "sales.parquet", "release_lag": 0}},
    "entities": "all",
    "target": {"kind": "number", "series": "y", "horizons": [1], "quantiles": [0.1, 0.5, 0.9]},
    "select_by": "mae",
    "calendar": {"start": "2010-01", "folds": ["2018-12"], "freeze": "2019-12"},
}
STATSFORECAST = """
import sys
import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS
table = pd.read_parquet(sys.argv[1]).rename(columns={"entity": "unique_id", "period": "ds"})
made = StatsForecast([AutoETS(12)], "MS", n_jobs=1).cross_validation(df=table, n_windows=12, h=1, level=[80])
print((made["AutoETS"] - made["y"]).abs().mean())
"""
CHRONOS = """
import sys
import pandas as pd
import torch
from chronos import BaseChronosPipeline
torch.set_num_threads(1)
table = pd.read_parquet(sys.argv[1]).pivot(index="entity", columns="period", values="y")
values = torch.tensor(table.to_numpy())[:, None]
pipeline = BaseChronosPipeline.from_pretrained("amazon/chronos-2")
errors = []
for known in range(108, 120):
    _, medians = pipeline.predict_quantiles(values[..., :known], 1, [0.1, 0.5, 0.9])
    errors.append(torch.cat(medians) - values[..., known])
print(torch.cat(errors).abs().mean().item())
"""


def write_study(folder: Path, entities: int, candidate: dict[str, Any]) -> Path:
    """Write this many seasonal series and a study of one candidate, and return its path."""
    walks = np.random.default_rng(0).normal(size=(entities, len(MONTHS))).cumsum(axis=1)
    rows = {
        "entity": np.repeat([f"e{number:03}" for number in range(entities)], len(MONTHS)),
        "period": np.tile(MONTHS.to_timestamp(), entities),
        "y": (100 + walks + 5 * np.sin(np.arange(len(MONTHS)) * np.pi / 6)).ravel(),
    }
    pd.DataFrame(rows).to_parquet(folder / "sales.parquet")
    (folder / "study.yaml").write_text(json.dumps(STUDY | {"candidates": {"model": candidate}}))
    return folder / "study.yaml"


def with_cpu_seconds(*arguments: Any) -> tuple[Measured, float]:
    """Measure a program, and return its processor time too, which other work on the machine disturbs less."""
    before = os.times()
    measured = command(*arguments)
    after = os.times()
    return measured, after.children_user + after.children_system - before.children_user - before.children_system


def compare(job: str, entities: int, candidate: dict[str, Any], script: str, target: str) -> None:
    """Time `validate` beside a script, check that their errors agree, and print the ratio."""
    with scratch() as folder:
        study = write_study(folder, entities, candidate)
        home = ("--home", folder / "home")
        command(BIN / "knowable", "ingest", study, *home)
        ours, our_cpu = with_cpu_seconds(BIN / "knowable", "validate", study, *home, "--workers", 1, "--format", "json")
        theirs, their_cpu = with_cpu_seconds(BIN / "python", "-c", script, folder / "sales.parquet")
    np.testing.assert_allclose(json.loads(ours.result)[0]["mae"], float(theirs.result), rtol=1e-4)
    report(job, ours, theirs, target)
    print(f"    In processor time: {our_cpu / their_cpu:.3g}x; {our_cpu:.3g} s against {their_cpu:.3g} s", flush=True)


def main() -> None:
    """Time each job beside its baseline, and print the ratios."""
    command("make", "--directory", ROOT, ".venv/models/ready")
    # Neither side should pay for compiling the libraries or downloading the weights.
    warm_up = "import statsforecast, chronos; chronos.BaseChronosPipeline.from_pretrained('amazon/chronos-2')"
    command(BIN / "python", "-c", warm_up)
    ets = {"model": {"statsforecast.models.AutoETS": {"season_length": 12}}}
    compare("AutoETS on 20 series at 12 origins, against cross_validation", 20, ets, STATSFORECAST, "at most 1.3x")
    chronos = {"model": {"knowable.Chronos": {"name": "amazon/chronos-2"}}, "saw_data_until": "never"}
    compare("Chronos-2 on 50 series at 12 origins, against its batched calls", 50, chronos, CHRONOS, "at most 1.2x")
