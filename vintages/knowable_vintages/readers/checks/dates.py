"""Check for dates that parse without an error, but may put a value earlier than it was known."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import SETTLING_PERIODS, day_text, frequency_from_spacing, month_of, weekday
from knowable_vintages.errors import InputError, Offer
from knowable_vintages.files.cells.numbered_periods import ASK_FOR_WEEKS
from knowable_vintages.files.table import Table, fold
from knowable_vintages.readers.column_roles import USUAL_NAMES
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.source_keys import SourceKeys

_SURELY_RELEASED = ("released", "release_date", "vintage_date", "realtime_start", "valid_from")


def weekly_rows(rows: pd.DataFrame, context: ReadContext) -> pd.DataFrame:
    """Return the rows of weekly series."""
    return rows[rows["series"].isin([name for name, frequency in context.frequencies.items() if frequency == "weekly"])]


def refuse_early_rows(rows: pd.DataFrame, file: str, context: ReadContext) -> None:
    """Defer an error about the first value that is released before its period has ended."""
    is_early = (rows["released"] < rows["end"]) & rows["value"].notna()
    if is_early.any():
        row = rows[is_early].iloc[0]
        context.defer_early_release(f"{file}, row {row['line']}", row["series"], row["period"], row["released"])


def ask_about_weeks(file: str, rows: pd.DataFrame, context: ReadContext) -> None:
    """Ask whether weeks dated on a Sunday or Monday begin or end on that day.

    A value that came out within six days shows that they end on it. `rows` has the `series, end` of some values, and
    `released` if the file states it.
    """
    weekly = context.calendars.weekly_by_day
    if context.source.weeks or not weekly:
        return
    rows = rows[rows["series"].isin(weekly) & np.isin(weekday(rows["end"].to_numpy()), (0, 6))]
    is_settled = "released" in rows and not context.source.projections and (rows["released"] < rows["end"] + 6).any()
    if len(rows) and not is_settled:
        context.defer_error(
            f"{file} has weeks dated on a Sunday or Monday, such as {day_text(rows['end'].iloc[0])}, which may be "
            "their first day. Set `weeks: ending` or `weeks: starting` on the source.",
            {"weeks": "ending"},
        )


def ask_for_lag(file: str, releases: pd.DataFrame, context: ReadContext) -> None:
    """Ask for `release_lag` if every release is dated on the last day of its newest period.

    Such dates may only name the data. `releases` has the `released, assumed, end` of some values.
    """
    newest = releases.groupby("released")["end"].max()
    if len(newest) and (newest == newest.index).all() and not releases["assumed"].any():
        context.defer_error(
            f"{file}: every release is dated on the last day of its newest period, such as "
            f"{day_text(newest.iloc[-1])}. That may only say how far the numbers reach. Say how much later they "
            "were public: `release_lag: 4 days` on the source, or `release_lag: 0` if it was that same day.",
            {"release_lag": "4 days"},
        )


def ask_about_calendar(table: Table, headings: list[str], source: SourceKeys) -> None:
    """Ask about headings that suggest epiweeks or fiscal years, since `2020W07` is read as ISO's.

    The periods are in the table's first column, and stood under `headings` before it was reshaped.
    """
    for heading in map(fold, headings):
        is_epi = re.search("epi|mmwr", heading) and any("w" in text.lower() for text in table.sample_texts(0))
        if is_epi and not source.weeks:
            raise InputError(
                f"{table.name}: the weeks under {heading!r} may not be ISO weeks. {ASK_FOR_WEEKS}.",
                asks={"weeks": "epi"},
            )
        is_fiscal = re.fullmatch("fy|(fiscal|financial).?year", heading) and source.year_ends != "december"
        if is_fiscal and table.dates(0)[0].months_spanned.any():
            raise InputError(
                f"{table.name}: {heading!r} suggests fiscal years, which are not all named alike. Date each period by "
                "its last day, if need be with `prepare`. If they are calendar years, set `year_ends: december`.",
                asks={"year_ends": "december"},
            )


def ask_about_first_days(table: Table, rows: pd.DataFrame, context: ReadContext) -> None:
    """Ask whether weeks under a heading such as `week_start` are dated by their first day, whatever the weekday."""
    if context.source.weeks or not re.search("(?i)start|begin|commenc", table.header[0]):
        return
    if rows["series"].isin(context.calendars.weekly_by_day).any():
        context.defer_error(
            f"{table.name}: the heading {table.header[0]!r} suggests weeks dated by their first day. Set "
            "`weeks: starting` or `weeks: ending` on the source.",
            {"weeks": "starting"},
        )


def ask_about_months(file: str, rows: pd.DataFrame, context: ReadContext) -> None:
    """Ask for the frequency of a series that has only months that begin a quarter.

    Quarters or years written as their first month would be dated by a lag from that month's end.
    """
    if context.source.frequency:
        return
    monthly = [name for name, frequency in context.frequencies.items() if frequency == "monthly"]
    for series, periods in rows[rows["series"].isin(monthly)].groupby("series")["period"].unique().items():
        if len(periods) >= SETTLING_PERIODS and not (month_of(periods) % 3).any():
            longer = frequency_from_spacing(np.sort(periods)) or "quarterly"
            context.defer_error(
                f"{file}: {series!r} has values only for months that begin a quarter, and these may stand for longer "
                f"periods. Set `frequency: {longer}` or `frequency: monthly` on the source. Series of another "
                "frequency then need a source of their own.",
                {"frequency": longer},
            )


def refuse_own_release_dates(table: Table, declared: Collection[str], names_its_values: bool) -> None:
    """Refuse a table with a column of release dates, in a source that is dated by a lag.

    One date throughout may only be that of the download.
    """
    for column, heading in enumerate(table.header[1:], 1):
        if fold(heading) not in USUAL_NAMES["released"] or fold(heading) in map(fold, declared):
            continue
        may_date_rows = not names_its_values and table.holds_dates(column) and len(table.text(column).unique()) > 1
        if may_date_rows or fold(heading) in _SURELY_RELEASED:
            raise InputError(
                f"{table.name} has its own release dates, in {heading!r}.",
                offers=[Offer({"format": "releases"})],
            )
