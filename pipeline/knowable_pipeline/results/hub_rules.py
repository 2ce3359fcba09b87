"""Fit a hub's file to its `hub-config/tasks.json`: refuse what cannot be mended, and name what is left out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from knowable_vintages.errors import InputError, suggest
from knowable_vintages.progress import tell

MOST_NAMED = 10
# One of a round's `model_tasks`, as the hub's JSON has it.
HubTask = dict[str, Any]


def find_task(tasks: list[HubTask], target: str) -> HubTask:
    """Return the newest of the hub's tasks that takes quantiles of the target."""
    by_target = {str(name): task for task in tasks for name in _allowed_values(task["task_ids"].get("target"))}
    if target not in by_target:
        raise InputError(f"The hub takes no quantiles of {target!r}. {suggest(target, by_target)}")
    return by_target[target]


def takes_counts(task: HubTask) -> bool:
    """Tell whether the task's target is a count."""
    units = [target.get("target_units") for target in task.get("target_metadata", [])]
    return "count" in units or task["output_type"]["quantile"].get("value", {}).get("type") == "integer"


def apply_rules(table: pd.DataFrame, task: HubTask) -> pd.DataFrame:
    """Return the rows that the hub accepts, or raise an error if it would refuse the whole file."""
    _check_required_levels(table, task)
    table = _drop_refused_rows(table, task)
    for column in ("horizon", "location"):
        required = (task["task_ids"].get(column) or {}).get("required") or []
        present = set(table[column].astype(str))
        lacking = [value for value in required if str(value) not in present]
        if lacking:
            raise InputError(
                f"The hub requires the {column} {_short_list(lacking)}, which this origin has no forecast for."
            )
    maximum = task["output_type"]["quantile"].get("value", {}).get("maximum", np.inf)
    largest = table["value"].max()
    if largest > maximum:
        raise InputError(f"The hub takes values up to {maximum:g}, and one is {largest:g}. Check --target.")
    rounds = _allowed_values(task["task_ids"].get("reference_date"))
    day = table["reference_date"].iloc[0]
    if rounds and day not in rounds:
        tell(f"The hub's task list, as last ingested, has no round for {day}, so the hub may refuse this file.")
    return table.reset_index(drop=True)


def _check_required_levels(table: pd.DataFrame, task: HubTask) -> None:
    required = task["output_type"]["quantile"]["output_type_id"].get("required") or []
    levels = table["output_type_id"].astype(float)
    lacking = [level for level in required if not np.isclose(levels, level).any()]
    if lacking:
        raise InputError(
            f"The hub requires the levels {_short_list(lacking)}, which the study lacks. Set the target's "
            "`quantiles: hubverse`, or list the hub's, and refreeze."
        )


def _drop_refused_rows(table: pd.DataFrame, task: HubTask) -> pd.DataFrame:
    """Leave out the levels, horizons and locations that the hub does not take, and name them."""
    allowed = {
        "output_type_id": _allowed_values(task["output_type"]["quantile"]["output_type_id"]),
        "horizon": _allowed_values(task["task_ids"].get("horizon")),
        "location": _allowed_values(task["task_ids"].get("location")),
    }
    for column, values in allowed.items():
        if not values:
            continue
        is_allowed = table[column].astype(str).isin(list(map(str, values)))
        if not is_allowed.any():
            raise InputError(f"The hub takes only the {column} {_short_list(values)}, and the study has none of those.")
        if not is_allowed.all():
            tell(f"Left out, since the hub does not take it: {column} {_short_list(table.loc[~is_allowed, column])}.")
        table = table[is_allowed]
    return table


def _allowed_values(values: dict[str, list[object] | None] | None) -> list[object]:
    """Return the required and the optional values of one field of a task."""
    return [value for kind in ("required", "optional") for value in (values or {}).get(kind) or []]


def _short_list(values: Iterable[object]) -> str:
    distinct = list(dict.fromkeys(map(str, values)))
    return ", ".join(distinct[:MOST_NAMED]) + (" and more" if distinct[MOST_NAMED:] else "")
