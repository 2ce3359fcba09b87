"""As-of views: the values that were known at the end of a day.

The rule "released on or before that day" is written here, as `RELEASED_BY`. Other code calls these functions.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from knowable_vintages.calendar.cadence import Cadence, Months
from knowable_vintages.calendar.periods import Day, Step, period_ending, to_date, to_day
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import COMMON, Facts, History
from knowable_vintages.queries.stored import format_for_display, query, query_for_display
from knowable_vintages.store.engine import connect

# The rule. A release counts from the end of its day.
RELEASED_BY = "released <= day"
# Each question is a day and a step. The answer is every value about that step that held on that day.
_VIEWS = f"""
SELECT question, fact FROM questions JOIN facts USING (step)
WHERE {RELEASED_BY} AND day < superseded AND value IS NOT NULL"""
# The files do not say when a fact was superseded, so there the newest that is known is the one that holds.
_ONE_DAY = f"""
SELECT series, entity, period, arg_max_null(value, released) AS value, max(released) AS released
FROM stored_facts, (SELECT $day AS day) WHERE {RELEASED_BY}
GROUP BY series, entity, period HAVING arg_max_null(value, released) IS NOT NULL
ORDER BY series, entity, period"""
_KNOWN_VINTAGES = f"FROM stored_vintages, (SELECT $day AS day) WHERE {RELEASED_BY}"

_THREAD = threading.local()
_FACTS_AT_ONCE = 500_000
_MOST_VIEWS_WITHOUT_A_QUERY = 8


def is_released_by(history: History, day: Day) -> np.ndarray:
    """Tell which facts had been released by the end of a day. It is `RELEASED_BY`, for facts in memory."""
    return history.released <= day


def holds_on(history: History, day: Day) -> np.ndarray:
    """Tell which facts give the values that held at the end of a day. One view is not worth a query."""
    return is_released_by(history, day) & (day < history.superseded) & ~np.isnan(history.value)


def facts_as_of(history: History, day: Day) -> History:
    """Return the facts that give the values that held at the end of a day."""
    return history.pick(holds_on(history, day))


def archive_as_of(archive: Archive, day: Day, series: list[str] | None = None) -> pd.DataFrame:
    """Return `series, entity, period, value, released` as known at the end of a day, from the Parquet files."""
    return query_for_display(archive, series, _ONE_DAY, day=to_date(day))


def last_release_by(archive: Archive, day: Day, series: list[str] | None = None) -> Day | None:
    """Return the day of the newest vintage of these series, or of any, that had been released by the end of a day."""
    sql = f"SELECT max(released) {_KNOWN_VINTAGES}"
    ((newest,),) = query(archive, series, lambda db: db.execute(sql, {"day": to_date(day)}).fetchall())
    return to_day(newest) if newest else None


def series_released_by(archive: Archive, day: Day, needs_transform_code: bool = False) -> set[str]:
    """Return the series that had a fact by the end of a day, or only those that also had a transformation code."""
    sql = f"SELECT DISTINCT series {_KNOWN_VINTAGES} AND facts > 0"
    if needs_transform_code:
        sql += " AND transform IS NOT NULL"
    rows = query(archive, None, lambda db: db.execute(sql, {"day": to_date(day)}).fetchall())
    return {name for (name,) in rows}


@dataclass(frozen=True)
class View:
    """One series as it was known on each of several days.

    For each value, `rows` has its row in the history, `day_indices` the position of its day, and `columns` the
    position of its step in that day's window.
    """

    history: History
    rows: np.ndarray
    day_indices: np.ndarray
    columns: np.ndarray

    def in_order(self) -> "View":
        """Return the view sorted by day, and then as the history is."""
        order = np.lexsort((self.rows, self.day_indices))
        return View(self.history, self.rows[order], self.day_indices[order], self.columns[order])

    @property
    def facts(self) -> History:
        """The fact behind each value."""
        return self.history.pick(self.rows)


def as_of_views(
    facts: Facts, series: Sequence[str], cadence: Cadence, days: np.ndarray, last_steps: np.ndarray, width: int
) -> dict[str, View]:
    """Return each series as it was known on each day, over the `width` steps up to that day's last step."""
    first = cadence.first_day(Step(int(last_steps.min()) - width + 1))
    last = cadence.last_day(Step(int(last_steps.max())))
    histories = {name: facts.history(name, first, last) for name in series}
    if len(days) > _MOST_VIEWS_WITHOUT_A_QUERY:
        return _by_range_join(histories, cadence, days, last_steps, width)
    first_days = cadence.first_day(last_steps[:, None] + 1 - np.arange(width + 1)[::-1]).astype("int32")
    return {name: _by_masks(history, days, first_days) for name, history in histories.items()}


