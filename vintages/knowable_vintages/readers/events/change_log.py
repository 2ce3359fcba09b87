"""Turn the successive copies of a list of events into a change log of figures."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from knowable_vintages.calendar.lags import Lag, after_lag
from knowable_vintages.calendar.periods import Day, Frequency, day_text, period_end, period_start, weekday
from knowable_vintages.errors import InputError
from knowable_vintages.packed_keys import run_starts, sorting_order
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.events.aggregation import EventGroups, Measure
from knowable_vintages.readers.events.copies import NO_ENTITY, EventList, splice
from knowable_vintages.readers.events.coverage import Coverage, DaySpan, Silence
from knowable_vintages.readers.events.lost_history import ask_about_loss, worst_loss
from knowable_vintages.readers.events.silences import EventRate
from knowable_vintages.readers.first_seen.rules import NEVER, Ingest, LatePeriods, fresh_until, replaces
from knowable_vintages.readers.parts import unequal

# `is_kept` marks a row that is stored even if its figure is nothing.
_NO_ROWS = pd.DataFrame(np.zeros(0, [("cell", "i8"), ("released", "i4"), ("value", "f8"), ("is_kept", "?")]))


@dataclass(frozen=True)
class PeriodCalendar:
    """All the periods of a source: the day that names each, its last day, and the day that its figures are due."""

    frequency: Frequency
    lag: Lag
    names: np.ndarray
    ends: np.ndarray
    due: np.ndarray

    @classmethod
    def covering(cls, span: DaySpan, frequency: Frequency, week_ends: int, year_ends: int, lag: Lag) -> Self:
        """Return the calendar of the periods that hold any day of this span."""
        every_day = np.arange(span.first, span.last + 1)
        if frequency == "weekly":
            every_day += (week_ends - weekday(every_day)) % 7
        names = np.unique(period_start(every_day, frequency, year_ends))
        ends = period_end(names, frequency)
        return cls(frequency, lag, names, ends, after_lag(ends, lag).astype("int32"))

    @property
    def starts(self) -> np.ndarray:
        """The first day of each period, and of the one after the last."""
        return np.append(self.names[0] - (6 if self.frequency == "weekly" else 0), self.ends + 1)

    def period_of(self, days: np.ndarray) -> np.ndarray:
        """Return the index of the period that holds each day."""
        first = self.starts[0]
        return np.searchsorted(self.ends, np.arange(first, self.ends[-1] + 1))[days - first]


class EventLog:
    """The facts of a list of events, as its copies are added in the order that they were seen."""

    def __init__(
        self, measures: dict[str, Measure], calendar: PeriodCalendar, coverage: Coverage, context: ReadContext
    ) -> None:
        self.measures = measures
        self.calendar = calendar
        self.coverage = coverage
        self.context = context
        self.copies: list[EventList] = []
        # What still stands of each copy, and all those events together.
        self.pieces: list[EventList] = []
        self.events = pd.DataFrame({"day": np.zeros(0, int)})
        self.logs = dict.fromkeys(measures, _NO_ROWS)
        self.is_released = np.zeros(len(calendar.ends), bool)
        # The last day on which a fresh copy was checked for news.
        self.last_checked = NEVER
        self.late_periods = LatePeriods()
        # The silences that hold periods back, after the newest copy.
        self.doubtful: list[Silence] = []
        # Says so if the newest period counts from later than it was due.
        self.held_back: list[str] = []

    def add(self, ingest: Ingest, together: list[EventList]) -> None:
        """Add the copies that one ingest brought."""
        if new_lists := sorted(filter(self._is_new_copy, together), key=lambda events: events.span.last):
            self._splice(new_lists)
            self._update_figures(ingest, new_lists)
        last_end = self.calendar.ends[self.is_released].max(initial=self.events["day"].min())
        fresh = fresh_until(last_end, self.calendar.frequency, self.calendar.lag)
        self.last_checked = max(self.last_checked, Day(int(ingest.last_check(fresh))))

    def _update_figures(self, ingest: Ingest, new_lists: list[EventList]) -> None:
        """Revise the released periods that these lists touch, and release the periods that are now complete."""
        spans = [events.span for events in self.copies]
        is_complete, self.doubtful = self.coverage.complete_periods(EventRate(self.events), spans, ingest.seen)
        figures = self._figures()
        is_touched = np.zeros_like(is_complete)
        for events in new_lists:
            first, last = self.calendar.period_of(np.array(events.span))
            is_touched[first : last + 1] = True
        is_revised = self._revise(figures, is_touched & self.is_released, ingest)
        if is_revised:
            self._note_rewrites(new_lists)
        # Where events say when they were recorded, a late one casts no doubt on the others.
        self._release(figures, is_complete & ~self.is_released, is_revised and "recorded" not in self.events, ingest)

    def facts(self, entities: pa.Array, assumed: bool) -> pa.Table:
        """Return the change log of all the series, in its stored form."""
        tables = []
        for series, log in sorted(self.logs.items()):
            entity, period = np.divmod(log["cell"].to_numpy(), len(self.calendar.ends))
            columns = {
                "series": pa.DictionaryArray.from_arrays(np.zeros(len(log), "int8"), [series]),
                "entity": entities.take(entity),
                "period": pa.array(self.calendar.names.astype("int32")[period]).cast(pa.date32()),
                "released": pa.array(log["released"], pa.int32()).cast(pa.date32()),
                "value": pa.array(log["value"], from_pandas=True),
                "assumed": pa.repeat(assumed, len(log)),
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    def _is_new_copy(self, events: EventList) -> bool:
        """Tell whether a copy counts. An earlier, shorter download that turns up again is no revision back to it."""
        if not any(earlier.rows.equals(events.rows) for earlier in self.copies):
            return True
        named_alike = [earlier for earlier in self.copies if earlier.copy.file == events.copy.file]
        if named_alike and named_alike[-1].rows.equals(events.rows):
            return False
        return events.span.last >= max(earlier.span.last for earlier in named_alike or self.copies)

    def _refuse_conflicts(self, events: EventList) -> None:
        """Refuse two files that differ about a day, unless one is the other's next copy."""
        receipt = self.context.receipts[events.copy.receipt]
        latest = {earlier.copy.file: earlier for earlier in self.copies}
        for earlier in latest.values():
            if replaces(events.copy, earlier.copy, self.context) or events.agrees_with(earlier):
                continue
            came_together = self.context.receipts[earlier.copy.receipt].ingest == receipt.ingest
            if came_together or not (events.copy.file in latest or events.continues(earlier)):
                raise InputError(
                    f"{earlier.copy.file} and {events.copy.file} give different events for the days from "
                    f"{day_text(max(earlier.span.first, events.span.first))}. A file must hold every event of the days "
                    "that it spans. Join them into one, remove the wrong one, or give each its own source.",
                    receipt=receipt.number,
                )

    def _splice(self, together: list[EventList]) -> None:
        """Put these lists in place of the days that they span."""
        before = self.events
        replacing = [events for events in together if any(map(events.overlaps, self.pieces))]
        for events in together:
            self._refuse_conflicts(events)
            self.copies.append(events)
            self.pieces = splice(self.pieces, events)
        self.events = pd.concat([piece.rows for piece in self.pieces], ignore_index=True)
        for events in replacing:
            self._refuse_loss(events, before)
        if len(self.events) < len(before):
            self.context.notes.append(f"{together[-1].copy.file} has {len(before) - len(self.events):,} fewer events.")

    def _refuse_loss(self, events: EventList, before: pd.DataFrame) -> None:
        """Ask about a copy that removes most of the events of some time, unless the user has accepted it."""
        if self.context.accepts_corrections or self.context.receipts[events.copy.receipt].accepted:
            return
        first, last = self.calendar.period_of(np.array(events.span))
        periods = DaySpan(self.calendar.starts[first], self.calendar.ends[last])

        def in_periods(rows: pd.DataFrame) -> pd.DataFrame:
            return rows.loc[periods.holds(rows["day"].to_numpy()), ["entity", "day"]]

        if loss := worst_loss(in_periods(before), in_periods(self.events), self.calendar.ends, self.is_released):
            raise ask_about_loss(events, loss, self.context.name)

    def _note_rewrites(self, new_lists: list[EventList]) -> None:
        """Note each earlier copy that a new one could stand in for, since it reaches as far back."""
        for events in new_lists:
            for earlier in self.copies[: -len(new_lists)]:
                if events.span.first <= earlier.span.first <= events.span.last:
                    self.context.rewrites.add((events.copy.receipt, earlier.copy.receipt))

    def _figures(self) -> dict[str, pd.DataFrame]:
        """Return each series' figures as if these events were the first copy. Zeros for all entities come first."""
        due = self.calendar.due
        period = self.calendar.period_of(self.events["day"].to_numpy())
        known = np.maximum(due[period], self.events["recorded"].to_numpy() if "recorded" in self.events else NEVER)
        groups = EventGroups(self.events["entity"].to_numpy("int64") * len(due) + period, known, len(due))
        common_cells = NO_ENTITY * len(due) + np.arange(len(due))
        zeros = pd.DataFrame({"cell": common_cells, "released": due, "value": 0.0, "is_kept": True})
        figures = {}
        for index, (series, measure) in enumerate(self.measures.items()):
            values = groups.figures(measure, self.events[f"amount{index}"].to_numpy())
            # In a list with no entities, a figure takes the place of its period's zero.
            is_kept = groups.is_beginning | ((groups.cells < len(due)) & measure.fills_with_zero)
            columns = {"cell": groups.cells, "released": groups.known, "value": values, "is_kept": is_kept}
            own = pd.DataFrame(columns, copy=False)
            figures[series] = pd.concat([zeros, own], ignore_index=True) if measure.fills_with_zero else own
        return figures

    def _revise(self, figures: dict[str, pd.DataFrame], periods: np.ndarray, ingest: Ingest) -> bool:
        """Bring released periods into line with these figures from the day seen. Returns whether any changed."""
        if not periods.any():
            return False
        earliest = ingest.known_from(self.calendar.due, is_late=True)
        changed = set()
        for series, log in self.logs.items():
            empty_value = self.measures[series].empty_value
            is_overtaken = periods[log["cell"] % len(periods)] & (log["released"] > ingest.seen)
            emptied = _released_from(log.assign(released=NEVER, value=empty_value, is_kept=False), periods, earliest)
            pieces = [log[~is_overtaken], emptied, _released_from(figures[series], periods, earliest)]
            self.logs[series] = _compact(pieces, empty_value)
            if not self.logs[series].drop(columns="is_kept").equals(log.drop(columns="is_kept")):
                changed.add(series)
        if "recorded" not in self.events:  # with it, late events are expected, and the first copy was dated right
            self.context.revised_tables |= changed
        return bool(changed)

    def _release(
        self, figures: dict[str, pd.DataFrame], periods: np.ndarray, is_beside_revision: bool, ingest: Ingest
    ) -> None:
        """Add the figures of newly complete periods. If one of them was overdue, all but older history are late."""
        ends = self.calendar.ends
        due = self.calendar.due
        is_awaited = periods & (np.cumsum(self.is_released) > 0 if self.is_released.any() else True)
        overdue = int(ingest.days_overdue(due[is_awaited], self.last_checked).max(initial=0))
        known = ingest.known_from(due, is_awaited & (overdue > 0), is_beside_revision)
        for series, log in self.logs.items():
            new = _released_from(figures[series], periods, known)
            self.logs[series] = _compact([log, new], self.measures[series].empty_value)
            self.context.note_overdue(series, overdue)
        is_next = periods & (ends > ends[self.is_released].max(initial=NEVER))
        self.late_periods.note(ingest, ends[is_next], due[is_next], known[is_next], overdue > 0)
        self.is_released |= periods
        if periods.any():
            newest = np.flatnonzero(periods)[-1]
            self.held_back = _held_back_note(ends[newest], due[newest], known[newest])


