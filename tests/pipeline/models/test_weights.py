"""A candidate's `weight`."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import knowable
from tests.support import LOGISTIC, invented_sales

PRICES = invented_sales().set_index(["date", "store"])["price"]
LINEAR = ["sklearn.linear_model.LinearRegression"]


def test_weights_reach_the_last_step_and_a_zero_leaves_a_row_out_of_training_only(project):
    weight = 'at_target(price * (1 - between("2024-02-01", "2024-02-21")))'
    forecasts = project.shop(candidates={"linear": {"steps": LINEAR, "weight": weight}}).backtest()
    assert len(forecasts) == 7 * 2 * 2
    training = project.open().training_set("2024-02-25", horizon=1)
    assert not training.index.get_level_values("origin").isin(["2024-01-31", "2024-02-20"]).any()
    model = LinearRegression().fit(training[["usual", "planned"]], training["outcome"], training["planned"])
    rows = project.open().table("features").query("origin == '2024-02-25'").rename(columns={"planned@1": "planned"})
    newest = forecasts.query("origin == '2024-02-25' and horizon == 1")
    np.testing.assert_allclose(newest["value"], model.predict(rows[["usual", "planned"]]))
    assert set(newest["train_rows"]) == {len(training)}


def test_each_member_of_an_average_has_its_own_weight(project):
    def forecasts(name, candidates):
        return project.small(name=name, candidates=candidates).backtest()["probability"]

    light = {"steps": LOGISTIC, "weight": "x > 9"}
    members = {"light": light | {"competes": False}, "plain": {"steps": LOGISTIC, "competes": False}}
    alone = forecasts("light", {"light": light}), forecasts("plain", {"plain": LOGISTIC})
    assert not np.allclose(*alone)
    np.testing.assert_allclose(forecasts("both", members | {"both": {"average": ["light", "plain"]}}), sum(alone) / 2)


@pytest.mark.parametrize("model", [knowable.QuantileForest(random_state=0), knowable.LocationScale()])
def test_the_quantile_models_take_weights(model):
    random = np.random.default_rng(0)
    table = random.normal(size=(400, 1))
    outcomes = np.tile([0, 10], 200) + random.normal(size=400)
    assert model.fit(table, outcomes, sample_weight=np.tile([1, 50], 200)).predict(table).mean() > 9
