"""Say what is assumed about each series' release dates and revisions, which no change to later facts can test."""

import pandas as pd

from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query

_COUNTS = """SELECT series, count(*), count(*) FILTER (assumed), count(*) - count(DISTINCT (entity, period))
             FROM stored_facts GROUP BY ALL ORDER BY ALL"""
_DATE_SENTENCES = {
    "published": "Its release dates come from the file, and are taken on trust.",
    "mixed": "Some release dates come from the file, and the rest are assumed by rule.",
    "assumed": "Its release dates are assumed by rule.",
}


def audit_sources(archive: Archive, names: list[str] | None) -> pd.DataFrame:
    """Return a row for each of these series, or with None for all, with its evidence, verdict and statement."""
    catalog = archive.catalog()
    builds = archive.builds()
    rows = []
    for series, facts, assumed, revisions in query(archive, names, lambda db: db.sql(_COUNTS).fetchall()):
        source = catalog[series].source
        dates = "assumed" if assumed == facts else "published"
        if 0 < assumed < facts:
            dates = "mixed"
        # A later download of a table without vintages changed its old values.
        proved_revised = series in builds[source].revised_tables
        # How many days past its declared lag a value was still absent.
        late_days = builds[source].late_days.get(series, 0)
        verdict = "dated" if dates == "published" else "assumed"
        rows.append(
            {
                "series": series,
                "source": source,
                "dates": dates,
                "revisions": revisions,
                "proved_revised": proved_revised,
                "late_days": late_days,
                "verdict": "doubtful" if proved_revised or late_days else verdict,
                "statement": _statement(archive.sources[source].format, dates, revisions, proved_revised, late_days),
            }
        )
    return pd.DataFrame(rows)


def _statement(source_format: str, dates: str, revisions: int, proved_revised: bool, late_days: int) -> str:
    if source_format == "simulation":
        return "Simulated, so its release dates are exact."
    sentences = [_DATE_SENTENCES[dates]]
    if proved_revised:
        sentences.append(
            "A later download changed old values. That proves it is revised, so its first copy holds hindsight."
        )
    elif revisions:
        sentences.append(f"It has a revision history ({revisions:,} changes).")
    elif source_format != "chronology":
        sentences.append("It has no revision history: that it is never revised is an assumption.")
    if late_days:
        sentences.append(
            f"A value was still absent {late_days} days after its declared lag. "
            "It counts from the day it was seen, but the first copy's rows still rest on that lag."
        )
    return " ".join(sentences)
