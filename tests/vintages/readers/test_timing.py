"""Files that could put a value earlier than it was known."""

import pytest

from knowable import InputError
from tests.support import workbook


def released(project, contents, format, **keys):
    return [(day, value) for _, _, day, value in project.read(contents, format, **keys)]


@pytest.mark.parametrize(
    ("heading", "periods", "key", "answer", "first_release"),
    [
        ("date", "2020-01 2020-04 2020-07", "frequency", "quarterly", "2020-03-31"),
        ("date", "2018-01 2019-01 2020-01", "frequency", "yearly", "2018-12-31"),
        ("date", "2019-02 2019-03 2019-04 2020-01", "frequency", "quarterly", "2019-06-30"),
        ("year_week", "2020-02 2020-03", "weeks", "iso", "2020-01-12"),
        ("year_week", "2020.09 2020.1", "weeks", "iso", "2020-03-01"),
        ("epiweek", "2015W01 2015W02", "weeks", "epi", "2015-01-10"),
        ("fiscal_year", "2019 2020", "year_ends", "december", "2019-12-31"),
        ("week_start", "2020-01-04 2020-01-11 2020-01-18", "weeks", "starting", "2020-01-10"),
    ],
)
def test_periods_that_may_be_others_are_asked_about(project, heading, periods, key, answer, first_release):
    text = f"{heading},x\n" + "".join(f"{period},1\n" for period in periods.split())
    keys = {"period": heading, "release_lag": "0 days"}
    with pytest.raises(InputError, match=f"`{key}: {answer}`"):
        released(project, text, "table", **keys)
    assert released(project, text, "table", **keys, **{key: answer})[0] == (first_release, 1)


@pytest.mark.parametrize("heading", ["published", "as_of", "publication_date"])
def test_a_lag_does_not_override_the_dates_in_the_file(project, heading):
    text = f"date,{heading},value\n2020-01,2020-06-02,1\n2020-02,2020-07-02,2\n"
    with pytest.raises(InputError, match="`format: releases`"):
        released(project, text, "table", release_lag=0)
    assert released(project, text, "table", release_lag=0, value="value")[0] == ("2020-01-31", 1)
    assert released(project, text, "releases") == [("2020-06-02", 1), ("2020-07-02", 2)]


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
def test_the_day_above_or_below_a_vintage_dates_it(project, header):
    assert released(project, f"{header}\n2020-01,2,1\n", "triangle") == [("2020-07-15", 1), ("2020-08-15", 2)]


@pytest.mark.parametrize(
    ("headings", "doubt"), [("2020-02-01,2020-03-01,2020-04-01", "first day"), ("2020-01,2020-02,2020-03", "how far")]
)
def test_vintages_whose_days_may_be_too_early_raise_a_question(project, headings, doubt):
    text = f"date,{headings}\n2019-12,1,1,1\n2020-01,1,2,3\n2020-02,,2,3\n2020-03,,,3\n"
    with pytest.raises(InputError, match=f"{doubt}.*`release_lag: 30 days`") as raised:
        project.read(text, "triangle")
    assert raised.value.asks == {"release_lag": "30 days"}
    assert project.read(text, "triangle", release_lag=0)[0][2] in ("2020-02-01", "2020-01-31")


@pytest.mark.parametrize(
    ("heading", "cells", "keys"),
    [
        ("stage", ["first", "second"], {}),
        ("seen", ["2020-03-01", "2020-04-01"], {}),
        ("delay", [0, 1], {"series_column": "delay"}),
    ],
)
def test_releases_in_rows_are_not_offered_as_entities(project, heading, cells, keys):
    text = f"date,{heading},value\n2020-01,{cells[0]},5\n2020-01,{cells[1]},6\n"
    with pytest.raises(InputError, match="use `format: releases`"):
        project.read(text, "table", release_lag=0, **keys)


def test_weeks_with_a_decimal_point_keep_their_tens(project):
    found = released(project, "week,x\n2020.09,1\n2020.1,2\n", "table", release_lag="0 days", weeks="iso")
    assert found == [("2020-03-01", 1), ("2020-03-08", 2)]


def test_sheets_that_take_turns_are_not_one_series(project):
    book = workbook(
        north=[["date", "G_20200305", "G_20200505"], ["2020-01", 1, 2]], south=[["date", "G_20200405"], ["2020-01", 7]]
    )
    with pytest.raises(InputError, match="may be different series.*`sheet`"):
        project.read(book, "triangle")


@pytest.mark.parametrize(
    ("headings", "second"),
    [("week_0,week_1", "2020-01-11"), ("month 0,month 1", "2020-02-04"), ("N_0w,n_1w", "2020-01-11")],
)
def test_a_delay_counts_in_the_unit_of_its_heading(project, headings, second):
    text = f"date,{headings}\n2020-01-04,5,1\n"
    found = released(project, text, "delays", cells="increments", release_lag=0, frequency="daily")
    assert found == [("2020-01-04", 5), (second, 6)]


def test_delays_in_two_units_need_a_lag_each(project):
    with pytest.raises(InputError, match='`lags: .*"n_1w"'):
        project.read("date,n_0d,n_3d,n_1w\n2020-01-04,5,1,2\n", "delays", cells="increments", release_lag=0)
