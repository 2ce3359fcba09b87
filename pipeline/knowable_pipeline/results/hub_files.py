"""One origin's forecasts as the file that a hubverse hub accepts."""

import json
import re

import numpy as np
import pandas as pd

from knowable_pipeline.results.hub_rules import Task, is_of_counts, task_for, within_rules
from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.results.summary import official_forecasts
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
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


def check_suits_a_hub(study: StudyFile) -> None:
    if study.calendar.every != "week" or not study.target.quantiles or study.target.within:
        raise InputError(
            "A hub takes weekly quantiles: the study needs `every: week` and `quantiles`, and no `within`."
        )
    if not (study.entities or study.entity):
        raise InputError("A hub's file names a location in each row. Give the study an `entity`, or `entities`.")


def hub_file(results: Results, rows: pd.DataFrame, model: str | None, target: str | None) -> tuple[str, pd.DataFrame]:
    """The file's name and its rows. The hub's own target and deadline come from the study's `hubverse` source."""
    study = results.study
    cadence = results.study.calendar.cadence
    kind = kind_of(results.study)
    step = cadence.parse(rows["origin"].iloc[0])
    hubs = {n: s for n, s in study.sources.items() if isinstance(s, Hubverse)}
    outcomes = results.store.require(TableName.LABELS, ["outcome"])["outcome"]
    is_count = bool((outcomes % 1 == 0).all())
    target = target or _hubs_own_target(results, hubs, outcomes)
    rows = _worth_sending(rows)
    # The reference date ends the first week whose deadline is not before the as-of day.
    days_before = next((hub.days_before_reference for hub in hubs.values()), 0)
    reference = int(cadence.step_of(cadence.as_of_day(step) + days_before))
    long = rows.melt(["horizon", "entity"], kind.columns[1:], "output_type_id", "quantile")
    table = long.assign(
        reference_date=cadence.name(reference),
        target=target,
        target_end_date=cadence.names(step + long["horizon"]),
        horizon=step + long["horizon"] - reference,
        location=study.entity or long["entity"],
        output_type="quantile",
        output_type_id=long["output_type_id"].str.removeprefix("q"),
        value=long["quantile"].clip(lower=0).round().astype("int64") if is_count else long["quantile"].clip(lower=0),
    )
    table = table[COLUMNS].sort_values(["location", "horizon"], kind="stable", ignore_index=True)
    if tasks := _tasks(results, hubs):
        task = task_for(tasks, target)
        if is_of_counts(task) and not is_count:
            raise InputError(
                f"The hub's {target!r} is a count, and the study's target is not. Name another with --target."
            )
        table = within_rules(table, task)
    else:
        tell(f"No source has a {TASKS_FILE}, so check yourself that the hub takes these levels and horizons.")
    return f"{day_text(cadence.last_day(reference))}-{_model_id(model, study.name)}.csv", table


def _hubs_own_target(results: Results, hubs: dict[str, Hubverse], outcomes: pd.Series) -> str:
    """Return the target whose forecasts the study reads from a hub, if those are of the size of its own outcomes."""
    read = {
        output.target: name
        for hub in hubs.values()
        for name, output in hub.series.items()
        if output.output_type_id is None
    }
    if len(read) == 1:
        ((target, series),) = read.items()
        theirs = (
            stored_facts(results.archive, [series])["value"].abs().mean()
            if series in results.archive.catalog()
            else np.nan
        )
        if not max(theirs, outcomes.abs().mean()) > MOST_TIMES_APART * min(theirs, outcomes.abs().mean()):
            return target
    raise InputError("Name the hub's target that the study forecasts with --target, such as 'wk inc flu hosp'.")


def _worth_sending(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the weeks that were already reported, and name the places that rest on old data."""
    if rows["label_known"].any():
        problem = (
            f"{rows['label_known'].sum():,} forecasts are of weeks that had been reported, so their ranges have no "
            "width. To forecast how those will be revised, set the target's `release`."
        )
        if rows["label_known"].all():
            raise InputError(problem)
        tell(f"Left out: {problem}")
    if len(stale := rows.loc[rows["stale"] != "", "entity"].unique()):
        tell(f"These rest on a series that is late: {', '.join(filter(None, stale)) or 'all the rows'}.")
    return rows[~rows["label_known"]]


def _tasks(results: Results, hubs: dict[str, Hubverse]) -> list[Task]:
    """Return the hubs' tasks, as the last ingest found them in a repository, or from the folders above their files."""
    kept = results.store.manifest().documents.get("hub_tasks", {})
    tasks = [task for name in hubs for task in json.loads(kept.get(name, "[]"))]
    paths = [results.study.folder / path for hub in hubs.values() if not hub.git for path in hub.paths]
    files = (folder / TASKS_FILE for path in paths for folder in (path, *path.parents[:MOST_FOLDERS_UP]))
    return tasks + [task for file in files if file.is_file() for task in quantile_tasks(file.read_bytes())]


def recorded_at(results: Results, origin: str | None) -> pd.DataFrame:
    cadence = results.study.calendar.cadence
    forecasts = results.forecasts(results.numbered())
    rows = forecasts[forecasts["origin"] == (origin or forecasts["origin"].max())]
    if rows.empty:
        made = cadence.spans(cadence.steps_named(forecasts["origin"]))
        raise InputError(f"{origin} is no origin with a forecast. An origin is a week's last day. There are: {made}.")
    return official_forecasts(results, rows)


def _model_id(given: str | None, study: str) -> str:
    if given and not re.fullmatch(r"\w+-\w+", given, re.ASCII):
        raise InputError(f"A hub names a model TEAM-MODEL, each of letters, digits and _. {given!r} is not.")
    return given or f"Knowable-{study.replace('-', '_')[:16]}"
