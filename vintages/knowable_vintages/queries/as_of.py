"""What was knowable on a day. The rule is written here and nowhere else."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_vintages.calendar.cadence import Cadence, Months
from knowable_vintages.calendar.periods import period_ending, to_date
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import COMMON, Facts, History
from knowable_vintages.queries.stored import readable, shown
from knowable_vintages.store.engine import connect

KNOWN = "released <= day"
# Each question is a day and a step. The answer is every value about that step that held on that day.
_VIEWS = f"""
SELECT question, fact FROM questions JOIN facts USING (step)
WHERE {KNOWN} AND day < superseded AND value IS NOT NULL"""
# The files do not say when a fact was superseded, so there the newest that is known is the one that holds.
_ONE_DAY = f"""
SELECT series, entity, period, arg_max_null(value, released) AS value, max(released) AS released
FROM stored_facts, (SELECT $day AS day) WHERE {KNOWN}
GROUP BY series, entity, period HAVING arg_max_null(value, released) IS NOT NULL
ORDER BY series, entity, period"""
_THREAD = threading.local()
_FACTS_AT_ONCE = 500_000
_MOST_VIEWS_WITHOUT_A_QUERY = 8


def holds_on(history: History, day: int) -> np.ndarray:
    """For a single view of facts in memory, which is not worth a query."""
    return (history.released <= day) & (day < history.superseded) & ~np.isnan(history.value)


def held_on(history: History, day: int) -> History:
    return history.pick(holds_on(history, day))


def archive_as_of(archive: Archive, day: int, series: list[str] | None = None) -> pd.DataFrame:
    """`series, entity, period, value, released`, straight from the Parquet files."""
    return shown(archive, series, _ONE_DAY, day=to_date(day))


@dataclass(frozen=True)
class View:
    """One series in many views: `rows` of its history, each with its view and its column in that view's window."""

    history: History
    rows: np.ndarray
    places: np.ndarray
    columns: np.ndarray

    def in_order(self) -> "View":
        order = np.lexsort((self.rows, self.places))
        return View(self.history, self.rows[order], self.places[order], self.columns[order])

    @property
    def facts(self) -> History:
        return self.history.pick(self.rows)


def views(
    facts: Facts, series: Sequence[str], cadence: Cadence, days: np.ndarray, last_steps: np.ndarray, width: int
) -> dict[str, View]:
    """On each day, the `width` steps up to that day's last step."""
    first = cadence.first_day(int(last_steps.min()) - width + 1)
    last = cadence.last_day(int(last_steps.max()))
    histories = {name: facts.history(name, first, last) for name in series}
    if len(days) > _MOST_VIEWS_WITHOUT_A_QUERY:
        return _by_range_join(histories, cadence, days, last_steps, width)
    first_days = cadence.first_day(last_steps[:, None] + 1 - np.arange(width + 1)[::-1]).astype("int32")
    return {name: _day_by_day(history, days, first_days) for name, history in histories.items()}


def _day_by_day(history: History, days: np.ndarray, first_days: np.ndarray) -> View:
    """`first_days` has a row for each day: those of its steps, and of the step after."""
    rows = []
    columns = []
    for day, bounds in zip(days.tolist(), np.searchsorted(history.end, first_days), strict=True):
        rows.append(bounds[0] + np.flatnonzero(holds_on(history.pick(slice(bounds[0], bounds[-1])), day)))
        columns.append(np.repeat(np.arange(len(bounds) - 1), np.diff(np.searchsorted(rows[-1], bounds))))
    places = np.repeat(np.arange(len(days)), list(map(len, rows)))
    return View(history, np.concatenate(rows), places, np.concatenate(columns))


def _by_range_join(
    by_series: dict[str, History], cadence: Cadence, days: np.ndarray, last_steps: np.ndarray, width: int
) -> dict[str, View]:
    series = list(by_series)
    histories = list(by_series.values())
    held = History(*map(np.concatenate, zip(*histories, strict=True)))
    steps = (last_steps[:, None] - np.arange(width)[::-1]).ravel()
    questions = {"question": np.arange(len(steps), dtype="int32"), "step": steps, "day": np.repeat(days, width)}
    numbered = {"fact": np.arange(len(held.value), dtype="int32"), "step": cadence.step_of(held.end)}
    if not hasattr(_THREAD, "connection"):
        # Most questions are small, and threads only slow those down.
        _THREAD.connection = connect(threads=1)
    _THREAD.connection.register("facts", held._asdict() | numbered)
    _THREAD.connection.register("questions", questions)
    answer = _THREAD.connection.execute(_VIEWS).fetchnumpy()
    _THREAD.connection.unregister("facts")

    sizes = [len(history.value) for history in histories]
    owners = np.repeat(np.arange(len(series), dtype=np.min_scalar_type(len(series))), sizes)[answer["fact"]]
    of_each = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners, minlength=len(series))))
    found = {}
    offset = 0
    for name, history, answers in zip(series, histories, of_each, strict=False):
        found[name] = View(history, answer["fact"][answers] - offset, *np.divmod(answer["question"][answers], width))
        offset += len(history.value)
    return found


def whole_views(facts: Facts, series: Sequence[str], days: np.ndarray) -> Iterator[pd.DataFrame]:
    """Everything known on each day, as `knowable as-of` prints it. A lone entity's own facts hide the common ones."""
    months = Months()
    names = sorted(series)
    first, last = months.step_of(facts.span(names))
    timeless = set(names) - set(facts.dated(names))
    categories = {name: facts.series[name].categories for name in names if facts.series[name].categories}
    at_once = max(_FACTS_AT_ONCE // (1 + sum(len(facts.series[name].history.value) for name in names)), 1)
    for done in range(0, len(days), at_once):
        some = days[done : done + at_once]
        found = views(facts, names, months, some, np.full(len(some), last), last - first + 1)
        for place, day in enumerate(some):
            parts = [_as_columns(facts, name, view, place, day) for name, view in found.items()]
            table = pd.DataFrame({column: np.concatenate([part[column] for part in parts]) for column in parts[0]})
            yield readable(table, timeless, categories)


def _as_columns(facts: Facts, name: str, view: View, place: int, day: int) -> dict[str, np.ndarray]:
    series = facts.series[name]
    known = view.history.pick(view.rows[view.places == place])
    if not facts.is_panel and facts.entered(name)[0] <= day:
        is_hidden = np.isin(known.end, known.end[known.entity != COMMON]) if series.fills_with_zero else True
        known = known.pick((known.entity != COMMON) | np.logical_not(is_hidden))
    known = known.pick(np.lexsort((known.end, known.entity)))
    return {
        "series": np.full(len(known.value), name, object),
        "entity": series.entity_names[known.entity],
        "period": period_ending(known.end, series.frequency).astype("M8[D]").astype("M8[s]"),
        "value": known.value,
        "released": known.released.astype("M8[D]").astype("M8[s]"),
    }
