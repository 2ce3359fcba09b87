"""Leaks planted in the functions that read a plan or another view. The audit must fail on each."""

import numpy as np
import pytest

from knowable_pipeline.expressions.windows import Windows
from knowable_pipeline.inputs import at_target
from knowable_vintages.queries.facts import Facts
from tests.support import RIDGE, invented_sales, read_windows_late


def a_plan_read_in_tomorrows_view(monkeypatch):
    read_windows_late(monkeypatch, at_target, days_late=1)


def a_release_dated_like_the_first(monkeypatch):
    honest = Facts.at_release

    def early(self, name, nth):
        facts = honest(self, name, nth)
        facts.series[name].history.released[:] = facts.series[name].history.end + 4
        return facts

    monkeypatch.setattr(Facts, "at_release", early)


def an_earlier_view_that_is_a_later_one(monkeypatch):
    honest = Windows._other_view
    monkeypatch.setattr(
        Windows, "_other_view", lambda self, key, names, facts, days: honest(self, key, names, facts, days + 14)
    )


@pytest.mark.parametrize(
    ("plant", "feature"),
    [(a_release_dated_like_the_first, "release(x, 2)"), (an_earlier_view_that_is_a_later_one, "before(x, 1)")],
)
def test_a_leak_through_a_revision_fails_the_audit(project, monkeypatch, plant, feature):
    project.panel(features={"level": "x", "revised": feature})
    assert project.open().audit("2020-04-04")
    plant(monkeypatch)
    assert [leak.column for leak in project.edit(name="planted").open().audit("2020-04-04").leaks] == ["revised"]


def test_a_leak_of_a_later_change_of_plan_fails_the_audit(project, monkeypatch):
    assert project.shop().open().audit("2024-02-05")
    a_plan_read_in_tomorrows_view(monkeypatch)
    leaks = project.edit(name="planted").open().audit("2024-02-05").leaks
    assert [(leak.column, leak.series) for leak in leaks] == [("planned@1", ("price",)), ("planned@2", ("price",))]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"features": {"usual": "units"}, "candidates": {"r": {"steps": RIDGE, "learns": {"per": "at_target(price)"}}}},
    ],
)
def test_a_plan_that_is_the_outcome_in_disguise_fails_the_audit(project, changes):
    sales = invented_sales()
    verdict = project.shop(sales.assign(price=np.round(sales["units"] * 2.5, 2)), **changes).open().audit("2024-02-05")
    assert not verdict and "outcome with hindsight" in verdict.target_copies[0]
