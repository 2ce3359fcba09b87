from datetime import date

import pytest

from knowable import InputError
from tests.support import workbook
from tests.vintages.ingesting import releases_in


def test_a_triangle_over_sheets_with_prefixes_date_cells_and_days_above(reader):
    book = workbook(
        old=[["date", "G_20200210", date(2020, 3, 10)], ["2020-01", 1, 2]],
        new=[["date", "G_20200410"], ["2020-01", 3]],
        H=[["Title"], [None, None, date(2020, 7, 15)], ["time", "2020q1", "2020q2"], ["2020-01", 4, 5]],
    )
    assert [(series, released, value) for series, _, released, value in reader.read(book, "triangle")] == [
        *[("G", "2020-02-10", 1), ("G", "2020-03-10", 2), ("G", "2020-04-10", 3)],
        *[("H", "2020-03-31", 4), ("H", "2020-07-15", 5)],
    ]


def test_six_digits_in_a_heading_are_read_only_if_they_fit_one_way(reader):
    text = "date,G_030420\n2020-01,1\n"
    with pytest.raises(InputError, match="several ways.*`date_format"):
        reader.read(text, "triangle")
    assert reader.read(text, "triangle", date_format="%d%m%y") == [("G", "2020-01-01", "2020-04-03", 1)]


def test_a_triangle_with_its_period_in_two_columns(reader):
    facts = reader.read("Year,Quarter,v2020-08-01\n2020,2,3\n", "triangle")
    assert facts == [("s", "2020-04-01", "2020-08-01", 3)]


def test_release_days_below_a_triangle_are_not_taken_for_a_note(reader):
    text = "period,2020-02,2020-03\n2020-01,1,2\nPublished:,2020-03-09,2020-04-09\n"
    with pytest.raises(InputError, match="Published:"):
        reader.read(text, "triangle")


@pytest.mark.parametrize(
    "header",
    [
        ",2020-08-15,2020-07-15\ndate,2020Q1,2020Q1",
        ",2020-08-15,2020-07-15\ndate,G_2020Q1,G_2020Q1",
        "date,2020-04,2020-03\nStage,second,first\nPublished:,15 August 2020,15 July 2020",
        "Released:,2020-08-15,2020-07-15\ndate,2020-04,2020-03",
        ",2020-08-15,2020-07-15\ndate,2020-04-01,2020-03-01",
    ],
)
def test_the_day_above_or_below_a_vintage_dates_it(reader, header):
    assert releases_in(reader, f"{header}\n2020-01,2,1\n", "triangle") == [("2020-07-15", 1), ("2020-08-15", 2)]


@pytest.mark.parametrize(
    ("headings", "doubt"), [("2020-02-01,2020-03-01,2020-04-01", "first day"), ("2020-01,2020-02,2020-03", "how far")]
)
def test_vintages_whose_days_may_be_too_early_raise_a_question(reader, headings, doubt):
    text = f"date,{headings}\n2019-12,1,1,1\n2020-01,1,2,3\n2020-02,,2,3\n2020-03,,,3\n"
    with pytest.raises(InputError, match=f"{doubt}.*`release_lag: 30 days`") as raised:
        reader.read(text, "triangle")
    assert raised.value.asks == {"release_lag": "30 days"}
    assert reader.read(text, "triangle", release_lag=0)[0][2] in ("2020-02-01", "2020-01-31")


def test_sheets_that_take_turns_are_not_one_series(reader):
    book = workbook(
        north=[["date", "G_20200305", "G_20200505"], ["2020-01", 1, 2]], south=[["date", "G_20200405"], ["2020-01", 7]]
    )
    with pytest.raises(InputError, match="may be different series.*`sheet`"):
        reader.read(book, "triangle")
