"""Ten million orders by half a million customers."""

import json
import sys
from pathlib import Path

import duckdb

import knowable
from benchmarks.measuring import KNOWABLE, command, report, scratch

ORDERS = """
COPY (
    SELECT printf('c%06d', customer) AS customer,
           DATE '2020-01-01' + (first + hash(i, 2) % (1096 - first))::INT AS day, hash(i, 3) % 10000 / 100 AS amount
    FROM (SELECT i, hash(i) % 500000 AS customer, hash(hash(i) % 500000, 1) % 700 AS first FROM range(10000000) t(i))
) TO '{path}'"""
GROUP_BY = """
import sys, duckdb
sql = "SELECT customer, date_trunc('month', day), count(*), sum(amount) FROM read_csv(?) GROUP BY ALL"
print(duckdb.execute(sql, [sys.argv[1]]).to_arrow_table().num_rows)
"""
SERIES = {"orders": "count", "spend": {"sum": "amount"}}
STUDY = {
    "name": "orders",
    "sources": {
        "shop": {
            "format": "events",
            "path": "orders.csv",
            "entity": "customer",
            "time": "day",
            "series": SERIES,
            "complete_through": "2022-12-31",
        }
    },
    "entities": "all",
    "features": {"recent": "log(1 + sum(orders, 3))", "idle": "since(orders > 0)", "spend": "log(1 + total(spend))"},
    "target": {"expression": "orders > 0", "horizons": [3], "within": True},
    "candidates": {
        "logistic": [
            "sklearn.impute.SimpleImputer",
            "sklearn.preprocessing.StandardScaler",
            "sklearn.linear_model.LogisticRegression",
        ]
    },
    "calendar": {"start": "2020-03", "folds": ["2022-03"], "freeze": "2022-07", "end": "2022-09"},
}


def write_study(folder: Path) -> Path:
    """Write ten million orders and a study of them, and return its path."""
    duckdb.execute(ORDERS.format(path=folder / "orders.csv"))
    (folder / "study.yaml").write_text(json.dumps(STUDY))
    return folder / "study.yaml"


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    with scratch() as folder:
        study = write_study(folder)
        home = folder / "home"
        grouped = command(sys.executable, "-c", GROUP_BY, folder / "orders.csv")
        report(
            "Ingest, against one GROUP BY", command(KNOWABLE, "ingest", study, "--home", home), grouped, "at most 4x"
        )
        facts = knowable.open(study, home=home).table("series").set_index("series")["facts"]
        assert facts["orders"] == int(grouped.result.split()[-1]) + 36
        report("Run", command(KNOWABLE, "run", study, "--home", home), grouped, "at most 40x and 4,000 MB")
