"""Tables with a row for each period: what `releases`, `table`, `snapshots` and `delays` share."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from knowable_vintages.calendar.periods import MONTHS_IN, Frequency, month_of, months_in
from knowable_vintages.errors import InputError
from knowable_vintages.files.dates import Dates
from knowable_vintages.files.header import IsHeader, naming
from knowable_vintages.files.reshaping import without_labels
from knowable_vintages.files.table import Table, fold
from knowable_vintages.readers.checks.dates import ask_about_calendar, ask_about_first_days
from knowable_vintages.readers.checks.layout import refuse_by_headings, refuse_by_row_names, refuse_by_shape
from knowable_vintages.readers.checks.values import refuse_mixed_kinds, refuse_second_periods, refuse_stray_nines
from knowable_vintages.readers.column_roles import (
    LIKELY_ENTITIES,
    REPORTED,
    USUAL_NAMES,
    cannot_tell,
    choose_series,
    is_itself_a_series,
    usual_column,
)
from knowable_vintages.readers.context import ReadContext, would_withdraw
from knowable_vintages.readers.entities import without_blank_entities, without_totals
from knowable_vintages.readers.layouts.period_column import with_period_column
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import SeriesNames

_ROLES = ("released", "entity", "series_column", "value")


class RowSource(Source):
    may_have_notes = True

    period: str | Annotated[list[str], Field(min_length=2, max_length=3)] | None = Field(
        None, description="A column, or those of a year and its month, quarter or week."
    )
    value: str | None = None
    entity: str | None = None
    series_column: str | None = None
    series: SeriesNames = None
    absent: Literal["zero", "missing"] | None = Field(None, description="What no row means, after an entity's first.")

    @property
    def is_header(self) -> IsHeader:
        return naming(
            [self.period] if isinstance(self.period, str) else self.period or (*USUAL_NAMES["period"], REPORTED[0])
        )

    @property
    def _declared(self) -> list[str]:
        """The headings that the source gives a role."""
        return [name for role in (*_ROLES, "period") if isinstance(name := getattr(self, role, None), str) and name]

    def column(self, table: Table, role: str) -> int | None:
        named = getattr(self, role, None)
        return table.need(named) if named else usual_column(table, role, self._declared)

    def required_column(self, table: Table, role: str) -> int:
        column = self.column(table, role)
        if column is None:
            raise cannot_tell(table, role)
        return column

    def unfolded(self, table: Table) -> Table:
        """The table with a row for each period, and with the periods first."""
        headings = table.header
        table, period = with_period_column(table, self.period, self._declared)
        if self._takes_every_column(table):
            refuse_by_headings(table)
        if period is None:
            raise cannot_tell(table, "period")
        if self.no_entity and (entity := self._entity_column(table)) is not None:
            table = without_totals(table, entity, self.no_entity)
        if not self.period:
            refuse_second_periods(table, period)
        table = without_labels(table.select([period, *(k for k in range(len(table.header)) if k != period)]))
        ask_about_calendar(table, [name for name in headings if name not in table.header[1:]], self)
        return _of_one_length(table, self.frequency) if self.frequency else table

    def _takes_every_column(self, table: Table) -> bool:
        return not self._names_its_columns(table)

    def _names_its_columns(self, table: Table) -> bool:
        is_picked = isinstance(self.series, str) and table.find(self.series) is not None
        return is_picked or isinstance(self.series, dict) or bool(self.value)

    def rows(
        self,
        table: Table,
        reading: ReadContext,
        released: int | None = None,
        span_end: int | None = None,
        known_on: int | None = None,
    ) -> pd.DataFrame:
        """`series, entity, period, end, value, line` and, from the columns given, `released, assumed, last`.

        The table is `unfolded`. `known_on` is the day of a table that is one snapshot.
        """
        period = 0
        entity = self._entity_column(table)
        table = table if span_end is None else table.with_open_ends(span_end)
        dates, *others = table.dates(period, *(column for column in (released, span_end) if column is not None))
        if fold(table.header[period]) == "quarter" and (dates.months_spanned == 1).any() and not self.frequency:
            problem = "reads as a month. Write quarters like 2020Q1, or set `frequency` on the source"
            raise table.error(int((dates.months_spanned == 1).argmax()), period, problem, {"frequency": None})
        shared = pd.DataFrame({"written": dates.days, "span": dates.months_spanned, "line": table.lines, "entity": ""})
        if entity is not None:
            table.refuse_broken(entity)
            shared["entity"] = reading.entities.respelt(table.text(entity)).to_pandas()
        if released is not None:
            shared["released"], shared["assumed"] = reading.release_days(others[0], table.place)
            if table.has_times(released):
                shared["moment"] = table.moments(released)
        if span_end is not None:
            shared["last"] = reading.last_days(others[1])
            shared["window_end"] = shared["last"].max()  # of all the table's series, not only those picked
        taken = {period, entity, released, span_end}
        rows = pd.concat(self._series_rows(table, shared, taken, reading.name), ignore_index=True)
        if entity is not None:
            rows = without_blank_entities(rows, table.name, self.no_entity).reset_index(drop=True)
            # With the periods across, an empty cell is the only way to have no row.
            if self.absent != "missing" and pd.Index(table.lines).is_unique:
                reading.note_blanks(rows[rows["value"].isna()])
        rows["is_broken"] = _doubt_broken_cells(table, rows, known_on, reading)
        if self._takes_every_column(table):
            refuse_by_shape(table.name, rows)
        refuse_stray_nines(table, rows)
        refuse_mixed_kinds(table, rows)
        rows = _place_periods(rows, table.name, dates, reading)
        ask_about_first_days(table, rows, reading)
        return rows

    def _entity_column(self, table: Table) -> int | None:
        """Left out, a column of places would turn one place's values into revisions of another's."""
        if self.entity == "":
            return None
        column = self.column(table, "entity")
        suspect = table.find(*LIKELY_ENTITIES) if column is None else None
        if suspect is None or not (table.is_prose(suspect) or self.column(table, "value") is not None):
            return column
        if len(table.text(suspect).unique()) > 1:
            raise InputError(
                f"{table.name}: the column {table.header[suspect]!r} may tell entities apart. Set "
                f'`entity: {table.header[suspect]}` on the source, or `entity: ""` if it does not.',
                asks={"entity": table.header[suspect]},
            )
        return None

    def _series_rows(
        self, table: Table, shared: pd.DataFrame, taken: set[int | None], source_name: str
    ) -> Iterator[pd.DataFrame]:
        names = self._series_column(table)
        value = None if names is None and isinstance(self.series, dict) else self.column(table, "value")
        others = [place for place, name in enumerate(table.header) if name and place not in {*taken, names}]
        numeric = [place for place in others if not table.is_prose(place)] if value is None else []
        if names is not None:
            value = numeric[0] if len(numeric) == 1 else self.required_column(table, "value")
            yield self._long(table, shared.assign(column=value, is_beside_value=False), names, value)
            return
        columns = self._value_columns(table, value, numeric or others[:1], source_name)
        for (series, column), values in zip(columns.items(), table.numbers(list(columns.values())), strict=True):
            is_beside_value = np.zeros(len(values), bool)
            is_the_only_series = len(columns) == 1 and fold(table.header[column]) in USUAL_NAMES["value"]
            if "released" in shared and np.isnan(values).any() and not is_the_only_series:
                is_beside_value = _has_numbers(table, [place for place in others if place != column])
            yield shared.assign(series=series, value=values, column=column, is_beside_value=is_beside_value)

    def _series_column(self, table: Table) -> int | None:
        """The column that names each row's series, unless the series have a column each."""
        if self.series_column:
            return table.need(self.series_column)
        if isinstance(self.series, dict) and all(table.find(name) is not None for name in self.series.values()):
            return None
        column = self.column(table, "series_column")
        return None if column is None or is_itself_a_series(table, column) else column

    def _long(self, table: Table, shared: pd.DataFrame, names: int, value: int) -> pd.DataFrame:
        if not table.filled(names).all():
            raise table.error(int(table.filled(names).argmin()), names, "names no series. Fill it in")
        series = table.text(names).to_pandas()
        if self.series is None:
            if "released" not in shared:
                refuse_by_row_names(table.name, table.header[names], series.unique().tolist())
            return shared.assign(series=series, value=table.numbers([value])[0])
        parts = []
        for ours, theirs in choose_series(self.series, list(series.unique()), table.name).items():
            wanted = (series == theirs).to_numpy()
            parts.append(shared[wanted].assign(series=ours, value=table.select([value]).keep(wanted).numbers([0])[0]))
        return pd.concat(parts)

    def _value_columns(self, table: Table, value: int | None, others: list[int], source_name: str) -> dict[str, int]:
        if isinstance(self.series, dict):
            return {ours: table.need(theirs) for ours, theirs in self.series.items()}
        if self.series and not self.value and (named := table.find(self.series)) is not None:
            return {self.series: named}
        if value is not None:
            is_generic = fold(table.header[value]) in USUAL_NAMES["value"]
            return {self.series or (source_name if is_generic else table.header[value]): value}
        if not others:
            raise InputError(f"{table.name} has no column of values. Add one.")
        chosen = choose_series(self.series, [table.header[place] for place in others], table.name)
        return {ours: table.need(theirs) for ours, theirs in chosen.items()}


