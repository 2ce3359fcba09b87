"""Entities' names as people save them: respelt, blank, or standing for a total."""

import json

import pytest

from knowable import InputError
from tests.support import tuples
from tests.vintages.ingesting import ingest_on

TABLE = {"format": "table", "path": "t.csv", "release_lag": 0}


def values(project, text, **keys):
    project.write("t.csv", text)
    project.archive(**TABLE | keys).ingest()
    return [
        (entity, period[5:7], x) for entity, period, x in tuples(project.open().facts(), "entity", "period", "value")
    ]


BLANK = "entity,month,x\na,2024-01,1.5\n,2024-02,2.5\nb,2024-01,3.5\n"


@pytest.mark.parametrize(("answer", "owner"), [("skip", None), ("shared", ""), ("above", "a")])
def test_a_blank_among_named_entities_is_asked_about(reader, answer, owner):
    with pytest.raises(InputError, match="row 3: this value of 'x' has no entity.*`no_entity: skip`"):
        values(reader, BLANK)
    blank = [] if owner is None else [(owner, "02", 2.5)]
    assert values(reader, BLANK, no_entity=answer) == sorted([("a", "01", 1.5), ("b", "01", 3.5), *blank])


def test_a_pivot_tables_labels_are_repeated_before_rows_are_picked_and_its_totals_go(reader):
    text = "store,month,x\nA,2024-01,1\n,2024-02,2\nA Total,,3\nB,2024-01,4\n,2024-02,5\nB Total,,9\nGrand Total,,12\n"
    assert [fact[2] for fact in values(reader, text, entity="store", no_entity="above")] == [1, 2, 4, 5]
    assert len(values(reader, text, entity="store", no_entity="above", where={"store": "B"})) == 2


def test_a_series_that_has_no_entity_at_all_raises_no_question_and_is_not_skipped(project):
    text = "series,entity,month,value\nsales,a,2024-01,1\nrate,,2024-01,5\n"
    assert values(project, text) == values(project, text, no_entity="skip") == [("", "01", 5), ("a", "01", 1)]


def test_a_file_with_no_entities_beside_one_with_them_is_asked_about(project):
    project.write("in/all.csv", "month,x\n2024-01,9\n")
    project.write("in/each.csv", "entity,month,x\na,2024-01,1\n")
    with pytest.raises(InputError, match="`no_entity: shared`"):
        project.archive(**TABLE | {"path": "in"}).ingest()


@pytest.mark.parametrize(
    ("source", "study", "entities"),
    [
        ({}, {}, None),
        ({}, {"entities": "all"}, None),
        ({"no_entity": "skip"}, {}, ["a", "b"]),
        ({"where": {"entity": ["a", "grand total"]}}, {}, ["Grand Total", "a"]),
        ({}, {"entities": {"except": ["Grand Total"]}}, ["Grand Total", "a", "b"]),
        ({}, {"entities": ["a"]}, ["Grand Total", "a", "b"]),
    ],
)
def test_a_total_is_asked_about_unless_it_is_named(project, source, study, entities):
    project.write("t.csv", "entity,month,x\na,2024-01,1\nb,2024-01,2\nGrand Total,2024-01,3\n")
    project.write("study.yaml", json.dumps({"name": "small", "sources": {"s": TABLE | source}} | study))
    if entities is None:
        assert "'Grand Total' looks like a total" in project.cli("ingest").err
    else:
        assert project.open().facts()["entity"].tolist() == entities


@pytest.mark.parametrize(
    ("first", "later"),
    [("01", "1"), ("7", "7.0"), ("North", "NORTH"), ("North", "North."), ("New York", "New\xa0York")],
)
def test_a_respelt_entity_is_asked_about_and_keeps_its_first_spelling(project, first, later):
    project.archive(**TABLE)
    ingest_on(project, "2024-02-01", "t.csv", f"entity,month,x\n{first},2024-01,1.5\n")
    asked = ingest_on(project, "2024-03-01", "t.csv", f"entity,month,x\n{later},2024-01,1.5\n{later},2024-02,2\n")
    assert asked.status == 2 and "`ids: same`" in asked.err and "`ids: distinct`" in asked.err
    project.archive(**TABLE, ids="same").ingest()
    assert project.open().facts()["entity"].tolist() == [first, first]
    assert project.archive(**TABLE, ids="distinct").facts()["entity"].nunique() == 2


@pytest.mark.parametrize("order", [("sales", "shops"), ("shops", "sales")])
def test_two_sources_that_spell_an_entity_differently_are_asked_about_and_then_join(project, order):
    project.write("t.csv", "entity,month,x\n7.0,2024-01,1.5\n")
    project.write("a.csv", "entity,size\n7,30\n8,40\n")
    sources = {"sales": TABLE, "shops": {"format": "attributes", "path": "a.csv", "unchanging": True}}
    project.write("study.yaml", json.dumps({"name": "small", "sources": {name: sources[name] for name in order}}))
    assert "so the two would never meet" in project.cli("ingest").err
    sources["sales"] = TABLE | {"ids": "same"}
    project.edit(sources={name: sources[name] for name in order}).open().ingest()
    assert project.open().facts("x")["entity"].tolist() == ["7"] and project.open().verify() == []


def test_a_respelt_customer_is_asked_about_before_the_events_that_it_seems_to_lose(project):
    project.archive(format="events", path="e.csv", entity="who", time="day", series={"n": "count"})
    ingest_on(project, "2024-02-02", "e.csv", "who,day\n01,2024-01-05\n01,2024-02-01\n")
    assert "`ids: same`" in ingest_on(project, "2024-02-03", "e.csv", "who,day\n1,2024-01-05\n1,2024-02-01\n").err


def test_a_where_on_another_column_keeps_no_total(reader):
    text = "month,region,sex,x\n" + "".join(f"2020-01,{region},Total,1.5\n" for region in ("a", "b", "Total"))
    reader.read(text, "table", release_lag=0, entity="region", where={"sex": "Total"}, no_entity="skip")
    assert reader.open().facts()["entity"].tolist() == ["a", "b"]


@pytest.mark.parametrize("total", ["(All)", "All regions", "Overall", "Total North", "Total (all regions)"])
def test_other_names_of_a_total(reader, total):
    text = "month,region,x\n" + "".join(f"2020-01,{region},1.5\n" for region in ("All Saints", "North", total))
    reader.read(text, "table", release_lag=0, entity="region", no_entity="skip")
    assert reader.open().facts()["entity"].tolist() == ["All Saints", "North"]
