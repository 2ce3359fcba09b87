"""A frequency that was inferred must not rest on later facts, because it decides what every earlier one means."""

from collections.abc import Iterator, Mapping

import numpy as np
from duckdb import DuckDBPyConnection

from vintages.calendar.periods import SETTLING_PERIODS, Frequency, day_text, frequency_from_spacing, month_of, months_in
from vintages.errors import InputError

_FIRST_RELEASES = """
SELECT series, period - DATE '1970-01-01' AS period, min(released) - DATE '1970-01-01' AS released
FROM facts WHERE value IS NOT NULL AND list_contains($series, series)
GROUP BY ALL ORDER BY series, released"""


def _first_releases(connection: DuckDBPyConnection, series: list[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each series' periods in the order that they came, and the days on which they did."""
    if series:
        for name, rows in connection.execute(_FIRST_RELEASES, {"series": series}).df().groupby("series"):
            yield str(name), rows["period"].to_numpy("int64"), rows["released"].to_numpy("int64")


def _first_settled(periods: np.ndarray, released: np.ndarray) -> tuple[Frequency, int] | None:
    """The frequency that the earliest facts show, and the day by which they do."""
    for day in np.unique(released[SETTLING_PERIODS - 1 :]):
        if frequency := frequency_from_spacing(np.sort(periods[released <= day])):
            return frequency, int(day)
    return None


def refuse_overturned(connection: DuckDBPyConnection, inferred: Mapping[str, Frequency]) -> None:
    """Ask where the view `facts` showed another frequency on an earlier day."""
    for series, periods, released in _first_releases(connection, list(inferred)):
        settled = _first_settled(periods, released)
        if settled and settled[0] != inferred[series]:
            raise InputError(
                f"{series!r} is {settled[0]} by what was released up to {day_text(settled[1])}, but all its dates "
                f"together are {inferred[series]}. Correct the dates, or set `frequency` on the source.",
                asks={"frequency": None},
            )


def refuse_overlaps(connection: DuckDBPyConnection, frequencies: Mapping[str, Frequency]) -> None:
    """Each file shows for itself in which month the year ends, and they must agree."""
    lengths = {series: months_in(frequency) for series, frequency in frequencies.items() if months_in(frequency) > 1}
    for series, periods, _ in _first_releases(connection, list(lengths)):
        if len(np.unique(month_of(periods) % lengths[series])) > 1:
            raise InputError(
                f"some periods of {series!r} overlap, because their dates end the year in different months. Correct "
                "the dates, or set `year_ends` on the source.",
                asks={"year_ends": None},
            )


def hold_for_all_facts(connection: DuckDBPyConnection, inferred: Mapping[str, Frequency]) -> bool:
    """Whether frequencies that come from new files alone are sure to be those of old and new files together."""
    # Files dated on different months of the quarter are monthly together, and facts no longer show that month.
    return all(months_in(frequency) == 1 for frequency in inferred.values()) and all(
        frequency_from_spacing(np.sort(periods)) == inferred[series]
        for series, periods, _ in _first_releases(connection, list(inferred))
    )
