"""Before the freeze, a mended table takes the place of its last copy."""

import pandas as pd
import pytest
import time_machine

from tests.support import STUDY, tuples
from tests.vintages.ingesting import ingest_on

LEAKY = "month,rate\n2020-01,1.5\n2020-02,2.5\n2020-03,3.5\n"
MENDED = LEAKY.replace("2.5", "9.5")
RATES = {"format": "table", "path": "rates.csv", "release_lag": 0}


def draft(project, **keys):
    return project.small(sources=STUDY["sources"] | {"rates": RATES | keys})


def february(project):
    facts = tuples(project.open().facts("rate"), "period", "released", "value")
    return [(released, value) for period, released, value in facts if period == "2020-02-01"]


@pytest.mark.parametrize(("mend", "facts"), [(MENDED, [("2020-02-29", 9.5)]), (LEAKY.replace("2.5", ""), [])])
def test_a_copy_of_the_same_day_replaces_the_last_which_is_kept(project, mend, facts):
    ingest_on(draft(project), "2024-05-01", "rates.csv", LEAKY)
    assert "replaces the copy of rates.csv" in ingest_on(project, "2024-05-01", "rates.csv", mend).err
    assert february(project) == facts and project.open().verify() == []
    assert len(list((project.home / "small/originals").iterdir())) == 3
    assert project.cli("forget", "rates", project.open().table("receipts")["hash"].iloc[-1]).status == 0
    assert february(project) == [("2020-02-29", 2.5)]


def test_so_does_a_dataframe(project):
    project.small(sources=STUDY["sources"] | {"rates": {"format": "table", "release_lag": 0}})
    with time_machine.travel("2024-05-01 12:00 +0000"):
        for rate in (2.5, 9.5):
            project.open(sources={"rates": pd.DataFrame({"month": ["2020-02"], "rate": [rate]})})
    assert february(project) == [("2020-02-29", 9.5)]


@pytest.mark.parametrize("is_mend", [True, False])
def test_on_a_later_day_it_is_asked_whether_it_mends_or_revises(project, is_mend):
    ingest_on(draft(project), "2024-05-01", "rates.csv", LEAKY)
    asked = ingest_on(project, "2024-05-02", "rates.csv", MENDED)
    assert asked.status == 2 and "--replace`" in asked.err and "`changes: revisions`" in asked.err
    with time_machine.travel("2024-05-02 13:00 +0000"):
        project.open().ingest(replace=True) if is_mend else draft(project, changes="revisions").open().ingest()
    assert february(project) == ([("2020-02-29", 9.5)] if is_mend else [("2020-02-29", 2.5), ("2024-05-02", 9.5)])


def test_new_rows_raise_no_question(project):
    ingest_on(draft(project), "2020-04-01", "rates.csv", LEAKY)
    assert ingest_on(project, "2020-05-01", "rates.csv", LEAKY + "2020-04,4\n").status == 0


def test_after_the_freeze_a_change_is_a_revision_and_nothing_can_be_replaced(ran):
    ingest_on(draft(ran), "2024-05-01", "rates.csv", LEAKY)
    assert ingest_on(ran, "2024-05-01", "rates.csv", MENDED).status == 0
    assert february(ran) == [("2020-02-29", 2.5), ("2024-05-01", 9.5)]
    assert "never been frozen" in ran.cli("ingest", "--replace").err


@pytest.mark.parametrize("name", ["rates/all.csv", "rates/recent.csv"])
def test_a_recent_window_replaces_no_history(project, name):
    ingest_on(draft(project, path="rates"), "2020-05-05", "rates/all.csv", LEAKY)
    assert ingest_on(project, "2020-05-05", name, "month,rate\n2020-03,9.5\n2020-04,4.5\n").status == 0
    assert project.open().as_of("2020-05-05", "rate")["value"].tolist() == [1.5, 2.5, 9.5, 4.5]


def test_replacing_leaves_a_publishers_revisions_alone(project):
    ingest_on(draft(project, changes="revisions"), "2024-05-01", "rates.csv", LEAKY)
    ingest_on(project, "2024-05-02", "rates.csv", MENDED)
    project.open().ingest(replace=True)
    assert february(project) == [("2020-02-29", 2.5), ("2024-05-02", 9.5)]
