"""Which forecasts rest on a series that has fallen behind its own rhythm."""

import numpy as np

from knowable_pipeline.inputs.panel import Panel
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.lags import after_lag
from knowable_vintages.calendar.periods import Frequency, later_end
from knowable_vintages.packed_keys import LEAST, paired
from knowable_vintages.queries.facts import COMMON, EVER, Facts

RECENT_GAPS = 12
# A release is missed after one and a half usual gaps, and a few days for holidays.
GAPS_ALLOWED = 1.5
DAYS_OF_GRACE = 5
PERIOD_DAYS = {"daily": 1, "weekly": 7, "monthly": 30, "quarterly": 91, "half-yearly": 183, "yearly": 365}


def usual_gap(days: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Return the median gap between the days, along the last axis, that brought a newest period, or else a period."""
    gaps = np.ma.masked_equal(np.diff(days)[..., -RECENT_GAPS:], 0)
    usual = (
        np.where(gaps.count(axis=-1) > 1, np.ma.median(gaps, axis=-1), 0) if gaps.size else np.zeros(days.shape[:-1])
    )
    return np.maximum(usual, PERIOD_DAYS.get(frequency, 366))


def is_overdue(waited: np.ndarray | int, usual: np.ndarray | int) -> np.ndarray:
    return np.greater(waited, GAPS_ALLOWED * usual + DAYS_OF_GRACE)


class Lateness:
    """Judges each entity by its own rhythm, and by the lag that its source declares."""

    def __init__(self, facts: Facts, series: list[str], cadence: Cadence, today: int = EVER) -> None:
        self.facts = facts
        self.cadence = cadence
        self.today = today
        self.advances = {name: facts.advances(name) for name in facts.dated(series)}
        self.cells = {name: paired(news.entity, news.released) for name, news in self.advances.items()}

    def of(self, rows: Panel) -> np.ndarray:
        """For each row of one origin, its late series as text."""
        day = min(self.cadence.as_of_day(rows.origins[0]), self.today)
        texts = np.full(len(rows), "", object)
        for name in self.advances:
            is_late = self._is_late(name, rows.entities, day)
            texts[is_late] = np.where(texts[is_late] == "", name, texts[is_late] + f", {name}")
        return texts

    def _is_late(self, name: str, entities: np.ndarray, day: int) -> np.ndarray:
        series = self.facts.series[name]
        news = self.advances[name]
        cells = self.cells[name]
        has_own = (self.facts.entered(name)[entities] <= day) & (not series.has_quiet_entities)
        owners = np.where(has_own, entities, COMMON)
        first = np.searchsorted(cells, paired(owners, LEAST))
        last = np.searchsorted(cells, paired(owners, day), "right") - 1
        is_late = np.zeros(len(entities), bool)
        known = np.flatnonzero(last >= first)
        waited = day - news.released[last[known]]
        # Few are overdue by even the shortest gap, so only theirs are worked out.
        suspects = known[is_overdue(waited, PERIOD_DAYS.get(series.frequency, 366))]
        recent = np.maximum(last[suspects, None] - np.arange(RECENT_GAPS + 1)[::-1], first[suspects, None])
        is_late[suspects] = is_overdue(
            day - news.released[last[suspects]], usual_gap(news.released[recent], series.frequency)
        )
        if series.lag is not None:
            due = after_lag(later_end(news.end[last[known]], series.frequency, 1), series.lag)
            may_skip_days = series.frequency == "daily" and not series.has_quiet_entities
            is_late[known] |= due + DAYS_OF_GRACE * may_skip_days <= day
        return is_late
