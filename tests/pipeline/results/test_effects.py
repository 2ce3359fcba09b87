"""Each release's effect on a forecast, in `explain` and `forecast`."""

import numpy as np
import pytest

from knowable import InputError
from knowable.output import SCREEN_LINES
from tests.support import DAILY, invented_sales

SALES = invented_sales().set_index(["date", "store"])
NUMBER = {"kind": "number", "series": "units", "horizons": "1..3"}


def test_each_days_release_has_the_effect_that_the_older_fit_gives_it(project):
    project.shop(
        features={"last": "units", "planned": "at_target(price)"}, target=NUMBER, calendar=DAILY | {"stride": 2}
    )
    project.backtest()
    study = project.open()
    found = study.explain("2024-02-21", entity="a")
    effects = found.effects.set_index(["source", "released"])["effect"]
    slope = study.model("2024-02-19", horizon=1)[-1].coef_[0]
    units = SALES["units"].xs("a", level="store")
    for day, before in (("2024-02-20", "2024-02-19"), ("2024-02-21", "2024-02-20")):
        assert effects["sales", day] == pytest.approx(slope * (units[day] - units[before]))
        assert effects["plan", day] == 0
    assert effects.sum() == pytest.approx(found.change["change"].item())
    assert effects["(refitting)", ""] == pytest.approx(found.change["refitting"].item())
    assert effects.abs().is_monotonic_decreasing


def test_the_effects_on_a_model_of_histories_are_all_in_the_releases(project):
    project.write(
        "mine.py",
        "def model(history, future, quantiles):\n"
        "    return future.assign(value=future['entity'].map(history.groupby('entity')['target'].last()))\n",
    )
    project.shop(features={}, candidates={"mine": {"model": "mine.py:model"}}).backtest()
    effects = project.open().explain("2024-02-21", entity="b").effects
    change = SALES.loc[("2024-02-21", "b"), "units"] - SALES.loc[("2024-02-20", "b"), "units"]
    assert effects[["source", "released", "effect"]].to_numpy().tolist() == [["sales", "2024-02-21", change]]


def test_a_forecast_on_an_assumed_plan(project):
    project.shop().backtest()
    study = project.open()
    plain = study.forecast("2024-02-22", entity="a")
    supposed = study.forecast("2024-02-22", entity="a", suppose={"price@2024-02-23": 0.5})
    slope = study.model("2024-02-22", horizon=1)[-1].coef_[1]
    moved = slope * (0.5 - SALES.loc[("2024-02-23", "a"), "price"])
    np.testing.assert_allclose(supposed["value"] - plain["value"], [moved, 0], atol=1e-9)
    effects = supposed.attrs["effects"]
    assert effects[0]["source"] == "(supposed)"
    assert sum(row["effect"] for row in effects) == pytest.approx(supposed["change"][0])
    for unread in ("price@2024-02-25", "units@2024-02-23"):
        with pytest.raises(InputError, match="would change nothing"):
            study.forecast("2024-02-22", entity="a", suppose={unread: 1})


def test_explain_fits_a_screen_however_many_features_there_are(project):
    features = {f"lag{n}": f"mean(units, {n})" for n in range(1, 8)} | {f"p{n}": f"price + {n}" for n in range(60)}
    project.shop(features=features, target=NUMBER).backtest()
    brief = project.cli("explain", "2024-02-21", "--entity", "a").out
    assert len(brief.splitlines()) <= SCREEN_LINES and "largest first" in brief and "--full" in brief
    full = project.cli("explain", "2024-02-21", "--entity", "a", "--full", "--horizon", "2").out
    assert "p59" in full and "Model for horizon 2" in full and "Model for horizon 1" not in full


def test_a_months_plan_can_be_supposed_for_the_days_in_it(project):
    project.shop()
    months = SALES.reset_index().assign(date=lambda rows: rows["date"].astype(str).str[:7])
    project.write("plan.csv", months.groupby(["store", "date"], as_index=False)["price"].mean())
    project.backtest()
    plain, supposed = (
        project.open().forecast("2024-02-22", entity="a", suppose=suppose) for suppose in ({}, {"price@2024-02": 9})
    )
    assert (plain["value"] != supposed["value"]).all()


def test_a_fallback_has_no_effects(project):
    project.write(
        "mine.py",
        "def model(history, future, quantiles):\n"
        "    assert str(history['period'].max())[:10] != '2024-02-22'\n"
        "    return future.assign(value=future['horizon'])\n",
    )
    project.shop(features={}, candidates={"mine": {"model": "mine.py:model"}}).backtest()
    found = project.open().forecast("2024-02-22", entity="a")
    assert found["fallback"].all() and found["change"].notna().any() and not found.attrs["effects"]


def test_with_a_stride_the_releases_are_those_since_the_last_forecast(project):
    project.shop(calendar=DAILY | {"stride": 7}).backtest()
    releases = project.open().forecast("2024-02-22", entity="a").attrs["releases"]
    assert sorted({row["released"] for row in releases}) == ["2024-02-20", "2024-02-21", "2024-02-22"]
