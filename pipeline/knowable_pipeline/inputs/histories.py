"""The series themselves, on the study's grid as known at an origin. A model of histories is handed these."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.panel import text_column
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step, period_start
from knowable_vintages.digest import digest

TARGET = "target"


def period_dates(cadence: Cadence, steps: np.ndarray) -> np.ndarray:
    """Return the date that names each step: a month's first day, or a week's last."""
    return period_start(cadence.last_day(steps), cadence.frequency).astype("M8[D]").astype("M8[s]")


@dataclass(frozen=True)
class Histories:
    """The values of the target and of some other series, for each entity that has any value of the target."""

    # The target comes first.
    columns: list[str]
    # Each one's place in `Facts.entities`, and its name.
    entities: np.ndarray
    names: np.ndarray
    # By entity, step and column. The last step is the origin.
    values: np.ndarray
    origin: Step

    @classmethod
    def from_grids(
        cls, grids: dict[str, np.ndarray], undated: list[str], names: np.ndarray, origin: Step
    ) -> "Histories":
        """Keep the part of some grids, by entity and step, that has values. An `undated` one begins with the others."""
        entities = np.flatnonzero(~np.isnan(grids[TARGET]).all(axis=1))
        values = np.stack([grid[entities] for grid in grids.values()], axis=-1)
        dated = [place for place, name in enumerate(grids) if name not in undated]
        has_begun = np.logical_or.accumulate(~np.isnan(values[..., dated]).all(axis=-1), axis=1)
        values[~has_begun] = np.nan
        first = np.count_nonzero(~has_begun.any(axis=0))
        return cls(list(grids), entities, names[entities], np.ascontiguousarray(values[:, first:]), origin)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its contents."""
        return digest(
            self.columns, self.names.tolist(), np.where(np.isnan(self.values), np.nan, self.values), self.origin
        )

    @property
    def target_count(self) -> int:
        """How many values of the target it has."""
        return int((~np.isnan(self.values[..., 0])).sum())

    def table(self, cadence: Cadence) -> pd.DataFrame:
        """Return `entity, period` and the columns, from each entity's first value up to the origin."""
        has_begun = np.logical_or.accumulate(~np.isnan(self.values).all(axis=-1), axis=1)
        entities, places = np.nonzero(has_begun)
        periods = period_dates(cadence, self.origin - np.arange(has_begun.shape[1])[::-1])
        keys = pd.DataFrame({"entity": text_column(self.names, entities), "period": periods[places]})
        return keys.join(pd.DataFrame(self.values[has_begun], columns=self.columns))
