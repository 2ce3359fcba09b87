"""The columns of long tables, and their roles."""

import pytest

from knowable import InputError
from tests.support import cli, tuples
from tests.vintages.ingesting import table_values


def test_periods_across(reader):
    text = "Name,Indicator,2019,2020\nPeru,gdp,1,2\nChad,gdp,3,..\nChad,cpi,5,6\n"
    with pytest.raises(InputError, match="differ in 'Name'"):
        table_values(reader, text)
    table_values(reader, text, entity="Name", series_column="Indicator", where={"indicator": "GDP"})
    assert tuples(reader.open().facts(), "series", "entity", "value") == [
        ("gdp", "Chad", 3),
        ("gdp", "Peru", 1),
        ("gdp", "Peru", 2),
    ]


def test_packed_codes_with_flags(reader):
    text = "freq,unit,geo\\TIME_PERIOD\t2020-01 \t2020-02 \nM,PC,AT\t1.5 p\t: c\nM,NR,AT\t7 \t8 \n"
    assert table_values(reader, text, missing=":", where={"unit": "PC"}) == [("M,PC", "2020-01-01", 1.5)]


def test_vintages_down_and_periods_across(project):
    made = cli(
        "init",
        project.folder,
        "--from",
        project.write("t.csv", "as_of,2020-01,2020-02\n2020-02-10,1,\n2020-03-10,2,3\n"),
    )
    assert "(releases)" in made.out
    project.open().ingest()
    assert tuples(project.open().facts(), "released", "value") == [
        ("2020-02-10", 1),
        ("2020-03-10", 2),
        ("2020-03-10", 3),
    ]


def test_a_gap_among_periods_across_is_asked_about(project):
    with pytest.raises(InputError, match="`empty: unchanged`"):
        project.read("as_of,2020-01,2020-02\n2020-02-10,1,\n2020-03-10,,3\n")


@pytest.mark.parametrize("text", ["a,b\nc,1\n", "1.5,2020\n2.5,2021\n"])
def test_an_unreadable_layout_points_to_prepare(reader, text):
    with pytest.raises(InputError, match="`prepare`"):
        table_values(reader, text)


def test_two_columns_for_one_role_are_asked_about_unless_they_agree(reader):
    text = "date,issue,version,value\n2020-01,2020-02-03,2020-02-{:02},1\n"
    with pytest.raises(InputError, match="`released: issue` or `released: version`"):
        reader.read(text.format(7))
    assert reader.read(text.format(3)) == [("s", "2020-01-01", "2020-02-03", 1)]


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("geo_value,time_value,version,cases,deaths\n01,2020-03-07,2020-03-09,5,\n", ("cases", "01", "2020-03-07")),
        ("signal,geo_value,time_value,issue,value,stderr\ncli,NA,20200307,20200309,5,1\n", ("cli", "NA", "2020-03-07")),
        ("as_of,location,target_end_date,observation\n2020-03-09,01,2020-03-07,5\n", ("s", "01", "2020-03-07")),
        (",realtime_start,date,value\n0,2020-03-09 00:00:00,2020-02-01 00:00:00,5\n", ("s", "", "2020-02-01")),
        ("series,period,released,amount,note\ngdp,2020-02,2020-03-09,5,ok\n", ("gdp", "", "2020-02-01")),
        ("date,released,target\n2020-02,2020-03-09,5\n", ("target", "", "2020-02-01")),
        ("variable,date,vintage_date,value\ngdp,2020-02-29,2020-03-09,5\n", ("gdp", "", "2020-02-01")),
    ],
)
def test_usual_column_names_are_known(reader, text, fact):
    reader.read(text)
    assert tuples(reader.open().facts(), "series", "entity", "period", "released", "value") == [
        (*fact, "2020-03-09", 5)
    ]


def test_one_series_under_two_names_with_a_note_over_two_lines_and_a_short_year(reader):
    text = 'series,date,released,value,note\ny,01/01/59,02/03/59,1,"one,\ntwo"\n'
    facts = reader.read(text, series={"x": "y", "y": "y"}, date_format="%m/%d/%y")
    assert facts == [(name, "1959-01-01", "1959-02-03", 1) for name in "xy"]
