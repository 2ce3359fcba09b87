"""`knowable run flu-surge` against a plain script that only makes the same forecasts."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import knowable
from benchmarks.measuring import KNOWABLE, RUN_IMPORTS, command, less_imports, real_data, report, scratch


def git(*arguments: str | Path) -> str:
    """Run git, and return what it prints."""
    return subprocess.check_output(["git", *arguments], text=True).strip()


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    data = real_data("flu")
    with scratch() as folder:
        clone = folder / "FluSight-forecast-hub"
        git("clone", "-q", data / "FluSight-forecast-hub.bundle", clone)
        script = command(sys.executable, "-m", "benchmarks.plain_flu", clone)
        run = [KNOWABLE, "run", "flu-surge", "--home"]
        report("From nothing", command(*run, folder / "whole", "--data", data), script, "at most 3x and 1,500 MB")
        ours = knowable.open("flu-surge", home=folder / "whole").table("forecasts")
        np.testing.assert_allclose(
            ours["probability"], pd.read_csv(io.StringIO(script.result))["probability"], atol=1e-4
        )

        newest = git("-C", clone, "rev-parse", "HEAD")
        git("-C", clone, "remote", "remove", "origin")  # or its remote's branch would be read
        for until in ("2025-05-24", "2025-05-31"):
            commit = git("-C", clone, "rev-list", "-1", "--first-parent", f"--before={until}", newest)
            git("-C", clone, "reset", "-q", "--hard", commit)
            measured = command(*run, folder / "stepwise", "--data", folder)
        script = less_imports(script, "benchmarks.plain_flu")
        report("One new week, less imports", less_imports(measured, RUN_IMPORTS), script, "at most 0.4x")
