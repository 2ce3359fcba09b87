"""A table with no vintages. Its rows are dated by a declared lag, and its revisions by the day seen."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import pandas as pd
from pydantic import Field, model_validator

from knowable_vintages.calendar.lags import Lag, after_lag
from knowable_vintages.calendar.periods import day_text
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.checks.dates import ask_about_months, ask_about_weeks, refuse_own_release_dates
from knowable_vintages.readers.context import KEY, Changes, Copy, Part, ReadContext
from knowable_vintages.readers.first_seen.rules import SightedSource, by_ingest, fresh_until
from knowable_vintages.readers.first_seen.table_log import TableCopy, TableLog
from knowable_vintages.readers.layouts.fact_rows import without_duplicates
from knowable_vintages.readers.layouts.long import RowSource


class UndatedTable(SightedSource, RowSource):
    format: Literal["table"]
    release_lag: Lag = Field(description="Whole months, or `3 days`, from the period's last day.")

    @model_validator(mode="before")
    @classmethod
    def _needs_lag(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("release_lag") is None and set(given) <= set(cls.model_fields):
            raise ValueError(
                "a table has no vintages, so declare how long after a period's last day its value is public: "
                "`release_lag: 1` (whole months) or `release_lag: 3 days`."
            )
        return given

    @property
    def lag(self) -> Lag:
        return self.release_lag

    def read_all(self, copies: Iterable[File], reading: ReadContext) -> Iterator[Part]:
        table = TableLog(reading)
        tables = reading.read_each(copies, lambda file: self._copy(file, reading))
        for ingest, together in by_ingest(tables, reading, self.posting_days):
            table.add(ingest, together)
        if not (reading.complaint or reading.overturned):
            self.ask_about_posting(table.late_periods, "release_lag")
        if table.copies:
            yield Changes(table.copies[-1].copy, table.log)

    def _copy(self, file: File, reading: ReadContext) -> TableCopy:
        table = self.unfolded(open_table(file, reading.spelling, self.is_header))
        refuse_own_release_dates(table, self._declared, self._names_its_columns(table))
        rows = without_duplicates(self.rows(table, reading), KEY, table.name, reading, table)
        ask_about_months(table.name, rows, reading)
        ask_about_weeks(table.name, rows, reading)
        if not self.projections:
            rows = _ended_rows(rows, file, reading)
        ends = rows["end"].to_numpy()
        frequencies = rows["series"].map(reading.frequencies)
        rows = rows[[*KEY, "end", "value"]].assign(released=after_lag(ends, self.release_lag), assumed=True)
        last_ends = {frequency: ends[frequencies == frequency].max() for frequency in frequencies.unique()}
        fresh = max((fresh_until(end, frequency, self.lag) for frequency, end in last_ends.items()), default=0)
        return TableCopy(Copy(file.name, file.receipt), hash(file.data), rows, fresh)


def _ended_rows(rows: pd.DataFrame, file: File, reading: ReadContext) -> pd.DataFrame:
    """Leave out the periods that had not ended when the copy was seen. Their values are only those so far."""
    seen = reading.day_seen(reading.receipts[file.receipt])
    is_open = rows["end"] >= seen
    if is_open.any() and file.receipt == max(reading.receipts):
        reading.notes.append(
            f"the period to {day_text(rows.loc[is_open, 'end'].min())} had not ended when {file.name} was seen, so "
            "it is left out until a later copy has it. If these are projections, set `projections: true`."
        )
    return rows[~is_open]
