"""Check for rows that parse without an error, but may not mean what they seem to."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from knowable_vintages.errors import Asks, InputError, in_yaml
from knowable_vintages.files.cells.dates import looks_like_date
from knowable_vintages.files.cells.numbers import ask_about_nines, is_nines_code, is_outlying_nines
from knowable_vintages.files.table import Table, fold
from knowable_vintages.readers.checks.layout import release_columns
from knowable_vintages.readers.column_roles import USUAL_NAMES
from knowable_vintages.readers.conflicts import TELL_APART, TELL_APART_KEYS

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
                f"{table.name}: the rows of {series!r} differ in {heading!r} ({', '.join(found[:6])}). Keep one kind "
                f"with {_where_hint(heading, found[0])} on the source, or list there all that belong together.",
                asks={"where": {heading: found[0]}},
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


def explain_clash(table: Table, lines: tuple[int, int]) -> tuple[str, Asks]:
    """Return advice, and the keys that it sets, where the rows on these lines give one period two values."""
    first, second = (int(np.argmax(table.lines == line)) for line in lines)
    for column, heading in enumerate(table.header):
        cells = table.text(column)
        if not heading or cells[first] == cells[second]:
            continue
        if fold(heading) in USUAL_NAMES["released"] and table.holds_dates(column):
            return f"They look like vintages, dated in {heading!r}. Use `format: releases`.", {"format": "releases"}
        texts = [cells[first].as_py(), cells[second].as_py()]
        if release_columns(texts):
            return (
                f"They look like successive releases, named in {heading!r}. Keep one with "
                f"{_where_hint(heading, texts[0])} on the source, or give each row its release date and use "
                "`format: releases`."
            ), {"where": {heading: texts[0]}}
        if column and all(map(looks_like_date, texts)):
            return (
                f"They differ in {heading!r}. If that dates their release, use `format: releases` and set "
                f"`released: {in_yaml(heading)}` on the source."
            ), {"released": None}
        if not all(map(_is_number, texts)) and not table.holds_dates(column):
            return (
                f"They differ in {heading!r}. Set `entity: {in_yaml(heading)}` or `series_column: {in_yaml(heading)}` "
                f"on the source, or keep one kind of row with {_where_hint(heading, texts[0])}."
            ), {"entity": heading, "series_column": None, "where": None}
    return TELL_APART, TELL_APART_KEYS


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d., ]*([eE][-+]?\d+)?", text))


def _where_hint(heading: str, wanted: str) -> str:
    return f"`where: {{{in_yaml(heading)}: {in_yaml(wanted)}}}`"
