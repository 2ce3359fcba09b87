"""From the successive copies of a list of events to a change log, by the rules of a table's copies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from vintages.calendar.lags import Lag, after_lag
from vintages.calendar.periods import Frequency, day_text, parse_day, period_end, period_start, weekday
from vintages.errors import InputError
from vintages.readers.event_figures import Groups, Measure, in_order, run_starts
from vintages.readers.event_lists import NO_ENTITY, EventList, outside, spliced
from vintages.readers.reading import Reading, unequal
from vintages.readers.sighted import fresh_until

_NEVER = -(10**6)
# `is_kept` marks a row that is stored even if its figure is nothing.
_NO_ROWS = pd.DataFrame(np.zeros(0, [("cell", "i8"), ("released", "i4"), ("value", "f8"), ("is_kept", "?")]))


@dataclass(frozen=True)
class Timetable:
    """All the periods of a source: the day that names each, its last day, and the day that its figures are due."""

    frequency: Frequency
    lag: Lag
    # The days on which any copy has an event.
    event_days: np.ndarray
    complete_through: int | None
    names: np.ndarray
    ends: np.ndarray
    due: np.ndarray

    @classmethod
    def of(
        cls,
        days: np.ndarray,
        complete_through: int | None,
        frequency: Frequency,
        week_ends: int,
        year_ends: int,
        lag: Lag,
    ) -> Self:
        every_day = np.arange(days[0], max(days[-1], complete_through or _NEVER) + 1)
        if frequency == "weekly":
            every_day += (week_ends - weekday(every_day)) % 7
        names = np.unique(period_start(every_day, frequency, year_ends))
        ends = period_end(names, frequency)
        return cls(frequency, lag, days, complete_through, names, ends, after_lag(ends, lag).astype("int32"))

    def period_of(self, days: np.ndarray | pd.Series) -> np.ndarray:
        first = self.event_days[0]
        return np.searchsorted(self.ends, np.arange(first, self.ends[-1] + 1))[days - first]

    def holding(self, days: np.ndarray | pd.Series) -> np.ndarray:
        """Which periods hold any of these days."""
        return np.bincount(self.period_of(days), minlength=len(self.ends)) > 0

    def complete(self, oldest: int, newest: int) -> np.ndarray:
        """Which periods are complete in a list of events that spans these days."""
        if self.complete_through is None:
            through = newest - 1
        else:  # that day is stated for today's list, and a later event shows that this one stopped short of it
            through = (self.event_days[self.event_days > newest] - 1).min(initial=self.complete_through)
        return (self.ends >= oldest) & (self.ends <= through)


class EventLog:
    def __init__(self, measures: dict[str, Measure], timetable: Timetable, posting_days: int, reading: Reading) -> None:
        self.measures, self.timetable, self.posting_days, self.reading = measures, timetable, posting_days, reading
        self.copies: list[EventList] = []
        self.events = pd.DataFrame({"day": np.zeros(0, int)})
        self.logs = dict.fromkeys(measures, _NO_ROWS)
        self.is_released = np.zeros(len(timetable.ends), bool)
        # The day on which the newest copy came, and the last on which someone looked at a fresh one.
        self.seen = self.looked = _NEVER
        # Says so if the newest period counts from later than it was due.
        self.held_back: list[str] = []

    def add(self, together: list[EventList]) -> None:
        """Take the copies that one ingest brought."""
        receipts = [self.reading.receipts[events.copy.receipt] for events in together]
        self.seen = max(self.seen, *map(self.reading.day_seen, receipts))
        if receipts[0].commit and self.copies:  # the history shows that what a commit adds was absent until then
            self.looked = self.seen
        if news := sorted(filter(self._is_news, together), key=lambda events: events.days[-1]):
            self._take(news)
        self._note_looks([self.seen, *(parse_day(day) for receipt in receipts for day in receipt.seen_again)])

    def _take(self, together: list[EventList]) -> None:
        for events in together:
            self._refuse_rivals(events)
            self.copies.append(events)
        is_covered = self._splice(together)
        is_complete = self.timetable.complete(self.events["day"].min(), self.events["day"].max())
        figures = self._figures()
        is_revised = self._revise(figures, is_covered & self.is_released)
        # Where events say when they were recorded, a late one casts no doubt on the others.
        self._release(figures, is_complete & ~self.is_released, is_revised and "recorded" not in self.events)

    def facts(self, entities: pa.Array, assumed: bool) -> pa.Table:
        tables = []
        for series, log in sorted(self.logs.items()):
            entity, period = np.divmod(log["cell"].to_numpy(), len(self.timetable.ends))
            columns = {
                "series": pa.DictionaryArray.from_arrays(np.zeros(len(log), "int8"), [series]),
                "entity": entities.take(entity),
                "period": pa.array(self.timetable.names.astype("int32")[period]).cast(pa.date32()),
                "released": pa.array(log["released"], pa.int32()).cast(pa.date32()),
                "value": pa.array(log["value"], from_pandas=True),
                "assumed": pa.repeat(assumed, len(log)),
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    def _is_news(self, events: EventList) -> bool:
        """An earlier, shorter download that turns up again is no revision back to its figures."""
        if not any(held.rows.equals(events.rows) for held in self.copies):
            return True
        named_alike = [held for held in self.copies if held.copy.file == events.copy.file]
        if named_alike and named_alike[-1].rows.equals(events.rows):
            return False
        return events.days[-1] >= max(held.days[-1] for held in named_alike or self.copies)

    def _refuse_rivals(self, events: EventList) -> None:
        """Two files may differ about a day only if one is the other's next copy."""
        ours = self.reading.receipts[events.copy.receipt]
        latest = {held.copy.file: held for held in self.copies}
        is_overwritten = latest.pop(events.copy.file, None) is not None
        for held in latest.values():
            theirs = self.reading.receipts[held.copy.receipt]
            if theirs.is_gone_by(ours) or events.agrees_with(held):
                continue
            if theirs.ingest == ours.ingest or not (is_overwritten or events.continues(held)):
                raise InputError(
                    f"{held.copy.file} and {events.copy.file} give different events for the days from "
                    f"{day_text(max(held.days[0], events.days[0]))}. A file must hold every event of the days that it "
                    "spans. Join them into one, remove the wrong one, or give each its own source.",
                    receipt=ours.number,
                )

    def _splice(self, together: list[EventList]) -> np.ndarray:
        """Put these lists in place of the days that they span. Returns which periods they wholly cover."""
        untouched, held = outside(self.events, together), len(self.events)
        self.events = spliced([untouched] if len(untouched) else [], together)
        if len(self.events) < held:
            self.reading.notes.append(f"{together[-1].copy.file} has {held - len(self.events):,} fewer events.")
        spanned = np.concatenate([np.arange(events.days[0], events.days[-1] + 1) for events in together])
        return self.timetable.holding(spanned) & ~self.timetable.holding(untouched["day"])

    def _figures(self) -> dict[str, pd.DataFrame]:
        """Each series' figures as if these events were the first copy, after the zeros that stand for all entities."""
        due = self.timetable.due
        period = self.timetable.period_of(self.events["day"].to_numpy())
        known = np.maximum(due[period], self.events["recorded"].to_numpy() if "recorded" in self.events else _NEVER)
        groups = Groups(self.events["entity"].to_numpy("int64") * len(due) + period, known, len(due))
        common_cells = NO_ENTITY * len(due) + np.arange(len(due))
        zeros = pd.DataFrame({"cell": common_cells, "released": due, "value": 0.0, "is_kept": True})
        figures = {}
        for place, (series, measure) in enumerate(self.measures.items()):
            values = groups.figures(measure, self.events[f"amount{place}"].to_numpy())
            columns = {"cell": groups.cells, "released": groups.known, "value": values, "is_kept": groups.is_beginning}
            own = pd.DataFrame(columns, copy=False)
            figures[series] = pd.concat([zeros, own], ignore_index=True) if measure.fills_with_zero else own
        return figures

    def _revise(self, figures: dict[str, pd.DataFrame], periods: np.ndarray) -> bool:
        """Bring released periods into line with these figures from the day seen. Returns whether any changed."""
        if not periods.any():
            return False
        floors, changed = np.maximum(self.timetable.due, self.seen), set()
        for series, log in self.logs.items():
            nothing = self.measures[series].nothing
            is_overtaken = periods[log["cell"] % len(periods)] & (log["released"] > self.seen)
            emptied = _from_floors(log.assign(released=_NEVER, value=nothing, is_kept=False), periods, floors)
            pieces = [log[~is_overtaken], emptied, _from_floors(figures[series], periods, floors)]
            self.logs[series] = _compacted(pieces, nothing)
            if not self.logs[series].drop(columns="is_kept").equals(log.drop(columns="is_kept")):
                changed.add(series)
        if "recorded" not in self.events:  # with it, late events are expected, and the first copy was dated right
            self.reading.revised_tables |= changed
        return bool(changed)

    def _release(self, figures: dict[str, pd.DataFrame], periods: np.ndarray, is_beside_revision: bool) -> None:
        due = self.timetable.due
        floors = np.full(len(due), _NEVER)
        is_awaited = periods & (np.cumsum(self.is_released) > 0 if self.is_released.any() else True)
        overdue = int((self.looked - due[is_awaited]).max(initial=0))
        if overdue > self.posting_days:  # a fresh copy lacked a period after it was due
            floors[is_awaited] = self.seen
            for series in self.measures:
                self.reading.late_days[series] = max(overdue, self.reading.late_days.get(series, 0))
        if is_beside_revision:  # new figures may be revised too, unless they have only just been posted
            floors[self.seen > due + self.posting_days] = self.seen
        for series, log in self.logs.items():
            new = _from_floors(figures[series], periods, floors)
            self.logs[series] = _compacted([log, new], self.measures[series].nothing)
        self.is_released |= periods
        if periods.any():
            newest = np.flatnonzero(periods)[-1]
            self.held_back = _held_back(self.timetable.ends[newest], due[newest], floors[newest])

    def _note_looks(self, days: list[int]) -> None:
        last_end = self.timetable.ends[self.is_released].max(initial=self.events["day"].min())
        fresh = fresh_until(last_end, self.timetable.frequency, self.timetable.lag)
        self.looked = max([self.looked, *(day for day in days if day <= fresh)])


