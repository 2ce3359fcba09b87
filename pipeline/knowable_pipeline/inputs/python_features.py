"""Features that are Python functions. Each is handed only one entity's as-of view."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from knowable_pipeline.inputs.partial_steps import is_within_cut
from knowable_pipeline.inputs.windows import Windows
from knowable_pipeline.study.resolving import Definition
from knowable_pipeline.study.user_code import Code
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Frequency, month_of, months_in, period_end, period_start
from knowable_vintages.errors import InputError
from knowable_vintages.progress import chatter_to_stderr
from knowable_vintages.queries.as_of import whole_views
from knowable_vintages.queries.facts import Facts


def by_function(
    name: str, column: Definition, code: Code, windows: Windows, entities: np.ndarray, count: int, needs_history: bool
) -> np.ndarray:
    """The last `count` steps of what the function gives for the entities marked, by view, entity and step."""
    facts = windows.facts
    cadence = windows.cadence
    values = np.full((len(windows.days), len(facts.entities), count), np.nan)
    with chatter_to_stderr():
        function = code.find(column.text)
        for place, whole in enumerate(whole_views(facts, column.series, windows.days)):
            origin = cadence.name(windows.last_steps[place])
            steps = windows.steps(0, count)[place]
            for entity, view in _of_each_entity(whole, facts, entities[place]):
                shown = view.copy()
                shown.attrs = {"origin": origin, "entity": facts.entities[entity]}
                try:
                    values[place, entity] = _on_steps(function(shown), view, facts, cadence, steps, needs_history)
                except Exception as error:
                    where = f"{origin} for {facts.entities[entity]!r}" if facts.is_panel else origin
                    raise InputError(f"Feature {name!r} fails at origin {where}: {code.describe(error)}") from None
    return np.where(np.isfinite(values), values, np.nan)


def _of_each_entity(view: pd.DataFrame, facts: Facts, exists: np.ndarray) -> Iterator[tuple[int, pd.DataFrame]]:
    if not facts.is_panel:
        yield 0, view
        return
    places = view.groupby("entity").indices
    series = view["series"].to_numpy()
    common = places.get("", np.zeros(0, int))
    cells = view.groupby(["series", "period"], dropna=False).ngroup().to_numpy()
    is_zero = np.array([facts.series[name].fills_with_zero for name in series[common]], bool)
    for entity in np.flatnonzero(exists):
        own = places.get(facts.entities[entity], common[:0])
        # Its own series hides the common one. The zeros of a list of events are hidden period by period.
        is_hidden = np.where(is_zero, np.isin(cells[common], cells[own]), np.isin(series[common], series[own]))
        rows = np.append(own, common[~is_hidden])
        rows = rows[np.argsort(cells[rows])]
        yield int(entity), view.iloc[rows].reset_index(drop=True)


def _on_steps(
    result: Any, view: pd.DataFrame, facts: Facts, cadence: Cadence, steps: np.ndarray, needs_history: bool
) -> np.ndarray:
    """A function returns a number, None, or a Series by period."""
    if result is None or result is pd.NA or (isinstance(result, pd.Series) and not result.count()):
        return np.full(len(steps), np.nan)
    if not isinstance(result, pd.Series):
        if needs_history:
            raise TypeError("to train on the newest vintage, it must return a Series indexed by period")
        return np.where(steps == steps[-1], float(result), np.nan)
    if not isinstance(result.index, pd.DatetimeIndex | pd.PeriodIndex):
        raise TypeError("it must return a number, or a Series indexed by period")
    result = result.dropna().sort_index()
    starts, ends = _spans(result.index, view, facts)
    if needs_history and len(ends) > 1 and (starts == ends).all():
        last_seen = np.minimum(ends[-1:], cadence.last_day(steps[-1]))
        is_kept = is_within_cut(ends, last_seen, 7 if np.diff(ends).min() >= 7 else 1, cadence)
        result = result[is_kept]
        starts = starts[is_kept]
        ends = ends[is_kept]
    newest = np.searchsorted(cadence.step_of(ends), steps, "right") - 1
    is_held = (newest >= 0) & (cadence.step_of(ends)[newest] == steps)
    if (ends - starts).min() > 7 and cadence.is_filled_by("monthly"):
        newest = np.searchsorted(starts, cadence.last_day(steps), "right") - 1
        is_held = (newest >= 0) & (cadence.last_day(steps) <= ends[newest])
    return np.where(is_held, result.to_numpy(float)[newest], np.nan)


def _spans(index: pd.Index, view: pd.DataFrame, facts: Facts) -> tuple[np.ndarray, np.ndarray]:
    """The first and last day of each period in a result."""
    if isinstance(index, pd.PeriodIndex):
        return _days(index.start_time), _days(index.end_time)
    days = _days(index.tz_localize(None))
    return days, period_end(days, _frequency(days, view, facts))


def _frequency(days: np.ndarray, view: pd.DataFrame, facts: Facts) -> Frequency:
    """A first day may name a month or a longer period. It is taken as the series in the view have it."""
    periods = {str(name): _days(dates) for name, dates in view.groupby("series")["period"]}
    if (period_start(days, "monthly") != days).any():
        return "daily"
    for longer in ("yearly", "half-yearly", "quarterly"):
        theirs = [periods[name] for name in periods if facts.series[name].frequency == longer]
        is_spaced_so = theirs and not (np.diff(month_of(days)) % months_in(longer)).any()
        if is_spaced_so and (len(theirs) == len(facts.dated(periods)) or np.isin(days, np.concatenate(theirs)).all()):
            return longer
    return "monthly"


def _days(dates: Any) -> np.ndarray:
    return dates.to_numpy().astype("M8[D]").astype("int64")
