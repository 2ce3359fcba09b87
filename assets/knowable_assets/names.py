"""The names that Dagster knows a study by: its assets' keys, its resource, its jobs and the tags of its runs."""

import re
from collections.abc import Sequence

import dagster as dg

from knowable_pipeline.stages import graph
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest

STUDY_TAG = "knowable/study"
# `schedule`, `sensor` or `command`. A run that a person launches from the UI has none.
TRIGGER_TAG = "knowable/trigger"
CAUSE_TAG = "knowable/cause"
# Later origins get no first forecast from the run.
THROUGH_TAG = "knowable/through"
# With this, no forecast of the run is an official one.
NOT_LIVE_TAG = "knowable/not_live"
LONGEST_TAG = 500


def dagster_name(name: str) -> str:
    """Return a name as Dagster takes it: with only letters, digits and underscores."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return plain if plain == name else f"{plain}_{digest(name)[:4]}"


def definition_name(study: StudyFile, role: str) -> str:
    """Return the name of one of a study's jobs, schedules, sensors or resources, such as `lab_update`."""
    return f"{dagster_name(study.name)}_{role}"


def asset_key(study: StudyFile, name: str) -> dg.AssetKey:
    """Return the key of a stage's asset."""
    return dg.AssetKey([study.name, name])


def study_file_key(study: StudyFile) -> dg.AssetKey:
    """Return the key of the study file's asset."""
    return asset_key(study, "study_file")


def source_key(study: StudyFile, source: str) -> dg.AssetKey:
    """Return the key of a source's asset."""
    return dg.AssetKey([study.name, "source", dagster_name(source)])


def file_keys(study: StudyFile) -> list[dg.AssetKey]:
    """Return the keys of the assets that read files: the study file and the sources."""
    return [study_file_key(study), *(source_key(study, source) for source in study.sources)]


def all_keys(study: StudyFile) -> list[dg.AssetKey]:
    """Return the keys of all of a study's assets."""
    return [*file_keys(study), *(asset_key(study, stage.name) for stage in graph.ASSETS if study.forecasts)]


def run_tags(study: StudyFile, trigger: str, cause: str) -> dict[str, str]:
    """Return the tags that say who asked for a run, and why."""
    return {STUDY_TAG: study.name, TRIGGER_TAG: trigger, CAUSE_TAG: cause[:LONGEST_TAG]}


def origin_tags(cadence: Cadence, origins: Sequence[Step]) -> dict[str, str]:
    """Return the tag that names a run's origins, such as `knowable/weeks`."""
    return {f"knowable/{cadence.unit}s": cadence.spans(origins)}


def is_automatic(run: dg.DagsterRun) -> bool:
    """Tell whether the schedule or the sensor launched a run."""
    return run.tags.get(TRIGGER_TAG) in ("schedule", "sensor")
