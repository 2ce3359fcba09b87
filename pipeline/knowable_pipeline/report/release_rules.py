"""The report's table of release dates: for each series in use, which of them are assumed, and by what rule."""

from collections.abc import Hashable

import pandas as pd

from knowable_pipeline.scoring.sentences import counted
from knowable_vintages.calendar.lags import Lag
from knowable_vintages.calendar.periods import to_date
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query
from knowable_vintages.readers.formats.attributes import BEFORE_ANY_ORIGIN, Attributes
from knowable_vintages.readers.formats.chronology import Chronology
from knowable_vintages.readers.formats.events import Events
from knowable_vintages.readers.formats.undated_table import UndatedTable
from knowable_vintages.readers.source import Source

_ASSUMED_SQL = """
SELECT series, count(DISTINCT released) AS releases, count(DISTINCT released) FILTER (assumed) AS assumed,
       (min(released) FILTER (assumed AND released > $always))::TEXT AS first,
       (max(released) FILTER (assumed AND released > $always))::TEXT AS last
FROM stored_facts GROUP BY series"""


def release_rules(archive: Archive, sources: pd.DataFrame) -> list[dict[Hashable, object]]:
    """Return a row for each series in the audit's table of `sources`, with its assumed dates and their rule.

    The first sentence of the audit's `statement` is on dates, and the rest is on revisions.
    """
    always = {"always": to_date(BEFORE_ANY_ORIGIN)}
    spans = query(archive, sources["series"].tolist(), lambda db: db.execute(_ASSUMED_SQL, always).df())
    rows = sources.merge(spans, on="series").to_dict("records")
    for row in rows:
        source = archive.sources[row["source"]]
        row["rule"] = _assumed_rule(source) if row["assumed"] else _stated_rule(source)
        row["revision_note"] = row["statement"].partition(". ")[2]
    return rows


def _stated_rule(source: Source) -> str:
    return "Simulated, so exact." if source.format == "simulation" else "As the file states, taken on trust."


def _assumed_rule(source: Source) -> str:
    """Say by what rule a source dates the facts whose release it does not state."""
    if isinstance(source, Chronology):
        return f"A calm month counts after {source.quiet_months} quiet months, and a turn when the file says so."
    if isinstance(source, Events) and not source.recorded:
        return f"The period's last day{_lag_phrase(source.settled_after)}."
    if isinstance(source, UndatedTable):
        lag = _lag_phrase(source.known_ahead, "less") or _lag_phrase(source.release_lag)
        return f"The period's last day{lag}. A later change counts from when it was seen."
    if source.git:
        return f"The day of its commit, unless the file gives one{_lag_phrase(source.release_lag)}."
    if isinstance(source, Attributes) and source.unchanging and not source.released:
        return "Declared unchanging, and so taken as always known."
    return f"The stated day, or the last day of a stated month or quarter{_lag_phrase(source.release_lag)}."


def _lag_phrase(lag: Lag | None, sign: str = "plus") -> str:
    if not lag:
        return ""
    if isinstance(lag, str):
        return f", {sign} {lag}"
    return f", {sign} {counted(lag, 'month')}"
