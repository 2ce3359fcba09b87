"""The same fits on one Dask worker and on two."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.measuring import Measured, call, report, scratch
from knowable_pipeline.backtest.validation import validate
from knowable_pipeline.models.fitting import Fitter
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.previews import preview
from knowable_pipeline.stages.workspace import RunOptions, open_workspace
from knowable_pipeline.study.loading import find_study, read_yaml

DASK = Path(sys.executable).with_name("dask")
GRID = {
    "steps": ["sklearn.ensemble.RandomForestClassifier"],
    "grid": {"max_depth": [2, 3, 4, 5], "random_state": list(range(12))},
}


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    with scratch() as folder, ExitStack() as running:

        def start(*arguments: str | Path) -> None:
            options = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", folder / "scheduler.json"]
            process = subprocess.Popen(
                [DASK, *arguments, *options, "--dashboard-address", "127.0.0.1:0"],
                stderr=subprocess.DEVNULL,
                cwd=folder,
            )
            running.callback(process.wait)
            running.callback(process.terminate)

        start("scheduler", "--port", "0")
        while not (folder / "scheduler.json").exists() or not (folder / "scheduler.json").stat().st_size:
            time.sleep(0.2)
        (folder / "study.yaml").write_text(
            json.dumps(read_yaml(find_study("lab"))[0] | {"candidates": {"forest": GRID}})
        )
        address = json.loads((folder / "scheduler.json").read_text())["address"]
        workspace = open_workspace(folder / "study.yaml", RunOptions(folder, cluster=address))
        workspace.ingest()
        inputs = running.enter_context(preview(workspace)).output(graph.INPUTS)
        timed = list[Measured]()
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
            # The first try also waits for the worker and its imports.
            timed.append(call(lambda: validate(inputs, Fitter(inputs.procedure, workspace.workers))["probability"], 3))
    np.testing.assert_array_equal(timed[0].result, timed[1].result)
    report("144 forest fits, two workers against one", timed[1], timed[0], "at least 1.7x faster")
