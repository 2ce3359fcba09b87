"""Check each source for missed releases, mass withdrawals and age. Unlike the audit, these only warn."""

from collections.abc import Callable
from typing import cast

import numpy as np

from knowable_pipeline.inputs.lateness import is_overdue, usual_gap
from knowable_pipeline.results.stored import Results
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import Day, Frequency, day_text, to_day
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.as_of import archive_as_of
from knowable_vintages.queries.facts import Facts, History, Series
from knowable_vintages.queries.stored import query
from knowable_vintages.readers.formats.chronology import Chronology

STALE_CHRONOLOGY_DAYS = 365
MAX_VINTAGES_CHECKED = 24
MAX_SERIES_NAMED = 5
# Takes the archive, a source's name, the day to judge by and the series in use. Returns what is wrong, if anything.
Check = Callable[[Archive, str, Day, list[str]], str | None]

_RELEASE_DAYS = "SELECT DISTINCT released FROM stored_vintages ORDER BY 1"
_FIRST_RELEASES = """
SELECT series, list(period - DATE '1970-01-01' ORDER BY period) AS periods, list(day ORDER BY period) AS days
FROM (
    SELECT series, period, min(released) - DATE '1970-01-01' AS day
    FROM stored_facts WHERE list_contains($series, series) GROUP BY ALL
) GROUP BY series ORDER BY series"""
_LARGEST_WITHDRAWALS = """
SELECT series, released, withdrawn FROM stored_vintages
WHERE withdrawn > 0 AND released >= coalesce($since::DATE, (SELECT max(released) FROM stored_vintages))
ORDER BY withdrawn DESC, series, released LIMIT $limit"""


def source_checks(format: str) -> dict[str, Check]:
    """Return the checks for a format of source, each named for what holds when it passes."""
    if format == "chronology":
        return {"chronology_is_recent": _check_chronology_is_recent}
    if format == "simulation":
        return {}
    return {"release_is_on_time": _check_release_is_on_time, "history_is_kept": _check_history_is_kept}


def source_problems(results: Results, source: str) -> dict[str, str | None]:
    """Run a source's checks. Return what each found wrong, or None where it passed."""
    archive = results.archive
    today = _day_to_judge_by(results)
    series = results.selection.sources.get(source, []) if results.selection else []
    checks = source_checks(archive.sources[source].format)
    return {name: check(archive, source, today, series) for name, check in checks.items()}


def source_warnings(results: Results) -> list[str]:
    """Run the checks of every source, and list what is wrong."""
    sources = results.archive.builds()
    return [problem for source in sources for problem in source_problems(results, source).values() if problem]


def late_series(results: Results, source: str, series: list[str]) -> list[str]:
    """Return those of a source's series whose next period is overdue."""
    if "release_is_on_time" not in source_checks(results.archive.sources[source].format):
        return []
    return list(_late_since(results.archive, source, _day_to_judge_by(results), series))


def _day_to_judge_by(results: Results) -> Day:
    """Return today or, for a study that has ended, its last origin's as-of day."""
    calendar = results.study.optional_calendar
    today = clock.today(results.study.timezone)
    if calendar and calendar.end:
        return min(today, calendar.cadence.as_of_day(calendar.cadence.parse(calendar.end)))
    return today


def _check_release_is_on_time(archive: Archive, source: str, today: Day, series: list[str]) -> str | None:
    """Look for a missed release of the source as a whole, or else of a series, which may stop while others go on."""
    has_attributes = "timeless" in archive.builds()[source].frequencies.values()
    days = np.array([to_day(day) for (day,) in _fetch(archive, source, _RELEASE_DAYS)])
    if len(days) > 2 and not has_attributes and is_overdue(days, "daily", today):
        return (
            f"Source {source!r} has had no release since {day_text(days[-1])}. It usually has one every "
            f"{usual_gap(days, 'daily'):.0f} days."
        )
    late = [f"{name!r} since {day_text(day)}" for name, day in _late_since(archive, source, today, series).items()]
    return f"Source {source!r} has had no new period of {', '.join(late[:MAX_SERIES_NAMED])}." if late else None


def _late_since(archive: Archive, source: str, today: Day, series: list[str]) -> dict[str, Day]:
    """Return the late ones among these series, each with the day on which any entity last had a new period."""
    if not series:
        return {}
    frequencies = archive.builds()[source].frequencies
    rows = query(
        archive.only_source(source), None, lambda db: db.execute(_FIRST_RELEASES, {"series": series}).fetchnumpy()
    )
    late = {}
    for name, periods, first_releases in zip(rows["series"], rows["periods"], rows["days"], strict=True):
        if frequencies[name] == "timeless":
            continue
        days = _days_of_new_periods(periods, first_releases, frequencies[name])
        if is_overdue(days, frequencies[name], today):
            late[name] = Day(int(days[-1]))
    return late


def _days_of_new_periods(periods: np.ndarray, first_releases: np.ndarray, frequency: Frequency) -> np.ndarray:
    """Return the days that brought a newest period, by the same rule as for one entity's forecasts."""
    one_entity = np.array([""], object)
    history = History.from_ordered(np.zeros(len(periods), "int32"), periods, first_releases, np.ones(len(periods)))
    pooled = Series.from_history(history, frequency, one_entity, np.unique(first_releases))
    return Facts({"pooled": pooled}, one_entity).advances("pooled").released


def _check_history_is_kept(archive: Archive, source: str, today: Day, series: list[str]) -> str | None:
    """Look for a vintage that withdraws most of a series' values.

    Only the vintages that the latest change touched are looked at or, after a first ingest, the newest.
    """
    changes = [change for change in archive.store.manifest().changes if change.source == source]
    since = changes[-1].since if len(changes) > 1 else None
    withdrawals = _fetch(archive, source, _LARGEST_WITHDRAWALS, since=since, limit=MAX_VINTAGES_CHECKED)
    for name, released, withdrawn in withdrawals:
        before = len(archive_as_of(archive, Day(to_day(released) - 1), [name]))
        if 2 * withdrawn > before:
            return (
                f"Source {source!r}: the vintage of {released} withdraws {withdrawn} of the {before} values of "
                f"{name!r}. If its file was cut short, take it out with `knowable forget`."
            )
    return None


def _check_chronology_is_recent(archive: Archive, source: str, today: Day, series: list[str]) -> str | None:
    complete = cast(Chronology, archive.sources[source]).complete_through
    if today - to_day(complete) <= STALE_CHRONOLOGY_DAYS:
        return None
    return f"Source {source!r} is complete only through {complete}. Add any later turn, and move `complete_through`."


def _fetch(archive: Archive, source: str, sql: str, **parameters: object) -> list[tuple]:
    return query(archive.only_source(source), None, lambda db: db.execute(sql, parameters).fetchall())
