"""Choose which cutoffs get a separate archive, and which entities of a large panel are overlaid. Both rotate."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.training import Inputs
from knowable_vintages.calendar.periods import Step

# A panel of more entities is overlaid on a sample of them.
LARGE_PANEL = 200
SAMPLE = 50


def sample_entities(inputs: Inputs, turn: int) -> Inputs:
    """Return the inputs of this turn's sample of a large panel. Those of a smaller study come back as they are.

    The entities that have rows are taken in the order of a hash of each name, so a new one hardly changes the turns.
    """
    if len(inputs.facts.entities) <= LARGE_PANEL:
        return inputs
    with_rows = np.flatnonzero(np.bincount(inputs.features.entities)) if len(inputs.features) else np.arange(SAMPLE)
    in_order = with_rows[np.argsort(pd.util.hash_array(inputs.facts.entities[with_rows]))]
    chosen = np.unique(in_order.take(turn * SAMPLE + np.arange(SAMPLE), mode="wrap"))
    return Inputs.from_facts(inputs.facts.for_entities(chosen), inputs.procedure, inputs.origins)


def choose_separate_cutoffs(inputs: Inputs, passed: Collection[Step]) -> list[Step]:
    """Return the cutoffs to check in a separate archive now, given those whose verdicts still stand.

    The first audit takes one inside a fold, the freeze and the last origin. A later one takes any of the first two
    that has lapsed, or else the origin that lies furthest from all that have passed.
    """
    procedure = inputs.procedure
    origins = np.unique(inputs.features.origins)
    if not len(origins):
        return []
    if origins[-1] >= procedure.fold_starts[0]:
        origins = origins[origins >= procedure.fold_starts[0]]

    wanted = set()
    for fold in reversed(procedure.folds):
        with_rows = np.intersect1d(fold, origins)
        if len(with_rows):
            wanted.add(Step(int(with_rows[(len(with_rows) - 1) // 2])))
            break
    if procedure.freeze in inputs.origins:
        wanted.add(Step(procedure.freeze))
    if not any(cutoff > procedure.freeze for cutoff in passed):
        wanted.add(Step(int(origins[-1])))
    if lapsed := wanted - set(passed):
        return sorted(lapsed)

    distances = np.abs(origins[:, None] - np.array(list(passed))).min(axis=1)
    return [Step(int(origins[distances.argmax()]))] if distances.any() else []
