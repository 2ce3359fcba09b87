"""Entities that are named by several columns, or that have a column each."""

import pytest

from knowable import InputError
from tests.support import tuples

TABLE = {"format": "table", "release_lag": 0}
PARTS = {"entity": ["store", "brand"]}
HEADER = "store,brand,date,units\n"


def read(project, text, **source):
    project.write("file.csv", text)
    return tuples(project.archive(path="file.csv", **source).facts(), "series", "entity", "value")


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        ("2,1,2020-01,5\n2,,2020-01,6\n3,1,2020-01,7\n", {}),
        ("2,1.0,2020-01,5\n2,,2020-01,6\n3,1.0,2020-01,7\n", {}),
        ("2,1,2020-01,5\n2,Total,2020-01,11\n2,,2020-01,6\n3,1,2020-01,7\nTotal,,2020-01,18\n", {"no_entity": "skip"}),
        ("2,,2020-01,6\n,1,2020-01,5\n3,1,2020-01,7\n", {"no_entity": "above"}),
        ("2,1,2020-01,5\n02,01,2020-01,5\n2,,2020-01,6\n3,1,2020-01,7\n", {"ids": "same"}),
    ],
)
def test_columns_are_joined_less_any_blank_part(project, rows, keys):
    expected = [("units", "2", 6), ("units", "2/1", 5), ("units", "3/1", 7)]
    assert read(project, HEADER + rows, **TABLE, **PARTS, **keys) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2,,2020-01,5\n,2,2020-02,6\n", "rows 2 and 3: two entities would both be named '2'"),
        ("2,1,2020-01,5\n2,Total,2020-01,5\n", "'Total' looks like a total"),
        ("2,1,2020-01,5\n2,01,2020-02,5\n", "differ only in spelling"),
    ],
)
def test_doubtful_parts_are_asked_about(project, rows, message):
    with pytest.raises(InputError, match=message):
        read(project, HEADER + rows, **TABLE, **PARTS)


def test_attributes_and_events_take_several_columns_too(project):
    attributes = read(project, "store,brand,size\n2,1,64\n", format="attributes", unchanging=True, **PARTS)
    assert attributes == [("size", "2/1", 64)]
    series = {"first_brand": {"count": True, "where": {"brand": "1"}}}
    events = {"format": "events", "time": "day", "series": series, "complete_from": "2020-01-01"}
    text = "store,brand,day\n2,1,2020-01-01\n2,1,2020-01-31\n2,3,2020-01-31\n"
    project.home = project.folder / "other"
    assert ("first_brand", "2/1", 2) in read(project, text, quiet=["2020-01-02..2020-01-30"], **events, **PARTS)


def test_a_wide_table_has_a_column_for_each_entity(project):
    text = "date,101,North,note,Total\n2020-01,1.5,2,fine,3.5\n2020-02,,4,,4\n"
    found = read(project, text, **TABLE, columns="entities", series="units", no_entity="skip")
    assert found == [("units", "101", 1.5), ("units", "North", 2), ("units", "North", 4)]


def test_two_columns_of_one_entity_are_refused(project):
    with pytest.raises(InputError, match="a name of its own"):
        read(project, "date,a,a\n2020-01,1,2\n", **TABLE, columns="entities")
