"""The `releases` format: a long table of facts, each with its release date."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, Self

import pandas as pd
from pydantic import Field, model_validator
from typing_extensions import override

from knowable_vintages.errors import InputError
from knowable_vintages.files.opening import open_in_batches
from knowable_vintages.files.table import Table, fold
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.checks.dates import ask_about_weeks, ask_for_lag, refuse_early_rows, weekly_rows
from knowable_vintages.readers.column_roles import REPORTED, USUAL_NAMES, VALID_TO, is_reported
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.layouts.fact_rows import to_snapshots
from knowable_vintages.readers.layouts.long import LongSource
from knowable_vintages.readers.parts import Changes, Copy, Part

_WINDOW_ENDS = ("realtime_end", "realtime_end_date")
# These names say outright that the date is the day of release.
_OUTRIGHT = ("released", "release_date", "release", "published", "released_at", "published_at", "publication_date")


class Releases(LongSource):
    """A change log, or whole snapshots, with a column of release dates."""

    # A hub releases its places on different days.
    entities_stand_alone = True

    format: Literal["releases"]
    released: str | None = None
    snapshots: bool | None = Field(None, description="True if an absent row means withdrawn.")
    empty: Literal["absent", "unchanged"] | None = Field(None, description="What a blank value means.")
    cells: Literal["increments", "totals"] | None = Field(
        None, description="Whether a period's later rows add to its earlier ones, or replace them."
    )

    @model_validator(mode="after")
    def _adds_up_changes_only(self) -> Self:
        if self.snapshots and self.cells == "increments":
            raise ValueError("whole snapshots cannot hold increments. Remove `snapshots` or `cells`.")
        return self

    @override
    def read(self, file: File, context: ReadContext) -> Iterator[Part]:
        copy = Copy(file.name, file.receipt)
        gathered = []  # the batches whose rows depend on each other
        newest_ends = []
        options = replace(context.options, keeps_times=True)
        for table in map(self.reshape, open_in_batches(file, options, self.is_header)):
            is_snapshots = self._holds_snapshots(table)
            rows = self._dated_rows(table, context, is_snapshots)
            if table.find(*VALID_TO) is not None:  # it is no download's window, so every end that has come counts
                rows = rows.assign(window_end=context.day_seen(context.receipts[file.receipt]))
            newest_ends.append(self._newest_periods(table, rows, context))
            if is_snapshots or "last" in rows or (self.cells == "increments" and "moment" in rows):
                gathered.append(rows)
            else:
                yield Changes(copy, rows)
        ask_for_lag(file.name, pd.concat(newest_ends), context)
        if not gathered:
            return
        rows = pd.concat(gathered, ignore_index=True)
        if is_snapshots:
            yield from to_snapshots(_last_of_each_day(rows), copy, context)
        elif self.cells == "increments":
            yield Changes(copy, _sum_by_day(rows))
        else:
            yield Changes(copy, _add_expiries(rows))

    @override
    def takes_every_column(self, table: Table) -> bool:
        """Tell it as for any long table, but a column of values with its own dates is safe whatever is beside it."""
        is_long = table.find(*USUAL_NAMES["value"]) is not None and self.column(table, "released") is not None
        return not is_long and super().takes_every_column(table)

    @override
    def column(self, table: Table, role: str) -> int | None:
        """Return the column for a role. Beside `reference_date`, and only there, `report_date` is the release day."""
        column = super().column(table, role)
        return table.find(REPORTED[1]) if column is None and role == "released" and is_reported(table) else column

    def _holds_snapshots(self, table: Table) -> bool:
        if self.snapshots is not None or self.cells == "increments":
            return bool(self.snapshots)
        is_hubverse = table.find("as_of") is not None and table.find("observation") is not None
        return is_hubverse or (not self.released and self.column(table, "released") == table.find("edition"))

    def _dated_rows(self, table: Table, context: ReadContext, is_snapshots: bool) -> pd.DataFrame:
        """Return the table's rows with their release days, after checking the dates and the blanks."""
        released = self.required_column(table, "released")
        span_end = table.find(*_WINDOW_ENDS, *VALID_TO)
        rows = self.rows(table, context, released, span_end)
        refuse_early_rows(rows, table.name, context)
        ask_about_weeks(table.name, rows.loc[rows["value"].notna(), ["series", "end", "released"]], context)
        if is_snapshots:
            return rows
        if self.cells == "increments":  # a blank adds nothing
            return rows[rows["value"].notna()]
        if self.cells is None and is_reported(table) and (new := _heading_of_increments(table)):
            raise ask_about_increments(f"{table.name}: each row of {new!r}")
        is_blank = rows["value"].isna() & ~rows["is_broken"]
        if self.empty is None:
            has_periods_across = not pd.Index(table.lines).is_unique
            unclear = rows[is_blank & (rows["is_beside_value"] | has_periods_across)]
            question = (
                f"{table.name}, row " + unclear["line"].astype(str) + ": '" + unclear["series"] + "' is empty beside "
                "other values, but had a value before. Say what that means on the source: `empty: unchanged` or "
                "`empty: absent`."
            )
            context.note_doubts(unclear.assign(period=unclear["written"], question=question), asks="empty")
        return rows[~is_blank] if self.empty == "unchanged" else rows

    def _newest_periods(self, table: Table, rows: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
        """Return the end of each release's newest period, if the release's date could be just a name for that."""
        heading = fold(table.header[self.required_column(table, "released")])
        if heading in _OUTRIGHT:
            rows = rows[:0]
        elif heading not in ("as_of", "as_of_date"):
            rows = weekly_rows(rows, context)
        return rows[rows["value"].notna()].groupby(["released", "assumed"])["end"].max().reset_index()


def _heading_of_increments(table: Table) -> str | None:
    return next((name for name in table.header if re.match("new_|incr", fold(name))), None)


def ask_about_increments(rows: str) -> InputError:
    """Return the question whether `rows`, which is how the message begins, hold increments or totals."""
    return InputError(
        f"{rows} may hold only what came in on its day. If a period's rows add up, set `cells: increments` on the "
        "source. If each is the total so far, set `cells: totals`.",
        asks={"cells": "increments"},
    )


def _last_of_each_day(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep only the last of one day's releases, where the rows have times."""
    if "moment" not in rows:
        return rows
    return rows[~(rows["moment"] < rows.groupby(["series", "entity", "released"])["moment"].transform("max"))]


def _sum_by_day(increments: pd.DataFrame) -> pd.DataFrame:
    """Add up the increments that came at different times of one day."""
    keys = ["series", "entity", "period", "released"]
    rows = increments.drop_duplicates([*keys, *increments.columns.intersection(["moment"]), "value"])
    rows = rows.assign(value=rows.groupby(keys)["value"].transform("sum"))
    return rows.drop_duplicates(keys).drop(columns="moment", errors="ignore")


def _add_expiries(rows: pd.DataFrame) -> pd.DataFrame:
    """Withdraw each value whose span ends with none to follow. The latest end is only where the download stops."""
    rows = rows.sort_values(["released", "moment"] if "moment" in rows else "released", kind="stable")
    following = rows.groupby(["series", "entity", "period"])["released"].shift(-1)
    expired = rows[(rows["last"] < rows["window_end"].max()) & ~(following <= rows["last"] + 1)]
    return pd.concat([rows, expired.assign(released=expired["last"] + 1, value=float("nan"), moment=float("nan"))])
