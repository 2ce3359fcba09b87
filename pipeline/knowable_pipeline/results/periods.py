"""Name the period that each forecast is about, as the archive names it."""

import numpy as np
import pandas as pd

from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.calendar.periods import Day, end_of_period_holding, period_end, period_ending
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import first_period


def forecast_periods(rows: pd.DataFrame, study: StudyFile, archive: Archive) -> np.ndarray:
    """Return the date of each row's period: a day, a week's last or a longer period's first. `within`, the last."""
    cadence = study.calendar.cadence
    days = cadence.last_day(cadence.steps_named(rows["origin"]) + rows["horizon"].to_numpy(int))
    catalog = archive.catalog()
    trees = (study.expand_definitions(study.target.expression_at(horizon)) for horizon in study.target.horizons)
    frequencies = {name: catalog[name].frequency for tree in trees for name in tree.series if name in catalog}
    longest = max(frequencies, key=lambda name: cadence.steps_in(frequencies[name]), default=None)
    frequency = cadence.frequency
    if longest and cadence.steps_in(frequencies[longest]) > 1:
        frequency = frequencies[longest]
        one_end = Day(int(period_end(np.array(first_period(archive, longest)), frequency)))
        days = end_of_period_holding(days, frequency, one_end)
    return period_ending(days, frequency).astype("M8[D]").astype("M8[s]")
