"""How the later copies of a plan are dated."""

import pandas as pd
import pytest
import time_machine

PROMOTIONS = [("a", "02-10"), ("b", "02-11"), ("a", "02-12"), ("a", "02-22"), ("b", "02-25")]


def changes(project, *copies):
    """The facts that the last of these copies, seen on 2024-02-21, adds to those of the days before."""
    project.archive(
        format="table", path="in", entity="store", known_ahead="7 days", frequency="daily", absent="missing"
    )
    facts = []
    for day, (name, rows) in zip(pd.date_range(end="2024-02-21 12:00", periods=len(copies)), copies, strict=True):
        for path in project.folder.glob("in/*"):
            path.unlink()
        rows = [(store, date if len(date) > 5 else f"2024-{date}", 5) for store, date in rows]
        project.write(f"in/{name}", pd.DataFrame(rows, columns=["store", "date", "discount"]))
        with time_machine.travel(day.to_pydatetime()):
            project.open().ingest()
            table = project.open().facts()[["entity", "period", "released", "value"]].fillna(-1).astype(str)
        facts.append(set(table.itertuples(index=False, name=None)))
    return sorted(facts[-1] - facts[-2])


@pytest.mark.parametrize(
    "before",
    [
        [("a", "02-10"), ("a", "02-11"), ("b", "02-25")],
        [("a", "2023-09-10"), ("b", "2023-09-11"), ("a", "2023-09-12")],
    ],
)
def test_a_promotion_that_is_added_late_counts_from_the_day_seen(project, before):
    added = changes(project, ("p.csv", before), ("p.csv", [*before, ("b", "02-23")]))
    assert added == [("b", "2024-02-23", "2024-02-21", "5.0")]


def test_an_edit_that_is_undone_is_withdrawn(project):
    copies = [("p.csv", rows) for rows in (PROMOTIONS, [*PROMOTIONS, ("a", "02-26")], PROMOTIONS)]
    assert changes(project, *copies) == [("a", "2024-02-26", "2024-02-21", "-1.0")]


def test_a_renamed_plan_cancels_what_it_lacks(project):
    fewer = [row for row in PROMOTIONS if row != ("a", "02-22")]
    assert changes(project, ("v1.csv", PROMOTIONS), ("v2.csv", fewer)) == [("a", "2024-02-22", "2024-02-21", "-1.0")]


def test_the_next_instalment_cancels_nothing(project):
    added = changes(project, ("week8.csv", PROMOTIONS), ("week9.csv", [("a", "02-29"), ("b", "02-29")]))
    assert {value for *_, value in added} == {"5.0"}
