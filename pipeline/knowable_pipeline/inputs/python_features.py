"""Work out the features that are Python functions. Each call is handed only one entity's as-of view."""

from collections.abc import Iterator
from typing import SupportsFloat

import numpy as np
import pandas as pd

from knowable_pipeline.expressions.windows import Windows
from knowable_pipeline.inputs.partial_steps import is_within_cut
from knowable_pipeline.study.resolving import ColumnDefinition
from knowable_pipeline.study.user_code import Code
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Frequency, month_of, months_in, period_end, period_start
from knowable_vintages.errors import InputError
from knowable_vintages.progress import stdout_to_stderr
from knowable_vintages.queries.as_of import whole_views
from knowable_vintages.queries.facts import Facts


def evaluate_python_feature(
    name: str,
    column: ColumnDefinition,
    code: Code,
    windows: Windows,
    is_wanted: np.ndarray,
    count: int,
    needs_history: bool,
) -> np.ndarray:
    """Call the function for each view and entity that is wanted. Return its last `count` steps, as `evaluate` does."""
    facts = windows.facts
    cadence = windows.cadence
    steps = windows.steps(0, count)
    values = np.full((len(windows.days), len(facts.entities), count), np.nan)
    with stdout_to_stderr():
        function = code.find(column.text)
        for place, whole_view in enumerate(whole_views(facts, column.series, windows.days)):
            origin = cadence.name(windows.last_steps[place])
            for entity, view in _split_by_entity(whole_view, facts, is_wanted[place]):
                argument = view.copy()
                argument.attrs = {"origin": origin, "entity": facts.entities[entity]}
                try:
                    result = function(argument)
                    values[place, entity] = _put_on_steps(result, view, facts, cadence, steps[place], needs_history)
                except Exception as error:
                    where = f"{origin} for {facts.entities[entity]!r}" if facts.is_panel else origin
                    raise InputError(f"Feature {name!r} fails at origin {where}: {code.describe(error)}") from None
    return np.where(np.isfinite(values), values, np.nan)


def _split_by_entity(view: pd.DataFrame, facts: Facts, is_wanted: np.ndarray) -> Iterator[tuple[int, pd.DataFrame]]:
    """Yield each wanted entity with its own facts, and the common facts that apply to it."""
    if not facts.is_panel:
        yield 0, view
        return
    no_rows = np.zeros(0, int)
    rows_by_entity = view.groupby("entity", observed=True).indices
    common = np.asarray(rows_by_entity.get("", no_rows))
    series = view["series"].to_numpy()
    cells = view.groupby(["series", "period"], dropna=False, observed=True).ngroup().to_numpy()
    is_zero = np.array([facts.series[name].fills_with_zero for name in series[common]], bool)
    for entity in np.flatnonzero(is_wanted):
        own = np.asarray(rows_by_entity.get(facts.entities[entity], no_rows))
        # Its own series hides the common one. The zeros of a list of events are hidden period by period.
        is_hidden = np.where(is_zero, np.isin(cells[common], cells[own]), np.isin(series[common], series[own]))
        rows = np.append(own, common[~is_hidden])
        rows = rows[np.argsort(cells[rows])]
        yield int(entity), view.iloc[rows].reset_index(drop=True)


def _put_on_steps(
    result: pd.Series | SupportsFloat | None,
    view: pd.DataFrame,
    facts: Facts,
    cadence: Cadence,
    steps: np.ndarray,
    needs_history: bool,
) -> np.ndarray:
    """Return a value for each step from what a function returned: nothing, the newest step's number, or a Series."""
    if result is None or result is pd.NA or (isinstance(result, pd.Series) and not result.count()):
        return np.full(len(steps), np.nan)
    if not isinstance(result, pd.Series):
        if needs_history:
            raise TypeError("to train on the newest vintage, it must return a Series indexed by period")
        return np.where(steps == steps[-1], float(result), np.nan)

    result = result.dropna()
    starts, ends, values = _periods_and_values(result, view, facts)
    last_days = cadence.last_day(steps)
    if needs_history and len(ends) > 1 and (starts == ends).all():
        period_days = 7 if np.diff(ends).min() >= 7 else 1
        is_kept = is_within_cut(ends, np.minimum(ends[-1:], last_days[-1]), period_days, cadence)
        starts = starts[is_kept]
        ends = ends[is_kept]
        values = values[is_kept]
    if (ends - starts).min() > 7 and cadence.is_filled_by_longer_periods:
        # A step takes the period that holds its last day.
        chosen = np.searchsorted(starts, last_days, "right") - 1
        has_value = (chosen >= 0) & (last_days <= ends[chosen])
    else:
        # A step takes the last period that ends in it.
        period_steps = cadence.step_of(ends)
        chosen = np.searchsorted(period_steps, steps, "right") - 1
        has_value = (chosen >= 0) & (period_steps[chosen] == steps)
    return np.where(has_value, values[chosen], np.nan)


def _periods_and_values(
    result: pd.Series, view: pd.DataFrame, facts: Facts
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first day, the last day and the value of each period in a function's result, in order."""
    if not isinstance(result.index, pd.DatetimeIndex | pd.PeriodIndex):
        raise TypeError("it must return a number, or a Series indexed by period")
    result = result.sort_index()
    index = result.index
    if isinstance(index, pd.PeriodIndex):
        # A daily period's number is its day. Timestamps would not reach before 1677 in pandas 2.
        starts = index.asfreq("D", "START").astype("int64").to_numpy()
        ends = index.asfreq("D", "END").astype("int64").to_numpy()
    else:
        starts = _to_days(pd.DatetimeIndex(index).tz_localize(None))
        ends = period_end(starts, _infer_frequency(starts, view, facts))
    return starts, ends, result.to_numpy(float)


def _infer_frequency(days: np.ndarray, view: pd.DataFrame, facts: Facts) -> Frequency:
    """Infer what a result's dates name. A month's first day may name a longer period, if the view's series do so."""
    if (period_start(days, "monthly") != days).any():
        return "daily"
    periods = {str(name): _to_days(dates) for name, dates in view.groupby("series", observed=True)["period"]}
    for frequency in ("yearly", "half-yearly", "quarterly"):
        alike = [periods[name] for name in periods if facts.series[name].frequency == frequency]
        if not alike or (np.diff(month_of(days)) % months_in(frequency)).any():
            continue
        if len(alike) == len(facts.dated(periods)) or np.isin(days, np.concatenate(alike)).all():
            return frequency
    return "monthly"


def _to_days(dates: pd.Series | pd.Index) -> np.ndarray:
    return dates.to_numpy().astype("M8[D]").astype("int64")
