"""A table with no vintages. Its rows are dated by a declared lag, and its revisions by the day seen."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal

from pydantic import Field, model_validator

from vintages.calendar.lags import Lag, after_lag
from vintages.files.opening import open_table
from vintages.files.unpack import File
from vintages.readers.fact_rows import without_duplicates
from vintages.readers.reading import Changes, Copy, Part, Reading
from vintages.readers.rows import RowSource
from vintages.readers.sighted import SightedSource, fresh_until
from vintages.readers.sightings import KEY, Sightings, TableCopy
from vintages.readers.timing import ask_about_months, ask_about_weeks, refuse_own_release_dates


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

    def read_all(self, copies: Iterable[File], reading: Reading) -> Iterator[Part]:
        sightings = Sightings(reading, self.posting_days)
        tables = reading.read_each(copies, lambda file: self._copy(file, reading))
        for _, together in groupby(tables, lambda table: reading.receipts[table.copy.receipt].ingest):
            sightings.add(list(together))
        if sightings.last_copy:
            yield Changes(sightings.last_copy, sightings.log)

    def _copy(self, file: File, reading: Reading) -> TableCopy:
        table = self.unfolded(open_table(file, reading.spelling, self.is_header))
        refuse_own_release_dates(table, self._declared, self._names_its_columns(table))
        rows = without_duplicates(self.rows(table, reading), KEY, table.name, reading, table)
        ends, frequencies = rows["end"].to_numpy(), rows["series"].map(reading.frequencies)
        ask_about_months(table.name, rows, reading)
        ask_about_weeks(table.name, rows, reading)
        rows = rows[[*KEY, "end", "value"]].assign(released=after_lag(ends, self.release_lag), assumed=True)
        last_ends = {frequency: ends[frequencies == frequency].max() for frequency in frequencies.unique()}
        fresh = max((fresh_until(end, frequency, self.lag) for frequency, end in last_ends.items()), default=0)
        return TableCopy(Copy(file.name, file.receipt), hash(file.data), rows, fresh)
