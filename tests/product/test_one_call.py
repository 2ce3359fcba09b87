"""`knowable.forecast`, from a table to its result."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import time_machine
from sklearn.linear_model import Ridge

import knowable
from tests.support import invented_stores

QUANTILES = ["q0.025", "q0.1", "q0.25", "q0.5", "q0.75", "q0.9", "q0.975"]


@pytest.fixture(scope="module")
def awkward():
    table = invented_stores("MS", 30, stores=6).astype({"store": str})
    month = table.index // 6
    table["units"] = np.select([table["store"] == name for name in "123"], [7, 0, 4 * (month % 5 == 0)], table["units"])
    table = table[(table["store"] != "4") | (month == 29)]
    return knowable.forecast(table[(table["store"] != "5") | (table.index < 60)], target="units", horizon=2)


def test_new_constant_zero_and_intermittent_series_all_get_a_forecast(awkward):
    table = awkward.table.set_index("entity")
    assert list(table) == ["period", "horizon", "value", *QUANTILES] and set(table.index) == set("01234")
    assert table.loc["0", "period"].astype(str).tolist() == ["2024-01-01", "2024-02-01"]
    np.testing.assert_allclose(table.loc[["1", "2"], "value"], [7, 7, 0, 0], rtol=0.1, atol=0.01)
    assert (table[QUANTILES] >= 0).all(axis=None) and (np.diff(table[QUANTILES]) >= 0).all()
    assert set(awkward.league["forecaster"]) > {"blend", "smoothing", "theta", "ridge"}


def test_a_result_shows_and_draws_itself(awkward):
    assert "Audit passed" in repr(awkward) and awkward._repr_html_().count("<table") == 2
    assert 'id="chart-outlook"' in awkward.report.read_text()
    assert len(awkward.plot().axes) == 4 and awkward.plot("1")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(knowable.InputError, match="no entity '9'"):
        awkward.plot("9")


def test_a_saved_study_is_an_ordinary_one_that_is_still_frozen(awkward, tmp_path):
    path = awkward.save(tmp_path / "saved")
    fresh = knowable.open(path, home=tmp_path / "fresh")
    fresh.run()
    kept = knowable.open(path, home=path.parent / ".knowable")
    pd.testing.assert_frame_equal(fresh.table("forecasts"), kept.table("forecasts"))
    assert kept.verify() == []
    with pytest.raises(knowable.InputError, match="already exists"):
        awkward.save(tmp_path / "saved")


def test_plans_come_from_rows_with_a_blank_target(capsys):
    table = invented_stores("W-MON", 50, stores=6)
    table["deal"] = np.random.default_rng(0).integers(0, 2, len(table))
    truth = table["units"] * (1 + table["deal"])
    is_ahead = table["date"] == table["date"].max()
    table["units"] = truth.mask(is_ahead)
    found = knowable.forecast(pa.table(table), target="units", horizon=1, known_ahead="deal").table
    assert (found["period"] == table["date"].max()).all() and "Warning" not in capsys.readouterr().err
    np.testing.assert_allclose(found["value"], truth[is_ahead], rtol=0.2)


@pytest.mark.parametrize(("frequency", "periods"), [("Q", ["2024-01-01", "2024-04-01"]), ("Y", ["2024", "2025"])])
def test_horizons_count_the_tables_own_periods(frequency, periods):
    index = pd.period_range(end="2023-12", periods=16, freq=frequency)
    found = knowable.forecast(pd.Series(np.arange(16) - 3.5, index, name="y"), target="y", horizon=2).table
    assert found["horizon"].tolist() == [1, 2] and found["period"].tolist() == pd.to_datetime(periods).tolist()
    np.testing.assert_allclose(found["value"], [12.5, 13.5], atol=1)


@pytest.mark.parametrize(
    ("dates", "periods"),
    [
        (pd.date_range(end="2023-12-13", periods=12, freq="14D"), ["2023-12-27", "2024-01-10"]),
        (
            pd.bdate_range(end="2023-12-15 23:00", periods=15, tz="America/New_York", normalize=False),
            ["2023-12-18", "2023-12-19"],
        ),
    ],
)
def test_only_periods_that_the_table_would_have_are_forecast(dates, periods):
    found = knowable.forecast(pd.DataFrame({"date": dates, "y": 5.5}), target="y", horizon=2).table
    assert found["horizon"].tolist() == [1, 2] and found["period"].astype(str).tolist() == periods
    np.testing.assert_allclose(found["value"], 5.5)


def test_a_target_of_zeros_and_ones_is_an_event():
    table = invented_stores("MS", 24, stores=8)
    found = knowable.forecast(table.assign(units=table["store"] % 2), target="units", horizon=1).table
    assert found["alert"].tolist() == [False, True] * 4 and list(found)[3] == "probability"


def test_a_nowcast_completes_the_reports_so_far():
    weeks = pd.date_range(end="2023-12-30", periods=30, freq="7D")
    final = np.random.default_rng(0).uniform(500, 900, 30)
    reports = [
        pd.DataFrame({"week": weeks, "as_of": weeks + pd.Timedelta(days=4 + 7 * delay), "cases": share * final})
        for delay, share in enumerate([0.6, 0.9, 1])
    ]
    table = pd.concat(reports).query("as_of < '2024-01-04'")
    found = knowable.forecast(table, target="cases", horizon=[-1, 0], release=3).table
    np.testing.assert_allclose(found["value"], final[-2:], rtol=0.01)


def test_an_estimator_gets_the_proposed_features_and_an_unfinished_origin_a_provisional_forecast(tmp_path):
    table = invented_stores("MS", 24)
    with time_machine.travel("2024-01-03"):
        options = {"target": "units", "horizon": 1, "release_lag": "3 days", "home": tmp_path, "candidates": Ridge(5)}
        result = knowable.forecast(table, **options)
        doubled = knowable.forecast(table.assign(units=2 * table["units"]), **options)
    assert result.table["period"].item() == pd.Timestamp("2024-01") and result.league["forecaster"].eq("Ridge").any()
    assert doubled.table["value"].item() == pytest.approx(2 * result.table["value"].item())
