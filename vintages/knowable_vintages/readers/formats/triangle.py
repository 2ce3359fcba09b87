"""The `triangle` format: periods down the side and release dates across the top."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
from typing_extensions import override

from knowable_vintages.calendar.periods import first_day, month_of
from knowable_vintages.errors import BadCell, InputError
from knowable_vintages.files.cells.dates import Dates, day_comes_first, parse_dates
from knowable_vintages.files.cells.headings import six_digit_patterns, split_dated_heading
from knowable_vintages.files.opening import open_tables
from knowable_vintages.files.rows import is_row_of_dates
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.checks.dates import ask_about_weeks, ask_for_lag
from knowable_vintages.readers.checks.layout import refuse_undated_releases
from knowable_vintages.readers.column_roles import PREPARE_HINT, USUAL_NAMES
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.layouts.period_column import join_year_and_part
from knowable_vintages.readers.layouts.wide import Grid, SeriesSheets, WideSource, periods_first
from knowable_vintages.readers.parts import Copy, Part

# Prefixes that name no series. R puts an X before a heading that begins with a digit.
_NO_NAME = ("", "v", "x", "asof", *USUAL_NAMES["released"], *USUAL_NAMES["value"])
# Fewer vintages than this may fall on such days by chance.
_VINTAGES_IN_A_PATTERN = 3


class Triangle(WideSource):
    """A column for each release date. The headings' prefix, or else the sheet, may name the series."""

    example_heading = "2020-01-30"

    format: Literal["triangle"]
    empty: Literal["absent", "unchanged"] | None = None

    @override
    def read(self, file: File, context: ReadContext) -> Iterator[Part]:
        tables = open_tables(file, context.options, is_row_of_dates)
        context.note_columns(tables[0])
        tables = [periods_first(join_year_and_part(table)) for table in tables]
        for sheets in self.read_grids(tables, file.name, context):
            _refuse_interleaved(file.name, sheets)
            grid = sheets.join()
            if self.empty == "unchanged":
                grid = grid.carry_forward()
            snapshots = list(grid.snapshots(Copy(file.name, file.receipt), context))
            if context.frequencies[grid.series] == "weekly":
                _check_weekly_dates(sheets.place, grid, context)
            _ask_about_doubtful_days(sheets.place, grid, context)
            # A mistyped date makes gaps too, so the errors about dates come first.
            if self.empty is None and (question := grid.question_about_gap(sheets.place)):
                context.defer(question)
            yield from snapshots

    @override
    def split_heading(self, table: Table, heading: str) -> tuple[str, str]:
        prefix, date = split_dated_heading(heading) or ("", heading)
        return "" if fold(prefix) in _NO_NAME else prefix, date

    @override
    def series_names(self, table: Table, context: ReadContext) -> list[str]:
        if not is_row_of_dates(table.header):
            refuse_undated_releases(table)
        prefixes = super().series_names(table, context)
        named = set(filter(None, prefixes))
        if not named:
            return [table.sheet or context.name] * len(prefixes)
        if len(named) == 1:  # a spreadsheet may have turned the other headings into dates
            return [named.pop()] * len(prefixes)
        if "" in prefixes:
            raise InputError(
                f"{table.name}: some headings name a series and others do not. Name it in all. {PREPARE_HINT}"
            )
        return prefixes

    @override
    def vintage_dates(self, table: Table) -> Dates:
        headings = table.header[1:]
        texts = [self.split_heading(table, heading)[1] for heading in headings]
        dates = _parse_release_dates(table, texts)
        if not table.vintage_days:
            return dates
        other_texts = [table.vintage_days.get(heading) or text for heading, text in zip(headings, texts, strict=True)]
        above = _parse_release_dates(table, other_texts)
        # The day above a month or quarter says when in it, or after it, the vintage came out. Of two days, the later.
        is_exact = (above.months_spanned == 0) & (above.days >= dates.days)
        return Dates(np.where(is_exact, above.days, dates.days), np.where(is_exact, 0, dates.months_spanned))


def _check_weekly_dates(place: str, grid: Grid, context: ReadContext) -> None:
    """Ask about weeks that may be dated by their first day, and about release dates that may only name a week."""
    vintage, period = np.nonzero(~np.isnan(grid.values))
    columns = {"released": grid.released[vintage], "assumed": grid.assumed[vintage], "end": grid.ends[period]}
    releases = pd.DataFrame(columns).assign(series=grid.series)
    ask_about_weeks(place, releases, context)
    ask_for_lag(place, releases, context)


def _ask_about_doubtful_days(place: str, grid: Grid, context: ReadContext) -> None:
    """Ask for `release_lag` where the headings may only name the vintages, which then came out later."""
    if len(grid.released) < _VINTAGES_IN_A_PATTERN or context.source.release_lag is not None:
        return
    newest_ends = np.where(np.isnan(grid.values), grid.ends.min(), grid.ends).max(axis=1)
    if (grid.released == first_day(month_of(grid.released))).all():
        doubt = "is dated on a month's first day, which is what a spreadsheet makes of a month such as 2020-04"
    elif (grid.released == newest_ends).all():
        doubt = "counts from the last day of its newest period, which may only say how far the numbers reach"
    else:
        return
    context.defer_error(
        f"{place}: every vintage of {grid.series!r} {doubt}. Say how much later they were public: "
        "`release_lag: 30 days` on the source, or `release_lag: 0` if it was that same day.",
        {"release_lag": "30 days"},
    )


def _refuse_interleaved(file: str, sheets: SeriesSheets) -> None:
    """Refuse sheets whose vintages overlap in time. A series over several takes up on each where the last stopped."""
    spans = sorted((grid.released[0], grid.released[-1]) for grid in sheets.grids)
    if any(later[0] < earlier[1] for earlier, later in pairwise(spans)):
        raise InputError(
            f"{file}: several sheets hold vintages of {sheets.name!r} from the same stretch of time, so they may be "
            "different series. Choose one with `sheet` on the source.",
            asks={"sheet": None},
        )


def _parse_release_dates(table: Table, texts: list[str]) -> Dates:
    """Parse the dates in the headings. Six digits are read only if they fit just one format."""
    options = table.options
    short = [text for text in texts if re.fullmatch(r"\d{6}", text)]
    if short and not options.date_format and options.weeks not in ("iso", "epi"):
        patterns = six_digit_patterns(short)
        if len(patterns) > 1:
            choices = " or ".join(f'`date_format: "{pattern}"`' for pattern in patterns)
            raise InputError(
                f"{table.name}: the heading {short[0]} can be read in several ways. Set {choices}.",
                asks={"date_format": patterns[0]},
            )
        options = replace(options, date_format=next(iter(patterns), None))
    try:
        return parse_dates(texts, options, day_comes_first([*texts, *table.text(0).to_pylist()]))
    except BadCell as bad:
        heading = table.header[bad.position + 1]
        text = texts[bad.position]
        heading = text if text == table.vintage_days.get(heading) else heading
        raise InputError(
            f"{table.name}: the column heading {heading!r} {bad.problem}.",
            otherwise=PREPARE_HINT,
            asks=bad.asks,
            offers=bad.offers,
        ) from None
