"""The rule for when a series is late, and which forecasts rest on a series that is."""

import numpy as np

from knowable_pipeline.inputs.panel import Panel
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.lags import after_lag
from knowable_vintages.calendar.periods import PERIOD_DAYS, Day, Frequency, later_end
from knowable_vintages.packed_keys import LEAST, pack_keys
from knowable_vintages.queries.facts import COMMON, EVER, Facts

RECENT_GAPS = 12
# A release is missed after one and a half usual gaps, and a few days for holidays.
GAPS_ALLOWED = 1.5
DAYS_OF_GRACE = 5


def is_overdue(release_days: np.ndarray, frequency: Frequency, today: Day) -> np.ndarray:
    """Tell whether the next release is overdue, given the days of the earlier ones in order along the last axis."""
    return today - release_days[..., -1] > GAPS_ALLOWED * usual_gap(release_days, frequency) + DAYS_OF_GRACE


def usual_gap(release_days: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Return the median of the recent gaps between the days along the last axis, and at least one period."""
    gaps = np.diff(release_days)[..., -RECENT_GAPS:]
    median = np.zeros(release_days.shape[:-1])
    if gaps.size:
        real_gaps = np.ma.masked_equal(gaps, 0)
        median = np.where(real_gaps.count(axis=-1) > 1, np.ma.median(real_gaps, axis=-1), 0)
    return np.maximum(median, PERIOD_DAYS[frequency])


class Lateness:
    """Which series are late for each entity, by its own usual gaps and by the lag that the source declares."""

    def __init__(self, facts: Facts, series: list[str], cadence: Cadence, today: Day = EVER) -> None:
        self.facts = facts
        self.cadence = cadence
        self.today = today
        # For each series, the releases that brought an entity a new period, and a sorted key of each.
        self._advances = {name: facts.advances(name) for name in facts.dated(series)}
        self._keys = {name: pack_keys(advances.entity, advances.released) for name, advances in self._advances.items()}

    def late_series(self, rows: Panel) -> np.ndarray:
        """Return, for each row of one origin, the names of its late series as one text."""
        day = min(self.cadence.as_of_day(rows.origins[0]), self.today)
        names = np.full(len(rows), "", object)
        for name in self._advances:
            is_late = self._is_late(name, rows.entities, day)
            names[is_late] = np.where(names[is_late] == "", name, names[is_late] + f", {name}")
        return names

    def _is_late(self, name: str, entities: np.ndarray, day: Day) -> np.ndarray:
        series = self.facts.series[name]
        advances = self._advances[name]
        has_own = (self.facts.entered(name)[entities] <= day) & (not series.has_quiet_entities)
        owners = np.where(has_own, entities, COMMON)
        # Each row's first and last advance by that day.
        first = np.searchsorted(self._keys[name], pack_keys(owners, LEAST))
        last = np.searchsorted(self._keys[name], pack_keys(owners, day), "right") - 1
        has_any = np.flatnonzero(last >= first)

        # Few are overdue by even the shortest gap, so only their usual gaps are worked out.
        suspects = has_any[is_overdue(advances.released[last[has_any], None], series.frequency, day)]
        recent = np.maximum(last[suspects, None] - np.arange(RECENT_GAPS + 1)[::-1], first[suspects, None])
        is_late = np.zeros(len(entities), bool)
        is_late[suspects] = is_overdue(advances.released[recent], series.frequency, day)
        if series.lag is not None:
            due = after_lag(later_end(advances.end[last[has_any]], series.frequency, 1), series.lag)
            may_skip_days = series.frequency == "daily" and not series.has_quiet_entities
            is_late[has_any] |= due + DAYS_OF_GRACE * may_skip_days <= day
        return is_late
