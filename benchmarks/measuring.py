"""Time and peak memory of calls and commands."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

KNOWABLE = Path(sys.executable).with_name("knowable")
RUN_IMPORTS = "knowable.printing, knowable_assets.executor, knowable_pipeline.models.estimators, sklearn.ensemble"
_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def real_data(name: str) -> Path:
    """Return the path of some of the publishers' files."""
    if not (_DATA / name).exists():
        raise FileNotFoundError(f"it needs the publishers' files in ../shared/data/{name}")
    return _DATA / name


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@dataclass(frozen=True)
class Measured:
    """The time, the memory and the result of one job."""

    seconds: float
    megabytes: float
    result: Any


def call(function: Callable[[], Any], repeats: int = 1) -> Measured:
    """Measure the best of some tries. Memory is the peak resident size of this process and its children together."""
    return min((_watch(function, include_self=True) for _ in range(repeats)), key=lambda tried: tried.seconds)


def command(*arguments: Any, repeats: int = 1) -> Measured:
    """Measure the best of some runs of a program."""

    def run() -> str:
        done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    environment = os.environ | {"DAGSTER_DISABLE_TELEMETRY": "1"}
    return min((_watch(run, include_self=False) for _ in range(repeats)), key=lambda tried: tried.seconds)


def less_imports(measured: Measured, modules: str) -> Measured:
    """Take from a program's time that of importing these modules."""
    imports = command(sys.executable, "-c", f"import {modules}", repeats=3)
    return replace(measured, seconds=measured.seconds - imports.seconds)


def _watch(function: Callable[[], Any], include_self: bool) -> Measured:
    me = psutil.Process()
    sizes = [0]
    done = threading.Event()

    def sample() -> None:
        while True:
            with suppress(psutil.Error):
                sizes.append(sum(p.memory_info().rss for p in [me] * include_self + me.children(recursive=True)))
            if done.wait(0.1):
                return

    threading.Thread(target=sample, daemon=True).start()
    began = time.perf_counter()
    try:
        result = function()
        return Measured(time.perf_counter() - began, max(sizes) / 1e6, result)
    finally:
        done.set()


def report(job: str, ours: Measured, baseline: Measured, target: str) -> None:
    """Print a job's time as a ratio to its baseline's, beside the target."""
    ratio = ours.seconds / baseline.seconds
    shown = f"{1 / ratio:.3g}x faster" if "faster" in target else f"{ratio:.3g}x"
    times = f"{ours.seconds:.3g} s against {baseline.seconds:.3g} s"
    print(f"  {job}: {shown} (target {target}); {times}; peak {ours.megabytes:,.0f} MB", flush=True)
