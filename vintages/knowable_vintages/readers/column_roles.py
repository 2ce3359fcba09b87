"""Tell by its name which column holds the periods, release dates, entities, series or values."""

import re
from collections.abc import Collection

from knowable_vintages.errors import InputError, Offer, suggest
from knowable_vintages.files.table import Table, fold

# A source's `series`: one name, or the file's name for each of the study's.
SeriesNames = str | dict[str, str] | None
USUAL_NAMES = {
    "period": (
        "period",
        "time_value",
        "target_end_date",
        "observation_date",
        "period_start_date",
        "time_period",
        "date",
        "month",
        "quarter",
        "week",
    ),
    "released": (
        "released",
        "release_date",
        "vintage_date",
        "realtime_start",
        "as_of",
        "issue",
        "version",
        "vintage",
        "release",
        "published",
        "edition",
        "valid_from",
        "dbt_valid_from",
        "released_at",
        "published_at",
        "publication_date",
        "as_of_date",
    ),
    "entity": ("entity", "geo_value", "location"),
    "series_column": ("series", "variable", "signal", "target", "series_id"),
    "value": ("value", "observation", "obs_value"),
}
# The period and the release day, in a table of reported cases.
REPORTED = ("reference_date", "report_date")
VALID_TO = ("valid_to", "dbt_valid_to")
LIKELY_ENTITIES = ("country", "state", "region", "county", "city", "area", "ref_area", "geo", "fips", "site", "ticker")
PREPARE_HINT = "A layout that no key describes can be read by a function of yours: see `prepare`."


def find_usual_column(table: Table, role: str, taken: Collection[str] = ()) -> int | None:
    """Return the column with one of a role's usual names, other than those `taken`. Ask if two that differ fit."""
    names = [name for name in USUAL_NAMES[role] if name not in map(fold, taken)]
    found = [column for name in names if (column := table.find(name)) is not None]
    if len(found) < 2:
        return next(iter(found), None)
    first, *others = [column for column in found if _suits_role(table, column, role)] or found[:1]
    for other in others:
        if not table.text(other).equals(table.text(first)):
            offers = [Offer({role: table.header[column]}) for column in (first, other)]
            both = f"{table.header[first]!r} and {table.header[other]!r}"
            raise InputError(f"{table.name}: two columns fit one role, {both}.", offers=offers)
    return first


def is_reported(table: Table) -> bool:
    """Tell whether a table has the columns `reference_date` and `report_date`."""
    return all(table.find(name) is not None for name in REPORTED)


def _suits_role(table: Table, column: int, role: str) -> bool:
    if role in ("period", "released"):
        return table.holds_dates(column)
    return not holds_values(table, column)


def holds_values(table: Table, column: int) -> bool:
    """Tell whether a column named `signal` or `target` holds numbers, and so is a series and not the names of some."""
    return fold(table.header[column]) in ("signal", "target") and not table.has_no_numbers(column)


def choose_series(series: SeriesNames, found: list[str], file: str) -> dict[str, str]:
    """Map the study's name for each series that `series` picks to the file's name for it.

    A single name picks that series, or renames the file's only one.
    """
    if series is None:
        return {name: name for name in found}
    if isinstance(series, str):
        series = {series: found[0] if len(found) == 1 else series}
    by_folded = {fold(name): name for name in found}
    for theirs in series.values():
        if fold(theirs) not in by_folded:
            raise InputError(f"{file} has no series {theirs!r}. {suggest(theirs, found)}")
    return {ours: theirs if theirs in found else by_folded[fold(theirs)] for ours, theirs in series.items()}


def ask_for_column(table: Table, role: str) -> InputError:
    """Return the question which column has a role."""
    columns = [column for column, heading in enumerate(table.header) if heading]
    if role in ("period", "released"):
        columns = [column for column in columns if any(re.search(r"\d", text) for text in table.sample_texts(column))]
        columns.sort(key=lambda column: not table.holds_dates(column))
    elif role == "value":
        columns = [column for column in columns if not table.has_no_numbers(column) and not table.holds_dates(column)]
    headings = ", ".join(filter(None, table.header[:20]))
    return InputError(
        f"{table.name}: cannot tell which column is `{role}`. It has {headings}.",
        otherwise=PREPARE_HINT,
        offers=[Offer({role: table.header[column]}) for column in columns],
    )
