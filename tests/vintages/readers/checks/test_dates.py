"""Files that could put a value earlier than it was known."""

import pytest

from knowable import InputError
from tests.support import HEADER
from tests.vintages.ingesting import releases_in


def test_a_mistyped_release_date_is_named_and_can_be_corrected(reader):
    text = ",2020-12-29,2020-01-30\n2020-11,1,1\n2020-12,,2\n"
    with pytest.raises(InputError, match="column '2020-01-30'.*corrected_dates"):
        reader.read(text, "triangle")
    facts = reader.read(text, "triangle", corrected_dates={"2020-01-30": "2021-01-30"})
    assert facts[-1] == ("s", "2020-12-01", "2021-01-30", 2)


def test_projections_must_be_declared(reader):
    with pytest.raises(InputError, match="row 2.*projections: true"):
        reader.read(HEADER + "x,2020-03,2020-03-30,1\n")
    assert len(reader.read(HEADER + "x,2020-03,2020-03-30,1\n", projections=True)) == 1


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("date,x\n2018-01-01,1\n2018-01-16,2\n2018-03-01,3\n", {}, "not spaced as days, weeks, months or longer"),
        ("date,released,x\n2018-01,2018-09-01,1\n", {}, "format: releases"),
    ],
)
def test_a_table_that_a_lag_would_date_too_early_is_refused(reader, rows, settings, message):
    with pytest.raises(InputError, match=message):
        reader.read(rows, "table", release_lag=1, **settings)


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
def test_periods_that_may_be_others_are_asked_about(reader, heading, periods, key, answer, first_release):
    text = f"{heading},x\n" + "".join(f"{period},1\n" for period in periods.split())
    keys = {"period": heading, "release_lag": "0 days"}
    with pytest.raises(InputError, match=f"`{key}: {answer}`"):
        releases_in(reader, text, "table", **keys)
    assert releases_in(reader, text, "table", **keys, **{key: answer})[0] == (first_release, 1)


@pytest.mark.parametrize("heading", ["published", "as_of", "publication_date"])
def test_a_lag_does_not_override_the_dates_in_the_file(reader, heading):
    text = f"date,{heading},value\n2020-01,2020-06-02,1\n2020-02,2020-07-02,2\n"
    with pytest.raises(InputError, match="`format: releases`"):
        releases_in(reader, text, "table", release_lag=0)
    assert releases_in(reader, text, "table", release_lag=0, value="value")[0] == ("2020-01-31", 1)
    assert releases_in(reader, text, "releases") == [("2020-06-02", 1), ("2020-07-02", 2)]


@pytest.mark.parametrize(
    ("heading", "cells", "keys"),
    [
        ("stage", ["first", "second"], {}),
        ("seen", ["2020-03-01", "2020-04-01"], {}),
        ("delay", [0, 1], {"series_column": "delay"}),
    ],
)
def test_releases_in_rows_are_not_offered_as_entities(reader, heading, cells, keys):
    text = f"date,{heading},value\n2020-01,{cells[0]},5\n2020-01,{cells[1]},6\n"
    with pytest.raises(InputError, match="use `format: releases`"):
        reader.read(text, "table", release_lag=0, **keys)


def test_weeks_with_a_decimal_point_keep_their_tens(reader):
    found = releases_in(reader, "week,x\n2020.09,1\n2020.1,2\n", "table", release_lag="0 days", weeks="iso")
    assert found == [("2020-03-01", 1), ("2020-03-08", 2)]
