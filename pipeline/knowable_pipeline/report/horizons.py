"""Name the horizons in words, and choose a few where all would not fit."""

import numpy as np

from knowable_pipeline.inputs.label_periods import LabelPeriods
from knowable_pipeline.scoring.sentences import counted

MOST_HORIZONS_ABREAST = 4


def few_horizons(horizons: list[int]) -> list[int]:
    """Choose as many horizons as fit side by side, evenly spread from the first to the last."""
    places = np.linspace(0, len(horizons) - 1, min(len(horizons), MOST_HORIZONS_ABREAST)).round().astype(int)
    return [horizons[place] for place in places]


def horizon_title(periods: LabelPeriods, horizon: int) -> str:
    """Put a horizon into words, such as `3 months ahead`."""
    procedure = periods.procedure
    steps, unit = 1, procedure.cadence.unit
    if unit == "month" and periods.steps_in_period == 3 and not np.any(np.mod(procedure.horizons, 3)):
        steps, unit = 3, "quarter"
    span = counted(abs(horizon) // steps, unit)
    if procedure.target.within:
        return f"Within {span}"
    if horizon == 0:
        return f"The same {unit}"
    return f"{span} ahead" if horizon > 0 else f"{span} back"
