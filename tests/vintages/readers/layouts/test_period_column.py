"""Periods that run across the top, or are written in parts."""

import pytest

from knowable import InputError
from tests.support import workbook


def values(project, contents, **keys):
    return {period: value for _, period, _, value in project.read(contents, "table", release_lag=0, **keys)}


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("Month,2019,2020\nJan,1,3\nFeb,2,\n", {"2019-01-01": 1, "2019-02-01": 2, "2020-01-01": 3}),
        ("Month,2019\n11,1\n12,2\n", {"2019-11-01": 1, "2019-12-01": 2}),
        (",2019,,2020\n,Q3,Q4,Q1\ngdp,1,2,3\n", {"2019-07-01": 1, "2019-10-01": 2, "2020-01-01": 3}),
        ("Year,H1,H2\n2020,1,2\n", {"2020-01-01": 1, "2020-07-01": 2}),
        ("Year,Jan,Feb*,Q1,Apr\n2020,1,2,9,4\n", {"2020-01-01": 1, "2020-02-01": 2, "2020-04-01": 4}),
        ("series,2019 [YR2019],2020p,2021 (e)\ngdp,1,2,3\n", {"2019-01-01": 1, "2020-01-01": 2, "2021-01-01": 3}),
        ("Year,W52,W53\n2019,1,\n2020,2,3\n", {"2019-12-29": 1, "2020-12-27": 2, "2021-01-03": 3}),
        ("date,x\n2020-01,1\n\nSource: a survey, 2020\n", {"2020-01-01": 1}),
    ],
)
def test_every_period_is_found(reader, contents, expected):
    assert values(reader, contents) == expected


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("Year,Nov,Dec,Jan\n2020,1,2,3\n", "'Jan' follows the year's end"),
        ("Year,Q3,Q4,Q1,Q2\n2020,1,2,3,4\n", "'Q1' follows the year's end"),
        ("Year,Month,x\n2020,11,1\n2020,12,2\n2020,1,3\n", "row 4.*follows the year's end"),
        ("Year,Week,x\n2019,W52,1\n2019,W01,2\n2019,W02,3\n", "row 3.*follows the year's end"),
        ("Month,2019,2020\nDec,1,2\nJan,3,4\nFeb,5,6\n", "row 3.*follows the year's end"),
        ("year,x\n2008-09,1\n2009-10,2\n", "spans two calendar years"),
        ("Year,Jan,Feb,Mch,Apr\n2020,1,2,3,4\n", "column 4 stands among the periods"),
        ("series,2018,2019,2020\na,1,2,3\nname,2015,2016,2017\nb,4,5,6\n", "row 3 looks like the header"),
        ("date,x,date.1,y\n2020-01,1,2021-01,5\n", "side by side"),
    ],
)
def test_no_value_goes_to_a_wrong_period(reader, contents, message):
    with pytest.raises(InputError, match=message):
        values(reader, contents)


def test_a_second_entity_may_start_earlier_in_the_year(reader):
    rows = [("a", 11), ("a", 12), *(("b", month) for month in range(1, 13))]
    text = "entity,Year,Month,x\n" + "".join(f"{entity},2020,{month},1\n" for entity, month in rows)
    assert len(values(reader, text)) == 12


@pytest.mark.parametrize("is_workbook", [False, True])
def test_two_tables_with_years_across(reader, is_workbook):
    text = "series,2019,2020\na,1,2\n\nseries,2017,2018\nb,3,4\n"
    contents = workbook(A=[line.split(",") for line in text.splitlines()]) if is_workbook else text
    with pytest.raises(InputError, match="holds 2 tables"):
        values(reader, contents)
    assert values(reader, contents, table=2) == {"2017-01-01": 3, "2018-01-01": 4}