def _of_one_length(table: Table, frequency: Frequency) -> Table:
    """From a column that mixes such as months, quarters and years, the rows of one frequency."""
    (dates,) = table.dates(0)
    spans = np.unique(dates.months_spanned)
    wanted = MONTHS_IN.get(frequency, 0)
    is_wanted = np.isin(dates.months_spanned, (0, wanted))
    return table.keep(is_wanted) if len(spans) > 1 and spans.max() >= wanted and is_wanted.any() else table


def _has_numbers(table: Table, columns: list[int]) -> np.ndarray:
    found = np.zeros(len(table.lines), bool)
    for column in columns:
        found |= table.has_figures(column)
        if found.all():
            break
    return found


def _doubt_broken_cells(table: Table, rows: pd.DataFrame, known_on: int | None, reading: ReadContext) -> np.ndarray:
    """Which rows hold an error in place of a value."""
    if not table.broken:
        return np.zeros(len(rows), bool)
    cells = zip(rows["column"], rows["line"], strict=True)
    problems = pd.Series([table.broken.get(table.header[column], {}).get(line) for column, line in cells], dtype=object)
    blanks = rows.assign(period=rows["written"], question=problems.dropna().map(would_withdraw))
    if known_on is not None:
        blanks["released"] = known_on
    if "released" in blanks:
        reading.doubt(blanks[problems.notna()])
    return problems.notna().to_numpy()


