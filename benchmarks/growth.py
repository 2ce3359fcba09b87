"""Ten times the series, the facts or the origins: the time to ingest and to make the features."""

import json
from pathlib import Path

import numpy as np

from benchmarks.measuring import Measured, call, report, scratch
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.previews import preview
from knowable_pipeline.stages.workspace import RunOptions, open_workspace
from knowable_vintages.calendar.periods import month_text, parse_month

SMALL = {"series": 50, "months": 600, "releases": 5}


def simulated_study(folder: Path, series: int, months: int, releases: int, used: int) -> Path:
    """Write a study of a simulated archive, and return its path."""
    first = parse_month("2020-01") - months
    economy = {"first_month": month_text(first), "months": months, "extra_series": series, "revisions": releases - 1}
    study = {
        "name": "simulated",
        "sources": {"economy": {"format": "simulation", **economy}},
        "features": {f"x{k}": f"change(x{k}, 12)" for k in range(1, used + 1)},
        "target": {"series": "event", "horizons": [1]},
        "candidates": {"logistic": ["sklearn.linear_model.LogisticRegression"]},
        "calendar": {"start": month_text(first + 13), "folds": ["2005-01"], "freeze": "2010-01", "end": "2019-12"},
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    return folder / "study.yaml"


def measure(series: int, months: int, releases: int) -> Measured:
    """Time the ingest and the features of an archive of this size."""

    def ingest_and_features() -> None:
        with scratch() as folder:
            workspace = open_workspace(
                simulated_study(folder, series, months, releases, used=series), RunOptions(folder)
            )
            workspace.ingest()
            with preview(workspace) as run:
                values = run.output(graph.FEATURES).values
            assert values.shape == (months - 13, series) and not np.isnan(values).any()

    return call(ingest_and_features, 2)


def main() -> None:
    """Print how the time grows with ten times the series, the facts and the origins."""
    small = measure(**SMALL)
    for setting, what in (("series", "series"), ("releases", "facts"), ("months", "origins")):
        report(f"Ten times the {what}", measure(**SMALL | {setting: 10 * SMALL[setting]}), small, "at most 12x")
