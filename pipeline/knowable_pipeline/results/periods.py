"""Name the period that each forecast is about, as the archive names it and as people do."""

from datetime import date

import numpy as np
import pandas as pd

from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import Day, Frequency, end_of_period_holding, period_end, period_ending
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import first_period


def forecast_periods(rows: pd.DataFrame, study: StudyFile, archive: Archive) -> np.ndarray:
    """Return the date of each row's period: a day, a week's last or a longer period's first. `within`, the last."""
    return period_ending(*forecast_period_ends(rows, study, archive)).astype("M8[D]").astype("M8[s]")


def forecast_period_ends(rows: pd.DataFrame, study: StudyFile, archive: Archive) -> tuple[np.ndarray, Frequency]:
    """Return the last day of each row's period, and the frequency of those periods."""
    cadence = study.calendar.cadence
    days = cadence.last_day(cadence.steps_named(rows["origin"]) + rows["horizon"].to_numpy(int))
    catalog = archive.catalog()
    trees = (study.expand_definitions(study.target.expression_at(horizon)) for horizon in study.target.horizons)
    frequencies = {name: catalog[name].frequency for tree in trees for name in tree.series if name in catalog}
    longest = max(frequencies, key=lambda name: cadence.steps_in(frequencies[name]), default=None)
    if not longest or cadence.steps_in(frequencies[longest]) == 1:
        return days, cadence.frequency
    frequency = frequencies[longest]
    one_end = Day(int(period_end(np.array(first_period(archive, longest)), frequency)))
    return end_of_period_holding(days, frequency, one_end), frequency


def period_titles(last_days: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Put periods into words, such as `September 2008` or `2024 Q1`, given their last days."""
    distinct, codes = np.unique(last_days, return_inverse=True)
    return np.array([_period_title(day, frequency) for day in distinct.astype("M8[D]").tolist()], object)[codes]


def _period_title(last: date, frequency: Frequency) -> str:
    if frequency == "daily":
        return f"{last:%a} {last.day} {last:%b %Y}"
    if frequency == "weekly":
        return f"the week to {last.day} {last:%b %Y}"
    if frequency == "monthly":
        return f"{last:%B %Y}"
    if frequency == "quarterly" and last.month % 3 == 0:
        return f"{last.year} Q{last.month // 3}"
    if frequency == "yearly" and last.month == 12:
        return str(last.year)
    return f"the {frequency.removesuffix('ly')} to {last:%B %Y}"
