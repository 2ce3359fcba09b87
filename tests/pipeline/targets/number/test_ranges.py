"""Ranges that cover, floors, and the anchors of nowcasts and sums."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.ranges import Case, covered
from knowable import InputError
from knowable_pipeline.results.summary import findings
from tests.pipeline.scoring.shortcuts import report_without_diagnostics
from tests.support import RIDGE, WEEKLY, monthly

MONTHS = {"start": "2020-02", "folds": ["2021-01"], "freeze": "2021-06"}
NUMBER = {"kind": "number", "series": "x", "horizons": [1]}


def study(project, facts, target, candidate=RIDGE, **changes):
    keys = {"features": {"x": "x"}, "target": NUMBER | target, "candidates": {"only": candidate}, "calendar": MONTHS}
    return project.small(facts, "2030", **keys | changes)


@pytest.mark.parametrize(
    ("model", "case", "runs"),
    [
        ("ridge", Case("random walk", 12), 100),
        ("QuantileForest", Case("random walk", 12), 30),
        ("ridge", Case("noise", origins=12), 60),
    ],
    ids=str,
)
def test_the_ranges_cover(model, case, runs):
    wide, narrow = covered(case, model, runs, seed=0).mean(axis=(0, 1))
    assert wide >= 0.85 and 0.35 <= narrow <= 0.7


@pytest.mark.parametrize("model", ["ridge", "LocationScale"])
def test_they_cover_for_the_smallest_and_the_largest_of_a_panel(model):
    held = covered(Case("noise", is_panel=True), model, runs=12, seed=0)
    for wide, narrow in (held[:, :10].mean(axis=(0, 1)), held[:, -10:].mean(axis=(0, 1))):
        assert wide >= 0.88 and 0.38 <= narrow <= 0.66


def test_with_too_few_origins_to_test_a_fit_it_says_so(project):
    facts = monthly("", np.random.default_rng(0).normal(size=40))
    calendar = MONTHS | {"folds": ["2021-06"], "freeze": "2022-10"}
    study(project, facts, {"horizons": [12], "quantiles": [0.1, 0.9]}, calendar=calendar)
    assert "too few origins" in project.cli("validate").err


def ranges_of(project, others, entity, candidate=RIDGE, horizon=1):
    """The backtest's rows of one entity, in a panel that also has a count of about 100 called `a`."""
    counts = {"a": np.random.default_rng(0).poisson(100, 48)} | others
    facts = pd.concat(monthly(name, values) for name, values in counts.items())
    calendar = {"start": "2020-03", "folds": ["2022-07"], "freeze": "2023-07"}
    target = {"horizons": [horizon], "quantiles": [0.025, 0.25, 0.75, 0.975]}
    rows = study(project, facts, target, candidate, calendar=calendar, entities="all").backtest()
    return rows[rows["entity"] == entity]


@pytest.mark.parametrize("rate", [0, 0.1])
def test_flat_or_intermittent_entities_do_not_narrow_the_range_of_another(project, rate):
    others = {f"z{seed}": np.random.default_rng(seed).poisson(rate, 48) for seed in range(4)}
    tree = [{"sklearn.tree.DecisionTreeRegressor": {"max_depth": 1}}]
    rows = ranges_of(project, others, "a", tree)
    assert (rows["q0.75"] - rows["q0.25"]).between(10, 18).all()  # the true width is 13.5


def test_an_entity_that_joins_late_has_a_range_from_its_first_forecast_on(project):
    others = {"flat": [120] * 48, "late": [np.nan] * 42 + [150, 167, 158, 162, 162, 145]}
    rows = ranges_of(project, others, "late")
    assert len(rows) == 6 and (rows["q0.975"] - rows["q0.025"] > 45).all()  # the true width is 48


def test_with_too_few_origins_the_range_still_holds_an_entity_that_never_changes(project):
    others = {"b": np.random.default_rng(1).poisson(200, 48), "zero": [0] * 48}
    rows = ranges_of(project, others, "zero", {"steps": RIDGE, "window": 12}, horizon=6)
    assert len(rows) and (rows["q0.025"] == 0).all()


SPY = """
from sklearn.linear_model import Ridge

class Spy(Ridge):
    def fit(self, X, y):
        self.newest = X["x"].max()
        return super().fit(X, y)
    def predict(self, X):
        assert X["x"].min() >= self.newest + 4, "a label was used before it was known"
        return super().predict(X)
"""


