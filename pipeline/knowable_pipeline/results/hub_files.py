"""Write one origin's forecasts as the file that a hubverse hub accepts.

It is fitted to the hub's `hub-config/tasks.json`: what cannot be mended is refused, and what is left out is named.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.results.documents import HUB_TASKS
from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.results.summary import official_forecasts
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import Day, day_text
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.progress import tell
from knowable_vintages.queries.stored import stored_facts
from knowable_vintages.readers.formats.hubverse import TASKS_FILE, Hubverse, quantile_tasks

# Forecasts that are further than this from the study's outcomes in size are of something else.
MOST_TIMES_APART = 20
# A model's files lie in `model-output/TEAM-MODEL/`.
MOST_FOLDERS_UP = 3
COLUMNS = [
    "reference_date",
    "target",
    "horizon",
    "target_end_date",
    "location",
    "output_type",
    "output_type_id",
    "value",
]
MOST_NAMED = 10
# One of a round's `model_tasks`, as the hub's JSON has it.
HubTask = dict[str, Any]


def check_hub_study(study: StudyFile) -> None:
    """Check that a study forecasts what a hub takes: weekly quantiles for named locations."""
    # The weeks are the hubs' own rule: their horizons and reference dates count in them.
    if study.calendar.every != "week" or not study.target.quantiles or study.target.within:
        raise InputError(
            "A hub takes weekly quantiles: the study needs `every: week` and `quantiles`, and no `within`."
        )
    if not (study.entities or study.entity):
        raise InputError("A hub's file names a location in each row. Give the study an `entity`, or `entities`.")


def hub_file(results: Results, rows: pd.DataFrame, model: str | None, target: str | None) -> tuple[str, pd.DataFrame]:
    """Return the name and the rows of the file for one origin's forecasts.

    The hub's own target and deadline come from the study's `hubverse` source.
    """
    study = results.study
    cadence = study.calendar.cadence
    origin = cadence.parse(rows["origin"].iloc[0])
    hubs = {name: source for name, source in study.sources.items() if isinstance(source, Hubverse)}
    outcomes = results.store.require(TableName.LABELS, ["outcome"])["outcome"]
    is_count = bool((outcomes % 1 == 0).all())
    target = target or _infer_target(results, hubs, outcomes)
    # The reference date ends the first week whose deadline is not before the as-of day.
    days_before = next((hub.days_before_reference for hub in hubs.values()), 0)
    reference = cadence.step_of(Day(cadence.as_of_day(origin) + days_before))
    rows = _drop_reported_weeks(rows)
    long = rows.melt(["horizon", "entity"], results.kind.quantile_columns, "output_type_id", "quantile")
    values = long["quantile"].clip(lower=0)
    table = long.assign(
        reference_date=cadence.name(reference),
        target=target,
        target_end_date=cadence.names(origin + long["horizon"]),
        horizon=origin + long["horizon"] - reference,
        location=study.entity or long["entity"],
        output_type="quantile",
        output_type_id=long["output_type_id"].str.removeprefix("q"),
        value=values.round().astype("int64") if is_count else values,
    )
    table = table[COLUMNS].sort_values(["location", "horizon"], kind="stable", ignore_index=True)
    if tasks := _read_tasks(results, hubs):
        task = _find_task(tasks, target)
        if _takes_counts(task) and not is_count:
            raise InputError(
                f"The hub's {target!r} is a count, and the study's target is not. Name another with --target."
            )
        table = _apply_rules(table, task)
    else:
        tell(f"No source has a {TASKS_FILE}, so check yourself that the hub takes these levels and horizons.")
    return f"{day_text(cadence.last_day(reference))}-{_model_id(model, study.name)}.csv", table


def _infer_target(results: Results, hubs: dict[str, Hubverse], outcomes: pd.Series) -> str:
    """Return the target whose forecasts the study reads from a hub, if those are of the size of its own outcomes."""
    series_by_target = {
        output.target: name
        for hub in hubs.values()
        for name, output in hub.series.items()
        if output.output_type_id is None
    }
    if len(series_by_target) == 1:
        ((target, series),) = series_by_target.items()
        if series not in results.archive.catalog():
            return target
        their_size = stored_facts(results.archive, [series])["value"].abs().mean()
        our_size = outcomes.abs().mean()
        if not max(their_size, our_size) > MOST_TIMES_APART * min(their_size, our_size):
            return target
    raise InputError("Name the hub's target that the study forecasts with --target, such as 'wk inc flu hosp'.")


def _drop_reported_weeks(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the weeks that were already reported, and name the places that rest on old data."""
    if rows["label_known"].any():
        problem = (
            f"{rows['label_known'].sum():,} forecasts are of weeks that had been reported, so their ranges have no "
            "width. To forecast how those will be revised, set the target's `release`."
        )
        if rows["label_known"].all():
            raise InputError(problem)
        tell(f"Left out: {problem}")
    stale = rows.loc[rows["stale"] != "", "entity"].unique()
    if len(stale):
        tell(f"These rest on a series that is late: {', '.join(filter(None, stale)) or 'all the rows'}.")
    return rows[~rows["label_known"]]


def _read_tasks(results: Results, hubs: dict[str, Hubverse]) -> list[HubTask]:
    """Return the hubs' tasks, as the last ingest found them in a repository, or from the folders above their files."""
    stored = HUB_TASKS.read(results.store)
    tasks = [task for name in hubs for task in json.loads(stored.get(name, "[]"))]
    paths = [results.study.folder / path for hub in hubs.values() if not hub.git for path in hub.paths]
    files = (folder / TASKS_FILE for path in paths for folder in (path, *path.parents[:MOST_FOLDERS_UP]))
    return tasks + [task for file in files if file.is_file() for task in quantile_tasks(file.read_bytes())]


def recorded_forecasts(results: Results, origin: str | None) -> pd.DataFrame:
    """Return the official forecasts that are recorded for an origin, or for the newest."""
    cadence = results.study.calendar.cadence
    forecasts = results.forecasts(results.require_selection())
    rows = forecasts[forecasts["origin"] == (origin or forecasts["origin"].max())]
    if rows.empty:
        origins = cadence.spans(cadence.steps_named(forecasts["origin"]))
        raise InputError(
            f"{origin} is no origin with a forecast. An origin is a week's last day. There are: {origins}."
        )
    return official_forecasts(results, rows)


def _model_id(given: str | None, study: str) -> str:
    """Return the model's name in the hub's form, TEAM-MODEL."""
    if given and not re.fullmatch(r"\w+-\w+", given, re.ASCII):
        raise InputError(f"A hub names a model TEAM-MODEL, each of letters, digits and _. {given!r} is not.")
    return given or f"Knowable-{study.replace('-', '_')[:16]}"


def _find_task(tasks: list[HubTask], target: str) -> HubTask:
    """Return the newest of the hub's tasks that takes quantiles of the target."""
    by_target = {str(name): task for task in tasks for name in _allowed_values(task["task_ids"].get("target"))}
    if target not in by_target:
        raise InputError(f"The hub takes no quantiles of {target!r}. {suggest(target, by_target)}")
    return by_target[target]


def _takes_counts(task: HubTask) -> bool:
    units = [target.get("target_units") for target in task.get("target_metadata", [])]
    return "count" in units or task["output_type"]["quantile"].get("value", {}).get("type") == "integer"


def _apply_rules(table: pd.DataFrame, task: HubTask) -> pd.DataFrame:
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