def _held_back(end: int, due: int, released: int) -> list[str]:
    if released <= due:
        return []
    return [
        f"the period to {day_text(end)} counts only from {day_text(released)}, the day seen, since it came late or "
        "beside a revision. Forecasts as of an earlier day do not use it. If the list is merely exported late, set "
        f"`posted_within` on the source to {released - due} days or more."
    ]


def _from_floors(rows: pd.DataFrame, periods: np.ndarray, floors: np.ndarray) -> pd.DataFrame:
    """The rows of these periods, each released no earlier than its period's floor."""
    period = rows["cell"].to_numpy() % len(periods)
    released = np.maximum(rows["released"].to_numpy("int32"), floors.astype("int32")[period])
    return rows.assign(released=released)[periods[period]]


def _compacted(pieces: list[pd.DataFrame], nothing: float) -> pd.DataFrame:
    """The rows that change a cell's figure. Of one day's, the last counts."""
    rows = pd.concat(pieces, ignore_index=True)
    cells, days = rows["cell"].to_numpy(), rows["released"].to_numpy()
    order = in_order(cells, days)
    order = order[np.roll(run_starts(cells[order], days[order]), -1)]
    values, is_first = rows["value"].to_numpy()[order], run_starts(cells[order])
    is_news = unequal(values, np.where(is_first, nothing, np.roll(values, 1)))
    return rows.take(order[is_news | (is_first & rows["is_kept"].to_numpy()[order])]).reset_index(drop=True)
