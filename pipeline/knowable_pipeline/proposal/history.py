"""Describe the target's history, from which a study's calendar, features and candidates are chosen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import Day, Frequency, period_end, weekday
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query_frame

_FIRST_RELEASES = """
SELECT entity, period, min(released) AS released, arg_min(value, released) AS value, min(value) AS least,
       bool_and(value IN (0, 1)) AS is_binary
FROM stored_facts WHERE value IS NOT NULL GROUP BY ALL ORDER BY period, entity"""
MOST_ZEROS = 0.2
LEAST_ENTITIES_FOR_WAVES = 3
# With more weeks than these, a season can be learnt from each entity's own past.
MOST_WEEKS_FOR_WAVES = 5 * 52
# In a wave, this week's rise is correlated at least so much with last week's.
LEAST_MOMENTUM = 0.3


@dataclass(frozen=True)
class TargetHistory:
    """The target's values as first published, from which a proposed study takes its calendar and its shape."""

    frequency: Frequency
    # With `entity, end, released, value`, and over all its releases the `least` value and whether it `is_binary`.
    rows: pd.DataFrame

    @classmethod
    def load(cls, archive: Archive, target: str) -> "TargetHistory":
        """Read a series from the archive."""
        catalog = archive.catalog()
        if target not in catalog or (rows := query_frame(archive, [target], _FIRST_RELEASES)).empty:
            raise InputError(f"{target!r} has no value in any period that has ended, so there is nothing to go by.")
        frequency = catalog[target].frequency
        periods, released = (rows[name].to_numpy("M8[D]").astype("int64") for name in ("period", "released"))
        return cls(frequency, rows.assign(end=period_end(periods, frequency), released=released))

    @property
    def entity_count(self) -> int:
        """How many entities it has."""
        return self.rows["entity"].nunique()

    @property
    def is_panel(self) -> bool:
        """Whether its entities have names."""
        return bool((self.rows["entity"] != "").any())

    @property
    def is_event(self) -> bool:
        """Whether it has 0s and 1s, and nothing else."""
        return bool(self.rows["is_binary"].all()) and self.rows["value"].nunique() == 2

    @property
    def has_negatives(self) -> bool:
        """Whether any of its values is below 0."""
        return bool(self.rows["least"].min() < 0)

    def newest_releases(self) -> pd.DataFrame:
        """Return each day that brought a newer period, as `released`, with that period's `end`."""
        newest = self.rows.groupby("released")["end"].max().cummax().drop_duplicates()
        return newest.reset_index()

    def closed_weekdays(self) -> list[int]:
        """Return the days of the week, from 0 for Monday, on which no entity ever has a value."""
        return np.setdiff1d(range(7), weekday(self.rows["end"].to_numpy())).tolist()

    def count_by(self, day: Day) -> int:
        """Count the values that were out by a day."""
        return int((self.rows["released"] <= day).sum())

    def is_sparse(self, day: Day) -> bool:
        """Tell whether, by a day, it had so many zeros that a few periods say little of an entity's level."""
        return bool((self.rows.loc[self.rows["released"] <= day, "value"] == 0).mean() > MOST_ZEROS)

    def comes_in_waves(self, day: Day) -> bool:
        """Tell whether, by a day, it was a short panel of weekly counts that rise and fall together for weeks."""
        rows = self.rows[self.rows["released"] <= day]
        is_short_panel = rows["entity"].nunique() >= LEAST_ENTITIES_FOR_WAVES
        is_short_panel &= rows["end"].nunique() <= MOST_WEEKS_FOR_WAVES
        if self.frequency != "weekly" or not is_short_panel or self.has_negatives or (rows["value"] % 1).any():
            return False
        rises = (rows.pivot(index="end", columns="entity", values="value") ** 0.25).diff().mean(axis=1)
        with np.errstate(all="ignore"):
            return bool(rises.count() > 2 and rises.autocorr() > LEAST_MOMENTUM)
