"""Which periods a label is about, where the target's periods may be longer than the study's steps."""

from dataclasses import dataclass

import numpy as np

from pipeline.study.procedure import Procedure
from vintages.queries.facts import Facts, Series


@dataclass(frozen=True)
class LabelPeriods:
    procedure: Procedure
    # The target's series with the longest periods.
    longest: Series

    @classmethod
    def of(cls, facts: Facts, procedure: Procedure) -> "LabelPeriods":
        series = (facts.series[name] for name in procedure.target_series)
        return cls(procedure, max(series, key=lambda one: procedure.cadence.slots_in(one.frequency)))

    @property
    def slots_in_one(self) -> int:
        return self.procedure.cadence.slots_in(self.longest.frequency)

    def last_slots(self, slots: np.ndarray) -> np.ndarray:
        """Return the last slot of the period that contains each."""
        if self.slots_in_one == 1:
            return slots
        cadence = self.procedure.cadence
        return cadence.slot_of(self.longest.end_of_period_holding(cadence.last_day(slots)) + 1) - 1

    def covered(self, origins: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each step ahead: the slot whose outcome is read, and whether it counts.

        A label is about the period that contains its slot. One `within` is about the first period, and those that
        end on the way.
        """
        steps = np.arange(1, horizon + 1) if self.procedure.target.within else np.array([horizon])
        slots = origins + steps[:, None]
        last_of_period = self.last_slots(slots)
        counts = (last_of_period == slots) & (slots > last_of_period[0])
        counts[0] = True
        return np.where(counts, last_of_period, last_of_period[0]), counts

    def earlier_forecasts(self, origin: int, horizon: int) -> list[tuple[int, int]]:
        """Return the origins and horizons since the freeze that are about the same outcome, newest first."""
        procedure, found = self.procedure, []
        origins = procedure.origins(procedure.freeze, origin - 1)
        ours, _ = self.covered(np.array([origin]), horizon)
        for other in (other for other, tree in procedure.outcomes.items() if tree == procedure.outcomes[horizon]):
            theirs, _ = self.covered(origins, other)
            is_same = (theirs.min(axis=0) == ours.min()) & (theirs.max(axis=0) == ours.max())
            found += [(earlier, other) for earlier in origins[is_same].tolist()]
        return sorted(found, key=lambda pair: (-pair[0], abs(pair[1] - horizon)))
