"""Which cutoffs get a separate archive, and which entities of a large panel are overlaid. Both rotate."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.training import Inputs

# A panel of more entities is overlaid on a sample of them.
LARGE_PANEL = 200
SAMPLE = 50


def is_large(inputs: Inputs) -> bool:
    return len(inputs.facts.entities) > LARGE_PANEL


def sample_of(inputs: Inputs, turn: int) -> Inputs:
    """Return the inputs of this turn's entities, among those that have rows.

    They are taken in the order of a hash of each name, so that a new entity hardly changes the turns.
    """
    with_rows = np.flatnonzero(np.bincount(inputs.features.entities)) if len(inputs.features) else np.arange(SAMPLE)
    in_order = with_rows[np.argsort(pd.util.hash_array(inputs.facts.entities[with_rows]))]
    places = np.unique(in_order.take(turn * SAMPLE + np.arange(SAMPLE), mode="wrap"))
    return Inputs.from_facts(inputs.facts.of_some(places), inputs.procedure, inputs.origins)


def separate_cutoffs(inputs: Inputs, passed: Collection[int]) -> list[int]:
    """Return the cutoffs to check now, given those whose verdicts still stand.

    The first audit takes one inside a fold, the freeze and the last origin. A later one takes any of the first two
    that has lapsed, or else the origin that lies furthest from all that have passed.
    """
    procedure = inputs.procedure
    origins = np.unique(inputs.features.origins)
    if not len(origins):
        return []
    if origins[-1] >= procedure.fold_starts[0]:
        origins = origins[origins >= procedure.fold_starts[0]]
    folds = [rows for fold in procedure.folds if len(rows := np.intersect1d(fold, origins))]
    wanted = {int(fold[(len(fold) - 1) // 2]) for fold in folds[-1:]}
    if procedure.freeze in inputs.origins:
        wanted.add(procedure.freeze)
    if not any(cutoff > procedure.freeze for cutoff in passed):
        wanted.add(int(origins[-1]))
    if lapsed := wanted - set(passed):
        return sorted(lapsed)
    distances = np.abs(origins[:, None] - np.array(list(passed))).min(axis=1)
    return [int(origins[distances.argmax()])] if distances.any() else []
