"""Vintages and delays that must not be taken for series."""

import pytest

from knowable import InputError
from tests.vintages.ingesting import table_values


@pytest.mark.parametrize(
    ("contents", "mend"),
    [
        ("date,GDP_20200430,GDP_20200530\n2020-01,1,2\n", "triangle"),
        ("date,GDP_043020,GDP_053020\n2020-01,1,2\n", "triangle"),
        (",2020-04-30,2020-05-30\n2020-01,1,2\n", "triangle"),
        ("date,GDP (2020-04-30),GDP (2020-05-30)\n2020-01,1,2\n", "triangle"),
        ("date,Apr 2020 vintage,May 2020 vintage\n2020-01,1,2\n", "triangle"),
        ("date,Apr-20,May-20\n2020-01,1,2\n", "triangle"),
        ("date,43951,43981\n2020-01,1,2\n", "triangle"),
        ("date,t+30,t+45\n2020-01,1,2\n", "delays"),
        ("date,GDP20M4,GDP20M5\n2020-01,1,2\n", "rtdsm"),
        ("date,First,Second,Latest\n2020-01,1,2,3\n", "delays"),
        ("date,gdp,gdp_revised\n2020-01,1,2\n", "delays"),
        ("date,release 1,release 2\n2020-01,1,2\n", "delays"),
        ("date,d0,d1\n2020-01,1,2\n", "delays"),
        ("date,Advance GDP,Second GDP\n2020-01,1,2\n", "delays"),
        ("date,As first reported,Latest\n2020-01,1,2\n", "delays"),
        ("date,Original,Revised\n2020-01,1,2\n", "delays"),
        ("date,gdp_v1,gdp_v2\n2020-01,1,2\n", "delays"),
        ("date,2020-04-30_gdp,2020-05-30_gdp\n2020-01,1,2\n", "triangle"),
        ("date,30-Apr-20,30-May-20\n2020-01,1,2\n", "triangle"),
        ("date,Spring 2020,Autumn 2020\n2020-01,1,2\n", "triangle"),
        ("date,vintage_2021,vintage_2022\n2020-01,1,2\n", "triangle"),
        ("date,2Q20,3Q20\n2020-01,1,2\n", "triangle"),
        ("date,a,b,c\n2020-01,1,1.1,1.1\n2020-02,,2,2\n2020-03,,,3\n", "triangle"),
        ("date,n1,n2,n3,n4\n2020-01,1,2,3,\n2020-02,1,2,,\n2020-03,1,,,\n", "delays"),
        ("date,variable,value\n2020-01,first,1\n2020-01,second,2\n", "releases"),
        (",2020-01,2020-02\nGDP_20200210,1,\nGDP_20200310,2,3\n", "releases"),
        ("date,n1,n2,n3\n2020-01,1,2,3\n2020-02,1,2,\n2020-03,1,,\n", "delays"),
        ("date,n_2020,n_2021,n_2022\n2019,1,2,3\n2020,,2,3\n2021,,,3\n", "triangle"),
    ],
)
def test_states_of_one_series_are_never_taken_for_series(reader, contents, mend):
    for format in ("table", "snapshots"):
        with pytest.raises(InputError, match=f"look like .*`format: {mend}`"):
            reader.read(contents, format, "2024-01-01.csv", release_lag=0)


def test_numbered_series_are_read(reader):
    assert (
        len(table_values(reader, "date,m1,m2,m3,bill_1m,bill_3m,first_dose,second_dose\n2020-01,1,2,3,4,5,6,7\n")) == 7
    )


@pytest.mark.parametrize(
    "heading",
    ["V1,V2,V3", "sales,final_sales,initial_claims", "current_gdp,actual_gdp,gdp", "x1899,x1900,x1901,x12,x13"],
)
def test_names_that_only_share_a_word_with_releases_are_read(reader, heading):
    names = heading.split(",")
    assert len(table_values(reader, f"date,{heading}\n2020-01{',1' * len(names)}\n")) == len(names)


def test_different_series_may_stop_one_after_another(reader):
    assert len(table_values(reader, "date,a,b,c\n2020-01,1,5,9\n2020-02,2,6,\n2020-03,3,,\n")) == 6


def test_series_in_rows_may_have_numbers_for_names(reader):
    assert len(table_values(reader, "series,2020-01,2020-02,2020-03\n0,1,2,3\n1,5,6,\n2,9,,\n")) == 6


def test_columns_that_the_source_names_are_taken_at_its_word(reader):
    assert table_values(reader, "date,d0,d1\n2020-01,1,2\n", series={"a": "d0"}) == [("a", "2020-01-01", 1)]
