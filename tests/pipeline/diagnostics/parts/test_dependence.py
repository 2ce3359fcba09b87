import numpy as np
import pytest

from knowable_pipeline.diagnostics.api import dependence


def row(table, name):
    return table.set_index("column").loc[name]


def test_a_sum_is_redundant_and_names_its_terms(series, said):
    table = series()
    table["e"] = table.a - 2 * table.b
    result = dependence(table)
    e = row(result, "e")
    assert e.redundant and e.manner == "linear" and e.depends_on == "b, a"
    assert set(result.column[~result.dependent]) == {"c", "d"}
    assert "e is nearly redundant: it follows from b and a" in said(result)


@pytest.mark.parametrize(("model", "found"), [("linear", False), ("polynomial", True), ("forest", True)])
def test_a_product_needs_more_than_a_linear_model(series, model, found):
    table = series(columns=3)
    table["c"] = table.a * table.b + 0.1 * table.c
    c = row(dependence(table, model=model), "c")
    assert c.dependent == found
    assert set(c.depends_on.split(", ")) == ({"a", "b"} if found else {""})


@pytest.mark.parametrize(
    ("shape", "manner"),
    [(lambda t: t.a * t.b, "product"), (lambda t: t.a**2, "curve"), (lambda t: np.sign(t.a), "steps")],
)
def test_the_manner_is_named(series, shape, manner):
    table = series()
    table["e"] = shape(table) + 0.1 * table.e
    assert row(dependence(table), "e").manner == manner


def test_an_ensemble_reports_its_best_number_of_trees(series):
    table = series()
    table["e"] = np.sin(2 * table.a) + 0.1 * table.e
    result = dependence(table, model="stumps")
    assert row(result, "e").trees >= 25 > row(result, "d").trees


def test_scores_compare_across_units_and_survive_a_wild_value(series):
    table = series()
    table["e"] = table.a + table.e
    before = row(dependence(table), "e").score
    table["e"] *= 1e200
    table.loc[5, "e"] = 1e250
    assert row(dependence(table), "e").score == pytest.approx(before, abs=0.05)


@pytest.mark.parametrize("one_split", [False, True])
def test_several_classes_are_scored_by_auc(series, rng, one_split):
    table = series()
    table["kind"] = np.select([table.a < -0.5, table.a > 0.5], ["low", "high"], "middle")
    table["colour"] = rng.choice(["red", "green", "blue"], len(table))
    result = dependence(table, one_split=one_split)
    kind = row(result, "kind")
    assert (kind.metric, kind.depends_on) == ("roc_auc", "a") and kind.score > 0.95
    assert not row(result, "colour").dependent


def test_the_target_is_predicted_but_predicts_nothing(series, said):
    table = series()
    table["y"] = 3 * table.a
    table.loc[100:, "y"] = np.nan
    table.loc[100:, "b"] = table.c
    result = dependence(table, target="y")
    assert set(result.column[result.dependent]) == {"y", "b", "c"}
    assert "suspect a leak" in said(result)


@pytest.mark.parametrize("coefficient", [0, 0.9, 1])
def test_independent_columns_are_said_to_be(series, said, coefficient):
    assert "No column depends on the others" in said(dependence(series(coefficient=coefficient)))


def test_a_shared_trend_is_no_dependence_but_an_identity_among_trends_is(series, dated, said):
    table = series(coefficient=1).add(np.arange(300.0), axis=0)
    table["e"] = table.a + table.b
    result = dependence(dated(table), time="month")
    assert set(result.column[result.dependent]) == {"a", "b", "e"}
    assert "no more than a shared trend" in said(result)