def test_each_block_of_errors_is_forecast_from_labels_known_when_it_began(project):
    project.write("mine.py", SPY)
    calendar = MONTHS | {"folds": ["2022-01"], "freeze": "2022-08"}
    study(
        project,
        monthly("", np.arange(40) + 0.5),
        {"horizons": [3], "quantiles": [0.1, 0.9]},
        ["mine.py:Spy"],
        calendar=calendar,
    )
    assert len(project.backtest()) == 10


FALLING = [*range(50, 0, -2), 0, 0, 0]


@pytest.mark.parametrize(
    ("values", "target", "least"),
    [
        (FALLING, {}, 0),
        (FALLING, {"minimum": 1}, 1),
        (FALLING, {"minimum": "none"}, None),
        ([50.5, *FALLING[1:]], {}, None),
    ],
)
def test_a_count_is_never_forecast_below_zero(project, values, target, least):
    rows = study(project, monthly("", values), target | {"quantiles": [0.1, 0.9]}).backtest()
    lowest = rows[["value", "q0.1", "q0.9"]].min(axis=None)
    assert lowest < 0 if least is None else lowest == least == rows["value"].min()


def test_the_floor_goes_by_the_values_known_at_the_origin(project):
    rows = study(project, monthly("", [*FALLING, -1]), {}).backtest()
    assert rows["value"].iloc[:-1].min() == 0 > rows["value"].iloc[-1]


def test_every_central_range_is_scored(project):
    study(project, monthly("", np.random.default_rng(0).normal(size=30)), {"quantiles": [0.05, 0.25, 0.75, 0.95]})
    report = report_without_diagnostics(project).read_text()
    rows = project.open().table("forecasts").dropna(subset="outcome")
    held = rows["outcome"].between(rows["q0.05"], rows["q0.95"]).mean()
    assert project.open().table("scores").set_index("metric").at["coverage_90", "value"] == held
    assert f"{held:.0%} of outcomes in the 90% range" in " ".join(findings(project.results())[1])
    assert f"The 90% range held {held:.0%}" in report


def test_a_nowcast_starts_from_its_own_periods_report(project):
    final = 900 + 100 * np.sin(np.arange(30))
    months = pd.period_range("2020-01", periods=30, freq="M")
    shares = enumerate([0.3, 0.99, 0.99, 1])
    facts = pd.concat(
        monthly("", share * final).assign(released=(months + later).end_time.strftime("%F")) for later, share in shares
    )
    candidate = {"steps": ["sklearn.dummy.DummyRegressor"], "learns": {"power": "log", "change": True}}
    rows = study(project, facts, {"horizons": [-2], "release": 4}, candidate).backtest().dropna(subset="outcome")
    np.testing.assert_allclose(rows["value"], rows["outcome"], rtol=1e-3)
    np.testing.assert_allclose(rows["baseline"], 0.99 * rows["outcome"], rtol=1e-3)


def test_a_nowcast_of_what_is_already_out_is_pointed_to_release(project):
    with pytest.raises(InputError, match="no scored rows.*`release`"):
        study(project, monthly("", np.arange(30)), {"horizons": [-2]}).open().validate()


def test_on_the_weekly_grid_each_month_counts_once(project):
    calendar = WEEKLY | {"start": "2020-02-15"}
    study(
        project,
        monthly("", [10] * 24),
        {"horizons": [26], "within": True},
        features={"ever": "total(x)"},
        calendar=calendar,
    )
    rows, labels = project.rows(), project.labels().set_index("origin")["outcome"]
    assert rows.at["2020-06-13", "ever"] == 50 and labels.nunique() > 1
    assert rows["(newest target, horizon 26)"][labels.index].tolist() == labels.tolist()


def test_a_sum_within_part_of_a_quarter_is_refused(project):
    quarters = monthly("", np.arange(36))[2::3].assign(
        period=lambda rows: pd.PeriodIndex(rows["period"], freq="Q").astype(str)
    )
    with pytest.raises(InputError, match="multiples of 3"):
        study(project, quarters, {"horizons": [4], "within": True}).open().validate()


@pytest.mark.parametrize("expression", ["(y - mean(y, 3)) / std(y, 3)", "1 / (y + y + y - 0.3)"])
def test_a_divisor_that_is_zero_but_for_rounding_gives_no_value(project, expression):
    facts = pd.concat([monthly("", np.arange(20)), monthly("", [0.1] * 20, series="y")])
    assert study(project, facts, {}, features={"x": "x", "z": expression}).rows()["z"].isna().all()
