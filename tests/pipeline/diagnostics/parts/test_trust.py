import pandas as pd
import pytest

from knowable_pipeline.diagnostics.api import diagnose, trust


@pytest.fixture
def sensors(series, dated):
    return dated((0.25 * series(360)).add(series(360, 1, 0.9).a, axis=0))


@pytest.mark.parametrize("fault", ["high", "low", "erratic", "stuck"])
def test_the_faulty_sensor_alone_is_named_with_its_span(sensors, rng, fault):
    sound = sensors.b[120:168]
    spoilt = {"high": sound + 2, "low": sound - 9, "erratic": sound + 2 * rng.normal(size=48), "stuck": 0.3}
    sensors.loc[120:167, "b"] = spoilt[fault]
    (found,) = trust(sensors, time="month").itertuples()
    assert (found.column, found.fault) == ("b", fault)
    for month, planted in [(found.start, "2010-01"), (found.end, "2013-12")]:
        assert abs((pd.Period(month) - pd.Period(planted)).n) <= 3


def test_two_faults_at_different_times(sensors):
    sensors.loc[30:59, "a"] += 3
    sensors.loc[250:289, "d"] -= 3
    assert sorted(trust(sensors, time="month").column) == ["a", "d"]


def test_with_one_witness_the_doubt_is_stated(sensors, said):
    sensors.loc[120:167, "b"] += 4
    result = trust(sensors[["month", "a", "b"]], time="month")
    assert (list(result.column), list(result.other_suspects)) == (["b"], ["a"])
    assert "could instead lie in a" in said(result)


def test_a_spike_a_gap_and_a_common_shock_are_no_faults(sensors, said):
    sensors.loc[50, "a"] += 30
    sensors.loc[100:130, "c"] = None
    sensors.loc[200:230, list("abcde")] += 3
    result = trust(sensors, time="month")
    assert result.empty and "No span to distrust" in said(result)


def test_unrelated_series_cannot_vouch_for_each_other(series, said):
    result = trust(series(coefficient=0.9), detail="columns")
    assert len(result) == 5 and not result.checked.any()
    assert "only for stuck values" in said(result)


def test_a_short_fault_is_found_between_sampled_rows(series):
    table = (0.2 * series(6000)).add(series(6000, 1, 0.9).a, axis=0)
    table.loc[4000:4019, "c"] += 3
    (found,) = trust(table, max_rows=200).itertuples()
    assert found.column == "c" and abs(int(found.start.removeprefix("row ")) - 4000) <= 3


def test_a_stuck_series_without_witnesses_gets_no_empty_chart(series):
    table = series(columns=1)
    table.loc[100:130, "a"] = 0.3
    (result,) = diagnose(table, only="trust")
    assert list(result.table.fault) == ["stuck"] and not result.charts
