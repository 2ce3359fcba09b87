"""What an origin means: the last moment whose data its row may use."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, tzinfo
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.moments import Times, ends, moments, starts
from knowable_vintages.errors import InputError, suggest

Meaning = Literal["instant", "day", "week", "month", "quarter"]
When: TypeAlias = str | date | pd.Period
Cutoffs: TypeAlias = When | Collection[When] | int | None


class Cutoff(NamedTuple):
    moment: int
    name: str


def possible_meanings(origins: Times, stated: Meaning | None) -> list[Meaning | None]:
    """From the strictest to the most lenient. None is for periods, which mean their own end."""
    if stated:
        if stated not in get_args(Meaning):
            raise InputError(f"`origins_mean` cannot be {stated!r}. {suggest(str(stated), get_args(Meaning))}")
        return [stated]
    if isinstance(origins, pd.PeriodIndex):
        return [None]
    clock = origins.tz_localize(None).unique()
    if not clock.is_normalized:
        return ["instant"]
    if clock.is_month_end.all():
        return ["month"]
    return ["instant", "day", "month"] if clock.to_period("M").is_unique else ["instant", "day"]


@dataclass(frozen=True)
class Timetable:
    meaning: Meaning | None
    lag_days: int
    zone: tzinfo | None

    def _ends(self, origins: Times) -> pd.DatetimeIndex:
        if self.meaning is None:
            return ends(origins)
        if self.meaning == "instant":
            return starts(origins)
        return starts(origins).tz_localize(None).to_period(self.meaning[0].upper()).end_time

    def deadlines(self, origins: Times) -> np.ndarray:
        return moments(self._ends(origins) + pd.Timedelta(days=self.lag_days), self.zone)

    def names(self, origins: Times) -> list[str]:
        """Such as `2020-03`, `2020-03-09` or `2020-03-09 14:00:00`."""
        if self.meaning in ("month", "quarter") or (self.meaning is None and origins.freqstr[0] in "MQY"):
            return list(self._ends(origins).strftime("%Y-%m"))
        if self.meaning in ("day", "week") or (self.meaning is None and origins.freqstr[0] in "WD"):
            return list(self._ends(origins).strftime("%Y-%m-%d"))
        return [name.removesuffix(" 00:00:00") for name in starts(origins).strftime("%Y-%m-%d %H:%M:%S")]

    def cutoffs(self, origins: Times) -> list[Cutoff]:
        deadlines, first = np.unique(self.deadlines(origins), return_index=True)
        return list(map(Cutoff, deadlines.tolist(), self.names(origins[first])))


def chosen_cutoffs(every: list[Cutoff], wanted: Cutoffs) -> list[Cutoff]:
    if wanted is None:
        return every
    if isinstance(wanted, int):
        if wanted < 1:
            raise InputError("`cutoffs` must be at least 1.")
        # The middles of equal stretches: the very first origin has little past, and the last no future.
        return [every[place] for place in np.unique(((np.arange(wanted) + 0.5) * len(every) / wanted).astype(int))]
    texts = [str(when) for when in ([wanted] if isinstance(wanted, When) else wanted)]
    picks = [[cutoff for cutoff in every if cutoff.name.startswith(text[: len(cutoff.name)])] for text in texts]
    if not picks or not all(picks):
        span = f"from {every[0].name} to {every[-1].name}"
        raise InputError(f"Each cutoff must be an origin of the function's output, {span}.")
    return sorted({cutoff for pick in picks for cutoff in pick})
