"""Say what is assumed about each series' release dates and revisions, which no change to later facts can test."""

from dataclasses import asdict, dataclass
from typing import Literal

import pandas as pd

from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query

_COUNTS = """SELECT series, count(*), count(*) FILTER (assumed), count(*) - count(DISTINCT (entity, period))
             FROM stored_facts GROUP BY ALL ORDER BY ALL"""
_DateBasis = Literal["published", "mixed", "assumed"]
_DATE_SENTENCES: dict[_DateBasis, str] = {
    "published": "Its release dates come from the file, and are taken on trust.",
    "mixed": "Some release dates come from the file, and the rest are assumed by rule.",
    "assumed": "Its release dates are assumed by rule.",
}


@dataclass(frozen=True)
class _SeriesEvidence:
    """What the archive shows about one series. The fields are columns of the stored table."""

    series: str
    source: str
    dates: _DateBasis
    revisions: int
    # Whether a later download of a table without vintages changed its old values.
    proved_revised: bool
    # How many days past its declared lag a value was still absent.
    late_days: int

    @property
    def verdict(self) -> str:
        if self.proved_revised or self.late_days:
            return "doubtful"
        return "dated" if self.dates == "published" else "assumed"

    def describe(self, source_format: str) -> str:
        if source_format == "simulation":
            return "Simulated, so its release dates are exact."
        sentences = [_DATE_SENTENCES[self.dates]]
        if self.proved_revised:
            sentences.append(
                "A later download changed old values. That proves it is revised, so its first copy holds hindsight."
            )
        elif self.revisions:
            sentences.append(f"It has a revision history ({self.revisions:,} changes).")
        elif source_format != "chronology":
            sentences.append("It has no revision history: that it is never revised is an assumption.")
        if self.late_days:
            sentences.append(
                f"A value was still absent {self.late_days} days after its declared lag. "
                "It counts from the day it was seen, but the first copy's rows still rest on that lag."
            )
        return " ".join(sentences)


def audit_sources(archive: Archive, names: list[str] | None) -> pd.DataFrame:
    """Return a row for each of these series, or with None for all, with its evidence, verdict and statement."""
    catalog = archive.catalog()
    builds = archive.builds()
    rows = []
    for series, facts, assumed, revisions in query(archive, names, lambda db: db.sql(_COUNTS).fetchall()):
        source = catalog[series].source
        evidence = _SeriesEvidence(
            series=series,
            source=source,
            dates=_date_basis(facts, assumed),
            revisions=revisions,
            proved_revised=series in builds[source].revised_tables,
            late_days=builds[source].late_days.get(series, 0),
        )
        statement = evidence.describe(archive.sources[source].format)
        rows.append(asdict(evidence) | {"verdict": evidence.verdict, "statement": statement})
    return pd.DataFrame(rows)


def _date_basis(facts: int, assumed: int) -> _DateBasis:
    if assumed == facts:
        return "assumed"
    return "mixed" if assumed else "published"
