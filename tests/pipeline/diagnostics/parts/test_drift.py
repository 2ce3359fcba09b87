import numpy as np
import pytest

from knowable_pipeline.diagnostics.api import drift


def test_persistence_alone_is_seldom_drift_even_with_no_time_column(series):
    assert sum(drift(series(240, 4, 0.9), split=180).drifted[0] for _ in range(30)) <= 3


def test_a_shift_is_found_and_named(series):
    named = []
    for _ in range(20):
        table = series(240, 4, 0.75)
        table.loc[180:, "c"] += 2
        named.append(drift(table, split=180)["columns"][0])
    assert named.count("c") >= 16


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.a - 1, "a lower level"),
        (lambda t: t.a * 3, "a higher spread"),
        (lambda t: t.a.mask(t.c > 0), "a higher share of missing values"),
        (lambda t: t.b, "another relation to b"),
    ],
)
def test_the_kind_of_change_is_named(series, change, words):
    table = series(600)
    table.loc[400:, "a"] = change(table)
    result = drift(table, split=400, detail="columns").set_index("column")
    assert result.change["a"] == words and not result.drifted[["d", "e"]].any()


def test_categories_drift_and_the_target_is_no_feature(series, rng):
    late = np.arange(300) >= 200
    table = series().assign(site=np.where(late & (rng.random(300) < 0.5), "z", rng.choice(list("xyz"), 300)))
    assert drift(table.assign(y=late), target="y", split=200)["columns"][0] == "site"


def test_a_steady_trend_is_drift_and_not_memory(series, dated):
    table = dated(series(coefficient=0.5))
    table["b"] += np.linspace(0, 6, 300)
    assert drift(table, time="month", split="2018-01")["columns"][0] == "b"


def test_training_rows_that_resemble_the_test_are_picked_out(series, dated):
    table = dated(series(400))
    table.loc[[*range(100, 130), *range(300, 400)], "a"] += 3
    rows = drift(table[::-1], time="month", split="2025-01", detail="resemblance")
    alike = rows.time.between("2008-05", "2010-10")
    assert rows.resemblance[alike].mean() > 0.7 and rows.resemblance[~alike].mean() < 0.25
    assert list(rows.row) == list(range(399, 99, -1))


def test_a_small_test_side_survives_sampling(series, said):
    table = series(20_000, 3)
    table.loc[19_950:, "a"] += 2
    result = drift(table, split=19_950, max_rows=500)
    assert (result.drifted[0], result.test_rows[0], result.split[0]) == (True, 50, "row 19950")
    assert "sample of 499 of the 19,950 training rows" in said(result)


def test_a_split_outside_the_table_is_explained(series, dated, said):
    assert "300 training and 0 test rows" in said(drift(dated(series()), time="month", split="2090-01"))


@pytest.mark.parametrize(
    ("outcome", "change"), [(lambda e: e, "a higher level"), (lambda e: (e > 1) * 1.0, "another mix of categories")]
)
def test_a_shifted_target_is_reported_apart_from_the_features(series, dated, said, outcome, change):
    table = dated(series())
    table["e"] = outcome(table.e + 1.5 * (table.index >= 200))[:290]
    result = drift(table, target="e", time="month", split="2016-09")
    assert (result.drifted[0], result.target_drifted[0], result.target_change[0]) == (False, True, change)
    assert "No drift in the features" in said(result) and "Drift in the target e" in said(result)


def test_labels_that_are_not_in_yet_are_no_drift(series, said):
    table = series()
    assert not drift(table.assign(e=table.e[:240]), target="e", split=200).target_drifted[0]
    result = drift(table.assign(e=table.e[:205]), target="e", split=200)
    assert result.target_drifted.isna()[0] and "The target was not tested" in said(result)


def test_a_persistent_target_beside_independent_features_seldom_drifts(series):
    tables = [series(200, 2).assign(y=series(200, 1, 0.95).a) for _ in range(10)]
    assert sum(drift(table, target="y").target_drifted[0] for table in tables) <= 1


def test_a_tripled_event_rate_is_usually_found(series, dated):
    cut = np.where(np.arange(240) < 180, 0.84, -0.25)
    tables = [dated(series(240, 1)).assign(y=series(240, 1).a > cut) for _ in range(10)]
    assert sum(drift(table, target="y", time="month").target_drifted[0] for table in tables) >= 7
