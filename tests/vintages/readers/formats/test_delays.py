import pytest

from knowable import InputError
from tests.vintages.ingesting import releases_in


@pytest.mark.parametrize(("cells", "values"), [("increments", [5, 7, 6]), ("totals", [5, 2, 6])])
def test_columns_by_delay(reader, cells, values):
    text = "date,cases_0w,cases_1w,cases_>1w\n2020-01-04,5,2,9\n2020-01-11,6,,\n"
    for keys, asked in [({}, "cells"), ({"cells": cells}, "release_lag")]:
        with pytest.raises(InputError, match=f"`{asked}: "):
            reader.read(text, "delays", **keys)
    facts = reader.read(text, "delays", cells=cells, release_lag="4 days")
    assert [(f[0], f[2]) for f in facts] == [("cases", "2020-01-08"), ("cases", "2020-01-15"), ("cases", "2020-01-15")]
    assert [fact[3] for fact in facts] == values


def test_columns_by_release_number_need_a_lag_each(reader):
    text = "date,First,Second,Most_Recent\n2020Q1,1,2,9\n2020Q2,,4,9\n"
    with pytest.raises(InputError, match='`lags: {"First": 1, "Second": 2}`'):
        reader.read(text, "delays")
    facts = reader.read(text, "delays", lags={"First": "25 days", "Second": 2})
    assert [fact[2:] for fact in facts] == [("2020-04-25", 1), ("2020-05-31", 2), ("2020-08-31", 4)]


@pytest.mark.parametrize(
    ("headings", "second"),
    [("week_0,week_1", "2020-01-11"), ("month 0,month 1", "2020-02-04"), ("N_0w,n_1w", "2020-01-11")],
)
def test_a_delay_counts_in_the_unit_of_its_heading(reader, headings, second):
    text = f"date,{headings}\n2020-01-04,5,1\n"
    found = releases_in(reader, text, "delays", cells="increments", release_lag=0, frequency="daily")
    assert found == [("2020-01-04", 5), (second, 6)]


def test_delays_in_two_units_need_a_lag_each(reader):
    with pytest.raises(InputError, match='`lags: .*"n_1w"'):
        reader.read("date,n_0d,n_3d,n_1w\n2020-01-04,5,1,2\n", "delays", cells="increments", release_lag=0)
