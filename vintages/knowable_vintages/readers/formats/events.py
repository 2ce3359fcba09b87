"""The `events` format: one row for each thing that happened, such as an order."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field, model_validator
from typing_extensions import override

from knowable_vintages.calendar import clock
from knowable_vintages.calendar.lags import Lag
from knowable_vintages.calendar.periods import MONTHS_IN, WEEKDAYS, Day, Weekday, to_day
from knowable_vintages.errors import InputError, Offer, in_yaml
from knowable_vintages.files.cells.numbers import split_currency
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.entities import drop_closing_totals, drop_totals, join_entity_columns
from knowable_vintages.readers.events.aggregation import MeasureOrCount
from knowable_vintages.readers.events.change_log import EventLog, PeriodCalendar
from knowable_vintages.readers.events.copies import EventList, first_recorded, share_entity_codes
from knowable_vintages.readers.events.coverage import Coverage, DaySpan, DeclaredCoverage, SpanText, ask_about_silences
from knowable_vintages.readers.first_seen.rules import FirstSeenSource, group_by_ingest
from knowable_vintages.readers.parts import Compacted, Copy, Part
from knowable_vintages.readers.source_keys import EntityColumns, Summary

_ID_HEADING = re.compile("(order|event|transaction|invoice|visit)_?(id|no|number)")


class Events(FirstSeenSource):
    """A list of events. Its series are counts, sums and the like, for each entity and period."""

    has_quiet_entities = True

    format: Literal["events"]
    entity: EntityColumns | None = Field(None, description="Without it, the series are totals of all the events.")
    time: str = Field(description="The column that says when each event happened.")
    series: dict[str, MeasureOrCount] = Field(min_length=1)
    recorded: str | None = Field(None, description="The column that says when each event became known.")
    settled_after: Lag = Field(0, description="Whole months, or `3 days`, from a period's end to its figures.")
    complete_from: date | None = Field(None, description="The first day from which the list has every event.")
    complete_through: date | None = Field(None, description="The last day up to which the list has every event.")
    quiet: list[SpanText] = Field([], description="Days on which nothing happened, as `FROM..TO`.")
    uncovered: list[SpanText] = Field([], description="Days whose events the list lacks, as `FROM..TO`.")
    unchanging: list[str] = Field([], description="Columns in a `where` that never change after their event.")
    week_ends: Weekday | None = Field(None, description="With `frequency: weekly`, the last day of each week.")
    monthly: Summary = "sum"
    weekly: Summary = "sum"

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if (self.frequency == "weekly") != (self.week_ends is not None):
            raise ValueError("`frequency: weekly` goes together with the week's last day, as `week_ends: sunday`.")
        if self.complete_from and self.complete_through and self.complete_from > self.complete_through:
            raise ValueError("`complete_from` is after `complete_through`.")
        if self.release_lag is not None and not self.recorded:
            raise ValueError("`release_lag` is added to `recorded`. To release each period later, set `settled_after`.")
        return self

    @property
    @override
    def lag(self) -> Lag:
        return self.settled_after

    @override
    def fills_with_zero(self, series: str) -> bool:
        return bool(self.entity) and series in self.series and self.series[series].fills_with_zero

    @override
    def summaries(self, series: str) -> dict[str, str]:
        """Average any series but a count or a sum, since only those add up."""
        adds_up = series in self.series and self.series[series].fills_with_zero
        return {period: how if adds_up or how != "sum" else "mean" for period, how in super().summaries(series).items()}

    @override
    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        context.frequencies |= dict.fromkeys(self.series, self.frequency or "monthly")
        declared = self._declared_coverage(context.timezone)
        lists = list(context.read_each(copies, lambda file: self._read_events(file, context)))
        if not lists:
            return
        self._ask_about_changing_columns()
        lists, entities = share_entity_codes(lists)
        context.entities.ask_about_spellings(entities)
        recorded = first_recorded(lists)
        days = recorded.index
        calendar = self._period_calendar([days[0], days[-1], declared.complete_from, declared.complete_through])
        log = EventLog(self.series, calendar, Coverage(declared, calendar.starts, recorded), context)
        for ingest, together in group_by_ingest(lists, context, self.posting_days):
            log.add(ingest, together)
        if log.doubtful:
            raise ask_about_silences(log.doubtful, declared)
        self.ask_about_posting(log.late_periods, "settled_after")
        context.notes += log.held_back
        yield Compacted(log.facts(entities, assumed=not self.recorded or self.release_lag is not None))

    def _declared_coverage(self, timezone: str) -> DeclaredCoverage:
        first, last = (to_day(day) if day else None for day in (self.complete_from, self.complete_through))
        if last is not None and last > clock.today(timezone):
            raise InputError(f"`complete_through` is {self.complete_through}, which is still to come. Correct it.")
        return DeclaredCoverage(
            first, last, list(map(DaySpan.parse, self.quiet)), list(map(DaySpan.parse, self.uncovered))
        )

    def _period_calendar(self, days: list[Day | None]) -> PeriodCalendar:
        """Return the calendar of the periods that hold all these days."""
        given = [day for day in days if day is not None]
        week_ends = WEEKDAYS.index(self.week_ends or "sunday")
        span = DaySpan(min(given), max(given))
        return PeriodCalendar.covering(
            span, self.frequency or "monthly", week_ends, self.last_month, self.settled_after
        )

    def _ask_about_changing_columns(self) -> None:
        """Ask about columns in a `where` that may change. A status such as `refunded` is set long after its event."""
        picked = dict.fromkeys([*self.where, *(column for measure in self.series.values() for column in measure.where)])
        fixed = set(map(fold, [*self.unchanging, *self.entity_headings, self.time, "currency"]))
        doubtful = [column for column in picked if fold(column) not in fixed]
        if doubtful and self.settled_after in (0, "0 days"):
            columns = [*self.unchanging, *doubtful]
            raise InputError(
                f"`where` picks events by {', '.join(map(repr, doubtful))}, which may have been set after they "
                "happened, and would then show the future. Say how long after a period's end that is settled, as "
                f"`settled_after: 30 days` on the source. If it never changes, set `unchanging: {in_yaml(columns)}`.",
                asks={"unchanging": columns, "settled_after": None},
            )

    def _read_events(self, file: File, context: ReadContext) -> EventList:
        table = open_table(file, context.options, header_with([self.time]))
        table = drop_closing_totals(table, table.need(self.time), self.no_entity, may_be_dated=not self.entity)
        table, entity = self._with_entities(table)
        names = pa.repeat("", len(table.lines)) if entity is None else table.entities(entity)
        entities = context.entities.respell(names).dictionary_encode()
        self._check_currencies(table, context)
        columns = {"entity": entities.indices.to_numpy()} | self._days(table, context)
        for index, (name, measure) in enumerate(self.series.items()):
            columns[f"amount{index}"] = measure.amounts(table)
            if measure.where and np.isnan(columns[f"amount{index}"]).all():
                context.notes.append(f"no event in {file.name} fits the `where` of {name!r}.")
        rows = _drop_future_events(pd.DataFrame(columns, copy=False), table, file.receipt, context)
        oldest = rows.index[int(rows["day"].argmin())]
        newest = rows.index[int(rows["day"].argmax())]
        span = DaySpan(columns["day"][oldest].item(), columns["day"][newest].item())
        lines = int(table.lines[oldest]), int(table.lines[newest])
        is_at_an_end = np.isin(columns["day"], span)
        moments = _moments(table.select([table.need(self.time)]), is_at_an_end)
        event_ids = _event_ids(table, entity, is_at_an_end)
        return EventList(Copy(file.name, file.receipt), rows, entities.dictionary, span, lines, moments, event_ids)

    def _with_entities(self, table: Table) -> tuple[Table, int | None]:
        """Return the table less any rows that `no_entity` leaves out, and its column of entities if it has one."""
        if not self.entity:
            return table, None
        # A series' `where` may name a part of the entity.
        table = join_entity_columns(table, self.entity, self.no_entity, keeps_parts=True)
        entity = table.need(str(self.entity_heading))
        return drop_totals(table, entity, self.no_entity, also_blanks=True), entity

    def _check_currencies(self, table: Table, context: ReadContext) -> None:
        """Refuse amounts in several currencies, by the column beside them or by the signs in earlier files."""
        for name, measure in self.series.items():
            if measure.kind in ("count", "distinct") or measure.where:
                continue
            amounts = table.need(getattr(measure, measure.kind))
            column = table.find("currency")
            if column is not None and abs(column - amounts) == 1 and not table.options.wanted_in(["currency"]):
                _refuse_several_currencies(table, column)
            texts = table.sample_texts(amounts)
            currency = max((split_currency(text)[0] for text in texts), default="")
            if currency and (first := context.currencies.setdefault(name, currency)) != currency:
                raise InputError(f"{table.name} has {name!r} in {currency}, but another file in {first}. Convert one.")

    def _days(self, table: Table, context: ReadContext) -> dict[str, np.ndarray]:
        """Return the `day` of each event and, if the source has that column, the day that it was `recorded`."""
        time = table.need(self.time)
        columns = [time, table.need(self.recorded)] if self.recorded else [time]
        happened, *recorded = table.dates(*columns)
        is_too_long = happened.months_spanned > MONTHS_IN.get(self.frequency or "monthly", 0)
        problem = "spans several periods. Give days, or set `frequency`"
        table.refuse_rows(is_too_long, time, problem, {"frequency": None})
        days = {"day": happened.days.astype("int32")}
        if recorded:
            days["recorded"] = context.release_days(recorded[0], table.place)[0].astype("int32")
        return days


def _refuse_several_currencies(table: Table, column: int) -> None:
    found = sorted({code.upper() for code in table.text(column).unique().to_pylist() if code})
    if len(found) > 1:
        heading = table.header[column]
        raise InputError(
            f"{table.name} has amounts in several currencies ({', '.join(found[:6])}), which cannot be added up.",
            offers=[
                Offer({"where": {heading: found[0]}}, "To keep one"),
                Offer({"where": {heading: found}}, "If the amounts are already converted"),
            ],
        )


def _moments(times: Table, is_wanted: np.ndarray) -> pd.Series:
    """Return the times of some events in seconds, by their row. It is empty if the column holds only days."""
    wanted = times.keep(is_wanted)
    return pd.Series(wanted.moments(0), np.flatnonzero(is_wanted)) if wanted.has_times(0) else pd.Series(dtype=float)


def _event_ids(table: Table, entity: int | None, is_wanted: np.ndarray) -> pd.Series:
    """Return the ids of some events, by their row. It is empty if no column names each event."""
    for column, heading in enumerate(table.header):
        if column != entity and _ID_HEADING.fullmatch(fold(heading)):
            return pd.Series(table.text(column).filter(is_wanted).to_pylist(), np.flatnonzero(is_wanted))
    return pd.Series(dtype="str")


def _drop_future_events(rows: pd.DataFrame, table: Table, receipt: int, context: ReadContext) -> pd.DataFrame:
    """Drop events dated after their copy was seen. One mistyped year would make all until then look complete."""
    is_ahead = (rows["day"] > context.day_seen(context.receipts[receipt])).to_numpy()
    if not is_ahead.any():
        return rows
    problem = f"{table.place(int(is_ahead.argmax()))}: the event is dated after the day that this copy was seen"
    if is_ahead.all():
        raise InputError(f"{problem}, and so are all the others. Check `time`, and this machine's clock.")
    context.notes.append(f"{problem}. Such events ({is_ahead.sum():,}) are left out.")
    return rows[~is_ahead]
