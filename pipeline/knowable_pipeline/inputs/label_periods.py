"""Which periods a label is about, where the target's periods may be longer than the study's steps."""

from dataclasses import dataclass

import numpy as np

from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.queries.facts import Facts, Series


@dataclass(frozen=True)
class LabelPeriods:
    procedure: Procedure
    # The target's series with the longest periods.
    longest: Series

    @classmethod
    def of(cls, facts: Facts, procedure: Procedure) -> "LabelPeriods":
        series = (facts.series[name] for name in procedure.target_series)
        return cls(procedure, max(series, key=lambda one: procedure.cadence.steps_in(one.frequency)))

    @property
    def steps_in_one(self) -> int:
        return self.procedure.cadence.steps_in(self.longest.frequency)

    def last_steps(self, steps: np.ndarray) -> np.ndarray:
        """Return the last step of the period that contains each."""
        if self.steps_in_one == 1:
            return steps
        cadence = self.procedure.cadence
        return cadence.step_of(self.longest.end_of_period_holding(cadence.last_day(steps)) + 1) - 1

    def covered(self, origins: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each step ahead: the step whose outcome is read, and whether it counts.

        A label is about the period that contains its step. One `within` is about the first period, and those that
        end on the way.
        """
        ahead = np.arange(1, horizon + 1) if self.procedure.target.within else np.array([horizon])
        steps = origins + ahead[:, None]
        last_of_period = self.last_steps(steps)
        counts = (last_of_period == steps) & (steps > last_of_period[0])
        counts[0] = True
        return np.where(counts, last_of_period, last_of_period[0]), counts

    def earlier_forecasts(self, origin: int, horizon: int) -> list[tuple[int, int]]:
        """Return the origins and horizons since the freeze that are about the same outcome, newest first."""
        procedure = self.procedure
        found = []
        origins = procedure.origins(procedure.freeze, origin - 1)
        ours, _ = self.covered(np.array([origin]), horizon)
        for other in (other for other, tree in procedure.outcomes.items() if tree == procedure.outcomes[horizon]):
            theirs, _ = self.covered(origins, other)
            is_same = (theirs.min(axis=0) == ours.min()) & (theirs.max(axis=0) == ours.max())
            found += [(earlier, other) for earlier in origins[is_same].tolist()]
        return sorted(found, key=lambda pair: (-pair[0], abs(pair[1] - horizon)))
