"""The `table` format: a table with no vintages."""

from collections.abc import Iterable, Iterator
from typing import Literal

import pandas as pd
from pydantic import Field, model_validator
from typing_extensions import override

from knowable_vintages.calendar.lags import Lag, after_lag, negated
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.checks.dates import ask_about_months, ask_about_weeks, refuse_own_release_dates
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.first_seen.rules import NEVER, FirstSeenSource, fresh_until, group_by_ingest
from knowable_vintages.readers.first_seen.table_log import TableCopy, TableLog
from knowable_vintages.readers.layouts.fact_rows import drop_repeated_rows
from knowable_vintages.readers.layouts.long import LongSource
from knowable_vintages.readers.parts import PERIOD_KEY, Changes, Copy, Part


class UndatedTable(FirstSeenSource, LongSource):
    """A table whose rows are dated by a declared lag, and whose revisions by the day that they were seen."""

    format: Literal["table"]
    release_lag: Lag | None = Field(None, description="Whole months, or `3 days`, from the period's last day.")
    known_ahead: Lag | None = Field(None, description="For a plan, how long before the period's last day it is known.")

    @model_validator(mode="before")
    @classmethod
    def _needs_one_lag(cls, given: object) -> object:
        if not isinstance(given, dict) or not set(given) <= set(cls.model_fields):
            return given
        has_lag = given.get("release_lag") is not None
        if given.get("known_ahead") is not None:
            if has_lag:
                raise ValueError("`known_ahead` takes the place of `release_lag`. Give one of them.")
            return given | {"projections": True}
        if not has_lag:
            raise ValueError(
                "a table has no vintages, so declare how long after a period's last day its value is public: "
                "`release_lag: 1` (whole months) or `release_lag: 3 days`. For a plan, write `known_ahead: 28 days`."
            )
        return given

    @property
    @override
    def is_plan(self) -> bool:
        return self.known_ahead is not None

    @property
    @override
    def lag(self) -> Lag:
        return (self.release_lag or 0) if self.known_ahead is None else negated(self.known_ahead)

    @override
    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        log = TableLog(context, self.is_plan)
        tables = context.read_each(copies, lambda file: self._read_copy(file, context))
        for ingest, together in group_by_ingest(tables, context, self.posting_days):
            log.add(ingest, together)
        if not (context.deferred_error or context.calendars.overturned):
            self.ask_about_posting(log.late_periods, "known_ahead" if self.is_plan else "release_lag")
        if log.copies:
            yield Changes(log.copies[-1].copy, log.log)

    def _read_copy(self, file: File, context: ReadContext) -> TableCopy:
        table = self.reshape(open_table(file, context.options, self.is_header))
        refuse_own_release_dates(table, self.declared_headings, self.names_its_columns(table))
        rows = drop_repeated_rows(self.rows(table, context), PERIOD_KEY, table.name, context, table)
        ask_about_months(table.name, rows, context)
        ask_about_weeks(table.name, rows, context)
        if not self.projections:
            rows = _ended_rows(rows, file, context)
        ends = rows["end"].to_numpy()
        frequencies = rows["series"].map(context.frequencies)
        rows = rows[[*PERIOD_KEY, "end", "value"]].assign(released=after_lag(ends, self.lag), assumed=True)
        last_ends = {frequency: ends[frequencies == frequency].max() for frequency in frequencies.unique()}
        fresh = max((fresh_until(end, frequency, self.lag) for frequency, end in last_ends.items()), default=0)
        if self.is_plan:  # one that ends long ago may just have nothing planned
            fresh = -NEVER
        return TableCopy(Copy(file.name, file.receipt), hash(file.data), rows, fresh)


def _ended_rows(rows: pd.DataFrame, file: File, context: ReadContext) -> pd.DataFrame:
    """Leave out the periods that had not ended when the copy was seen. Their values are only those so far."""
    seen = context.day_seen(context.receipts[file.receipt])
    is_open = rows["end"] >= seen
    if is_open.any() and file.receipt == max(context.receipts):
        context.notes.append(
            f"the period to {day_text(rows.loc[is_open, 'end'].min())} had not ended when {file.name} was seen, so "
            "it is left out until a later copy has it. If these are projections, set `projections: true`."
        )
    return rows[~is_open]
