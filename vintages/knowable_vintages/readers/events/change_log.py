"""Turn the successive copies of a list of events into a change log of figures."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from knowable_vintages.calendar.lags import Lag, after_lag
from knowable_vintages.calendar.periods import Frequency, day_text, period_end, period_start, weekday
from knowable_vintages.errors import InputError
from knowable_vintages.readers.context import ReadContext, unequal
from knowable_vintages.readers.events.aggregation import Groups, Measure, in_order, run_starts
from knowable_vintages.readers.events.copies import NO_ENTITY, EventList, spliced
from knowable_vintages.readers.events.coverage import Coverage, Silence, Span
from knowable_vintages.readers.events.lost_history import ask_about_loss, worst_loss
from knowable_vintages.readers.events.silences import Rhythm
from knowable_vintages.readers.first_seen.rules import NEVER, Ingest, LatePeriods, fresh_until, takes_place_of

# `is_kept` marks a row that is stored even if its figure is nothing.
_NO_ROWS = pd.DataFrame(np.zeros(0, [("cell", "i8"), ("released", "i4"), ("value", "f8"), ("is_kept", "?")]))


@dataclass(frozen=True)
class Timetable:
    """All the periods of a source: the day that names each, its last day, and the day that its figures are due."""

    frequency: Frequency
    lag: Lag
    names: np.ndarray
    ends: np.ndarray
    due: np.ndarray

    @classmethod
    def of(cls, span: Span, frequency: Frequency, week_ends: int, year_ends: int, lag: Lag) -> Self:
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
        first = self.starts[0]
        return np.searchsorted(self.ends, np.arange(first, self.ends[-1] + 1))[days - first]


class EventLog:
    """The facts of a list of events, as its copies are added in the order that they were seen."""

    def __init__(
        self, measures: dict[str, Measure], timetable: Timetable, coverage: Coverage, reading: ReadContext
    ) -> None:
        self.measures = measures
        self.timetable = timetable
        self.coverage = coverage
        self.reading = reading
        self.copies: list[EventList] = []
        # What still stands of each copy, and all those events together.
        self.pieces: list[EventList] = []
        self.events = pd.DataFrame({"day": np.zeros(0, int)})
        self.logs = dict.fromkeys(measures, _NO_ROWS)
        self.is_released = np.zeros(len(timetable.ends), bool)
        # The last day on which someone looked at a fresh copy.
        self.looked = NEVER
        self.late_periods = LatePeriods()
        # The silences that hold periods back, after the newest copy.
        self.doubtful: list[Silence] = []
        # Says so if the newest period counts from later than it was due.
        self.held_back: list[str] = []

    def add(self, ingest: Ingest, together: list[EventList]) -> None:
        """Take the copies that one ingest brought."""
        if news := sorted(filter(self._is_news, together), key=lambda events: events.span.last):
            self._splice(news)
            self._take_figures(ingest, news)
        last_end = self.timetable.ends[self.is_released].max(initial=self.events["day"].min())
        fresh = fresh_until(last_end, self.timetable.frequency, self.timetable.lag)
        self.looked = max(self.looked, int(ingest.last_look(fresh)))

    def _take_figures(self, ingest: Ingest, news: list[EventList]) -> None:
        spans = [events.span for events in self.copies]
        is_complete, self.doubtful = self.coverage.complete_periods(Rhythm(self.events), spans, ingest.seen)
        figures = self._figures()
        is_touched = np.zeros_like(is_complete)
        for events in news:
            first, last = self.timetable.period_of(np.array(events.span))
            is_touched[first : last + 1] = True
        is_revised = self._revise(figures, is_touched & self.is_released, ingest)
        if is_revised:
            self._note_rewrites(news)
        # Where events say when they were recorded, a late one casts no doubt on the others.
        self._release(figures, is_complete & ~self.is_released, is_revised and "recorded" not in self.events, ingest)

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
        return events.span.last >= max(held.span.last for held in named_alike or self.copies)

    def _refuse_rivals(self, events: EventList) -> None:
        """Two files may differ about a day only if one is the other's next copy."""
        ours = self.reading.receipts[events.copy.receipt]
        latest = {held.copy.file: held for held in self.copies}
        for held in latest.values():
            if takes_place_of(events.copy, held.copy, self.reading) or events.agrees_with(held):
                continue
            came_together = self.reading.receipts[held.copy.receipt].ingest == ours.ingest
            if came_together or not (events.copy.file in latest or events.continues(held)):
                raise InputError(
                    f"{held.copy.file} and {events.copy.file} give different events for the days from "
                    f"{day_text(max(held.span.first, events.span.first))}. A file must hold every event of the days "
                    "that it spans. Join them into one, remove the wrong one, or give each its own source.",
                    receipt=ours.number,
                )

    def _splice(self, together: list[EventList]) -> None:
        """Put these lists in place of the days that they span."""
        before = self.events
        replacing = [events for events in together if any(map(events.overlaps, self.pieces))]
        for events in together:
            self._refuse_rivals(events)
            self.copies.append(events)
            self.pieces = spliced(self.pieces, events)
        self.events = pd.concat([piece.rows for piece in self.pieces], ignore_index=True)
        for events in replacing:
            self._refuse_loss(events, before)
        if len(self.events) < len(before):
            self.reading.notes.append(f"{together[-1].copy.file} has {len(before) - len(self.events):,} fewer events.")

    def _refuse_loss(self, events: EventList, before: pd.DataFrame) -> None:
        if self.reading.source.corrections == "accept" or self.reading.receipts[events.copy.receipt].accepted:
            return
        first, last = self.timetable.period_of(np.array(events.span))
        periods = Span(self.timetable.starts[first], self.timetable.ends[last])
        held, kept = (
            rows.loc[periods.holds(rows["day"].to_numpy()), ["entity", "day"]] for rows in (before, self.events)
        )
        if loss := worst_loss(held, kept, self.timetable.ends, self.is_released):
            raise ask_about_loss(events, loss, self.reading.name)

    def _note_rewrites(self, news: list[EventList]) -> None:
        """Only a copy that reaches as far back can stand in for another. A recent window cannot."""
        for events in news:
            for held in self.copies[: -len(news)]:
                if events.span.first <= held.span.first <= events.span.last:
                    self.reading.note_rewrite(events.copy, held.copy)

    def _figures(self) -> dict[str, pd.DataFrame]:
        """Each series' figures as if these events were the first copy, after the zeros that stand for all entities."""
        due = self.timetable.due
        period = self.timetable.period_of(self.events["day"].to_numpy())
        known = np.maximum(due[period], self.events["recorded"].to_numpy() if "recorded" in self.events else NEVER)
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

    def _revise(self, figures: dict[str, pd.DataFrame], periods: np.ndarray, ingest: Ingest) -> bool:
        """Bring released periods into line with these figures from the day seen. Returns whether any changed."""
        if not periods.any():
            return False
        floors = ingest.known_from(self.timetable.due, is_late=True)
        changed = set()
        for series, log in self.logs.items():
            nothing = self.measures[series].nothing
            is_overtaken = periods[log["cell"] % len(periods)] & (log["released"] > ingest.seen)
            emptied = _from_floors(log.assign(released=NEVER, value=nothing, is_kept=False), periods, floors)
            pieces = [log[~is_overtaken], emptied, _from_floors(figures[series], periods, floors)]
            self.logs[series] = _compacted(pieces, nothing)
            if not self.logs[series].drop(columns="is_kept").equals(log.drop(columns="is_kept")):
                changed.add(series)
        if "recorded" not in self.events:  # with it, late events are expected, and the first copy was dated right
            self.reading.revised_tables |= changed
        return bool(changed)

    def _release(
        self, figures: dict[str, pd.DataFrame], periods: np.ndarray, is_beside_revision: bool, ingest: Ingest
    ) -> None:
        """Add the figures of newly complete periods. If one of them was overdue, all but older history are late."""
        ends = self.timetable.ends
        due = self.timetable.due
        is_awaited = periods & (np.cumsum(self.is_released) > 0 if self.is_released.any() else True)
        overdue = int(ingest.days_overdue(due[is_awaited], self.looked).max(initial=0))
        known = ingest.known_from(due, is_awaited & (overdue > 0), is_beside_revision)
        for series, log in self.logs.items():
            new = _from_floors(figures[series], periods, known)
            self.logs[series] = _compacted([log, new], self.measures[series].nothing)
            self.reading.note_overdue(series, overdue)
        is_next = periods & (ends > ends[self.is_released].max(initial=NEVER))
        self.late_periods.note(ingest, ends[is_next], due[is_next], known[is_next], overdue > 0)
        self.is_released |= periods
        if periods.any():
            newest = np.flatnonzero(periods)[-1]
            self.held_back = _held_back(ends[newest], due[newest], known[newest])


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
    cells = rows["cell"].to_numpy()
    days = rows["released"].to_numpy()
    order = in_order(cells, days)
    order = order[np.roll(run_starts(cells[order], days[order]), -1)]
    values = rows["value"].to_numpy()[order]
    is_first = run_starts(cells[order])
    is_news = unequal(values, np.where(is_first, nothing, np.roll(values, 1)))
    return rows.take(order[is_news | (is_first & rows["is_kept"].to_numpy()[order])]).reset_index(drop=True)