def _place_periods(rows: pd.DataFrame, file: str, dates: Dates, reading: ReadContext) -> pd.DataFrame:
    days = rows["written"].to_numpy()
    spans = rows["span"].to_numpy()
    periods = days.copy()
    ends = days.copy()
    has_value = rows["value"].notna().to_numpy()
    wanted = np.ones(len(rows), bool)
    for series, places in rows.groupby("series", sort=False).indices.items():
        if "released" not in rows:
            # A quarterly column in a monthly table is blank between its quarters.
            wanted[places] = has_value[places]
            places = places[has_value[places]]
        if len(places):
            own = Dates(days[places], spans[places], dates.are_weeks)
            periods[places], ends[places] = reading.calendars.periods(file, str(series), own)
            _doubt_fiscal_year(file, str(series), ends[places][0], dates, reading)
    return rows.drop(columns=["span", "column"]).assign(period=periods, end=ends)[wanted]


def _doubt_fiscal_year(file: str, series: str, end: int, dates: Dates, reading: ReadContext) -> None:
    """In a table of months, a calendar quarter may have been put on the row of its first."""
    length = months_in(reading.frequencies[series])
    is_fiscal = (month_of(end) + 1) % length != 0
    if is_fiscal and not reading.source.year_ends and len(np.unique(month_of(dates.days) % length)) == length:
        reading.calendars.ask_about_years(file, series, end)
