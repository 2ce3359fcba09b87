"""Check the frequency of each series against all its facts.

An inferred frequency must not rest on later facts, because it decides what every earlier one means.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from duckdb import DuckDBPyConnection

from knowable_vintages.calendar.periods import (
    SETTLING_PERIODS,
    Day,
    Frequency,
    day_text,
    frequency_from_spacing,
    month_of,
    months_in,
)
from knowable_vintages.errors import InputError

_FIRST_RELEASES = """
SELECT series, period - DATE '1970-01-01' AS period, min(released) - DATE '1970-01-01' AS released
FROM facts WHERE value IS NOT NULL AND list_contains($series, series)
GROUP BY ALL ORDER BY series, released"""
# For each frequency, what is the same in all the periods of an entity that really has longer ones.
_POSITION_IN_LONGER_PERIOD = {
    "daily": ("dayofweek(period)", "if(period = last_day(period), 31, day(period))"),
    "monthly": ("month(period) % 3",),
    "quarterly": ("month(period) % 6",),
    "half-yearly": ("month(period)",),
}
# The entity with the most periods among those whose periods all have the same position.
_ALWAYS_AT_ONE_POSITION = """
WITH own AS (FROM facts WHERE entity <> '' AND value IS NOT NULL AND list_contains($series, series)),
     entities AS (
         SELECT series, entity, min(period) < max(period) AS has_several,
                min({position}) = max({position}) AS is_regular, count(*) OVER (PARTITION BY series) AS entities,
                bool_and(min({position}) = max({position})) OVER (PARTITION BY series) AS all_are_regular
         FROM own GROUP BY series, entity)
SELECT series, entity, count(DISTINCT period) AS periods, all_are_regular
FROM own JOIN (FROM entities WHERE has_several AND is_regular AND entities > 1) USING (series, entity)
GROUP BY ALL ORDER BY periods DESC, series, entity LIMIT 1"""
# Gaps may fall into a pattern by chance, but hardly for so many periods.
PERIODS_OF_A_PATTERN = 8


def _first_releases(connection: DuckDBPyConnection, series: list[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each series with its periods, in the order that they came, and the days on which they did."""
    if series:
        for name, rows in connection.execute(_FIRST_RELEASES, {"series": series}).df().groupby("series"):
            yield str(name), rows["period"].to_numpy("int64"), rows["released"].to_numpy("int64")


def _first_settled(periods: np.ndarray, released: np.ndarray) -> tuple[Frequency, Day] | None:
    """Return the frequency that the earliest facts show, and the day by which they do."""
    for day in np.unique(released[SETTLING_PERIODS - 1 :]):
        if frequency := frequency_from_spacing(np.sort(periods[released <= day])):
            return frequency, Day(int(day))
    return None


def refuse_changed_frequency(connection: DuckDBPyConnection, inferred: Mapping[str, Frequency]) -> None:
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
    """Check that all of a series' files end the year in the same month, so that no periods overlap."""
    lengths = {series: months_in(frequency) for series, frequency in frequencies.items() if months_in(frequency) > 1}
    for series, periods, _ in _first_releases(connection, list(lengths)):
        if len(np.unique(month_of(periods) % lengths[series])) > 1:
            raise InputError(
                f"some periods of {series!r} overlap, because their dates end the year in different months. Correct "
                "the dates, or set `year_ends` on the source.",
                asks={"year_ends": None},
            )


def frequencies_fit_all_facts(connection: DuckDBPyConnection, inferred: Mapping[str, Frequency]) -> bool:
    """Tell whether frequencies inferred from new files alone are sure to hold for the old ones too."""
    # Files dated on different months of the quarter are monthly together, and facts no longer show that month.
    if any(months_in(frequency) > 1 for frequency in inferred.values()):
        return False
    return all(
        frequency_from_spacing(np.sort(periods)) == inferred[series]
        for series, periods, _ in _first_releases(connection, list(inferred))
    )


def ask_about_mixed_frequencies(
    connection: DuckDBPyConnection, frequencies: Mapping[str, Frequency], is_declared: bool
) -> None:
    """Ask where an entity of the view `facts` has longer periods than its series, and would be known too early."""
    for frequency, positions in _POSITION_IN_LONGER_PERIOD.items():
        names = [series for series in frequencies if frequencies[series] == frequency]
        if names:
            for position in positions:
                _ask_about_pattern(connection, names, frequency, position, is_declared)


def _ask_about_pattern(
    connection: DuckDBPyConnection, names: list[str], frequency: str, position: str, is_declared: bool
) -> None:
    """Ask where all of an entity's periods have the same `position`, which is SQL for, say, the day of the week."""
    found = connection.execute(_ALWAYS_AT_ONE_POSITION.format(position=position), {"series": names}).fetchall()
    if not found:
        return
    series, entity, periods, all_are_regular = found[0]
    if position.startswith("dayofweek") and all_are_regular and not is_declared and periods >= SETTLING_PERIODS:
        raise InputError(
            f"each entity of {series!r} has one day a week, but not the same day. If those days end weeks, set "
            "`frequency: weekly` on the source. Otherwise set `frequency: daily`.",
            asks={"frequency": "weekly"},
        )
    if periods >= PERIODS_OF_A_PATTERN and not (all_are_regular and is_declared):
        raise InputError(
            f"{series!r} is {frequency}, but the {periods} periods of {entity!r} are spaced like longer ones, and "
            "would be known too early. Split the source by `where`, into one for each frequency, and rename one's "
            "`series`. If they are only gaps, set `absent: missing` or `absent: zero` on the source.",
            asks={"where": None, "absent": None},
        )
