"""Daily series with a planned price, 28 horizons and a ridge for each, beside mlforecast."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import knowable
from benchmarks.measuring import command, report, scratch
from benchmarks.panel import python_with, run

DAYS = pd.date_range("2021-01-01", periods=1095)
STRIDE = 28
TEST_ORIGINS = 4
# mlforecast has no validation, so it is given the fold as one more window.
MLFORECAST = f"""
import sys
import pandas as pd
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from sklearn.linear_model import Ridge
table = pd.read_parquet(sys.argv[1]).rename(columns={{"entity": "unique_id", "period": "ds"}})
table["weekend"] = (table["ds"].dt.day_of_week > 4).astype(float)
means = {{1: [RollingMean(7), RollingMean(28)]}}
model = MLForecast({{"ridge": Ridge()}}, "D", lags=[1, 2, 7, 14], lag_transforms=means)
made = model.cross_validation(table, {TEST_ORIGINS + 1}, {STRIDE}, max_horizon={STRIDE}, static_features=[])
made = made[made["cutoff"] > made["cutoff"].min()]
print((made["ridge"] - made["y"]).abs().mean())
"""


def study_keys(horizons: int) -> dict[str, object]:
    """Return the study, which has the same features as mlforecast is given."""
    fold, freeze, *_, end = DAYS[-1 - STRIDE * (TEST_ORIGINS + 1) : -1 : STRIDE].strftime("%Y-%m-%d")
    table = {"format": "table", "path": "sales.parquet"}
    return {
        "name": "days",
        "sources": {
            "sales": table | {"series": {"y": "y"}, "release_lag": 0},
            "plan": table | {"series": {"price": "price"}, "known_ahead": f"{STRIDE} days"},
        },
        "entities": "all",
        "features": {
            **{f"lag{lag}": f"lag(y, {lag - 1})" for lag in (1, 2, 7, 14)},
            "week": "mean(y, 7)",
            "month": "mean(y, 28)",
            "price": "at_target(price)",
            "weekend": "at_target(day_of_week() > 5)",
        },
        "target": {"kind": "number", "series": "y", "horizons": f"1..{horizons}"},
        "candidates": {"ridge": ["sklearn.linear_model.Ridge"]},
        "calendar": {
            "every": "day",
            "start": str(DAYS[27].date()),
            "folds": [fold],
            "freeze": freeze,
            "end": end,
            "stride": STRIDE,
        },
    }


def write_study(folder: Path, entities: int, horizons: int) -> Path:
    """Write a panel of this many series and a study of it, and return its path."""
    random = np.random.default_rng(0)
    shape = entities, len(DAYS)
    price = random.choice([1.5, 2.0, 2.5], shape)
    rate = random.uniform(20, 60, (entities, 1)) + 8 * (DAYS.day_of_week > 4) - 6 * (price - 2)
    rows = {
        "entity": pd.array([f"e{k:06}" for k in range(entities)], "str").repeat(len(DAYS)),
        "period": np.tile(DAYS, entities),
        "y": random.normal(rate, 4).ravel(),
        "price": price.ravel(),
    }
    folder.mkdir(exist_ok=True)
    pd.DataFrame(rows).to_parquet(folder / "sales.parquet")
    (folder / "study.yaml").write_text(json.dumps(study_keys(horizons)))
    return folder / "study.yaml"


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    with scratch() as folder:
        study = write_study(folder / "many", 1000, horizons=28)
        python = python_with(folder / "mlforecast", "mlforecast")
        theirs = command(python, "-c", MLFORECAST, study.with_name("sales.parquet"))
        ours = run(study)
        scores = knowable.open(study, home=study.parent / "home").table("scores")
        np.testing.assert_allclose(scores.query("metric == 'mae'")["value"].mean(), float(theirs.result), rtol=1e-3)
        report("1,000 daily series, 28 horizons, audited, against mlforecast", ours, theirs, "at most 3x and 3,000 MB")
        few = run(write_study(folder / "few", 1000, horizons=3))
        report("28 horizons against 3", ours, few, "at most 9.3x")
