"""Overlays on a user's own DataFrame of facts. Its columns keep the types that they came with."""

from collections.abc import Collection
from datetime import date

import numpy as np
import pandas as pd

from pipeline.audit.overlay import domain_of, other_values
from vintages.errors import InputError

REQUIRED = ("series", "period", "released", "value")
_PERIODS_ADDED = 3


def day_numbers(column: pd.Series) -> np.ndarray:
    dates = column.dt.end_time if isinstance(column.dtype, pd.PeriodDtype) else pd.to_datetime(column, format="ISO8601")
    return dates.dt.tz_localize(None).to_numpy().astype("M8[D]").astype("int64")


def _like(column: pd.Series, days: np.ndarray) -> pd.Series:
    dates, example = pd.Series(days.astype("M8[D]").astype("M8[s]")), column.iloc[0]
    if isinstance(column.dtype, pd.PeriodDtype):
        return dates.dt.to_period(column.dt.freq)
    if isinstance(example, str):
        return (
            dates.dt.to_period("Q").astype("str")
            if "Q" in example
            else dates.dt.strftime("%Y-%m-%d").str[: len(example)]
        )
    return (
        dates.dt.date
        if type(example) is date
        else dates.dt.tz_localize(getattr(example, "tz", None)).astype(column.dtype)
    )


class FactFrame:
    def __init__(self, facts: pd.DataFrame) -> None:
        if missing := [name for name in REQUIRED if name not in facts]:
            raise InputError(
                f"The facts lack the column {missing[0]!r}. They need {', '.join(REQUIRED)}, and may have entity."
            )
        if facts.empty or facts[["period", "released"]].isna().any(axis=None):
            raise InputError("The facts are empty, or some have no period or release date.")
        try:
            self.released, self.period = day_numbers(facts["released"]), day_numbers(facts["period"])
            self.values = facts["value"].to_numpy(float, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise InputError(f"The facts need ISO dates and numeric values: {str(error).splitlines()[0]}") from None
        if isinstance(first := facts["released"].iloc[0], str) and len(first) == len("2020-01"):
            self.released = day_numbers(pd.Series(pd.PeriodIndex(facts["released"], freq="M")))
        self.facts = facts.reset_index(drop=True)
        self.rows = {str(name): rows for name, rows in self.facts.groupby("series", observed=True).indices.items()}
        self.domains = {name: domain_of(self.values[rows]) for name, rows in self.rows.items()}
        entity = ["entity"] if "entity" in facts else []
        self._line = self.facts.groupby(["series", *entity], observed=True, dropna=False).ngroup().to_numpy()
        self._cell = self.facts.groupby(["series", *entity, "period"], observed=True, dropna=False).ngroup().to_numpy()
        repeated = pd.Index(self._cell).duplicated()
        self._is_revised = self._of([name for name, rows in self.rows.items() if repeated[rows].any()])

    def _of(self, series: Collection[str]) -> np.ndarray:
        chosen = np.zeros(len(self.facts), bool)
        for name in series:
            chosen[self.rows[name]] = True
        return chosen

    def deleted(self, day: int, series: Collection[str]) -> pd.DataFrame:
        return self.facts[~(self._of(series) & (self.released > day))].reset_index(drop=True)

    def _other_values(self, day: int) -> np.ndarray:
        random, values = np.random.default_rng(abs(day)), self.values.copy()
        for name, rows in self.rows.items():
            values[rows] = other_values(values[rows], self.domains[name], random)
        return values

    def _with_values(self, rows: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
        return rows.assign(value=pd.Series(values, rows.index).astype(self.facts["value"].dtype))

    def blanked(self, day: int, series: Collection[str]) -> pd.DataFrame:
        """The nearest thing to deletion that keeps every row."""
        return self.facts.assign(value=np.where(self._of(series) & (self.released > day), np.nan, self.values))

    def control(self, day: int) -> pd.DataFrame:
        return self._with_values(self.facts, np.where(self.released <= day, self._other_values(day), self.values))

    def altered(self, day: int, series: Collection[str], add: bool = True, revise_all: bool = False) -> pd.DataFrame:
        """Later values change, and new periods follow the last. A series that is ever revised is so the day after."""
        chosen, others = self._of(series), self._other_values(day)
        changed = self._with_values(self.facts, np.where(chosen & (self.released > day), others, self.values))
        if not add:
            return changed
        in_order = np.argsort(self.released, kind="stable")
        known = in_order[(chosen & (self._is_revised | revise_all) & (self.released <= day))[in_order]]
        newest = known[~pd.Index(self._cell[known]).duplicated(keep="last")]
        newest = newest[~np.isin(self._cell[newest], self._cell[self.released == day + 1])]
        sources, periods = self._new_periods(chosen)
        days = np.concatenate(
            [np.full(len(newest), day + 1), np.maximum(periods + 92, max(day, self.released.max()) + 1)]
        )
        added = self._with_values(
            self.facts.iloc[np.concatenate([newest, sources])].reset_index(drop=True),
            others[np.concatenate([newest, sources])],
        )
        added["released"] = _like(self.facts["released"], days)
        added["period"] = pd.concat(
            [added["period"][: len(newest)], _like(self.facts["period"], periods)], ignore_index=True
        )
        return self._in_place(pd.concat([changed, added], ignore_index=True), np.concatenate([newest, sources]), days)

    def _new_periods(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each series and entity, its last row a few times over, and the periods that follow that row's."""
        sources, periods = [], []
        for rows in pd.Series(self._line).groupby(self._line).indices.values():
            days = np.unique(self.period[rows])
            if chosen[rows[0]] and len(days) > 1:
                gap, last = int(np.diff(days).min()), pd.Timestamp(int(days[-1]), unit="D")
                months = pd.offsets.MonthEnd if last.is_month_end else lambda count: pd.DateOffset(months=count)
                for step in range(1, _PERIODS_ADDED + 1):
                    following = last + (months(step * round(gap / 30)) if gap >= 28 else pd.Timedelta(days=step * gap))
                    sources.append(rows[np.lexsort((self.released[rows], self.period[rows]))[-1]])
                    periods.append((following - pd.Timestamp(0)).days)
        return np.array(sources, int), np.array(periods, "int64")

    def _in_place(self, rows: pd.DataFrame, sources: np.ndarray, days: np.ndarray) -> pd.DataFrame:
        """Added rows go where the table's order would have them, since honest code may rely on that order."""
        if (np.diff(self.released) >= 0).all():
            order = np.argsort(np.concatenate([self.released, days]), kind="stable")
        else:
            order = np.argsort(np.concatenate([np.arange(len(self.facts)), sources]), kind="stable")
        return rows.iloc[order].reset_index(drop=True)
