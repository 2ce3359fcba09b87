"""Other futures for a DataFrame of facts, with revisions and new periods. Its columns keep their types."""

from collections.abc import Collection, Iterator, Mapping
from datetime import date

import numpy as np
import pandas as pd

from knowable_pipeline.audit.functions.moments import DAY, NEVER, ends, holds_times, moments, read_times
from knowable_pipeline.audit.functions.timed_tables import ALONE, Tables
from knowable_pipeline.audit.overlay import domain_of, other_values
from knowable_vintages.errors import InputError

REQUIRED = ("series", "period", "released", "value")
_PERIODS_ADDED = 3


class FactFrame:
    always_altered = True
    supposition = "a series that has no revisions were revised"

    def __init__(self, facts: pd.DataFrame) -> None:
        if missing := [name for name in REQUIRED if name not in facts]:
            example = next((name for name in facts if holds_times(facts[name])), "created_at")
            raise InputError(
                f"Name the column that says when each row became known, as in known={example!r}. Without it the table "
                f"must hold facts ({', '.join(REQUIRED)}, and maybe entity), but it lacks the column {missing[0]!r}."
            )
        if facts.empty or facts[["period", "released"]].isna().any(axis=None):
            raise InputError("The facts are empty, or some have no period or release date.")
        try:
            self._released = _days(facts["released"])
            self._period = _days(facts["period"])
            self._values = facts["value"].to_numpy(float, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise InputError(f"The facts need ISO dates and numeric values: {str(error).splitlines()[0]}") from None
        self._facts = facts = facts.reset_index(drop=True)
        self._rows = {str(name): rows for name, rows in facts.groupby("series", observed=True).indices.items()}
        self.names = list(self._rows)
        self.known = {name: self._released[rows] * DAY for name, rows in self._rows.items()}
        self._domains = {name: domain_of(self._values[rows]) for name, rows in self._rows.items()}
        line = [name for name in ("series", "entity") if name in facts]
        self._cell = facts.groupby([*line, "period"], observed=True, dropna=False).ngroup().to_numpy()
        repeated = pd.Index(self._cell).duplicated()
        self._is_revised = self._of([name for name, rows in self._rows.items() if repeated[rows].any()])
        self._last_rows, self._next_periods = self._continuations(line)

    def rows_due(self, moment: int) -> int:
        """Code that takes its origins from the facts has them up to the last release that it is shown."""
        released = self._released * DAY
        return int(released[released <= moment].max(initial=NEVER))

    def without(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        later = self._of(names) & (self._released > moment // DAY)
        yield {ALONE: self._facts[~later].reset_index(drop=True)}
        yield {ALONE: self._facts.assign(value=np.where(later, np.nan, self._values))}

    def without_rows(self, rows: Mapping[str, list[int]]) -> Tables:
        gone = [row for name, places in rows.items() for row in self._rows[name][places]]
        return {ALONE: self._facts.drop(index=gone).reset_index(drop=True)}

    def row(self, name: str, place: int) -> pd.Series:
        return self._facts.iloc[self._rows[name][place]]

    def thinned(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        """Facts have a known form, so they are altered instead."""
        yield from ()

    def altered(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        day = moment // DAY
        chosen = self._of(names)
        yield {ALONE: self._extended(day, chosen, chosen & self._is_revised)}
        yield {ALONE: self._changed(day, chosen & (self._released > day))}

    def supposed(self, moment: int) -> Tables:
        """Reading the final vintage is harmless only while a series is never revised."""
        everything = self._of(self.names)
        return {ALONE: self._extended(moment // DAY, everything, everything)}

    def controls(self, moment: int) -> Iterator[Tables]:
        earlier = self._released <= moment // DAY
        older = self._released <= np.median(self._released[earlier]) if earlier.any() else earlier
        for facts in (self._changed(moment // DAY, earlier), self._facts[~older], self._facts[older]):
            yield {ALONE: facts}

    def never_altered(self) -> list[str]:
        return [repr(name) for name in self._facts if name not in (*REQUIRED, "entity")]

    def blind_spots(self, first_cutoff: int) -> Iterator[str]:
        if columns := self.never_altered():
            yield f"The values in {', '.join(columns)} were deleted with their facts, but never altered."

    def _of(self, series: Collection[str]) -> np.ndarray:
        chosen = np.zeros(len(self._facts), bool)
        for name in series:
            chosen[self._rows[name]] = True
        return chosen

    def _changed(self, day: int, chosen: np.ndarray) -> pd.DataFrame:
        random = np.random.default_rng(abs(day))
        others = self._values.copy()
        for name, rows in self._rows.items():
            others[rows] = other_values(others[rows], self._domains[name], random)
        values = pd.Series(np.where(chosen, others, self._values))
        return self._facts.assign(value=values.astype(self._facts["value"].dtype))

    def _extended(self, day: int, chosen: np.ndarray, to_revise: np.ndarray) -> pd.DataFrame:
        """Later values change, periods are revised on the day after, and new ones follow the last."""
        in_order = np.argsort(self._released, kind="stable")
        known = in_order[(to_revise & (self._released <= day))[in_order]]
        newest = known[~pd.Index(self._cell[known]).duplicated(keep="last")]
        revised = newest[~np.isin(self._cell[newest], self._cell[self._released == day + 1])]
        continued = chosen[self._last_rows]
        periods = self._next_periods[continued]
        sources = np.concatenate([revised, self._last_rows[continued]])
        after_all = max(day, self._released.max()) + 1
        days = np.concatenate([np.full(len(revised), day + 1), np.maximum(periods + 92, after_all)])

        added = self._changed(day, chosen).iloc[sources].reset_index(drop=True)
        added["released"] = _like(self._facts["released"], days)
        new_periods = _like(self._facts["period"], periods)
        added["period"] = pd.concat([added["period"][: len(revised)], new_periods], ignore_index=True)
        facts = pd.concat([self._changed(day, chosen & (self._released > day)), added])
        # Added rows go where the table's order would have them, since honest code may rely on that order.
        by_release = (np.diff(self._released) >= 0).all()
        places = [self._released, days] if by_release else [np.arange(len(self._facts)), sources]
        return facts.iloc[np.argsort(np.concatenate(places), kind="stable")].reset_index(drop=True)

    def _continuations(self, line: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each series and entity, its last row a few times over, and the periods that follow that row's."""
        last_rows = []
        periods = []
        for rows in self._facts.groupby(self._facts.groupby(line, dropna=False).ngroup()).indices.values():
            days = np.unique(self._period[rows])
            if len(days) > 1:
                last_rows += [rows[np.lexsort((self._released[rows], self._period[rows]))[-1]]] * _PERIODS_ADDED
                periods += [_following(days, step + 1) for step in range(_PERIODS_ADDED)]
        return np.array(last_rows, int), np.array(periods, "int64")


def _days(column: pd.Series) -> np.ndarray:
    return moments(ends(read_times(column)), None) // DAY


def _following(days: np.ndarray, steps: int) -> int:
    gap = int(np.diff(days).min())
    if gap < 28:
        return int(days[-1]) + steps * gap
    last = pd.Timestamp(int(days[-1]), unit="D")
    months = steps * round(gap / 30)
    offset = pd.offsets.MonthEnd(months) if last.is_month_end else pd.DateOffset(months=months)
    return (last + offset - pd.Timestamp(0)).days


def _like(column: pd.Series, days: np.ndarray) -> pd.Series:
    """The days, written as the column writes its own."""
    dates = pd.Series(days.astype("M8[D]").astype("M8[s]"))
    example = column.iloc[0]
    if isinstance(column.dtype, pd.PeriodDtype):
        return dates.dt.to_period(column.dt.freq)
    if isinstance(example, str) and "Q" in example:
        return dates.dt.to_period("Q").astype("str")
    if isinstance(example, str):
        return dates.dt.strftime("%Y-%m-%d").str[: len(example)]
    if type(example) is date:
        return dates.dt.date
    return dates.dt.tz_localize(getattr(example, "tz", None)).astype(column.dtype)
