"""Check for rows that parse without an error, but may not mean what they seem to."""

import re

import pandas as pd
import pyarrow.compute as pc

from knowable_vintages.errors import InputError, Offer
from knowable_vintages.files.cells.numbers import ask_about_nines, is_nines_code, is_outlying_nines
from knowable_vintages.files.table import Table, fold

# Rows that differ in one of these measure different things.
_KINDS = ("freq", "frequency", "periodicity", "unit", "units", "unit_measure", "s_adj", "seasonal_adjustment")


def refuse_stray_nines(table: Table, rows: pd.DataFrame) -> None:
    """Ask about a value such as -99.99 that stands far outside its series, unless the source has `missing`."""
    if table.options.missing is not None:
        return
    for series in rows.loc[is_nines_code(rows["value"].to_numpy()), "series"].unique():
        own = rows[rows["series"] == series]
        strays = own[is_outlying_nines(own["value"].to_numpy())]
        if len(strays):
            place = f"{table.name}, row {strays['line'].iloc[0]}, series {series!r}"
            raise ask_about_nines(place, strays["value"].iloc[0])


def refuse_mixed_kinds(table: Table, rows: pd.DataFrame) -> None:
    """Refuse a series whose rows differ in unit, frequency or the like, and would pass for each other's revisions."""
    picked = set(map(fold, table.options.where))
    for column, heading in enumerate(table.header):
        if fold(heading) not in _KINDS or fold(heading) in picked or not table.has_no_numbers(column):
            continue
        by_line = pd.Series(table.text(column).to_pandas().array, table.lines)
        if by_line.nunique() < 2:
            continue
        valued = rows[rows["value"].notna()]
        kinds = valued[["series", "entity"]].assign(kind=valued["line"].map(by_line[~by_line.index.duplicated()]))
        kinds = kinds[kinds["kind"] != ""].drop_duplicates()
        mixed = kinds[kinds.duplicated(["series", "entity"])]
        if len(mixed):
            series, entity = mixed[["series", "entity"]].iloc[0]
            found = kinds.loc[(kinds["series"] == series) & (kinds["entity"] == entity), "kind"].tolist()
            raise InputError(
                f"{table.name}: the rows of {series!r} differ in {heading!r} ({', '.join(found[:6])}).",
                offers=[
                    Offer({"where": {heading: found[0]}}, "To keep one kind"),
                    Offer({"where": {heading: found}}, "If they belong together"),
                ],
            )


def refuse_second_periods(table: Table, period: int) -> None:
    """Refuse tables side by side, which each have their own periods under headings such as `date` and `date.1`."""
    heading = table.header[period]
    for column, other in enumerate(table.header):
        is_namesake = heading and column != period and re.fullmatch(rf"{re.escape(fold(heading))}[._]*\d*", fold(other))
        if not (is_namesake and table.holds_dates(column)):
            continue
        is_different = pc.not_equal(table.text(column), table.text(period)).to_numpy(zero_copy_only=False)
        if (is_different & table.is_filled(column)).any():
            raise InputError(
                f"{table.name}: {heading!r} and {other!r} hold different periods, as tables side by side do. Set "
                "`period` on the source to one, and name its own columns in a mapping under `series`.",
                asks={"period": None, "series": None},
            )
