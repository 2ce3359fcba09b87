import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

from knowable_pipeline.models import dask_backend, workers
from knowable_pipeline.stages import graph
from tests.support import LOGISTIC, free_port, invented_panel, wait_for

DASK = str(Path(sys.executable).with_name("dask"))
MANY_ENTITIES = invented_panel(entities=[f"e{number}" for number in range(700)])
# It ends the first worker process that fits it, as a kill in the middle of the run would.
FATAL = """
import os, signal
from sklearn.linear_model import LogisticRegression

class Fatal(LogisticRegression):
    def fit(self, X, y):
        if os.getenv("DOOMED"):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(X, y)

def rate(history, future, quantiles):
    return future.assign(probability=future["entity"].map(history.groupby("entity")["target"].mean()))
"""


def test_long_work_moves_to_single_threaded_processes_in_order(monkeypatch):
    def where(number):
        time.sleep(0.1)
        return number, os.getpid(), {pool["num_threads"] for pool in threadpool_info()}

    monkeypatch.setattr(workers, "POOL_START_SECONDS", 0)
    numbers, processes, threads = zip(*workers.Workers(2).map(where, [(k,) for k in range(8)], "Testing"), strict=True)
    assert numbers == tuple(range(8))
    assert processes[0] == os.getpid() != processes[-1]
    assert set().union(*threads) == {1}


def test_a_cluster_gives_the_same_results_even_when_a_worker_is_killed(project, tmp_path_factory):
    project.write("mine.py", FATAL)
    grid = {"steps": [LOGISTIC[0], "mine.py:Fatal"], "grid": {"C": [0.1, 0.3, 1, 3, 10, 30]}}
    project.panel(MANY_ENTITIES, candidates={"grid": grid, "rate": {"model": "mine.py:rate"}})
    project.open().run()
    local, project.home = project.tables(), project.folder / "on the cluster"
    address, elsewhere = f"tcp://127.0.0.1:{free_port()}", tmp_path_factory.mktemp("workers")
    with ExitStack() as running:

        def start(*arguments, **environment):
            options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen([DASK, *arguments, *options], cwd=elsewhere, env=os.environ | environment)
            running.callback(process.wait)
            running.callback(process.kill)
            return process

        start("scheduler", "--port", address.rpartition(":")[2])
        doomed, _ = (start("worker", address, "--no-nanny", "--nthreads", "1", DOOMED=flag) for flag in ("1", ""))
        from distributed import Client

        with Client(address, timeout=120) as client:
            wait_for(lambda: len(client.nthreads()) == 2)
        done = project.cli("run", "--cluster", address, "--format", "json")
        assert done.status == 0 and json.loads(done.out), done.err
        assert doomed.poll() == -9
    assert project.tables() == local


def test_the_rows_that_training_sets_share_are_packed_once(project):
    project.panel(MANY_ENTITIES).open().ingest()
    inputs = project.output(graph.INPUTS)
    sets = [inputs.training_set(origin, 1, inputs.procedure.recipes["logistic"]) for origin in inputs.origins[-10:]]
    packed = [dask_backend.pickle_apart(training) for training in sets]
    assert [dask_backend.unpickle_with(*parts).fingerprint for parts in packed] == [one.fingerprint for one in sets]
    distinct = {key: table for _, arrays in packed for key, table in arrays.items()}
    assert sum(table.nbytes for table in distinct.values()) == sets[-1].rows.values.nbytes


def test_an_unreachable_scheduler_is_a_clear_error(project, monkeypatch):
    monkeypatch.setattr("knowable_pipeline.models.dask_backend.CONNECT_SECONDS", 0.5)
    refused = project.small().cli("run", "--cluster", f"127.0.0.1:{free_port()}")
    assert refused.status == 2 and "No Dask scheduler answers" in refused.err
    with pytest.raises(FileNotFoundError):
        (project.home / "small/manifest.json").read_text()
