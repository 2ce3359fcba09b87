"""Perturb a table of facts, with the columns series, period, released and value. Its columns keep their types.

Its form is known, so its futures can also hold revisions and new periods.
"""

from collections.abc import Collection, Iterator
from datetime import date

import numpy as np
import pandas as pd
from typing_extensions import override

from knowable_pipeline.audit.functions.moments import (
    BEFORE_ALL,
    MICROSECONDS_IN_DAY,
    end_times,
    holds_times,
    read_times,
    to_moments,
)
from knowable_pipeline.audit.functions.perturber import ONLY_TABLE, Perturber, RowGroup, Tables
from knowable_pipeline.audit.redraw import domain_of, redraw
from knowable_vintages.calendar.periods import Day, to_date, to_day
from knowable_vintages.errors import InputError

REQUIRED = ("series", "period", "released", "value")
_PERIODS_ADDED = 3
# An added period is released at least this long after its date, by when even a quarter has ended.
_DAYS_TO_RELEASE = 92


class FactTablePerturber(Perturber):
    """The perturber of a table of facts. Each series is a group of rows, and releases count by the day."""

    always_alters = True
    hypothesis = "a series that has no revisions were revised"

    def __init__(self, facts: pd.DataFrame) -> None:
        _check_form(facts)
        facts = facts.reset_index(drop=True)
        self._facts = facts
        try:
            self._released = _read_days(facts["released"])
            self._period = _read_days(facts["period"])
            self._values = facts["value"].to_numpy(float, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise InputError(f"The facts need ISO dates and numeric values: {str(error).splitlines()[0]}") from None
        groups = {
            str(name): RowGroup(ONLY_TABLE, np.asarray(rows), self._released[rows] * MICROSECONDS_IN_DAY)
            for name, rows in facts.groupby("series", observed=True).indices.items()
        }
        super().__init__({ONLY_TABLE: facts}, groups)
        self._domains = {name: domain_of(self._values[group.positions]) for name, group in groups.items()}

        # A line is one series of one entity, and a cell is one period of a line.
        line_columns = [name for name in ("series", "entity") if name in facts]
        self._cell = _number_groups(facts, [*line_columns, "period"])
        is_revision = pd.Index(self._cell).duplicated()
        self._revised_series = {name for name, group in groups.items() if is_revision[group.positions].any()}
        self._last_rows, self._next_periods = self._plan_new_periods(_number_groups(facts, line_columns))

    @override
    def deleted(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        yield from super().deleted(moment, names)
        # A function that fails without the later facts gets them blank instead.
        is_later = self._is_in(names) & (self._released > _day_of(moment))
        yield {ONLY_TABLE: self._facts.assign(value=np.where(is_later, np.nan, self._values))}

    @override
    def thinned(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        # Facts are altered at every cutoff instead.
        yield from ()

    @override
    def altered(self, moment: int, names: Collection[str]) -> Iterator[Tables]:
        day = _day_of(moment)
        yield {ONLY_TABLE: self._rewrite_future(day, names, self._revised_series.intersection(names))}
        # A function that fails on added rows gets only other values.
        yield {ONLY_TABLE: self._redraw(day, self._is_in(names) & (self._released > day))}

    @override
    def hypothetical(self, moment: int) -> Tables:
        # Reading the final vintage is harmless only while a series is never revised.
        return {ONLY_TABLE: self._rewrite_future(_day_of(moment), self.names, self.names)}

    @override
    def controls(self, moment: int) -> Iterator[Tables]:
        day = _day_of(moment)
        is_earlier = self._released <= day
        is_old = self._released <= np.median(self._released[is_earlier]) if is_earlier.any() else is_earlier
        for facts in (self._redraw(day, is_earlier), self._facts[~is_old], self._facts[is_old]):
            yield {ONLY_TABLE: facts}

    @override
    def rows_due_by(self, moment: int) -> int:
        # Code that takes its origins from the facts has them up to the last release that it is shown.
        released = self._released * MICROSECONDS_IN_DAY
        return int(released[released <= moment].max(initial=BEFORE_ALL))

    @override
    def unaltered_columns(self) -> list[str]:
        return [repr(name) for name in self._facts if name not in (*REQUIRED, "entity")]

    @override
    def blind_spots(self, first_cutoff: int) -> Iterator[str]:
        if columns := self.unaltered_columns():
            yield f"The values in {', '.join(columns)} were deleted with their facts, but never altered."

    def _is_in(self, series: Collection[str]) -> np.ndarray:
        """Flag the facts of these series."""
        flags = np.zeros(len(self._facts), bool)
        for name in series:
            flags[self.groups[name].positions] = True
        return flags

    def _redraw(self, day: Day, is_changed: np.ndarray) -> pd.DataFrame:
        """Return the facts with other values in the flagged rows. The day seeds the draws."""
        random = np.random.default_rng(abs(day))
        redrawn = self._values.copy()
        for name, group in self.groups.items():
            redrawn[group.positions] = redraw(redrawn[group.positions], self._domains[name], random)
        values = pd.Series(np.where(is_changed, redrawn, self._values))
        return self._facts.assign(value=values.astype(self._facts["value"].dtype))

    def _rewrite_future(self, day: Day, series: Collection[str], revised_series: Collection[str]) -> pd.DataFrame:
        """Return the facts with another future for these series.

        Their later values change, and new periods follow their last. Those of `revised_series` are also revised on the
        next day. Each added row is a copy of a real one, with another value and other dates.
        """
        is_chosen = self._is_in(series)
        redrawn = self._redraw(day, is_chosen)
        pieces = [self._redraw(day, is_chosen & (self._released > day))]

        revised_rows = self._rows_to_revise(day, revised_series)
        revision_days = np.full(len(revised_rows), day + 1)
        if len(revised_rows):
            pieces.append(self._copy_rows(redrawn, revised_rows, released=revision_days))

        is_continued = is_chosen[self._last_rows]
        last_rows = self._last_rows[is_continued]
        periods = self._next_periods[is_continued]
        release_days = np.maximum(periods + _DAYS_TO_RELEASE, max(day, self._released.max()) + 1)
        if len(last_rows):
            pieces.append(self._copy_rows(redrawn, last_rows, released=release_days, period=periods))

        # Added rows go where the table's order would have them, since honest code may rely on that order.
        if (np.diff(self._released) >= 0).all():
            sort_key = np.concatenate([self._released, revision_days, release_days])
        else:
            sort_key = np.concatenate([np.arange(len(self._facts)), revised_rows, last_rows])
        return pd.concat(pieces).iloc[np.argsort(sort_key, kind="stable")].reset_index(drop=True)

    def _copy_rows(self, facts: pd.DataFrame, rows: np.ndarray, **days: np.ndarray) -> pd.DataFrame:
        """Return copies of these rows with other days in the named columns."""
        dates = {name: _write_days_like(self._facts[name], column) for name, column in days.items()}
        return facts.iloc[rows].reset_index(drop=True).assign(**dates)

    def _rows_to_revise(self, day: Day, series: Collection[str]) -> np.ndarray:
        """Return the newest row by the day of each cell of these series, unless the next day revises it already."""
        by_release = np.argsort(self._released, kind="stable")
        is_known = self._is_in(series) & (self._released <= day)
        known = by_release[is_known[by_release]]
        newest = known[~pd.Index(self._cell[known]).duplicated(keep="last")]
        return newest[~np.isin(self._cell[newest], self._cell[self._released == day + 1])]

    def _plan_new_periods(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each line's last row a few times over, and beside them the periods that follow that row's."""
        last_rows = []
        periods = []
        for rows in self._facts.groupby(lines).indices.values():
            days = np.unique(self._period[rows])
            if len(days) < 2:
                continue
            last_row = rows[np.lexsort((self._released[rows], self._period[rows]))[-1]]
            for count in range(1, _PERIODS_ADDED + 1):
                last_rows.append(last_row)
                periods.append(_later_period(days, count))
        return np.array(last_rows, int), np.array(periods, "int64")


def _check_form(facts: pd.DataFrame) -> None:
    if missing := [name for name in REQUIRED if name not in facts]:
        example = next((name for name in facts if holds_times(facts[name])), "created_at")
        raise InputError(
            f"Name the column that says when each row became known, as in known={example!r}. Without it the table "
            f"must hold facts ({', '.join(REQUIRED)}, and maybe entity), but it lacks the column {missing[0]!r}."
        )
    if facts.empty or facts[["period", "released"]].isna().any(axis=None):
        raise InputError("The facts are empty, or some have no period or release date.")


def _number_groups(facts: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Return a number for each row, which rows share if they are equal in these columns."""
    return facts.groupby(columns, observed=True, dropna=False).ngroup().to_numpy()


def _day_of(moment: int) -> Day:
    return Day(moment // MICROSECONDS_IN_DAY)


def _read_days(column: pd.Series) -> np.ndarray:
    return to_moments(end_times(read_times(column)), None) // MICROSECONDS_IN_DAY


def _later_period(days: np.ndarray, count: int) -> Day:
    """Return the period that comes `count` after the last of these, going by their smallest gap."""
    gap = int(np.diff(days).min())
    if gap < 28:
        return Day(int(days[-1]) + count * gap)
    last = pd.Timestamp(to_date(days[-1]))
    months = count * round(gap / 30)
    offset = pd.offsets.MonthEnd(months) if last.is_month_end else pd.DateOffset(months=months)
    return to_day((last + offset).date())


def _write_days_like(column: pd.Series, days: np.ndarray) -> pd.Series:
    dates = pd.Series(days.astype("M8[D]").astype("M8[s]"))
    example = column.iloc[0]
    if isinstance(column.dtype, pd.PeriodDtype):
        return dates.dt.to_period(column.dt.freq)
    if isinstance(example, str):
        if "Q" in example:
            texts = dates.dt.to_period("Q").astype(str)
        else:
            texts = dates.dt.strftime("%Y-%m-%d").str[: len(example)]
        # New days are none of a categorical's categories.
        return texts if isinstance(column.dtype, pd.CategoricalDtype) else texts.astype(column.dtype)
    if type(example) is date:
        return dates.dt.date
    return dates.dt.tz_localize(getattr(example, "tz", None)).astype(column.dtype)
