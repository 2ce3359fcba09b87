"""Notice when a study no longer fits the assets and partitions that Dagster fixed when the code loaded."""

import os

from knowable_assets.names import dagster_name
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.digest import digest

RELOAD = "The study's sources, horizons or dates have changed. Reload the definitions, and launch again."


def note_loaded(study: StudyFile) -> None:
    """Note the study as the code server first loads it. Its runs load the code again, and inherit the note."""
    os.environ.setdefault(_variable(study), _shape(study))


def needs_reload(study: StudyFile) -> bool:
    """Tell whether the study has changed since then in a way that Dagster has to know of."""
    return os.getenv(_variable(study)) != _shape(study)


def _variable(study: StudyFile) -> str:
    return f"KNOWABLE_LOADED_{dagster_name(study.name)}"


def _shape(study: StudyFile) -> str:
    calendar = study.optional_calendar
    dates = calendar and (calendar.every, calendar.freeze, calendar.end, calendar.stride, study.target.horizons)
    return digest({name: source.format for name, source in study.sources.items()}, study.timezone, dates)
