"""Ingest 305 FRED-MD files, and then one more."""

import shutil
import tarfile

import numpy as np
import pyarrow.csv

import knowable
from benchmarks.measuring import call, real_data, report, scratch
from knowable_pipeline.stages.workspace import RunOptions, open_workspace


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    with scratch() as folder:
        with tarfile.open(real_data("fred-md.tar.xz")) as packed:
            packed.extractall(folder, filter="data")
        files = sorted((folder / "fred-md").glob("*.csv"))
        study = folder / "study.yaml"
        study.write_text("name: md\nsources: {md: {format: fred-md, path: fred-md}}\n")

        def ingest(home: str) -> None:
            open_workspace(study, RunOptions(folder / home)).ingest()

        def from_nothing() -> None:
            shutil.rmtree(folder / "whole", ignore_errors=True)
            ingest("whole")

        parsing = call(lambda: sum(pyarrow.csv.read_csv(file).num_rows for file in files), 3)
        whole = call(from_nothing, 3)
        files[-1].rename(folder / "newest")
        ingest("stepwise")
        (folder / "newest").rename(files[-1])
        one_more = call(lambda: ingest("stepwise"))

        at_once, stepwise = (knowable.open(study, home=folder / home) for home in ("whole", "stepwise"))
        assert at_once.facts().equals(stepwise.facts())
        newest = pyarrow.csv.read_csv(files[-1]).to_pandas()[1:].drop(columns="sasdate").sort_index(axis=1)
        np.testing.assert_array_equal(at_once.as_of("2024-12-31")["value"], newest.melt()["value"].dropna())
        size = sum(file.stat().st_size for file in (folder / "whole/md/facts").iterdir())
    report(f"Ingest {len(files)} files, against parsing them", whole, parsing, "at most 3x")
    print(f"  Their facts: {size / 1e6:.1f} MB (target at most 5 MB)")
    report("Add one file, against the full ingest", one_more, whole, "at most 0.2x")
