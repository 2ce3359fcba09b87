"""Errors have fields, questions come together and lose nothing, and only an answer gets past the freeze."""

import re

import pandas as pd
import pytest
import yaml

from knowable import InputError
from tests.support import HEADER, STUDY, invented_facts, tuples
from tests.vintages.ingesting import ingest_on


def test_an_error_has_its_source_its_copy_the_keys_asked_for_and_whether_to_retry(project):
    project.write("in/a.csv", HEADER + "x,2020-01,2020-02-01,1\n")
    project.write("in/b.csv", HEADER + "x,2020-02,03/04/2020,X\n")
    with pytest.raises(InputError) as asked:
        project.archive(format="releases", path="in").ingest()
    error = asked.value
    assert (error.source, error.receipt, list(error.asks), error.is_transient) == ("s", 2, ["date_format"], False)
    assert [list(question.asks) for question in error.further] == [["missing"]]
    assert "`missing: [X]`" in str(error)

    project.write("in/b.csv", HEADER)
    with pytest.raises(InputError) as cut_short:
        project.open().ingest()
    assert cut_short.value.is_transient and not cut_short.value.asks


@pytest.mark.parametrize("zone", ["north", "south"])
def test_an_edit_is_no_answer_to_another_files_error(project, zone):
    facts = invented_facts().assign(zone="north")
    both = pd.concat([facts, facts.assign(zone="south")])
    source = STUDY["sources"]["facts"]
    project.small(both, sources={"facts": source | {"where": {"zone": "north"}}}).backtest()
    project.edit(sources={"facts": source | {"where": {"zone": "south"}}})
    twice = "".join(f"x,2013-01,2013-02-10,{value},{zone}\n" for value in (1, 2))
    bad = project.write("data/bad.csv", HEADER.replace("\n", ",zone\n") + twice)
    project.cli("ingest")
    bad.unlink()
    refused = project.cli("run")
    assert refused.status == 2 and "where.zone: was north, now south" in refused.err


def test_an_edit_that_does_not_mend_the_error_is_no_answer(ran):
    ran.write("data/more.csv", HEADER + "x,2012-12,2013-01-10,X\n")
    ran.edit(sources={"facts": STUDY["sources"]["facts"] | {"missing": ["10"]}})
    assert "differs from the procedure frozen" in ran.cli("run").err
    ran.edit(sources={"facts": STUDY["sources"]["facts"] | {"missing": ["X"]}}).workspace().check_refreeze(None)


def downloaded(project, server, day, text):
    server.answers = [(200, {}, text.encode())]
    return ingest_on(project, day)


def test_a_download_that_raises_a_question_is_kept_with_its_day_seen(project, server):
    table = {"format": "table", "url": server.url, "release_lag": 0}
    project.archive(**table)
    downloaded(project, server, "2024-02-01", "month,x\n2024-01,1\n")
    asked = downloaded(project, server, "2024-02-10", "month,x\n2023-12,X\n2024-01,2\n")
    assert asked.status == 2 and "its new copy is kept" in asked.err
    assert downloaded(project, server, "2024-02-20", "month,x\n2023-12,X\n2024-01,3\n").status == 2
    assert project.open().facts()["value"].tolist() == [1] and project.open().verify() == []
    project.archive(**table, missing=["X"])
    assert ingest_on(project, "2024-02-25").status == 0
    assert tuples(project.open().facts(), "released", "value") == [
        ("2024-01-31", 1),
        ("2024-02-10", 2),
        ("2024-02-20", 3),
    ]


def test_a_kept_copy_that_cannot_be_read_holds_up_no_sound_one(project, server):
    project.archive(format="table", url=server.url, release_lag=0)
    assert downloaded(project, server, "2024-02-01", "month,x\n2024-01,oops\n").status == 2
    done = downloaded(project, server, "2024-02-02", "month,x\n2024-01,1\n")
    assert done.status == 0 and "kept but still unread" in done.err
    assert project.cli("forget", "s", project.open().table("receipts")["hash"][0]).status == 0
    assert "unread" not in project.cli("ingest").err and project.open().facts()["value"].tolist() == [1]


@pytest.mark.parametrize(
    ("contents", "keys", "offered"),
    [
        (
            "a,b,x\n2020-01-01,2020-01-31,1\n2020-02-01,2020-02-30,2\n2020-03-01,2020-03-31,2\n",
            {"series": "x"},
            ["period: a"],
        ),
        ("date,x\n2020-01,1\n2020-02,2\n".encode("utf-16"), {}, ["encoding: utf-16"]),
        ("date,x\n2020-01,1\n2020-02,2\nsoon,3\n", {}, []),
        ("date,x\nJan-20,1\nFeb-20,2\n", {}, ['date_format: "%b-%y"']),
        ("date,x\n2020-01,X\n2020-02,<5\n2020-03,1\n", {}, ['missing: [X, "<5"]']),
        ("date,x\n2020-01,1\n2020-01,2\n", {}, []),
        ("date,shop,kind,x\n2020-01,a,p,1\n2020-01,a,q,2\n2020-01,b,p,3\n", {}, ["entity: [shop, kind]"]),
        ("Jahr,Monat,x\n2020,1,1\n2020,2,2\n2020,3,2\n", {}, ["period: [Jahr, Monat]"]),
    ],
)
def test_a_refusal_offers_only_keys_that_work(project, contents, keys, offered):
    with pytest.raises(InputError) as raised:
        project.read(contents, "table", release_lag=0, **keys)
    found = re.findall(r"`(\w+: [^`]+)`", raised.value.problem)
    assert found[: len(offered) or None] == offered
    for answer in found if not raised.value.further else []:
        assert project.read(contents, "table", release_lag=0, **keys | yaml.safe_load(answer))


def test_a_second_fault_that_stops_every_offer_is_shown(project):
    with pytest.raises(InputError, match="(?s)not UTF-8.*Also:.*row 3: 3 cells"):
        project.read("date,Größe\n2020-01,1\n2020-02,2,3\n2020-03,3\n".encode("cp1252"), "table", release_lag=0)
