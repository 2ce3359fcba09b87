"""For each series in use: which release dates are assumed, and by what rule."""

from typing import Any

import pandas as pd

from knowable_vintages.calendar.lags import Lag
from knowable_vintages.calendar.periods import to_date
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query
from knowable_vintages.readers.formats.attributes import BEFORE_ANY_ORIGIN, Attributes
from knowable_vintages.readers.formats.chronology import Chronology
from knowable_vintages.readers.formats.events import Events
from knowable_vintages.readers.source import Source

_ASSUMED = """
SELECT series, count(DISTINCT released) AS releases, count(DISTINCT released) FILTER (assumed) AS assumed,
       (min(released) FILTER (assumed AND released > $always))::TEXT AS first,
       (max(released) FILTER (assumed AND released > $always))::TEXT AS last
FROM stored_facts GROUP BY series"""


def release_rules(archive: Archive, sources: pd.DataFrame) -> list[dict[str, Any]]:
    """`sources` is the audit's table. Its statement's first sentence is on dates, and the rest on revisions."""
    always = {"always": to_date(BEFORE_ANY_ORIGIN)}
    spans = query(archive, sources["series"].tolist(), lambda db: db.execute(_ASSUMED, always).df())
    rows = sources.merge(spans, on="series").to_dict("records")
    for row in rows:
        source = archive.sources[row["source"]]
        row["rule"] = _rule(source) if row["assumed"] else _stated(source)
        row["of_revisions"] = row["statement"].partition(". ")[2]
    return rows


def _stated(source: Source) -> str:
    return "Simulated, so exact." if source.format == "simulation" else "As the file states, taken on trust."


def _rule(source: Source) -> str:
    if isinstance(source, Chronology):
        return f"A calm month counts after {source.quiet_months} quiet months, and a turn when the file says so."
    if isinstance(source, Events) and not source.recorded:
        return f"The period's last day{_plus(source.settled_after)}."
    if source.format == "table":
        return f"The period's last day{_plus(source.release_lag)}. A later change counts from when it was seen."
    if source.git:
        return f"The day of its commit, unless the file gives one{_plus(source.release_lag)}."
    if isinstance(source, Attributes) and source.unchanging and not source.released:
        return "Declared unchanging, and so taken as always known."
    return f"The stated day, or the last day of a stated month or quarter{_plus(source.release_lag)}."


def _plus(lag: Lag | None) -> str:
    if not lag:
        return ""
    return f", plus {lag}" if isinstance(lag, str) else f", plus {lag} month{'' if lag == 1 else 's'}"
