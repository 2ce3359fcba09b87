"""Work out which origins can be forecast so far, going by the clock and the archive."""

from dataclasses import dataclass

import numpy as np

from knowable_pipeline.inputs.lateness import DAYS_OF_GRACE
from knowable_pipeline.study.procedure import Procedure
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import PERIOD_DAYS, Day, Step, day_text, period_end, to_day, weekday
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query

_RECENT_RELEASES = "SELECT DISTINCT released FROM stored_vintages ORDER BY released DESC LIMIT 28"


@dataclass(frozen=True)
class Readiness:
    """The origins that can be forecast so far, and what holds back the next one or the freeze."""

    origins: np.ndarray
    # The newest origin whose as-of day has ended in the study's time zone.
    last_complete: Step
    # Says which file that origin's live forecast is waiting for.
    awaited: str | None
    # Says why the procedure could not be frozen now.
    too_early: str | None


def readiness(procedure: Procedure, archive: Archive, end: str | None) -> Readiness:
    """Find the origins that can be forecast today, up to the calendar's `end`."""
    cadence = procedure.cadence
    today = clock.today(procedure.timezone)
    last_complete = cadence.last_complete(today)
    awaited = _awaited_file(procedure, archive, last_complete, today)
    last_ready = Step(last_complete - cadence.stride) if awaited else last_complete
    last_with_data = _last_with_data(procedure, archive, last_ready)
    freeze = cadence.name(procedure.freeze)
    if last_complete < procedure.freeze:
        too_early = f"the freeze {cadence.every}, {freeze}, has not ended"
    elif last_ready < procedure.freeze:
        too_early = f"a file that the freeze {cadence.every} needs is still to be posted"
    elif last_with_data < procedure.freeze:
        too_early = f"the features' newest release is of {cadence.name(last_with_data)}, before the freeze in {freeze}"
    else:
        too_early = None
    last = min(cadence.parse(end) if end else last_with_data, last_ready)
    return Readiness(procedure.origins(procedure.start, last), last_complete, awaited, too_early)


def _last_with_data(procedure: Procedure, archive: Archive, last_ready: Step) -> Step:
    """Return the last origin that the data calls for: the first to see the features' newest release.

    Where releases come more seldom than origins, a study that is kept up to date goes on until the next is due.
    """
    cadence = procedure.cadence
    catalog = archive.catalog()
    dated = [name for name in procedure.feature_series if catalog[name].frequency != "timeless"]
    if not dated:
        return last_ready
    # A plan that runs on for months is no sign that the other series do.
    dated = [name for name in dated if not archive.sources[catalog[name].source].is_plan] or dated
    recent = [to_day(day) for (day,) in query(archive, dated, lambda db: db.sql(_RECENT_RELEASES).fetchall())]
    if not recent:
        return Step(procedure.start - 1)
    released = recent[0]
    shortest = min((catalog[name].frequency for name in dated), key=cadence.steps_in)
    if cadence.frequency == shortest == "daily":
        return cadence.first_to_see(_after_closed_days(recent))
    first_to_see = cadence.first_to_see(released)
    due = Day(released + PERIOD_DAYS[shortest] + DAYS_OF_GRACE)
    receipts = (
        receipt for source in archive.sources_of(dated) for receipt in archive.store.manifest().active_receipts(source)
    )
    is_kept_up = any(day_text(released) <= receipt.seen[:10] <= day_text(due) for receipt in receipts)
    if is_kept_up and cadence.steps_in(shortest) > cadence.stride:
        return max(first_to_see, cadence.last_complete(Day(due + 1)))
    return first_to_see


def _after_closed_days(releases: list[Day]) -> Day:
    """Return the newest release's day, moved past any days of the week that never have one, such as Sundays."""
    open_days = weekday(np.array(releases))
    following = weekday(releases[0] + np.arange(1, 8))
    return Day(releases[0] + int(np.isin(following, open_days).argmax()))


def _awaited_file(procedure: Procedure, archive: Archive, origin: Step, today: Day) -> str | None:
    """Say which series an origin's live forecast waits for, if its file is due to be posted about now."""
    series = [
        name
        for source, names in procedure.sources.items()
        if archive.sources[source].is_dated_by_day_seen
        for name in names
    ]
    if not series:
        return None
    cadence = procedure.cadence
    catalog = archive.catalog()
    newest = "SELECT series, max(period) FROM stored_facts GROUP BY ALL ORDER BY ALL"
    for name, period in query(archive, series, lambda db: db.sql(newest).fetchall()):
        source, frequency = catalog[name]
        last_period_end = Day(int(period_end(np.array(to_day(period)), frequency)))
        posting = archive.sources[source].next_posting(last_period_end, frequency)
        is_needed = posting.start <= cadence.as_of_day(origin)
        can_wait = today < cadence.as_of_day(Step(origin + cadence.stride)) - 1
        if today in posting and is_needed and can_wait:
            return f"The forecast for {cadence.name(origin)} waits for {name!r} until {day_text(Day(posting[-1]))}."
    return None
