"""A series or an expression as it was known on given days, for the pages' charts."""

import numpy as np
import pandas as pd

from knowable_pipeline.charts import json_numbers
from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.expressions.tree import Node
from knowable_pipeline.inputs.grids import build_windows
from knowable_pipeline.inputs.training import Inputs
from knowable_vintages.queries.facts import Facts


def is_target(inputs: Inputs, tree: Node) -> bool:
    """Tell whether the forecasts are of this very line, and so can be drawn as its continuation."""
    return inputs.kind.continues_its_series and set(inputs.procedure.outcomes.values()) == {tree}


def evaluate_on_days(
    inputs: Inputs, facts: Facts, tree: Node, days: np.ndarray, last: np.ndarray, count: int
) -> np.ndarray:
    """Return the `count` values up to each `last` step as known on each day, by day, entity and step."""
    windows = build_windows([tree], facts, inputs.procedure.cadence, days, last, count, is_target(inputs, tree))
    return evaluate(tree, windows, count, strict=False)


def change_log(changes: pd.DataFrame) -> dict[str, list]:
    """Pack changes as `viewAt` in page.js reads them: at each `step`, the period at `place` takes a `value`."""
    return {
        "step": changes["step"].tolist(),
        "place": changes["place"].tolist(),
        "value": json_numbers(changes["value"]),
    }
