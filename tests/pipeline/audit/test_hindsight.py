"""The frozen selection, rerun on data that nobody had."""

import json

from tests.support import invented_facts


def test_hindsight_is_marked_and_leaves_the_store_alone(ran):
    before = ran.files()
    rows = json.loads(ran.cli("audit", "--hindsight", "--format", "json").out)
    assert [row["run"] for row in rows] == [
        "honest",
        "hindsight: final values",
        "hindsight: labels at once",
        "hindsight: both",
    ]
    assert rows[0]["brier"] == ran.open().table("scores").set_index("metric").at["brier", "value"]
    assert len({row["brier"] for row in rows}) == 4 and len({row["n"] for row in rows}) == 1
    assert ran.files() == before


def test_hindsight_is_worth_nothing_where_nothing_is_revised(project):
    project.small(invented_facts().drop_duplicates(["series", "period"])).backtest()
    changes = project.open().hindsight()[0].set_index("run")["brier_change"]
    assert changes["hindsight: final values"] == 0 != changes["hindsight: labels at once"]
