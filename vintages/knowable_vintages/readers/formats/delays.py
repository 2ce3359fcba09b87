"""The `delays` format: a row for each period, and a column for each delay after it or each successive release."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field
from typing_extensions import override

from knowable_vintages.calendar.lags import Lag, after_lag
from knowable_vintages.calendar.periods import MONTHS_IN, Frequency, later_end
from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.headings import Delay, parse_numbered_heading
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.checks.dates import ask_about_months, ask_about_weeks
from knowable_vintages.readers.checks.layout import example_lags, lags_hint, numbered_families, release_columns
from knowable_vintages.readers.checks.values import refuse_stray_nines
from knowable_vintages.readers.column_roles import PREPARE_HINT
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.layouts.fact_rows import drop_repeated_rows
from knowable_vintages.readers.layouts.long import LongSource
from knowable_vintages.readers.parts import PERIOD_KEY, Changes, Copy, Part

_UNITS: dict[str, Frequency] = {"d": "daily", "w": "weekly", "m": "monthly", "q": "quarterly", "y": "yearly"}
# The part of a stem that says what its number counts, and so is no part of the series' name.
_COUNTER = re.compile(r"(?i)(^|[ _.])(d|t|w|lag|day|week|month|delay|dev|development|after)$")
_UNIT_IN_STEM = re.compile(r"(?i)(?:^|[ _.])(day|week|month|quarter|year)s?$")


class Delays(LongSource):
    """A table whose cells are dated by their period's end and their column's delay."""

    format: Literal["delays"]
    lags: dict[str, Lag] = Field({}, description="For each column, whole months or `3 days` from the period's end.")
    cells: Literal["increments", "totals"] | None = Field(None, description="What the columns by delay hold.")

    @override
    def read(self, file: File, context: ReadContext) -> Iterator[Part]:
        table = self.reshape(open_table(file, context.options, self.is_header))
        name, delays = self._lagged_columns(table) if self.lags else self._numbered_columns(table)
        columns = [table.need(heading) for heading in delays]
        table.refuse_broken(*columns)
        cells = table.numbers(columns)
        refuse_stray_nines(
            table, pd.DataFrame({"series": name, "line": np.tile(table.lines, len(cells)), "value": cells.ravel()})
        )
        if self.cells == "increments":
            cells = np.where(np.isnan(cells), np.nan, np.nancumsum(cells, axis=0))
        # Each column is read as the one column of values in a table of its own.
        reader = self.model_copy(update={"value": name})
        parts = []
        others = [
            column for column, heading in enumerate(table.header) if column and heading.casefold() == name.casefold()
        ]
        for delay, values in zip(delays.values(), cells, strict=True):
            one = table.with_column(name, pa.array(values), without=[*columns, *others])
            rows = drop_repeated_rows(reader.rows(one, context), PERIOD_KEY, table.name, context, one)
            parts.append(rows.assign(released=self._release_days(rows, delay, context), assumed=True))
        ask_about_months(table.name, parts[0], context)
        ask_about_weeks(table.name, parts[0][["series", "end"]], context)
        yield Changes(Copy(file.name, file.receipt), pd.concat(parts))

    @override
    def takes_every_column(self, table: Table) -> bool:
        return False

    def _lagged_columns(self, table: Table) -> tuple[str, dict[str, Delay]]:
        """Return the series' name, and the columns that `lags` names, with their delays in order."""
        if not release_columns(table.header):
            self._ask_about_cells(table, list(self.lags))
        ordered = sorted(self.lags.items(), key=lambda pair: int(after_lag(np.array(0), pair[1])))
        return "value", {heading: _lag_as_delay(lag) for heading, lag in ordered}

    def _numbered_columns(self, table: Table) -> tuple[str, dict[str, Delay]]:
        """Return the series' name, and its numbered columns. One such as `>10w` has no day, and is left out."""
        if releases := release_columns(table.header):
            raise InputError(
                f"{table.name} has no release dates, so {lags_hint(releases)}.",
                asks={"lags": example_lags(releases)},
            )
        found = {_series_name(family): family for family in numbered_families(table.header)}
        if not found:
            raise InputError(
                f"{table.name} has no columns such as value_0w or delay_1. Give each one's lag with `lags`. "
                f"{PREPARE_HINT}",
                asks={"lags": None},
            )
        name = self.value or next(iter(found))
        if name not in found or (len(found) > 1 and not self.value):
            raise InputError(
                f"{table.name} has delays of {', '.join(found)}. Pick one, as `value: {next(iter(found))}`.",
                asks={"value": next(iter(found))},
            )
        delays = {heading: _with_unit(delay) for heading, delay in found[name].items()}
        _refuse_unclear_steps(table, delays)
        self._ask_about_cells(table, list(delays))
        if self.release_lag is None:
            raise InputError(
                f"{table.name}: say how long after a period's last day a delay of 0 is public, as "
                "`release_lag: 4 days` or `release_lag: 0` on the source.",
                asks={"release_lag": "4 days"},
            )
        return name, delays

    def _ask_about_cells(self, table: Table, headings: list[str]) -> None:
        if self.cells is None and len(headings) > 1:
            raise InputError(
                f"{table.name}: does {headings[1]!r} hold what came in at that delay, or all up to then? Set "
                "`cells: increments` or `cells: totals` on the source.",
                asks={"cells": "increments"},
            )

    def _release_days(self, rows: pd.DataFrame, delay: Delay, context: ReadContext) -> np.ndarray:
        """Return each row's release day at one delay. A delay with no unit counts the series' own periods."""
        days = rows["end"].to_numpy("int64", copy=True)
        for series, positions in rows.groupby("series").indices.items():
            unit = _UNITS.get(delay.unit, context.frequencies[str(series)])
            if unit in MONTHS_IN:
                days[positions] = after_lag(days[positions], delay.number * MONTHS_IN[unit])
            else:
                days[positions] = later_end(days[positions], unit, delay.number)
        return after_lag(days, self.release_lag or 0)


def _lag_as_delay(lag: Lag) -> Delay:
    return Delay("", lag, "m") if isinstance(lag, int) else Delay("", int(lag.split()[0]), "d")


def _series_name(family: dict[str, Delay]) -> str:
    """Return the name of the series in columns such as `cases_delay_0` and `cases_delay_1`."""
    stem = next(iter(family.values())).stem
    return _COUNTER.sub("", stem) or "value"


def _with_unit(delay: Delay) -> Delay:
    """Return the delay with any unit that comes before its number, as in `week_2`."""
    word = _UNIT_IN_STEM.search(delay.stem)
    return delay._replace(unit=word[1][0].lower()) if word and not delay.unit else delay


def _refuse_unclear_steps(table: Table, delays: dict[str, Delay]) -> None:
    """Ask for `lags`, unless the columns of one stem count in one unit or, with no unit, by ones."""
    stem = fold(next(iter(delays.values())).stem)
    of_stem = [name for name in table.header if (delay := parse_numbered_heading(name)) and fold(delay.stem) == stem]
    steps = [(later.number - earlier.number, later.unit) for earlier, later in pairwise(delays.values())]
    if len(of_stem) > len(delays) or any(step == 0 or (step > 1 and not unit) for step, unit in steps):
        raise InputError(
            f"{table.name} does not say plainly what its delays count, so {lags_hint(of_stem)}.",
            asks={"lags": example_lags(of_stem)},
        )
