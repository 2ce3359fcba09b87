"""How often the 95% and 50% ranges hold the outcome, on simulated series and panels."""

import json
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import knowable
from knowable_pipeline.inputs.loading import load_study_facts
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models import trainer
from knowable_pipeline.models.forecaster import OriginView
from knowable_pipeline.models.tabular import TabularForecaster
from knowable_pipeline.stages.workspace import RunOptions, open_workspace

PERSISTENCE = {"noise": 0.0, "AR(0.9)": 0.9, "random walk": 1.0}
MODELS = {
    "ridge": {"steps": ["sklearn.linear_model.Ridge"]},
    "LocationScale": {"steps": ["knowable.LocationScale"], "quantile_list_setting": "quantiles"},
    "QuantileForest": {
        "steps": [{"knowable.QuantileForest": {"n_estimators": 20}}],
        "quantile_list_setting": "quantiles",
    },
}
LEVELS = [0.025, 0.25, 0.75, 0.975]
SEED = 1000
RUNS = 250
PANELS = 60
PANEL_SIZE = 50


@dataclass(frozen=True)
class Case:
    """One kind of simulated series, and the forecast that is asked of it."""

    process: str
    horizon: int = 1
    within: bool = False
    origins: int = 60
    is_panel: bool = False

    def __str__(self) -> str:
        ahead = f"{'within' if self.within else 'horizon'} {self.horizon}"
        return f"{'panel of ' * self.is_panel}{self.process}, {ahead}, {self.origins} origins"


def simulated(case: Case, runs: int, seed: int) -> pd.DataFrame:
    """Simulate an entity for each run, or a panel of them whose sizes go from 10 to 10,000."""
    months = pd.period_range("2000-01", periods=case.origins + case.horizon + 1, freq="M").astype(str)
    count = runs * (PANEL_SIZE if case.is_panel else 1)
    shocks = np.random.default_rng(seed).normal(size=(count, len(months)))
    persistence = PERSISTENCE[case.process]
    shocks[:, 0] /= np.sqrt(1 - persistence**2) if persistence < 1 else 1
    values = lfilter([1], [1, -persistence], shocks)
    if case.is_panel:
        values = np.tile(np.geomspace(10, 10_000, PANEL_SIZE), runs)[:, None] * np.exp(0.05 * values)
    entities = np.repeat([f"e{number:06}" for number in range(count)], len(months))
    return pd.DataFrame({"entity": entities, "period": np.tile(months, count), "x": values.ravel()})


def covered(case: Case, model: str, runs: int, seed: int) -> np.ndarray:
    """Simulate and forecast. Return whether the outcome was in the 95% and in the 50% range, by run and entity."""
    with TemporaryDirectory() as folder:
        target = {"kind": "number", "series": "x", "horizons": [case.horizon], "within": case.within}
        study = {
            "name": "ranges",
            "sources": {"x": {"format": "table", "release_lag": 0}},
            "entities": "all",
            "features": {"x": "x"},
            "target": target | {"quantiles": LEVELS},
            "candidates": {model: MODELS[model]},
            "calendar": {"start": "2000-01", "folds": ["2000-06"], "freeze": "2000-09"},
        }
        (path := Path(folder) / "study.yaml").write_text(json.dumps(study))
        knowable.open(path, home=folder, sources={"x": simulated(case, runs, seed)})
        results = open_workspace(path, RunOptions(Path(folder))).results()
        procedure = results.procedure
        facts = load_study_facts(results.archive, results.procedure)
    origins = procedure.origins(procedure.start, procedure.start + case.origins)
    forecaster = TabularForecaster(procedure, procedure.recipes[model])
    found = []
    for places in np.split(np.arange(len(facts.entities)), runs):
        inputs = Inputs.from_facts(facts.for_entities(places), procedure, origins, prefetch_labels=False)
        wanted = [(case.horizon, inputs.features.at(origins[-1]).rows)]
        (request,) = forecaster.prepare(OriginView(inputs, origins[-1]), wanted)
        _, lowest, low, high, highest = trainer.apply(trainer.fit_quietly(request), request).T
        outcomes = inputs.labels.as_of(np.array([10**6]), origins[-1:])[case.horizon][0, 0]
        found.append(
            np.column_stack([(lowest <= outcomes) & (outcomes <= highest), (low <= outcomes) & (outcomes <= high)])
        )
    return np.array(found)


def cases() -> Iterator[Case]:
    """Yield every case of the table."""
    for process in PERSISTENCE:
        yield from (Case(process), Case(process, 12), Case(process, 12, within=True), Case(process, 12, origins=200))
        yield from (Case(process, origins=12), Case(process, 12, origins=24), Case(process, is_panel=True))


def main(models: tuple[str, ...] = tuple(MODELS)) -> None:
    """Print the coverage of each model in each case."""
    warnings.simplefilter("ignore")
    print(f"Percent of outcomes in the 95% and the 50% range, over {RUNS} series or {PANELS} panels")
    print(f"{'':58}" + "".join(f"{model:>16}" for model in models))
    for number, case in enumerate(cases()):
        found = [covered(case, model, PANELS if case.is_panel else RUNS, SEED + number) for model in models]
        tenth = PANEL_SIZE // 10
        parts = {", smallest tenth": slice(tenth), ", largest tenth": slice(-tenth, None)}
        for name, entities in (parts if case.is_panel else {"": slice(None)}).items():
            shares = (100 * held[:, entities].mean(axis=(0, 1)) for held in found)
            print(f"{f'{case}{name}':58}" + "".join(f"{wide:11.0f}{narrow:5.0f}" for wide, narrow in shares))
        sys.stdout.flush()
