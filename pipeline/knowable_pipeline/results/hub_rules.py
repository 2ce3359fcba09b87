"""Fit a hub's file to its `hub-config/tasks.json`: refuse what cannot be mended, and name what is left out."""

from typing import Any

import numpy as np
import pandas as pd

from knowable_vintages.errors import InputError, suggest
from knowable_vintages.progress import tell

MOST_NAMED = 10
Task = dict[str, Any]


def task_for(tasks: list[Task], target: str) -> Task:
    """Return the newest of the hub's tasks that takes quantiles of the target."""
    by_target = {name: task for task in tasks for name in _listed(task["task_ids"].get("target"))}
    if target not in by_target:
        raise InputError(f"The hub takes no quantiles of {target!r}. {suggest(target, by_target)}")
    return by_target[target]


def is_of_counts(task: Task) -> bool:
    units = [target.get("target_units") for target in task.get("target_metadata", [])]
    return "count" in units or task["output_type"]["quantile"].get("value", {}).get("type") == "integer"


def within_rules(table: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Return the rows that the hub accepts."""
    quantiles = task["output_type"]["quantile"]
    levels = table["output_type_id"].astype(float)
    if lacking := [
        level for level in quantiles["output_type_id"].get("required") or [] if not np.isclose(levels, level).any()
    ]:
        raise InputError(
            f"The hub requires the levels {_named(lacking)}, which the study lacks. Set the target's "
            "`quantiles: hubverse`, or list the hub's, and refreeze."
        )
    allowed = {column: _listed(task["task_ids"].get(column)) for column in ("horizon", "location")}
    for column, values in {"output_type_id": _listed(quantiles["output_type_id"]), **allowed}.items():
        is_allowed = table[column].astype(str).isin(list(map(str, values))) | (not values)
        if not is_allowed.any():
            raise InputError(f"The hub takes only the {column} {_named(values)}, and the study has none of those.")
        if not is_allowed.all():
            tell(f"Left out, since the hub does not take it: {column} {_named(table.loc[~is_allowed, column])}.")
        table = table[is_allowed]
    for column in allowed:
        required = map(str, (task["task_ids"].get(column) or {}).get("required") or [])
        if lacking := [value for value in required if value not in set(table[column].astype(str))]:
            raise InputError(f"The hub requires the {column} {_named(lacking)}, which this origin has no forecast for.")
    if table["value"].max() > (most := quantiles.get("value", {}).get("maximum", np.inf)):
        raise InputError(f"The hub takes values up to {most:g}, and one is {table['value'].max():g}. Check --target.")
    rounds = _listed(task["task_ids"].get("reference_date"))
    day = table["reference_date"].iloc[0]
    if rounds and day not in rounds:
        tell(f"The hub's task list, as last ingested, has no round for {day}, so the hub may refuse this file.")
    return table.reset_index(drop=True)


def _listed(values: dict[str, Any] | None) -> list:
    return [value for kind in ("required", "optional") for value in (values or {}).get(kind) or []]


def _named(values: Any) -> str:
    distinct = list(dict.fromkeys(map(str, values)))
    return ", ".join(distinct[:MOST_NAMED]) + (" and more" if distinct[MOST_NAMED:] else "")
