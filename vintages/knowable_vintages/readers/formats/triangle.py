"""Periods down and release dates across. The headings' prefix, or else the sheet, may name the series."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Literal

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import first_day, month_of
from knowable_vintages.errors import BadCell, InputError
from knowable_vintages.files.dates import Dates, day_comes_first, is_period, looks_like_date, parse_dates
from knowable_vintages.files.header import of_dates
from knowable_vintages.files.headings import dated_heading, six_digit_patterns
from knowable_vintages.files.opening import open_table, open_tables
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.files.workbook import is_workbook
from knowable_vintages.readers.checks.dates import ask_about_weeks, ask_for_lag
from knowable_vintages.readers.checks.layout import refuse_undated_releases
from knowable_vintages.readers.column_roles import PREPARE, USUAL_NAMES, choose_series
from knowable_vintages.readers.context import Copy, Part, ReadContext
from knowable_vintages.readers.layouts.period_column import with_parts_joined
from knowable_vintages.readers.layouts.wide import Grid, grid_snapshots, periods_first, read_grid, side_by_side
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import SeriesNames

# Prefixes that name no series. R puts an X before a heading that begins with a digit.
_NO_NAME = ("", "v", "x", "asof", *USUAL_NAMES["released"], *USUAL_NAMES["value"])
_MOST_LABELS = 10
# Fewer vintages than this may fall on such days by chance.
_VINTAGES_IN_A_PATTERN = 3


class Triangle(Source):
    may_have_notes = True

    format: Literal["triangle"]
    series: SeriesNames = None
    empty: Literal["absent", "unchanged"] | None = None

    def read(self, file: File, reading: ReadContext) -> Iterator[Part]:
        if is_workbook(file):
            tables = list(open_tables(file, reading.spelling, of_dates))
        else:
            tables = [open_table(file, reading.spelling, of_dates)]
        found: dict[str, list[Table]] = {}
        for table in (periods_first(with_parts_joined(_with_days_below(table))) for table in tables):
            for name, columns in _columns_by_series(table).items():
                found.setdefault(name or table.sheet or reading.name, []).append(table.select([0, *columns]))
        for series, theirs in choose_series(self.series, list(found), file.name).items():
            grids = [_grid(table, series, reading) for table in found[theirs]]
            _refuse_interleaved(file.name, theirs, grids)
            grid = side_by_side(grids)
            yield from self._snapshots(grid, found[theirs][0].name, Copy(file.name, file.receipt), reading)

    def _snapshots(self, grid: Grid, place: str, copy: Copy, reading: ReadContext) -> Iterator[Part]:
        if self.empty == "unchanged":
            grid = replace(grid, values=grid.carried_forward())
        snapshots = list(grid_snapshots(grid, copy, reading))
        if reading.frequencies[grid.series] == "weekly":
            vintage, period = np.nonzero(~np.isnan(grid.values))
            releases = {"released": grid.released[vintage], "assumed": grid.assumed[vintage], "end": grid.ends[period]}
            ask_about_weeks(place, pd.DataFrame(releases).assign(series=grid.series), reading)
            ask_for_lag(place, pd.DataFrame(releases), reading)
        _ask_about_doubtful_days(place, grid, reading)
        # A mistyped date makes gaps too, so its complaint comes first.
        if self.empty is None and (unclear := grid.unclear_gap(place)):
            reading.complain(unclear.problem, unclear.asks)
        yield from snapshots


def _with_days_below(table: Table) -> Table:
    """Release days among the labels under the header count like those above it."""
    labels = table.keep(np.arange(len(table.lines)) < _MOST_LABELS)
    rows = zip(*(labels.text(column).to_pylist() for column in range(len(table.header))), strict=True)
    for place, row in enumerate(takewhile(lambda row: not is_period(row[0], table.spelling.date_format), rows)):
        if of_dates(["", *row[1:]]):
            days = {heading: day for heading, day in zip(table.header, row, strict=True) if looks_like_date(day)}
            return replace(table.keep(np.arange(len(table.lines)) != place), dates_above=days)
    return table


def _ask_about_doubtful_days(place: str, grid: Grid, reading: ReadContext) -> None:
    """Ask for `release_lag` where the headings may only name the vintages, which then came out later."""
    if len(grid.released) < _VINTAGES_IN_A_PATTERN or reading.source.release_lag is not None:
        return
    newest_ends = np.where(np.isnan(grid.values), grid.ends.min(), grid.ends).max(axis=1)
    if (grid.released == first_day(month_of(grid.released))).all():
        doubt = "is dated on a month's first day, which is what a spreadsheet makes of a month such as 2020-04"
    elif (grid.released == newest_ends).all():
        doubt = "counts from the last day of its newest period, which may only say how far the numbers reach"
    else:
        return
    reading.complain(
        f"{place}: every vintage of {grid.series!r} {doubt}. Say how much later they were public: "
        "`release_lag: 30 days` on the source, or `release_lag: 0` if it was that same day.",
        {"release_lag": "30 days"},
    )


def _refuse_interleaved(file: str, name: str, grids: list[Grid]) -> None:
    """A series that goes on over several sheets takes up on each where the last left off."""
    spans = sorted((grid.released[0], grid.released[-1]) for grid in grids)
    if any(later[0] < earlier[1] for earlier, later in pairwise(spans)):
        raise InputError(
            f"{file}: several sheets hold vintages of {name!r} from the same stretch of time, so they may be different "
            "series. Choose one with `sheet` on the source.",
            asks={"sheet": None},
        )


def _split(heading: str) -> tuple[str, str]:
    """Its series, if it names one, and its date."""
    prefix, date = dated_heading(heading) or ("", heading)
    return "" if fold(prefix) in _NO_NAME else prefix, date


def _columns_by_series(table: Table) -> dict[str, list[int]]:
    if not of_dates(table.header):
        refuse_undated_releases(table)
    names = {column: _split(heading)[0] for column, heading in enumerate(table.header[1:], 1)}
    named = [name for name in dict.fromkeys(names.values()) if name]
    if len(named) < 2:  # a spreadsheet may have turned some of the headings into dates
        return {"".join(named): list(names)}
    if "" in names.values():
        raise InputError(f"{table.name}: some headings name a series and others do not. Name it in all. {PREPARE}")
    return {name: [column for column in names if names[column] == name] for name in named}


def _grid(table: Table, series: str, reading: ReadContext) -> Grid:
    headings = table.header[1:]
    dates = _release_dates(table, [_split(heading)[1] for heading in headings])
    if table.dates_above:
        above = _release_dates(table, [table.dates_above.get(heading) or _split(heading)[1] for heading in headings])
        # The day above a month or quarter says when in it, or after it, the vintage came out. Of two days, the later.
        is_exact = (above.months_spanned == 0) & (above.days >= dates.days)
        dates = Dates(np.where(is_exact, above.days, dates.days), np.where(is_exact, 0, dates.months_spanned))
    return read_grid(table, series, list(range(1, len(table.header))), dates, reading)


def _release_dates(table: Table, texts: list[str]) -> Dates:
    spelling = table.spelling
    short = [text for text in texts if re.fullmatch(r"\d{6}", text)]
    if short and not spelling.date_format and spelling.weeks not in ("iso", "epi"):
        patterns = six_digit_patterns(short)
        if len(patterns) > 1:
            choices = " or ".join(f'`date_format: "{pattern}"`' for pattern in patterns)
            raise InputError(
                f"{table.name}: the heading {short[0]} can be read in several ways. Set {choices}.",
                asks={"date_format": patterns[0]},
            )
        spelling = replace(spelling, date_format=next(iter(patterns), None))
    try:
        return parse_dates(texts, spelling, day_comes_first([*texts, *table.text(0).to_pylist()]))
    except BadCell as bad:
        heading = table.header[bad.position + 1]
        text = texts[bad.position]
        heading = text if text == table.dates_above.get(heading) else heading
        raise InputError(
            f"{table.name}: the column heading {heading!r} {bad.problem}. {PREPARE}", asks=bad.asks
        ) from None
