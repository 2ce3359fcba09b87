"""Work out each origin's deadline: the last moment whose data its row may use. Each deadline is a cutoff."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, tzinfo
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.moments import Times, end_times, start_times, to_moments
from knowable_vintages.errors import InputError, suggest

# A row is made when this much of its origin is over.
OriginMeaning = Literal["instant", "day", "week", "month", "quarter"]
When: TypeAlias = str | date | pd.Period
# The origins to check, or how many, or None for all.
WantedCutoffs: TypeAlias = When | Collection[When] | int | None


class Cutoff(NamedTuple):
    """An origin's deadline, with the name by which messages call that origin."""

    moment: int
    name: str


def possible_meanings(origins: Times, stated: OriginMeaning | None) -> list[OriginMeaning | None]:
    """List what the origins may mean, from the strictest to the most lenient. None is for periods."""
    if stated:
        meanings = get_args(OriginMeaning)
        if stated not in meanings:
            raise InputError(f"`origins_mean` cannot be {stated!r}. {suggest(str(stated), meanings)}")
        return [stated]
    if isinstance(origins, pd.PeriodIndex):
        return [None]
    local_times = origins.tz_localize(None).unique()
    if not local_times.is_normalized:
        return ["instant"]
    if local_times.is_month_end.all():
        return ["month"]
    if local_times.to_period("M").is_unique:
        return ["instant", "day", "month"]
    return ["instant", "day"]


@dataclass(frozen=True)
class DeadlineRule:
    """The rule that gives an origin its deadline: the end of what it means, and a lag."""

    # None for origins that are periods, which mean their own end.
    meaning: OriginMeaning | None
    lag_days: int
    zone: tzinfo | None

    def deadlines(self, origins: Times) -> np.ndarray:
        """Return each origin's deadline, as a moment."""
        return to_moments(self._ends(origins) + np.timedelta64(self.lag_days, "D"), self.zone)

    def names(self, origins: Times) -> list[str]:
        """Return each origin's name, such as `2020-03`, `2020-03-09` or `2020-03-09 14:00:00`."""
        unit = self._unit(origins)
        if unit in ("M", "Q", "Y"):
            return list(self._ends(origins).strftime("%Y-%m"))
        if unit in ("D", "W"):
            return list(self._ends(origins).strftime("%Y-%m-%d"))
        return [name.removesuffix(" 00:00:00") for name in start_times(origins).strftime("%Y-%m-%d %H:%M:%S")]

    def cutoffs(self, origins: Times) -> list[Cutoff]:
        """Return a cutoff for each distinct deadline, in order."""
        deadlines, first_rows = np.unique(self.deadlines(origins), return_index=True)
        return list(map(Cutoff, deadlines.tolist(), self.names(origins[first_rows])))

    def _unit(self, origins: Times) -> str | None:
        """Return pandas' letter for the period that an origin means, or None for an instant."""
        if self.meaning == "instant":
            return None
        return str(self.meaning.upper() if self.meaning else origins.freqstr)[0]

    def _ends(self, origins: Times) -> pd.DatetimeIndex:
        if self.meaning is None:
            return end_times(origins)
        if self.meaning == "instant":
            return start_times(origins)
        return end_times(start_times(origins).tz_localize(None).to_period(self._unit(origins)))


def choose_cutoffs(cutoffs: list[Cutoff], wanted: WantedCutoffs) -> list[Cutoff]:
    """Return the cutoffs that are named, or so many spread evenly, or with None all."""
    if wanted is None:
        return cutoffs
    if isinstance(wanted, int):
        if wanted < 1:
            raise InputError("`cutoffs` must be at least 1.")
        # The middles of equal stretches: the very first origin has little past, and the last no future.
        middles = (np.arange(wanted) + 0.5) * len(cutoffs) / wanted
        return [cutoffs[position] for position in np.unique(middles.astype(int))]
    names = [str(wanted)] if isinstance(wanted, When) else [str(when) for when in wanted]
    # A month names each origin in it, and a day names its month.
    matches = [[cutoff for cutoff in cutoffs if cutoff.name.startswith(name[: len(cutoff.name)])] for name in names]
    if not matches or not all(matches):
        span = f"from {cutoffs[0].name} to {cutoffs[-1].name}"
        raise InputError(f"Each cutoff must be an origin of the function's output, {span}.")
    return sorted({cutoff for match in matches for cutoff in match})
