import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.diagnostics.data.files import read_frame
from knowable_pipeline.diagnostics.diagnosis import DiagnosticOptions
from knowable_pipeline.diagnostics.folds import folds_for
from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.preparing import prepare
from knowable_vintages.errors import InputError
from knowable_vintages.files.parse_options import ParseOptions

MONTHS = pd.date_range("2000-01-01", periods=30, freq="MS")
HOURS = pd.date_range("2020-10-24 02:00", periods=30, freq="h")


@pytest.mark.parametrize(
    ("times", "split", "label"),
    [
        (MONTHS, "2001-09", "2001-09"),
        (MONTHS.tz_localize("UTC"), pd.Timestamp("2001-09-01"), "2001-09"),
        (MONTHS.to_period(), "2001-08-15", "2001-09"),
        (MONTHS.strftime("%Y-%m"), "2001-09", "2001-09"),
        (MONTHS.tz_localize("Asia/Tokyo"), "2001-09", "2001-09"),
        (MONTHS.strftime("%b %Y"), "Sep 2001", "2001-09"),
        (MONTHS.strftime("%m/15/%Y"), "9/1/2001", "2001-09-15"),
        (MONTHS.strftime("%d/%m/%Y").str.replace("01/", "15/", n=1), "01/09/2001", "2001-09-15"),
        (pd.date_range("1980", periods=30, freq="YS"), 2000, "2000-01"),
        (HOURS, "2020-10-24 22:00", "2020-10-24 22:00:00"),
        (HOURS.strftime("%d/%m/%Y %I:%M %p"), "2020-10-24T22:00", "2020-10-24 22:00:00"),
        # The clocks go back, so one hour comes twice.
        (HOURS.tz_localize("UTC").tz_convert("Europe/Paris").astype(str), "2020-10-24 22:00Z", "2020-10-25 00:00:00"),
        (pd.period_range("2000Q1", periods=30, freq="Q").astype(str), "2005Q1", "2005Q1"),
        (np.arange(1990.0, 2020.0), "2010", "2010"),
        ([str(number) for number in range(30)], 20, "20"),
    ],
)
def test_times_in_any_form_and_order(rng, times, split, label):
    table = pd.DataFrame({"t": times, "x": np.arange(30.0)}).iloc[rng.permutation(30)]
    data = prepare(table, time="t", split=split)
    assert list(data.features[0].values) == list(range(30))
    assert (data.split, data.labels[20]) == (20, label)


def test_day_first_dates_are_told_by_a_day_past_the_twelfth():
    table = pd.DataFrame({"t": pd.date_range("2000-01-01", periods=60).strftime("%d/%m/%Y"), "x": range(60)})
    assert prepare(table, time="t").labels[31] == "2000-02-01"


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


@pytest.mark.parametrize(
    ("times", "written", "stated"),
    [
        (HOURS, "%Y-%m-%dT%H:%M", None),
        (HOURS, "%d.%m.%Y %H:%M", None),
        (HOURS, "%d/%m/%y %Hh", "%d/%m/%y %Hh"),
        (MONTHS, "%d%b%y", "%d%b%y"),
    ],
)
def test_a_files_times_order_its_rows_and_an_undated_row_is_left_out(tmp_path, times, written, stated):
    table = pd.DataFrame({"t": [*times.strftime(written), ""], "x": range(31)})
    table[::-1].to_csv(tmp_path / "t.csv", index=False)
    table, _ = read_frame(tmp_path / "t.csv", ParseOptions(date_format=stated), None, "t")
    data = prepare(table, time="t")
    assert list(data.features[0].values) == list(range(30))
    assert data.notes == ["Left out for having no t: 1 row."]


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


def test_ordered_folds_are_blocks_with_a_gap_that_grows_with_persistence(series, rng):
    gaps = []
    for coefficient in (0.3, 0.9):
        folds = folds_for(series(600, 1, coefficient).to_numpy(), Layout.series(600, True), 5, rng)
        assert list(np.concatenate([test for _, test in folds])) == list(range(600))
        gaps.append(min(np.abs(train[:, None] - test).min() for train, test in folds) - 1)
    assert 1 <= gaps[0] <= 2 and gaps[1] >= 10


def test_numeric_codes_can_be_categories():
    table = pd.DataFrame({"shop": [200801, 200802, 200803] * 10, "y": np.arange(30) % 3 / 2})
    assert not any(column.levels for column in prepare(table, target="y").columns)
    named = prepare(table, target="y", options=DiagnosticOptions(categorical=["shop", "y"]))
    for data in (named, prepare(table.astype("category"), target="y")):
        assert [column.levels for column in data.columns] == [("200801", "200802", "200803"), ("0", "0.5", "1")]
    with pytest.raises(InputError, match="Did you mean 'shop'"):
        prepare(table, options=DiagnosticOptions(categorical="shp"))


def test_unordered_rows_stay_so_and_a_time_only_splits_them(series):
    table = series(coefficient=0.9)
    assert not prepare(table, options=DiagnosticOptions(unordered=True)).ordered
    data = prepare(
        table.assign(year=[2020, 2021] * 150), time="year", split=2021, options=DiagnosticOptions(unordered=True)
    )
    assert (data.ordered, data.split, data.notes) == (False, 150, [])
