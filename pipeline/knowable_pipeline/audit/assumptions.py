"""What no change to later facts can show: assumed dates and hidden revisions."""

import pandas as pd

from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query


def audit_sources(archive: Archive, names: list[str] | None) -> pd.DataFrame:
    """For these series, or with None for all, what is proved about dates and revisions and what is assumed."""
    catalog = archive.catalog()
    builds = archive.builds()
    counts = """SELECT series, count(*), count(*) FILTER (assumed), count(*) - count(DISTINCT (entity, period))
                FROM stored_facts GROUP BY ALL ORDER BY ALL"""
    rows = []
    for series, facts, assumed, revisions in query(archive, names, lambda db: db.sql(counts).fetchall()):
        source = catalog[series].source
        row = {
            "series": series,
            "source": source,
            "dates": "assumed" if assumed == facts else "mixed" if assumed else "published",
            "revisions": revisions,
            "proved_revised": series in builds[source].revised_tables,
            "late_days": builds[source].late_days.get(series, 0),
        }
        verdict = "doubtful" if row["proved_revised"] or row["late_days"] else "assumed" if assumed else "dated"
        rows.append(row | {"verdict": verdict, "statement": _statement(row, archive.sources[source].format)})
    return pd.DataFrame(rows)


def _statement(row: dict, format: str) -> str:
    if format == "simulation":
        return "Simulated, so its release dates are exact."
    parts = [
        {
            "published": "Its release dates come from the file, and are taken on trust.",
            "mixed": "Some release dates come from the file, and the rest are assumed by rule.",
            "assumed": "Its release dates are assumed by rule.",
        }[row["dates"]]
    ]
    if row["proved_revised"]:
        parts.append(
            "A later download changed old values. That proves it is revised, so its first copy holds hindsight."
        )
    elif row["revisions"]:
        parts.append(f"It has a revision history ({row['revisions']:,} changes).")
    elif format != "chronology":
        parts.append("It has no revision history: that it is never revised is an assumption.")
    if row["late_days"]:
        parts.append(
            f"A value was still absent {row['late_days']} days after its declared lag. "
            "It counts from the day it was seen, but the first copy's rows still rest on that lag."
        )
    return " ".join(parts)
