"""Which periods a label is about, where the target's periods may be longer than the study's steps."""

from dataclasses import dataclass

import numpy as np

from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar.periods import PERIOD_DAYS, Step
from knowable_vintages.queries.facts import Facts, Series


@dataclass(frozen=True)
class LabelPeriods:
    """The target's periods on the study's grid, such as quarters on a grid of months."""

    procedure: Procedure
    # The target's series with the longest periods.
    longest: Series

    @classmethod
    def from_facts(cls, facts: Facts, procedure: Procedure) -> "LabelPeriods":
        """Return the periods of a procedure's target."""
        series = (facts.series[name] for name in procedure.target_series)
        return cls(procedure, max(series, key=lambda one: procedure.cadence.steps_in(one.frequency)))

    @property
    def steps_in_period(self) -> int:
        """The most steps that one period reaches into."""
        return self.procedure.cadence.steps_in(self.longest.frequency)

    @property
    def season_length(self) -> int:
        """The number of periods in a season: a week of days, or else a year."""
        if self.steps_in_period == 1:
            return self.procedure.cadence.season_length
        return round(PERIOD_DAYS["yearly"] / PERIOD_DAYS[self.longest.frequency])

    def last_steps(self, steps: np.ndarray) -> np.ndarray:
        """Return the last step of the period that contains each."""
        if self.steps_in_period == 1:
            return steps
        cadence = self.procedure.cadence
        return cadence.step_of(self.longest.end_of_period_holding(cadence.last_day(steps)) + 1) - 1

    def covered(self, origins: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps whose outcomes make each origin's label, and whether each counts, by step ahead and origin.

        A label is about the period that contains its step. One `within` is about the first period, and those that
        end on the way.
        """
        ahead = np.arange(1, horizon + 1) if self.procedure.target.within else np.array([horizon])
        steps = origins + ahead[:, None]
        last_of_period = self.last_steps(steps)
        is_counted = (last_of_period == steps) & (steps > last_of_period[0])
        is_counted[0] = True
        return np.where(is_counted, last_of_period, last_of_period[0]), is_counted

    def target_steps(self, origins: np.ndarray, horizon: int) -> np.ndarray:
        """Return the last step of the period that each origin's label is about, or for one `within` of its last."""
        steps, _ = self.covered(origins, horizon)
        return steps.max(axis=0)

    def earlier_forecasts(self, origin: Step, horizon: int) -> list[tuple[Step, int]]:
        """Return the origins and horizons since the freeze that are about the same outcome, newest first."""
        procedure = self.procedure
        earlier_origins = procedure.test_origins(procedure.origins(procedure.freeze, Step(origin - 1)))
        steps, _ = self.covered(np.array([origin]), horizon)
        pairs = []
        for other_horizon, tree in procedure.outcomes.items():
            if tree != procedure.outcomes[horizon]:
                continue
            other_steps, _ = self.covered(earlier_origins, other_horizon)
            is_same = (other_steps.min(axis=0) == steps.min()) & (other_steps.max(axis=0) == steps.max())
            pairs += [(earlier, other_horizon) for earlier in earlier_origins[is_same].tolist()]
        return sorted(pairs, key=lambda pair: (-pair[0], abs(pair[1] - horizon)))
