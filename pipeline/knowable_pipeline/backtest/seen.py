"""Mark the forecasts whose outcomes a pretrained model may have seen when it was trained."""

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.training import Inputs
from knowable_pipeline.study.candidates import Recipe

# Only the tables of a study that has such a model have this column.
SEEN = "seen_in_training"


def seen_column(inputs: Inputs, recipe: Recipe, origins: np.ndarray, horizon: int) -> dict[str, np.ndarray]:
    """Return the column for some rows: whether a period of each one's label had ended by `saw_data_until`."""
    if all(other.saw_data_until is None for other in inputs.procedure.recipes.values()):
        return {}
    if recipe.saw_data_until is None:
        return {SEEN: np.zeros(len(origins), bool)}
    steps, _ = inputs.labels.periods.covered(origins, horizon)
    return {SEEN: inputs.procedure.cadence.last_day(steps.min(axis=0)) <= recipe.saw_data_until}


def is_seen(rows: pd.DataFrame) -> pd.Series:
    """Tell which rows of a table are marked."""
    return rows[SEEN].eq(True) if SEEN in rows else pd.Series(False, rows.index)
