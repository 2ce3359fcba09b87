import numpy as np
import pytest

from knowable_pipeline.diagnostics.api import stability


@pytest.mark.parametrize("coefficient", [0, 0.8])
def test_steady_passing_and_reversed_effects_are_told_apart(series, dated, rng, coefficient):
    table = series(960, coefficient=coefficient)
    window = np.arange(960) // 240
    effects = table.a + 1.5 * table.b * (window == 2) + table.c * np.where(window < 2, 1, -1)
    table["y"] = effects + 0.5 * rng.normal(size=960)
    result = stability(dated(table), target="y", time="month").set_index("feature").sort_index()
    assert list(result.verdict) == ["throughout", "one period", "changes sign", "no evidence", "no evidence"]
    assert result.periods["b"] == "2040-01 to 2059-12"


def test_classes_categories_and_two_sided_effects(series, rng):
    table = series(800).assign(site=rng.choice(list("xyz"), 800))
    table["y"] = np.select([table.a.abs() > 1, table.site == "z"], ["far", "zed"], "near")
    result = stability(table, target="y")
    assert set(result.feature[result.verdict != "no evidence"]) == {"a", "site"}
    ranks = stability(table, target="y", detail="importances")
    assert ranks.groupby(["window", "criterion"]).importance.sum().to_numpy() == pytest.approx(np.ones(16))


def test_unrelated_persistent_features_do_not_matter(series, said):
    assert "No feature is shown to matter" in said(stability(series(coefficient=0.95), target="e"))


def test_a_window_without_events_is_left_out(series, dated, said):
    table = dated(series(400))
    table["y"] = (table.a > 0.5) & (table.index >= 100)
    result = stability(table, target="y", time="month")
    assert "single class or value there: 2000-01 to 2008-04" in said(result)
    assert (result.feature[0], result.verdict[0]) == ("a", "throughout")


def test_a_slow_signal_of_spells_matters_though_it_misses_their_exact_months(series, dated):
    table = series(480, coefficient=0.93)
    table["y"] = table.a.rolling(13, center=True, min_periods=1).mean() > 0.4
    table["a"] = table.a.shift(4)
    result = stability(dated(table), target="y", time="month")
    assert list(result.feature[result.verdict != "no evidence"]) == ["a"]
