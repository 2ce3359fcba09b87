import numpy as np
import pytest

from knowable import InputError, LocationScale, QuantileForest
from knowable_pipeline.stages import graph
from knowable_pipeline.study.candidates import expand
from knowable_pipeline.study.loading import find_study, load_study
from tests.support import RIDGE

LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
NUMBER = {"kind": "number", "series": "x", "horizons": [1], "quantiles": LEVELS}
COLUMNS = [f"q{level}" for level in LEVELS]
LINEAR = {"steps": ["knowable.LocationScale"], "quantile_list_setting": "quantiles"}
FOREST = LINEAR | {"steps": [{"knowable.QuantileForest": {"n_estimators": 5}}]}


def widening(seed, rows=3000):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, rows)
    return x[:, None], x + np.exp(x) * random.normal(size=len(x))


@pytest.mark.parametrize("model", [LocationScale(LEVELS), QuantileForest(LEVELS, 20, 20, random_state=0)])
def test_ranges_hold_on_new_rows_both_where_they_are_narrow_and_where_wide(model):
    table, outcomes = widening(1, 20_000)
    is_below = outcomes[:, None] <= model.fit(*widening(0)).predict(table)
    for side in (table[:, 0] < -0.3, table[:, 0] > 0.3):
        np.testing.assert_allclose(is_below[side].mean(axis=0), LEVELS, atol=0.05)


def test_a_forest_of_one_leaf_gives_the_quantiles_of_the_outcomes():
    table, outcomes = (part[:101] for part in widening(0))
    forecasts = QuantileForest(LEVELS, 3, min_samples_leaf=101).fit(table, outcomes).predict(table[:1])
    np.testing.assert_array_equal(forecasts[0], np.quantile(outcomes, LEVELS, method="inverted_cdf"))


def test_a_wild_feature_cannot_stretch_a_range_without_limit():
    ordinary, wild = np.ptp(LocationScale(LEVELS).fit(*widening(0)).predict([[1], [50]]), axis=1)
    assert wild == pytest.approx(ordinary)


@pytest.mark.parametrize("model", [LocationScale(), QuantileForest(n_estimators=2)])
def test_by_default_they_give_the_median_alone_even_of_a_constant(model):
    table, _ = widening(0)
    assert model.fit(table, np.full(len(table), 2.0)).predict(table[:3]).tolist() == pytest.approx([2, 2, 2])


def test_members_that_do_not_compete_count_only_in_their_average(project):
    candidates = {"linear": LINEAR, "forest": FOREST | {"competes": False}, "both": {"average": ["linear", "forest"]}}
    project.panel(target=NUMBER, candidates=candidates | {"twin": FOREST}).open().ingest()
    found = dict(list(project.output(graph.VALIDATION).groupby("candidate")[COLUMNS]))
    assert set(found) == {"linear", "both", "twin"}
    assert (np.diff(found["linear"], axis=1) > 0).all()
    np.testing.assert_allclose(found["both"], (found["linear"].to_numpy() + found["twin"].to_numpy()) / 2)


@pytest.mark.parametrize(
    ("candidate", "levels", "message"),
    [
        (LINEAR | {"competes": False}, LEVELS, "is in no `average`"),
        (LINEAR | {"quantile_setting": "quantiles"}, LEVELS, "not both"),
        (LINEAR, [], "the target has no `quantiles`"),
        (LINEAR | {"steps": ["mine.py:OneColumn"]}, LEVELS, "a column for each of 5 levels, not 1"),
        ({"steps": [{"knowable.LocationScale": {"quantiles": [0.1, 0.9]}}]}, [], "a column for each of 1 levels"),
    ],
)
def test_a_wrong_use_says_why(project, candidate, levels, message):
    project.write(
        "mine.py",
        "class OneColumn:\n    def __init__(self, quantiles): pass\n"
        "    def fit(self, X, y): pass\n    def predict(self, X): return X['level']\n",
    )
    with pytest.raises(InputError, match=message):
        project.panel(
            target=NUMBER | {"quantiles": levels}, candidates={"ridge": RIDGE, "it": candidate}
        ).open().validate()


def test_the_bundled_flu_study_has_one_candidate_and_never_learns_from_the_ensemble():
    study = load_study(find_study("flu"))
    assert list(expand(study.candidates)) == ["blend"]
    assert not any("ensemble" in study.expand_definitions(text).series for text in study.frozen_expressions())
