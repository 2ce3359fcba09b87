"""The data is where the run of periods is: layouts as statistical offices ship them, with invented numbers."""

import pandas as pd
import pytest

from knowable import InputError
from tests.support import cli, workbook
from tests.vintages.ingesting import table_values

LABELS = """,Hours,Hours
Unit,000,000
Series Type,Trend,Original
Frequency,Quarter,Quarter
Collection Month,3,3
Series Start,2020-03-01,2019-03-01
Series End,2020-09-01,2020-09-01
No. Obs,3,7
Series ID,A1X,A2X
2020-03-01,10,20
2020-06-01,11,21
2020-09-01,12,22
"""
COMMENTS = "".join(f"# Line {number}, with date, month and value; and more\n#\n" for number in range(60))
TWO_MONTHS = [("2020-01-01", 1.5), ("2020-02-01", 2.5)]


def as_workbook(text):
    delimiter = next((mark for mark in "\t;" if mark in text.splitlines()[-1]), ",")
    return workbook(A=[line.split(delimiter) for line in text.splitlines()])


@pytest.mark.parametrize("saved", [str, as_workbook])
@pytest.mark.parametrize(
    "text",
    [
        ",x\nUnit,000\nFrequency,Month\nCollection Month,3\nSeries ID,A1X\n2020-01,1.5\n2020-02,2.5\n",
        "Libellé;x;Codes\nidBank;012345678;\nPériode;;\n2020-02;2.5;A\n2020-01;1.5;A\n",
        "Title,x\nRelease date,12-02-2024\nImportant notes,\n2020 JAN,1.5\n2020 FEB,2.5\n",
        "Reference month,x\nFeb 2020 (p),2.5\nJan 2020*,1.5\n",
        "Report,Sales\nMonth end,x\n2020-01,1.5\n2020-02,2.5\n",
        "Country,x\n2020-01,1.5\n2020-02,2.5\n",
        "Code,x\nStart,2020/01\nEnd,2020/02\nUpdated,2020/03\n2020/01,1.5\n2020/02,2.5\n",
        "Source,Office\n\nMonat,x\n2020-01,1.5\n2020-02,2.5\n",
        "Price,x\nTicker,ABC\nDate,\n2020-01,1.5\n2020-02,2.5\n",
        ";;x\n2020;January;1.5\n2020;February;2.5\n",
        "Tabelle 1;;\n;;x\n;;2020=100\n2020;Januar;1.5\n;Februar;2.5\n_____;;\nStand: 12.03.2024;;\n",
        COMMENTS + "year,month,x\n2020,1,1.5\n2020,2,2.5\n",
        COMMENTS + "# ym,x\n2020-01,1.5\n2020-02,2.5\n",
        "# A gauge\nagency\twhen\tx\n5s\t20d\t14n\nUS\t2020-01\t1.5\nUS\t2020-02\t2.5\n",
        ",A title\n,,\n,Title,x\n,Unit,000\n,2020-01,1.5\n,2020-02,2.5\n",
        "Series,Jan 2020,Feb 2020\n,2002=100,\nx,1.5,2.5\n,,\nFootnotes:,,\n1,Rounded,\n",
    ],
    ids=lambda text: text[-60:],
)
def test_a_table_is_read_unaided(reader, saved, text):
    assert table_values(reader, saved(text)) == [("x", *fact) for fact in TWO_MONTHS]


def test_labels_tell_namesakes_apart_and_pick_a_column(reader):
    facts = table_values(reader, LABELS)
    assert facts[0] == ("Original Hours", "2020-01-01", 20) and facts[-1] == ("Trend Hours", "2020-07-01", 12)
    assert [fact[2] for fact in table_values(reader, LABELS, series={"hours": "A2X"})] == [20, 21, 22]


