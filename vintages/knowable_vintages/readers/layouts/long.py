"""Read a table with a row for each period. The formats `releases`, `table`, `snapshots` and `delays` build on it."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field, model_validator

from knowable_vintages.calendar.periods import MONTHS_IN, Day, Frequency, month_of, months_in
from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.dates import Dates
from knowable_vintages.files.header import IsHeader, header_with
from knowable_vintages.files.reshaping import melt_columns
from knowable_vintages.files.table import BEGINS_WITH_DIGIT, Table, fold
from knowable_vintages.readers.checks.dates import ask_about_calendar, ask_about_first_days
from knowable_vintages.readers.checks.layout import refuse_by_headings, refuse_by_row_names, refuse_by_shape
from knowable_vintages.readers.checks.values import refuse_mixed_kinds, refuse_second_periods, refuse_stray_nines
from knowable_vintages.readers.column_roles import (
    LIKELY_ENTITIES,
    REPORTED,
    USUAL_NAMES,
    SeriesNames,
    ask_for_column,
    choose_series,
    find_usual_column,
    holds_values,
)
from knowable_vintages.readers.context import ReadContext, broken_cell_question
from knowable_vintages.readers.entities import (
    drop_closing_totals,
    drop_totals,
    join_entity_columns,
    resolve_blank_entities,
)
from knowable_vintages.readers.layouts.period_column import find_periods
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import EntityColumns

_ROLES = ("released", "entity", "series_column", "value", "period")
# The column of periods, in a table that has been reshaped.
_PERIODS = 0


class LongSource(Source):
    """A source whose tables have a row for each period, or can be reshaped to have one."""

    period: str | Annotated[list[str], Field(min_length=2, max_length=3)] | None = Field(
        None, description="A column, or those of a year and its month, quarter or week."
    )
    value: str | None = None
    entity: EntityColumns | None = None
    columns: Literal["series", "entities"] = Field("series", description="What each column of numbers is.")
    series_column: str | None = None
    series: SeriesNames = None
    absent: Literal["zero", "missing"] | None = Field(None, description="What no row means, after an entity's first.")

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if self.columns == "entities" and (self.entity is not None or self.value):
            raise ValueError("with `columns: entities`, the headings name the entities. Take `entity` and `value` out.")
        return self

    @property
    def is_header(self) -> IsHeader:
        """The test for a header, which is a row that names the column of periods."""
        if isinstance(self.period, str):
            return header_with([self.period])
        return header_with(self.period or (*USUAL_NAMES["period"], REPORTED[0]))

    @property
    def declared_headings(self) -> list[str]:
        """The headings that the source gives a role."""
        headings = [getattr(self, role, None) for role in _ROLES]
        if isinstance(self.entity, list):
            headings += self.entity
        return [heading for heading in headings if heading and isinstance(heading, str)]

    def column(self, table: Table, role: str) -> int | None:
        """Return the column that the source names for a role, or else the one with a usual name, or None."""
        named = self.entity_heading if role == "entity" else getattr(self, role, None)
        return table.need(named) if named else find_usual_column(table, role, self.declared_headings)

    def required_column(self, table: Table, role: str) -> int:
        """Return the column for a role, and ask for it if there is none."""
        column = self.column(table, role)
        if column is None:
            raise ask_for_column(table, role)
        return column

    def reshape(self, table: Table) -> Table:
        """Return the table with a row for each period, and with the periods in its first column."""
        headings = table.header
        table, period = find_periods(table, self.period, self.declared_headings)
        if self.takes_every_column(table):
            refuse_by_headings(table)
        if period is None:
            raise ask_for_column(table, "period")
        if not self.period:
            refuse_second_periods(table, period)
        table = table.select([period, *(k for k in range(len(table.header)) if k != period)])
        table = drop_closing_totals(table, _PERIODS, self.no_entity)
        table = join_entity_columns(table, self.entity, self.no_entity)
        if self.columns == "entities":
            table = self._melt_entities(table)
        if self.no_entity and (entity := self._entity_column(table)) is not None:
            table = drop_totals(table, entity, self.no_entity)
        ask_about_calendar(table, [name for name in headings if name not in table.header[1:]], self)
        return _keep_frequency(table, self.frequency) if self.frequency else table

    def _melt_entities(self, table: Table) -> Table:
        """Turn a table with a column for each entity into one with a row for each entity and period."""
        taken = {_PERIODS, self.column(table, "released"), self._series_column(table)}
        entities = [k for k in range(len(table.header)) if k not in taken and not table.has_no_numbers(k)]
        headings = [table.header[column] for column in entities]
        if not headings or not all(headings) or len(set(headings)) < len(headings):
            raise InputError(
                f"{table.name}: `columns: entities` needs columns of numbers, each under a name of its own."
            )
        names = {column: pa.repeat(table.header[column], len(table.lines)) for column in entities}
        return melt_columns(table, names, "entity")

    def takes_every_column(self, table: Table) -> bool:
        """Tell whether each column of numbers becomes a series, so that vintages could be mistaken for series."""
        return self.columns == "series" and not self.names_its_columns(table)

    def names_its_columns(self, table: Table) -> bool:
        """Tell whether the source says which columns hold its values."""
        is_picked = isinstance(self.series, str) and table.find(self.series) is not None
        return is_picked or isinstance(self.series, dict) or bool(self.value)

    def rows(
        self,
        table: Table,
        context: ReadContext,
        released: int | None = None,
        span_end: int | None = None,
        known_on: Day | None = None,
    ) -> pd.DataFrame:
        """Return a row for each value of a reshaped table, with its `series, entity, period, end, value, line`.

        A column of `released` dates adds `released, assumed`, and one of spans' ends adds `last, window_end`.
        `known_on` is the day of a table that is one snapshot.
        """
        entity = self._entity_column(table)
        context.note_columns(table)
        shared, dates = self._shared_columns(table, entity, released, span_end, context)
        taken = {_PERIODS, entity, released, span_end}
        rows = pd.concat(self._series_rows(table, shared, taken, context.name), ignore_index=True)
        if entity is not None:
            rows = resolve_blank_entities(rows, table.name, self.no_entity).reset_index(drop=True)
            # With the periods across, an empty cell is the only way to have no row.
            if self.absent != "missing" and pd.Index(table.lines).is_unique:
                context.note_blanks(rows[rows["value"].isna()])
        rows["is_broken"] = _note_broken_values(table, rows, known_on, context)
        if self.takes_every_column(table):
            refuse_by_shape(table.name, rows)
        refuse_stray_nines(table, rows)
        refuse_mixed_kinds(table, rows)
        rows = _assign_periods(rows, table.name, dates, context)
        ask_about_first_days(table, rows, context)
        return rows

    def _shared_columns(
        self, table: Table, entity: int | None, released: int | None, span_end: int | None, context: ReadContext
    ) -> tuple[pd.DataFrame, Dates]:
        """Return what all the series in a row share, such as its entity and release day, and the periods' dates."""
        if span_end is not None:
            table = table.with_open_ends(span_end)
        dates, *others = table.dates(_PERIODS, *(column for column in (released, span_end) if column is not None))
        if fold(table.header[_PERIODS]) == "quarter" and not self.frequency:
            problem = "reads as a month. Write quarters like 2020Q1, or set `frequency` on the source"
            table.refuse_rows(dates.months_spanned == 1, _PERIODS, problem, {"frequency": None})
        shared = pd.DataFrame({"written": dates.days, "span": dates.months_spanned, "line": table.lines, "entity": ""})
        if entity is not None:
            table.refuse_broken(entity)
            shared["entity"] = context.entities.respell(table.text(entity)).to_pandas()
        if released is not None:
            shared["released"], shared["assumed"] = context.release_days(others[0], table.place)
            if table.has_times(released):
                shared["moment"] = table.moments(released)
        if span_end is not None:
            shared["last"] = context.last_days(others[1])
            shared["window_end"] = shared["last"].max()  # of all the table's series, not only those picked
        return shared, dates

    def _entity_column(self, table: Table) -> int | None:
        """Return the column of entities, if there is one, and ask about a column that only may be one.

        Left out, a column of places would turn one place's values into revisions of another's.
        """
        if self.entity == "":
            return None
        column = self.column(table, "entity")
        suspect = table.find(*LIKELY_ENTITIES) if column is None else None
        if suspect is None or not (table.has_no_numbers(suspect) or self.column(table, "value") is not None):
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
        """Yield the rows of each series. `taken` are the columns that have other roles."""
        series_column = self._series_column(table)
        value = None if series_column is None and isinstance(self.series, dict) else self.column(table, "value")
        others = [other for other, name in enumerate(table.header) if name and other not in {*taken, series_column}]
        numeric = [other for other in others if _may_hold_values(table, other)] if value is None else []
        if series_column is not None:
            value = numeric[0] if len(numeric) == 1 else self.required_column(table, "value")
            shared = shared.assign(column=value, is_beside_value=False)
            yield self._rows_by_series_column(table, shared, series_column, value)
            return
        columns = self._value_columns(table, value, numeric or others[:1], source_name)
        for (series, column), values in zip(columns.items(), table.numbers(list(columns.values())), strict=True):
            is_beside_value = np.zeros(len(values), bool)
            is_the_only_series = len(columns) == 1 and fold(table.header[column]) in USUAL_NAMES["value"]
            if "released" in shared and np.isnan(values).any() and not is_the_only_series:
                is_beside_value = _any_number_in(table, [other for other in others if other != column])
            yield shared.assign(series=series, value=values, column=column, is_beside_value=is_beside_value)

    def _series_column(self, table: Table) -> int | None:
        """Return the column that names each row's series, or None if the series have a column each."""
        if self.series_column:
            return table.need(self.series_column)
        if isinstance(self.series, dict) and all(table.find(name) is not None for name in self.series.values()):
            return None
        column = self.column(table, "series_column")
        return None if column is None or holds_values(table, column) else column

    def _rows_by_series_column(
        self, table: Table, shared: pd.DataFrame, series_column: int, value: int
    ) -> pd.DataFrame:
        table.refuse_rows(~table.is_filled(series_column), series_column, "names no series. Fill it in")
        series = table.text(series_column).to_pandas()
        if self.series is None:
            if "released" not in shared:
                refuse_by_row_names(table.name, table.header[series_column], series.unique().tolist())
            return shared.assign(series=series, value=table.numbers([value])[0])
        parts = []
        for ours, theirs in choose_series(self.series, list(series.unique()), table.name).items():
            wanted = (series == theirs).to_numpy()
            parts.append(shared[wanted].assign(series=ours, value=table.select([value]).keep(wanted).numbers([0])[0]))
        return pd.concat(parts)

    def _value_columns(self, table: Table, value: int | None, others: list[int], source_name: str) -> dict[str, int]:
        """Return each series' column, where the series have a column each."""
        if isinstance(self.series, dict):
            return {ours: table.need(theirs) for ours, theirs in self.series.items()}
        if self.series and not self.value and (named := table.find(self.series)) is not None:
            return {self.series: named}
        if value is not None:
            is_generic = fold(table.header[value]) in USUAL_NAMES["value"]
            return {self.series or (source_name if is_generic else table.header[value]): value}
        if not others:
            raise InputError(f"{table.name} has no column of values. Add one.")
        chosen = choose_series(self.series, [table.header[other] for other in others], table.name)
        return {ours: table.need(theirs) for ours, theirs in chosen.items()}