def _held_back_note(end: Day, due: Day, released: Day) -> list[str]:
    """Return a note on a period that counts from later than it was due, or none."""
    if released <= due:
        return []
    return [
        f"the period to {day_text(end)} counts only from {day_text(released)}, the day seen, since it came late or "
        "beside a revision. Forecasts as of an earlier day do not use it. If the list is merely exported late, set "
        f"`posted_within` on the source to {released - due} days or more."
    ]


def _released_from(rows: pd.DataFrame, periods: np.ndarray, earliest: np.ndarray) -> pd.DataFrame:
    """Return the rows of these periods, each released no sooner than its period's `earliest` day."""
    period = rows["cell"].to_numpy() % len(periods)
    released = np.maximum(rows["released"].to_numpy("int32"), earliest.astype("int32")[period])
    return rows.assign(released=released)[periods[period]]


def _compact(pieces: list[pd.DataFrame], empty_value: float) -> pd.DataFrame:
    """Keep only the rows that change a cell's figure. Of one day's rows, the last counts."""
    rows = pd.concat(pieces, ignore_index=True)
    cells = rows["cell"].to_numpy()
    days = rows["released"].to_numpy()
    order = sorting_order(cells, days)
    order = order[np.roll(run_starts(cells[order], days[order]), -1)]
    values = rows["value"].to_numpy()[order]
    is_first = run_starts(cells[order])
    is_change = unequal(values, np.where(is_first, empty_value, np.roll(values, 1)))
    return rows.take(order[is_change | (is_first & rows["is_kept"].to_numpy()[order])]).reset_index(drop=True)
