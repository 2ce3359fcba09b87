"""Compare what a study gave with what a trial rebuilt, and describe each difference as a leak."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from knowable_pipeline.audit.leaks import Leak
from knowable_pipeline.backtest.pending_forecasts import TOLERANCE
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.models.fitting import build_forecasters
from knowable_pipeline.models.forecaster import OriginView
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.readers.parts import unequal

# What a leak names in place of a column, when rows come or go.
ROWS = "which entities have a row"


def horizon_column(horizon: int) -> str:
    """Return what a leak names in place of a column, when it is in one horizon's labels or training set."""
    return f"horizon {horizon}"


def compare_features(honest: Panel, rebuilt: Panel, cadence: Cadence, cutoff: Step) -> Iterator[Leak]:
    """Yield a leak if the panels have other rows, and one for each feature whose values or ages differ."""
    cutoff_name = cadence.name(cutoff)
    if not (np.array_equal(honest.entities, rebuilt.entities) and np.array_equal(honest.origins, rebuilt.origins)):
        yield Leak("features", ROWS, cutoff_name, cutoff_name)
    rebuilt = rebuilt.reindex_like(honest)
    differs = unequal(honest.values, rebuilt.values) | unequal(honest.ages, rebuilt.ages)
    for column in np.flatnonzero(differs.any(axis=0)):
        first_origin = cadence.name(honest.origins[differs[:, column].argmax()])
        change = _largest_change(honest.values[:, column], rebuilt.values[:, column])
        yield Leak("features", honest.names[column], cutoff_name, first_origin, change)


def compare_labels(honest: Inputs, rebuilt: Inputs, cutoff: Step) -> Iterator[Leak]:
    """Yield a leak for each horizon whose labels, as known at the cutoff, differ. `rebuilt` may have fewer entities."""
    cadence = honest.procedure.cadence
    shared_entities: slice | np.ndarray = slice(None)
    if rebuilt.facts.entities is not honest.facts.entities:
        shared_entities = pd.Index(honest.facts.entities).get_indexer(pd.Index(rebuilt.facts.entities))
    for horizon, labels in honest.labels_known_at(cutoff).items():
        honest_labels = labels[:, shared_entities]
        rebuilt_labels = rebuilt.labels_known_at(cutoff)[horizon]
        differs = unequal(honest_labels, rebuilt_labels).any(axis=1)
        if differs.any():
            first_origin = cadence.name(honest.origins[differs.argmax()])
            change = _largest_change(honest_labels, rebuilt_labels)
            yield Leak("labels", horizon_column(horizon), cadence.name(cutoff), first_origin, change)


def compare_training_sets(honest: Inputs, rebuilt: Inputs, cutoff: Step, horizons: list[int]) -> Iterator[Leak]:
    """Yield a leak for each of these horizons whose training sets at the cutoff differ."""
    cutoff_name = honest.procedure.cadence.name(cutoff)
    for horizon in horizons:
        if hash_training_sets(honest, cutoff, horizon) != hash_training_sets(rebuilt, cutoff, horizon):
            yield Leak("training set", horizon_column(horizon), cutoff_name, cutoff_name)


def hash_training_sets(inputs: Inputs, origin: Step, horizon: int) -> str:
    """Hash all that the candidates may train on at an origin."""
    view = OriginView(inputs, origin)
    return digest([forecaster.hash_reads(view, horizon) for forecaster in build_forecasters(inputs.procedure).values()])


def compare_forecasts(
    stage: str, honest: pd.DataFrame, rebuilt: pd.DataFrame, keys: list[str], columns: list[str], cutoff_name: str
) -> Iterator[Leak]:
    """Yield a leak if the tables have other rows, and one for the first of these columns that differs."""
    honest = honest.reindex(columns=[*keys, *columns]).set_index(keys)
    rebuilt = rebuilt.reindex(columns=[*keys, *columns]).set_index(keys)
    unmatched = honest.index.symmetric_difference(rebuilt.index)
    if len(unmatched):
        yield Leak(stage, ROWS, cutoff_name, unmatched.get_level_values("origin").min())
    honest, rebuilt = honest.align(rebuilt, "inner", axis=0)
    for column in columns:
        honest_values = honest[column].to_numpy(float)
        rebuilt_values = rebuilt[column].to_numpy(float)
        differs = ~np.isclose(honest_values, rebuilt_values, TOLERANCE, TOLERANCE, equal_nan=True)
        if differs.any():
            first_origin = honest.index.get_level_values("origin")[differs].min()
            yield Leak(stage, column, cutoff_name, first_origin, _largest_change(honest_values, rebuilt_values))
            return


def _largest_change(honest: np.ndarray, rebuilt: np.ndarray) -> float | None:
    """Return the largest difference, or None where values only came or went."""
    return float(np.nan_to_num(np.abs(honest - rebuilt)).max(initial=0)) or None
