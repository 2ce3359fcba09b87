"""A row's own outcome in its features, and the example that comes with a leak."""

import numpy as np
import pandas as pd
import pytest

import knowable

SALES = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=20).repeat(2), "store": ["a", "b"] * 20}).assign(
    sales=np.random.default_rng(0).integers(10, 99, 40), price=np.random.default_rng(1).uniform(1, 2, 40)
)


def rolling_sales(shift):
    def features(sales):
        return sales.assign(usual=sales.groupby("store")["sales"].transform(lambda s: s.shift(shift).rolling(4).mean()))

    return features


def test_a_rows_own_outcome_may_not_move_its_features():
    assert knowable.audit(rolling_sales(1), SALES, known="date", ignore=["sales"])
    (leak,) = knowable.audit(rolling_sales(0), SALES, known="date", ignore=["sales"]).leaks
    assert leak.column == "usual" and "own outcome, 'sales'" in leak.example
    assert "At (2021-01-05, a) it is" in leak.example and "(date=2021-01-05, store=a, sales=" in leak.example


@pytest.mark.parametrize(
    "feature",
    [
        lambda sales: sales.cummax(),
        lambda sales: sales.rolling(14).min(),
        lambda sales: sales.rolling(7).median(),
        lambda sales: sales > 95,
    ],
)
def test_nor_through_a_summary_that_few_values_would_move(feature):
    def shifted(shift):
        return lambda rows: rows.assign(usual=feature(rows["sales"].shift(shift)))

    store = SALES.query("store == 'a'").reset_index(drop=True)
    # The later rows are deleted at one cutoff only. The own outcomes are tried at the usual three.
    keywords = {"known": "date", "ignore": ["sales"], "cutoffs": "2021-01-19"}
    assert knowable.audit(shifted(1), store, **keywords)
    assert [leak.column for leak in knowable.audit(shifted(0), store, **keywords).leaks] == ["usual"]


def test_a_failure_shows_a_row_both_its_values_and_the_input_behind_it():
    (leak,) = knowable.audit(rolling_sales(-1), SALES, known="date", ignore=["sales"], cutoffs="2021-01-10").leaks
    usual = SALES.query("store == 'b'")["sales"][7:11].mean()
    assert leak.example.startswith(
        f"At (2021-01-10, b) it is {usual:g}, but nan without the input row (date=2021-01-11, store=b"
    )
