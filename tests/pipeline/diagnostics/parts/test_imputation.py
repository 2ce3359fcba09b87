import numpy as np

from knowable_pipeline.diagnostics.api import imputation


def test_each_column_gets_the_fill_that_suits_it(series, dated, rng):
    table = series(400)
    table["b"] = table.a + 0.3 * table.b
    table["c"] = series(400, 1, 0.97).a
    table["kind"] = np.where(table.e > 0, "up", "down")
    table = table.mask(rng.random(table.shape) < 0.05)
    result = imputation(dated(table), time="month").set_index("column")
    assert dict(result.best[["b", "c", "d", "kind"]]) == {
        "b": "model",
        "c": "carry_forward",
        "d": "mean",
        "kind": "model",
    }
    assert result.model["b"] < 0.5 and result.metric["kind"] == "error_rate"


def test_unrelated_columns_gain_nothing(series, said):
    result = imputation(series(), constant=50)
    assert "does not pay" in said(result)
    assert (result.constant > 2 * result["mean"]).all()


def test_a_twin_that_is_always_missing_too_is_no_help(series, rng):
    table = series()
    table["b"] = table.a + 0.1 * table.b
    table.loc[rng.random(300) < 0.2, ["a", "b"]] = np.nan
    assert not imputation(table).model_pays.any()


def test_carrying_forward_is_scored_over_gaps_as_long_as_the_real_ones(series):
    table = series(600, 2, 0.9)
    single = imputation(table).carry_forward[0]
    table.loc[200:259, "a"] = np.nan
    assert imputation(table).carry_forward[0] > 2 * single


def test_a_constant_far_from_the_values_is_scored_as_far(series):
    assert imputation(series() + 100).constant.between(85, 115).all()
