"""Warnings about sources. Unlike the audit, none of them blocks anything."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from knowable_pipeline.inputs.lateness import is_overdue, usual_gap
from knowable_pipeline.results.stored import Results
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text, to_day
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.as_of import archive_as_of
from knowable_vintages.queries.stored import query
from knowable_vintages.readers.formats.chronology import Chronology

STALE_CHRONOLOGY_DAYS = 365
MOST_VINTAGES_CHECKED = 24
# It takes the archive, a source's name, the day to judge by and the series in use, and says what is wrong.
Check = Callable[[Archive, str, int, list[str]], str | None]
_ADVANCES = """
SELECT series, list(DISTINCT day ORDER BY day) FROM (
    SELECT series, min(released) AS day FROM stored_facts WHERE list_contains($series, series) GROUP BY series, period
    QUALIFY day <= min(day) OVER (PARTITION BY series ORDER BY period DESC)
) GROUP BY series ORDER BY series"""


def _ask(archive: Archive, source: str, sql: str, **parameters: Any) -> list[tuple]:
    return query(archive.of(source), None, lambda db: db.execute(sql, parameters).fetchall())


def missed_release(archive: Archive, source: str, today: int, series: list[str]) -> str | None:
    """Of the source as a whole, or else of any of these series, which may stop while the others go on."""
    frequencies = archive.builds()[source].frequencies
    days = _days(archive, source, "SELECT DISTINCT released FROM stored_vintages ORDER BY 1")
    usual = usual_gap(days, "daily")
    if len(days) > 2 and "timeless" not in frequencies.values() and is_overdue(today - days[-1], usual):
        return (
            f"Source {source!r} has had no release since {day_text(days[-1])}. It usually has one every "
            f"{usual:.0f} days."
        )
    late = [f"{name!r} since {day_text(day)}" for name, day in _late_series(archive, source, today, series).items()]
    return f"Source {source!r} has had no new period of {', '.join(late[:5])}." if late else None


def _late_series(archive: Archive, source: str, today: int, series: list[str]) -> dict[str, int]:
    """Each with the day of its last new period."""
    frequencies = archive.builds()[source].frequencies
    late = {}
    for name, dates in _ask(archive, source, _ADVANCES, series=series) if series else ():
        days = np.array(list(map(to_day, dates)))
        if frequencies[name] != "timeless" and is_overdue(today - days[-1], usual_gap(days, frequencies[name])):
            late[name] = int(days[-1])
    return late


def late_series(results: Results, source: str, series: list[str]) -> list[str]:
    has_rhythm = "release_is_on_time" in source_checks(results.archive.sources[source].format)
    return list(_late_series(results.archive, source, _day_to_judge_by(results), series)) if has_rhythm else []


def _day_to_judge_by(results: Results) -> int:
    """A study that has ended is judged as of its end."""
    calendar = results.study.optional_calendar
    today = clock.today(results.study.timezone)
    if calendar and calendar.end:
        return min(today, int(calendar.cadence.as_of_day(calendar.cadence.parse(calendar.end))))
    return today


def _days(archive: Archive, source: str, sql: str) -> np.ndarray:
    return np.array([to_day(day) for (day,) in _ask(archive, source, sql)])


def mass_withdrawal(archive: Archive, source: str, today: int, series: list[str]) -> str | None:
    """Looks at the vintages that the latest change touched, or after a first ingest at the newest."""
    changes = [change for change in archive.store.manifest().changes if change.source == source]
    suspects = """
        SELECT series, released, withdrawn FROM stored_vintages
        WHERE withdrawn > 0 AND released >= coalesce($since::DATE, (SELECT max(released) FROM stored_vintages))
        ORDER BY withdrawn DESC, series, released LIMIT $most"""
    since = changes[-1].since if len(changes) > 1 else None
    for name, released, withdrawn in _ask(archive, source, suspects, since=since, most=MOST_VINTAGES_CHECKED):
        before = len(archive_as_of(archive, to_day(released) - 1, [name]))
        if 2 * withdrawn > before:
            return (
                f"Source {source!r}: the vintage of {released} withdraws {withdrawn} of the {before} values of "
                f"{name!r}. If its file was cut short, take it out with `knowable forget`."
            )
    return None


def stale_chronology(archive: Archive, source: str, today: int, series: list[str]) -> str | None:
    complete = cast(Chronology, archive.sources[source]).complete_through
    if today - to_day(complete) <= STALE_CHRONOLOGY_DAYS:
        return None
    return f"Source {source!r} is complete only through {complete}. Add any later turn, and move `complete_through`."


def source_checks(format: str) -> dict[str, Check]:
    """Each check, named for what holds when it passes."""
    if format == "chronology":
        return {"chronology_is_recent": stale_chronology}
    return {} if format == "simulation" else {"release_is_on_time": missed_release, "history_is_kept": mass_withdrawal}


def source_problems(results: Results, source: str) -> dict[str, str | None]:
    archive = results.archive
    today = _day_to_judge_by(results)
    series = results.selection.sources.get(source, []) if results.selection else []
    return {
        name: check(archive, source, today, series)
        for name, check in source_checks(archive.sources[source].format).items()
    }


def source_warnings(results: Results) -> list[str]:
    problems = (source_problems(results, source).values() for source in results.archive.builds())
    return [problem for of_source in problems for problem in of_source if problem]
