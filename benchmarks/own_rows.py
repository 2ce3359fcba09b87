"""`study.features(at=rows)` on a million rows, beside DuckDB's `ASOF JOIN` of the same tables."""

import duckdb
import numpy as np
import pandas as pd

import knowable
from benchmarks.measuring import call, report, scratch

ROWS = 1_000_000
DAYS = pd.date_range("2022-01-01", periods=500)
ENTITIES = pd.array([f"e{number:04}" for number in range(2000)], "str")
JOIN = """
SELECT rows.*, facts.value FROM rows ASOF LEFT JOIN facts ON rows.entity = facts.entity AND rows.day >= facts.released
ORDER BY rows.id"""


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    random = np.random.default_rng(0)
    facts = pd.MultiIndex.from_product([ENTITIES, DAYS], names=["entity", "period"]).to_frame(index=False)
    facts = facts.assign(released=facts["period"] + pd.Timedelta(days=1), value=random.normal(size=len(facts)))
    rows = pd.DataFrame({"id": range(ROWS), "entity": ENTITIES[random.integers(0, len(ENTITIES), ROWS)]})
    rows["day"] = DAYS[random.integers(0, len(DAYS), ROWS)]
    database = duckdb.connect()
    database.register("rows", rows)
    database.register("facts", facts)
    with scratch() as folder:
        keys = {"name": "rows", "sources": {"x": {"format": "releases"}}, "features": {"newest": "x"}}
        study = knowable.open(keys, home=folder, sources={"x": facts})
        ours = call(lambda: study.features(at=rows), repeats=3)
    theirs = call(lambda: database.sql(JOIN).df(), repeats=3)
    np.testing.assert_array_equal(ours.result["newest"], theirs.result["value"])
    report("Features at a million rows, against an ASOF JOIN", ours, theirs, "at most 3x")