def _by_masks(history: History, days: np.ndarray, first_days: np.ndarray) -> View:
    """Work out a few views in NumPy. `first_days` has a row for each day: those of its steps, and of the step after."""
    rows = []
    columns = []
    for day, bounds in zip(days.tolist(), np.searchsorted(history.end, first_days), strict=True):
        window = history.pick(slice(bounds[0], bounds[-1]))
        holding = bounds[0] + np.flatnonzero(holds_on(window, day))
        facts_per_step = np.diff(np.searchsorted(holding, bounds))
        rows.append(holding)
        columns.append(np.repeat(np.arange(len(facts_per_step)), facts_per_step))
    day_indices = np.repeat(np.arange(len(days)), list(map(len, rows)))
    return View(history, np.concatenate(rows), day_indices, np.concatenate(columns))


def _by_range_join(
    by_series: dict[str, History], cadence: Cadence, days: np.ndarray, last_steps: np.ndarray, width: int
) -> dict[str, View]:
    """Work out many views of many series in one query."""
    series = list(by_series)
    histories = list(by_series.values())
    all_facts = History(*map(np.concatenate, zip(*histories, strict=True)))
    steps = (last_steps[:, None] - np.arange(width)[::-1]).ravel()
    questions = {"question": np.arange(len(steps), dtype="int32"), "step": steps, "day": np.repeat(days, width)}
    numbered = {"fact": np.arange(len(all_facts.value), dtype="int32"), "step": cadence.step_of(all_facts.end)}
    connection = _thread_connection()
    connection.register("facts", all_facts._asdict() | numbered)
    connection.register("questions", questions)
    answer = {name: np.asarray(column) for name, column in connection.execute(_VIEWS).fetchnumpy().items()}
    connection.unregister("facts")

    sizes = [len(history.value) for history in histories]
    owners = np.repeat(np.arange(len(series), dtype=np.min_scalar_type(len(series))), sizes)[answer["fact"]]
    ends = np.cumsum(np.bincount(owners, minlength=len(series)))
    answers_by_series = np.split(np.argsort(owners, kind="stable"), ends[:-1])
    found = {}
    offset = 0
    for name, history, answers in zip(series, histories, answers_by_series, strict=True):
        day_indices, columns = np.divmod(answer["question"][answers], width)
        found[name] = View(history, answer["fact"][answers] - offset, day_indices, columns)
        offset += len(history.value)
    return found


def _thread_connection() -> DuckDBPyConnection:
    """Return this thread's own database. It has one thread, since most questions are small and more only slow them."""
    if not hasattr(_THREAD, "connection"):
        _THREAD.connection = connect(threads=1)
    return _THREAD.connection


def whole_views(facts: Facts, series: Sequence[str], days: np.ndarray) -> Iterator[pd.DataFrame]:
    """Yield a table of all that was known on each day, as `knowable as-of` prints it.

    In a study of one entity, its own facts hide the common ones.
    """
    months = Months()
    names = sorted(series)
    first, last = months.step_of(np.array(facts.span(names)))
    timeless = set(names) - set(facts.dated(names))
    categories = {name: facts.series[name].categories for name in names if facts.series[name].categories}
    size = sum(len(facts.series[name].history.value) for name in names)
    batch_size = max(_FACTS_AT_ONCE // (1 + size), 1)
    for start in range(0, len(days), batch_size):
        batch = days[start : start + batch_size]
        found = as_of_views(facts, names, months, batch, np.full(len(batch), last), last - first + 1)
        for place, day in enumerate(batch):
            parts = [_view_columns(facts, name, view, place, day) for name, view in found.items()]
            table = pd.DataFrame({column: np.concatenate([part[column] for part in parts]) for column in parts[0]})
            yield format_for_display(table, timeless, categories)


def _view_columns(facts: Facts, name: str, view: View, place: int, day: Day) -> dict[str, np.ndarray]:
    series = facts.series[name]
    known = view.history.pick(view.rows[view.day_indices == place])
    if not facts.is_panel and facts.entered(name)[0] <= day:
        is_own = known.entity != COMMON
        if series.fills_with_zero:  # the common zeros still stand for the periods that it lacks
            known = known.pick(is_own | ~np.isin(known.end, known.end[is_own]))
        else:
            known = known.pick(is_own)
    known = known.pick(np.lexsort((known.end, known.entity)))
    return {
        "series": np.full(len(known.value), name, object),
        "entity": series.entity_names[known.entity],
        "period": period_ending(known.end, series.frequency).astype("M8[D]").astype("M8[s]"),
        "value": known.value,
        "released": known.released.astype("M8[D]").astype("M8[s]"),
    }
