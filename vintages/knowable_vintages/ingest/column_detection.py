"""Guess which columns of a long table hold its periods, release days and entities, and what the others hold."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import month_of
from knowable_vintages.errors import InputError
from knowable_vintages.files.table import Table
from knowable_vintages.readers.column_roles import REPORTED, ask_for_column, find_usual_column, is_reported
from knowable_vintages.readers.layouts.period_column import find_periods

MOST_ENTITY_COLUMNS = 4
# Only this many columns are tried as the entity's.
MOST_TRIED = 8
# Columns that tell this share of the rows apart name the entity. The other rows are then duplicates.
LEAST_DISTINCT_SHARE = 0.75
# A panel has at most this many entities for each one in its fullest period. A column of measurements makes more.
MOST_TURNOVER = 4
# A text with more values than this is a name, and too many for a tree to split.
MOST_CATEGORIES = 255
_FRACTION = r"^-?\d*[.,]\d*[1-9]$"


@dataclass(frozen=True)
class LongTable:
    """A table with a row for each period, and the headings of the columns that tell its rows apart."""

    cells: Table
    period: str
    released: str | None
    entity: list[str]

    def codes(self, headings: Collection[str]) -> np.ndarray:
        """Give each row the number of its combination of values in these columns."""
        return _combine([_codes(self.cells, heading) for heading in headings], len(self.cells.lines))

    @property
    def key(self) -> list[str]:
        """The headings that no two rows should share."""
        return [self.period, *filter(None, [self.released]), *self.entity]

    def varying_numbers(self) -> list[str]:
        """Return the headings of the other columns of numbers, but for those that never change for an entity."""
        entities = self.codes(self.entity)
        numbers = {heading: self.numbers(heading) for heading in self.other_headings()}
        return [
            heading
            for heading, values in numbers.items()
            if values is not None and pd.Series(values).groupby(entities).nunique().max() > 1
        ]

    def categories(self) -> list[str]:
        """Return the headings of the texts and the entity's parts that sort the entities into groups."""
        entities = self.codes(self.entity)
        texts = [heading for heading in self.other_headings() if self.numbers(heading) is None]
        return [
            heading
            for heading in [*self.entity, *texts]
            if self.codes([*self.entity, heading]).max() == entities.max()
            and 0 < self.codes([heading]).max() < min(entities.max(), MOST_CATEGORIES)
        ]

    def other_headings(self) -> list[str]:
        """Return the headings that are no part of the key."""
        header = self.cells.header
        return [heading for heading in header if heading and heading not in self.key and header.count(heading) == 1]

    def numbers(self, heading: str) -> np.ndarray | None:
        """Return a column's numbers, or None if it holds anything else."""
        try:
            return self.cells.numbers([self.cells.need(heading)])[0]
        except InputError:
            return None


def detect_columns(
    table: Table,
    values: Collection[str] = (),
    period: str | list[str] | None = None,
    released: str | None = None,
    entity: list[str] | None = None,
) -> LongTable:
    """Find the columns that are not given. `values` are headings that are known to hold values."""
    taken = [*values, *(entity or ())]
    if released is None:
        column = table.find(REPORTED[1]) if is_reported(table) else find_usual_column(table, "released", taken)
        if column is not None and table.holds_dates(column) and table.header[column] != period:
            released = table.header[column]
    released = table.header[table.need(released)] if released else None
    taken += filter(None, [released])
    table, column = _find_period(table, period, taken)
    others = [other for other in range(len(table.header)) if other != column]
    table = table.select([column, *others])
    found = LongTable(table, table.header[0], released, [])
    if entity is None:
        entity = _find_entity(found, [heading for heading in found.other_headings() if heading not in values])
    return LongTable(table, found.period, released, [table.header[table.need(heading)] for heading in entity])


def _find_period(table: Table, given: str | list[str] | None, taken: list[str]) -> tuple[Table, int]:
    """Find the periods as a reader does, or else in any column of dates. Dates go before their own years."""
    reshaped, column = find_periods(table, given, taken)
    dated = [k for k, heading in enumerate(table.header) if heading not in taken and table.holds_dates(k)]
    dated = [k for k in dated if not given and not table.matches(k, r"^[\d.]*$").all()]
    if column is None and not dated:
        raise ask_for_column(table, "period")
    if column is None:
        return table, dated[0]
    finer = (k for k in dated if len(reshaped.lines) == len(table.lines) and _is_finer(table, k, reshaped, column))
    return next(((table, k) for k in finer), (reshaped, column))


def _is_finer(table: Table, column: int, other_table: Table, other_column: int) -> bool:
    """Tell whether one column's dates divide the months, quarters or years of another, row by row."""
    try:
        (dates,) = table.dates(column)
        (periods,) = other_table.dates(other_column)
    except InputError:
        return False
    months_in = month_of(dates.days) - month_of(periods.days)
    is_within = (months_in >= 0) & (months_in < periods.months_spanned)
    return bool(is_within.all()) and len(np.unique(dates.days)) > len(np.unique(periods.days))


def _find_entity(table: LongTable, headings: list[str]) -> list[str]:
    """Return the columns that tell apart the rows of each period with the fewest entities, or none if no columns do."""
    cells = table.cells
    periods = table.codes(table.key)
    fullest = np.bincount(periods).max()
    codes = {name: _codes(cells, name) for name in headings if not cells.matches(cells.need(name), _FRACTION).any()}
    tried = [name for name in codes if 0 < codes[name].max() < MOST_TURNOVER * fullest][:MOST_TRIED]
    best: tuple[str, ...] = ()
    fewest = MOST_TURNOVER * fullest + 1
    for names in chain.from_iterable(combinations(tried, size) for size in range(MOST_ENTITY_COLUMNS + 1)):
        entities = _combine([codes[name] for name in names], len(periods))
        if entities.max() + 1 >= fewest:
            continue
        if _combine([periods, entities], len(periods)).max() + 1 >= LEAST_DISTINCT_SHARE * len(periods):
            best, fewest = names, entities.max() + 1
            if fewest <= fullest:
                break
    return list(best)


def _codes(table: Table, heading: str) -> np.ndarray:
    return table.text(table.header.index(heading)).dictionary_encode().indices.to_numpy().astype("int64")


def _combine(columns: list[np.ndarray], length: int) -> np.ndarray:
    """Give one code to each distinct combination of some columns of codes."""
    combined = np.zeros(length, "int64")
    for codes in columns:
        combined, _ = pd.factorize(combined * (codes.max() + 1) + codes)
    return combined
