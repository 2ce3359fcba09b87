import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.diagnostics.data.preparing import prepare
from knowable_pipeline.diagnostics.diagnosis import DiagnosticOptions
from knowable_vintages.errors import InputError

MONTHS = pd.date_range("2000-01-01", periods=30, freq="MS")


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"target": "monht"}, "Did you mean 'month'"),
        ({"time": "b", "target": "b"}, "both the target and the time"),
        ({"time": "month", "split": "soon"}, "Give a date"),
        ({"time": "a", "split": "2001-01"}, "Give a number"),
        ({"split": "2001-01"}, "needs a time column"),
        ({"time": "codes"}, "holds 'Transform:'"),
        ({"time": "unclear"}, "'2/1/2000', which could be day first or month first"),
        ({"time": "month", "split": "01/02/2001"}, "could be day first or month first"),
    ],
)
def test_bad_input_says_how_to_mend_it(series, dated, roles, message):
    table = dated(series(30))
    table["codes"] = ["Transform:", *table.month[1:]]
    table["unclear"] = [f"{day.month}/1/{day.year}" for day in MONTHS]
    with pytest.raises(InputError, match=message):
        prepare(table, **roles)


def test_codes_that_only_look_like_dates_are_categories():
    table = pd.DataFrame({"shop": ["store-1001", "store-1002"] * 15, "version": ["1.2.10", "1.2.11"] * 15})
    assert [column.name for column in prepare(table).features] == ["shop", "version"]


def test_order_is_inferred_from_persistence_but_not_from_sorting(series):
    assert "taken to be in time order" in prepare(series(coefficient=0.6)).notes[0]
    table = series()
    table["y"] = table.a + 0.2 * table.b
    assert not prepare(table.sort_values("y").assign(id=range(300)), target="y").ordered


def test_unusable_columns_and_rows_are_named(series, dated):
    table = dated(series(50)).assign(flat=1.0, void=np.nan, name=[f"n{i}" for i in range(50)])
    table.loc[3, ["a", "b"]] = np.inf, np.nan
    assert prepare(table, time="b").notes == [
        "Left out for having no b: 1 row.",
        "Left out as dates, but not named as the time column: month.",
        "Left out as constant: flat.",
        "Left out as empty: void.",
        "Left out as text that hardly repeats: name.",
    ]
    assert "Infinite values count as missing in a." in prepare(table).notes


def test_numeric_codes_can_be_categories():
    table = pd.DataFrame({"shop": [200801, 200802, 200803] * 10, "y": np.arange(30) % 3 / 2})
    assert not any(column.categories for column in prepare(table, target="y").columns)
    named = prepare(table, target="y", options=DiagnosticOptions(categorical=["shop", "y"]))
    for data in (named, prepare(table.astype("category"), target="y")):
        assert [column.categories for column in data.columns] == [("200801", "200802", "200803"), ("0", "0.5", "1")]
    with pytest.raises(InputError, match="Did you mean 'shop'"):
        prepare(table, options=DiagnosticOptions(categorical="shp"))


def test_unordered_rows_stay_so_and_a_time_only_splits_them(series):
    table = series(coefficient=0.9)
    assert not prepare(table, options=DiagnosticOptions(unordered=True)).ordered
    data = prepare(
        table.assign(year=[2020, 2021] * 150), time="year", split=2021, options=DiagnosticOptions(unordered=True)
    )
    assert (data.ordered, data.split, data.notes) == (False, 150, [])


def test_the_users_table_keeps_its_headings_and_index():
    table = pd.DataFrame(np.arange(60.0).reshape(30, 2), index=range(30, 0, -1))
    before = table.copy()
    assert [column.name for column in prepare(table).features] == ["0", "1"]
    pd.testing.assert_frame_equal(table, before)
