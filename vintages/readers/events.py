"""One row for each thing that happened. Its series are counts, sums and the like, for each entity and period."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import groupby
from typing import Literal, Self, get_args

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from vintages.calendar import clock
from vintages.calendar.lags import Lag
from vintages.calendar.periods import MONTHS_IN, Frequency, to_day
from vintages.errors import InputError
from vintages.files.header import naming
from vintages.files.opening import open_table
from vintages.files.table import Table
from vintages.files.unpack import File
from vintages.readers.event_figures import Series
from vintages.readers.event_lists import EventList, with_shared_codes
from vintages.readers.event_log import EventLog, Timetable
from vintages.readers.keys import Summary
from vintages.readers.reading import Compacted, Copy, Part, Reading
from vintages.readers.sighted import SightedSource

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class Events(SightedSource):
    has_quiet_entities = True

    format: Literal["events"]
    entity: str
    time: str = Field(description="The column that says when each event happened.")
    series: dict[str, Series] = Field(min_length=1)
    recorded: str | None = Field(None, description="The column that says when each event became known.")
    settled_after: Lag = Field(0, description="Whole months, or `3 days`, from a period's end to its figures.")
    complete_through: date | None = Field(None, description="The last day up to which the list has every event.")
    week_ends: Weekday | None = Field(None, description="With `frequency: weekly`, the last day of each week.")
    monthly: Summary = "sum"
    weekly: Summary = "sum"

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if (self.frequency == "weekly") != (self.week_ends is not None):
            raise ValueError("`frequency: weekly` goes together with the week's last day, as `week_ends: sunday`.")
        if self.release_lag is not None and not self.recorded:
            raise ValueError("`release_lag` is added to `recorded`. To release each period later, set `settled_after`.")
        return self

    @property
    def lag(self) -> Lag:
        return self.settled_after

    def fills_with_zero(self, series: str) -> bool:
        return series in self.series and self.series[series].fills_with_zero

    def summaries(self, series: str) -> dict[str, str]:
        """Only counts and sums add up."""
        adds_up = self.fills_with_zero(series)
        return {period: how if adds_up or how != "sum" else "mean" for period, how in super().summaries(series).items()}

    def read_all(self, copies: Iterable[File], reading: Reading) -> Iterator[Part]:
        frequency: Frequency = self.frequency or "monthly"
        reading.frequencies |= dict.fromkeys(self.series, frequency)
        complete_through = to_day(self.complete_through) if self.complete_through else None
        if complete_through and complete_through > clock.today(reading.timezone):
            raise InputError(f"`complete_through` is {self.complete_through}, which is still to come. Correct it.")
        lists = list(reading.read_each(copies, lambda file: self._events(file, reading)))
        if not lists:
            return
        lists, entities = with_shared_codes(lists)
        week_ends = get_args(Weekday).index(self.week_ends or "sunday")
        days = np.unique(np.concatenate([events.days for events in lists]))
        timetable = Timetable.of(days, complete_through, frequency, week_ends, self.last_month, self.settled_after)
        log = EventLog(self.series, timetable, self.posting_days, reading)
        for _, together in groupby(lists, lambda events: reading.receipts[events.copy.receipt].ingest):
            log.add(list(together))
        reading.notes += log.held_back
        yield Compacted(lists[-1].copy, log.facts(entities, assumed=not self.recorded or self.release_lag is not None))

    def _events(self, file: File, reading: Reading) -> EventList:
        table = open_table(file, reading.spelling, naming([self.time]))
        entities = table.entities(table.need(self.entity)).dictionary_encode()
        columns = {"entity": entities.indices.to_numpy()} | self._days(table, reading)
        for place, (name, measure) in enumerate(self.series.items()):
            columns[f"amount{place}"] = measure.amounts(table)
            if measure.where and np.isnan(columns[f"amount{place}"]).all():
                reading.notes.append(f"no event in {file.name} fits the `where` of {name!r}.")
        rows = _up_to_day_seen(pd.DataFrame(columns, copy=False), table, file.receipt, reading)
        return EventList(Copy(file.name, file.receipt), rows, entities.dictionary)

    def _days(self, table: Table, reading: Reading) -> dict[str, np.ndarray]:
        time = table.need(self.time)
        happened, *recorded = table.dates(time, *([table.need(self.recorded)] if self.recorded else []))
        is_too_long = happened.months_spanned > MONTHS_IN.get(self.frequency or "monthly", 0)
        if is_too_long.any():
            raise table.error(
                int(is_too_long.argmax()),
                time,
                "spans several periods. Give days, or set `frequency`",
                {"frequency": None},
            )
        days = {"day": happened.days.astype("int32")}
        if recorded:
            days["recorded"] = reading.release_days(recorded[0], table.place)[0].astype("int32")
        return days


def _up_to_day_seen(rows: pd.DataFrame, table: Table, receipt: int, reading: Reading) -> pd.DataFrame:
    """One mistyped year would make every period until then look complete, and empty."""
    is_ahead = (rows["day"] > reading.day_seen(reading.receipts[receipt])).to_numpy()
    if not is_ahead.any():
        return rows
    problem = f"{table.place(int(is_ahead.argmax()))}: the event is dated after the day that this copy was seen"
    if is_ahead.all():
        raise InputError(f"{problem}, and so are all the others. Check `time`, and this machine's clock.")
    reading.notes.append(f"{problem}. Such events ({is_ahead.sum():,}) are left out.")
    return rows[~is_ahead]
