"""A dynamic factor model's nowcasts of US output on the real vintages, beside a ridge's and the survey's."""

from pathlib import Path

import numpy as np
import pandas as pd

import knowable
from benchmarks.measuring import real_data, scratch
from knowable_pipeline.scoring.uncertainty import diebold_mariano

STUDY = Path(__file__).with_suffix(".yaml")
SPANS = [("2000", "2019"), ("2020", "2024"), ("2000", "2024")]
FORECASTERS = ["factor", "ridge", "survey"]
FEWEST_TO_TEST = 20  # the league withholds its test below this


def compare(errors: pd.DataFrame) -> str:
    """Give each forecaster's RMSE, and test it against the factor model's where there are enough quarters."""
    losses, parts = errors**2, []
    for name in FORECASTERS:
        _, p_value = diebold_mariano((losses[name] - losses["factor"]).to_numpy())
        test = "" if name == "factor" or len(errors) < FEWEST_TO_TEST else f" (p = {p_value:.2f})"
        parts.append(f"{name} {np.sqrt(losses[name].mean()):.2f}{test}")
    return ", ".join(parts)


def main() -> None:
    """Run the study, and print the RMSEs on the quarters that all three forecast."""
    for name in ("formats", "us-2024-03", "spf"):
        real_data(name)
    with scratch() as folder:
        study = knowable.open(STUDY, home=folder)
        study.run()
        assert not study.table("forecasts")["fallback"].any()
        league = study.table("league", by="origin")
    # An origin has one forecast, so its bias is its error.
    errors = league.pivot(index="origin", columns="forecaster", values="bias")[FORECASTERS].dropna()
    for first, last in SPANS:
        span = errors.loc[f"{first}-01" : f"{last}-12"]
        print(f"  RMSE, {first} to {last}, {len(span)} quarters: {compare(span)}", flush=True)