def _may_hold_values(table: Table, column: int) -> bool:
    """Tell whether a column has numbers, and does not just spell the periods in another way, as `2024Jan` does."""
    is_named_as_period = fold(table.header[column]) in USUAL_NAMES["period"]
    spells_periods = is_named_as_period and table.holds_dates(column) and not table.matches(column, r"^[\d.]+$").any()
    return not (table.has_no_numbers(column) or spells_periods)


def _keep_frequency(table: Table, frequency: Frequency) -> Table:
    """Keep the rows of one frequency, where the periods mix lengths such as months, quarters and years."""
    (dates,) = table.dates(0)
    spans = np.unique(dates.months_spanned)
    wanted = MONTHS_IN.get(frequency, 0)
    is_wanted = np.isin(dates.months_spanned, (0, wanted))
    return table.keep(is_wanted) if len(spans) > 1 and spans.max() >= wanted and is_wanted.any() else table


def _any_number_in(table: Table, columns: list[int]) -> np.ndarray:
    """Tell which rows have a number in any of these columns."""
    found = np.zeros(len(table.lines), bool)
    for column in columns:
        found |= table.matches(column, BEGINS_WITH_DIGIT)
        if found.all():
            break
    return found


def _note_broken_values(table: Table, rows: pd.DataFrame, known_on: Day | None, context: ReadContext) -> np.ndarray:
    """Note a doubt about each row that has an error cell for its value, and tell which rows those are."""
    if not table.broken:
        return np.zeros(len(rows), bool)
    cells = zip(rows["column"], rows["line"], strict=True)
    problems = pd.Series([table.broken.get(table.header[column], {}).get(line) for column, line in cells], dtype=object)
    blanks = rows.assign(period=rows["written"], question=problems.dropna().map(broken_cell_question))
    if known_on is not None:
        blanks["released"] = known_on
    if "released" in blanks:
        context.note_doubts(blanks[problems.notna()])
    return problems.notna().to_numpy()


