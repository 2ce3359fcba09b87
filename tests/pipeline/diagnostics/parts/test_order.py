import numpy as np
import pytest

from knowable_pipeline.diagnostics.api import order


def flagged(result):
    return dict(zip(result.column[result.flagged], result.check[result.flagged], strict=True))


@pytest.mark.parametrize("coefficient", [0, 0.8])
def test_a_target_that_follows_the_row_number_leaks(series, rng, coefficient):
    table = series(400, coefficient=coefficient)
    table["y"] = table.a + np.linspace(-2, 2, 400) + rng.normal(size=400) > 0
    result = order(table, target="y")
    assert flagged(result) == {"y": "leak"}
    assert result.score[0] > result.score_without[0] + 0.05


def test_an_identifier_does_not_hide_a_sorted_target(series, said):
    table = series().assign(id=range(300), y=np.repeat(["p", "q", "r"], 100))
    result = order(table, target="y")
    assert flagged(result) == {"y": "leak", "id": "clock"}
    assert "y is in sorted order" in said(result)


def test_trends_and_batches_are_clocks_and_persistence_is_not(series):
    table = series(coefficient=0.9)
    table["a"] += np.linspace(0, 12, 300)
    table["batch"] = np.repeat(list("qwerty"), 50)
    assert flagged(order(table)) == {"a": "clock", "batch": "clock"}


@pytest.mark.parametrize("coefficient", [0, 0.9])
def test_no_structure(series, said, coefficient):
    result = order(series(coefficient=coefficient), target="e")
    assert not flagged(result)
    assert "no evidence that row order leaks" in said(result) and "No column acts as a clock" in said(result)
