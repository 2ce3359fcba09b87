"""Periods down and vintages across: what `rtdsm`, `alfred` and `triangle` share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.files.dates import Dates
from knowable_vintages.files.numbers import ask_about_nines, stray_nines
from knowable_vintages.files.reshaping import without_labels
from knowable_vintages.files.table import Table
from knowable_vintages.readers.column_roles import USUAL_NAMES
from knowable_vintages.readers.context import Copy, ReadContext, Snapshot, would_withdraw


@dataclass(frozen=True)
class Grid:
    """`values` has a row for each vintage, oldest first, and a column for each period."""

    series: str
    headings: list[str]
    released: np.ndarray
    assumed: np.ndarray
    periods: np.ndarray
    ends: np.ndarray
    values: np.ndarray

    def first_gap(self) -> tuple[int, int] | None:
        """The first empty cell whose period had a value in an earlier vintage."""
        empty = np.isnan(self.values)
        gaps = np.argwhere(empty & np.logical_or.accumulate(~empty))
        return (int(gaps[0, 0]), int(gaps[0, 1])) if len(gaps) else None

    def unclear_gap(self, file: str) -> InputError | None:
        if (gap := self.first_gap()) is None:
            return None
        return InputError(
            f"{file}, column {self.headings[gap[0]]!r}: {day_text(self.periods[gap[1]])} is empty, but had a "
            "value before. Say what that means on the source: `empty: unchanged` or `empty: absent`.",
            asks={"empty": "unchanged"},
        )

    def carried_forward(self) -> np.ndarray:
        return pd.DataFrame(self.values).ffill().to_numpy()


def periods_first(table: Table) -> Table:
    """Move the column of periods to the front, and drop columns of remarks and rows of units."""
    first = table.find(*USUAL_NAMES["period"]) or 0
    is_remarks = [
        not re.search(r"(?i)\d|^realtime", name) and table.is_prose(place) for place, name in enumerate(table.header)
    ]
    others = [place for place, skip in enumerate(is_remarks) if place != first and not skip]
    return without_labels(table.select([first, *others]))


def read_grid(table: Table, series: str, columns: list[int], vintages: Dates, reading: ReadContext) -> Grid:
    released, assumed = reading.release_days(vintages, lambda k: f"{table.name}, column {table.header[columns[k]]!r}")
    (dates,) = table.dates(0)
    periods, ends = reading.calendars.periods(table.name, series, dates)
    repeated = np.flatnonzero(pd.Index(periods).duplicated())
    if len(repeated):
        repeat = table.error(
            int(repeated[0]), 0, "repeats an earlier period. Remove one row, or keep one kind with `where`"
        )
        reading.complain(repeat.problem, {"where": None})
    order = np.argsort(released, kind="stable")
    ordered = [columns[place] for place in order]
    headings = [table.header[column] for column in ordered]
    values = table.numbers(ordered)
    if reading.source.missing is None:
        for vintage, row in np.argwhere(stray_nines(values))[:1]:
            raise ask_about_nines(f"{table.place(row)}, column {headings[vintage]!r}", values[vintage, row])
    for vintage, column in enumerate(ordered):
        # Where an empty cell means unchanged, this one withdraws nothing, but hides a revision.
        for row, problem in table.broken_cells(column).items():
            if not np.isnan(values[:vintage, row]).all():
                raise InputError(would_withdraw(problem))
        doubt_broken_cells(table, column, series, dates.days, released[order[vintage]], reading)
    return Grid(series, headings, released[order], assumed[order], periods, ends, values)


def side_by_side(grids: list[Grid]) -> Grid:
    """One series' vintages, from several sheets."""
    periods, first = np.unique(np.concatenate([grid.periods for grid in grids]), return_index=True)
    blocks = [np.full((len(grid.released), len(periods)), np.nan) for grid in grids]
    for block, grid in zip(blocks, grids, strict=True):
        block[:, np.searchsorted(periods, grid.periods)] = grid.values
    headings = [name for grid in grids for name in grid.headings]
    released = np.concatenate([g.released for g in grids])
    order = np.argsort(released, kind="stable")
    return Grid(
        grids[0].series,
        [headings[place] for place in order],
        released[order],
        np.concatenate([grid.assumed for grid in grids])[order],
        periods,
        np.concatenate([grid.ends for grid in grids])[first],
        np.concatenate(blocks)[order],
    )


def doubt_broken_cells(
    table: Table, column: int, series: str, periods: np.ndarray, released: int | np.ndarray, reading: ReadContext
) -> None:
    if broken := table.broken_cells(column):
        rows = pd.DataFrame({"series": series, "entity": "", "period": periods, "released": released})
        reading.doubt(rows.iloc[list(broken)].assign(question=list(map(would_withdraw, broken.values()))))


def grid_snapshots(grid: Grid, copy: Copy, reading: ReadContext) -> Iterator[Snapshot]:
    has_value = ~np.isnan(grid.values)
    early = np.argwhere(has_value & (grid.ends > grid.released[:, None]))
    if len(early):
        vintage, period = early[0]
        place = f"{copy.file}, column {grid.headings[vintage]!r}"
        reading.refuse_early(place, grid.series, grid.periods[period], grid.released[vintage])
    # Empty columns before the first value are padding, not vintages.
    for vintage in np.flatnonzero(np.logical_or.accumulate(has_value.any(axis=1))):
        released = int(grid.released[vintage])
        assumed = bool(grid.assumed[vintage])
        yield Snapshot(copy, released, assumed, [(grid.series, "")], grid.periods, grid.values[vintage, None])