def _assign_periods(rows: pd.DataFrame, file: str, dates: Dates, context: ReadContext) -> pd.DataFrame:
    """Add each row's `period` and its `end`, by the frequency of its series."""
    days = rows["written"].to_numpy()
    spans = rows["span"].to_numpy()
    periods = days.copy()
    ends = days.copy()
    has_value = rows["value"].notna().to_numpy()
    wanted = np.ones(len(rows), bool)
    for series, indices in rows.groupby("series", sort=False).indices.items():
        positions = np.asarray(indices)
        if "released" not in rows:
            # A quarterly column in a monthly table is blank between its quarters.
            wanted[positions] = has_value[positions]
            positions = positions[has_value[positions]]
        if len(positions):
            own = Dates(days[positions], spans[positions], dates.are_weeks)
            periods[positions], ends[positions] = context.calendars.periods(file, str(series), own)
            _ask_if_fiscal(file, str(series), ends[positions][0], dates, context)
    return rows.drop(columns=["span", "column"]).assign(period=periods, end=ends)[wanted]


def _ask_if_fiscal(file: str, series: str, end: Day, dates: Dates, context: ReadContext) -> None:
    """Ask whether a series has a fiscal year. In a table of months, a quarter may just be on the row of its first."""
    length = months_in(context.frequencies[series])
    is_fiscal = (month_of(end) + 1) % length != 0
    if is_fiscal and not context.source.year_ends and len(np.unique(month_of(dates.days) % length)) == length:
        context.calendars.ask_about_years(file, series, end)