def test_init_passes_over_an_index_sheet_and_takes_no_label_for_a_vintage(project):
    index = [["Item", "ID", "Freq.", "Start", "Rows"], *[["Hours", "A1X", "Quarter", "2020-03-01", 3]] * 2]
    path = project.write("hours.xlsx", workbook(Index=index, Data=[line.split(",") for line in LABELS.splitlines()]))
    cli("init", project.folder, "--from", path)
    assert "Original Hours (quarterly), Trend Hours (quarterly)" in project.path.read_text()


def test_days_of_the_year(reader):
    text = "-BEGIN HEADER-\nA place, and its weather\n-END HEADER-\nYEAR,DOY,T\n2020,365,1\n2020,366,2\n2021,1,3\n"
    assert [fact[1] for fact in table_values(reader, text)] == ["2020-12-30", "2020-12-31", "2021-01-01"]
    with pytest.raises(InputError, match="row 6.*is not a day of that year"):
        table_values(reader, text.replace("2020,366", "2021,366"))


def test_a_day_or_month_that_only_describes_a_year_is_no_part_of_its_period(reader):
    text = "year,peak,doy,heat\n2019,March,80,1\n2020,April,95,2\n"
    assert table_values(reader, text, series="doy") == [("doy", "2019-01-01", 80), ("doy", "2020-01-01", 95)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,x\nunknown,5\n2020-01,1\n2020-02,2\n", "row 2.*'unknown' is not a date"),
        ("Title,x\n2019-13,5\n2020-01,1\n2020-02,2\n", "row 2.*'2019-13'"),
        ("Title,x\nEarly 2020,EUR 5\n2020-02,EUR 1\n2020-03,EUR 2\n", "row 2.*'Early 2020'"),
        (",x\nJan-20,1\nFeb-20,2\n", '`date_format: "%b-%y"`'),
        ("Title,x\n,5\n2020-01,1\n2020-02,2\n", "row 2.*an empty cell"),
        ("2019-12,5\n2020-01,1\n2020-02,2\n", "cannot tell which column is `period`"),
        ("Name,2019,2020\nChad,3 p,4 p\nPeru,1800,1900\n", "row 2.*'3 p' is not a number"),
        ("from,to,x\n2020-01-01,2020-01-31,1\n2020-02-01,2020-02-29,2\n", "`period: from` or `period: to`"),
    ],
)
def test_a_first_row_of_data_is_never_taken_for_a_heading(reader, text, message):
    with pytest.raises(InputError, match=message):
        table_values(reader, text)


def test_a_frame_may_have_a_row_of_units(reader):
    frame = pd.DataFrame({"date": ["", "2020-01", "2020-02"], "x": ["kg", "1.5", "2.5"]})
    assert table_values(reader, frame.to_parquet()) == [("x", *fact) for fact in TWO_MONTHS]


@pytest.mark.parametrize(
    ("text", "keys", "values"),
    [
        (",2020-01,2020-02\nSales:,1,2\n# of orders,3,4\nProfit:,5,6\n", {}, [3, 4, 5, 6, 1, 2]),
        ('id,note,date,x\nA,"one\ntwo",2020-01,1\nA,b,2020-02,2\n', {}, [1, 2]),
        ("series,2020,2021\nA,1,2\n2010,5,6\n", {}, [5, 6, 1, 2]),
        ("# of orders,ym,x\n3,2020-01,1\n4,2020-02,2\n", {}, [3, 4, 1, 2]),
        ("DATE,TIME PERIOD,x\n2020-01-31,2020Jan,1\n2020-02-29,2020Feb,2\n", {"period": "TIME PERIOD"}, [1, 2]),
        ("YYYYMM,x\n202012,1\n202013,9\n202101,2\n", {"frequency": "monthly"}, [1, 2]),
        ("year,period,x\n2020,M12,1\n2020,M13,9\n2021,M01,2\n", {"frequency": "monthly"}, [1, 2]),
        (";;x\n2020;1. Quartal;1\n2020;2. Quartal;2\n", {}, [1, 2]),
    ],
)
def test_every_row_of_data_is_read_and_no_other(reader, text, keys, values):
    assert [value for *_, value in table_values(reader, text, **keys)] == values
