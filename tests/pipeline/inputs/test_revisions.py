"""Features of how a number has been revised, beside a plain reading of the same change log."""

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.hindsight_facts import backdate_revisions
from knowable_pipeline.stages import graph
from knowable_vintages.calendar.periods import parse_day
from tests.support import RIDGE, WEEKLY

WEEK = pd.Timedelta(days=7)


def reports(seed):
    """Each week is reported up to four times, and often unchanged. Each entity skips some release days."""
    random = np.random.default_rng(seed)
    weeks = pd.date_range("2020-01-04", periods=26, freq="7D")
    rows = []
    for entity in "ab":
        values = {}
        for day in (weeks + pd.Timedelta(days=4))[random.uniform(size=len(weeks)) < 0.8]:
            for week in weeks[weeks < day][-4:]:
                values[week] = values.get(week, 50.5) + random.integers(0, 3)
                rows.append(("x", entity, week, day, values[week]))
    return pd.DataFrame(rows, columns=["series", "entity", "period", "released", "value"])


def value_on(log, week, day):
    known = log[(log["period"] == week) & (log["released"] <= day)]
    return known["value"].iloc[-1] if len(known) else np.nan


def nth_release(log, week, nth, day):
    first = log.loc[log["period"] == week, "released"].min()
    days = log.loc[log["released"].between(first, day), "released"].unique()
    return value_on(log, week, days[nth - 1]) if len(days) >= nth else np.nan


def study(project, log, features, **changes):
    keys = {"entities": "all", "max_age": 5, "candidates": {"ridge": RIDGE}, "calendar": WEEKLY | {"stride": 2}}
    keys |= {"target": {"kind": "number", "series": "x", "horizons": [-3], "release": 4}}
    return project.small(log, "2030-01-01", features={"x": "x"} | features, **keys | changes)


@pytest.mark.parametrize("seed", [0, 1])
def test_releases_and_earlier_views_are_those_of_each_entity(project, seed):
    log = reports(seed)
    features = {f"r{n}": f"at_target(release(x, {n}))" for n in (1, 3, 4)} | {"old": "at_target(before(x, 2))"}
    rows = study(project, log, features).rows()
    assert rows["r4@-3"].notna().any() and rows["r4@-3"].isna().any()
    for (origin, entity), row in rows.iterrows():
        own = log[log["entity"] == entity]
        day = pd.Timestamp(origin) + pd.Timedelta(days=4)
        week = pd.Timestamp(origin) - 3 * WEEK
        expected = [*(nth_release(own, week, n, day) for n in (1, 3, 4)), value_on(own, week, day - 2 * WEEK)]
        np.testing.assert_array_equal(row[["r1@-3", "r3@-3", "r4@-3", "old@-3"]], expected)


def test_a_window_ends_at_the_newest_period_that_has_the_release_and_coalesce_waits_for_it(project):
    log = reports(0)
    features = {"third": "release(x, 3)", "mean": "mean(release(x, 3), 1)", "filled": "coalesce(release(x, 3), 0)"}
    rows = study(project, log, features).rows().loc["2020-03-07":].dropna(subset="third")
    assert len(rows) > 20 and rows["mean"].equals(rows["third"]) and rows["filled"].equals(rows["third"])


def test_hindsight_leaves_a_first_release_as_it_was(project):
    study(project, reports(0), {"first": "release(x, 1)"}).open().ingest()
    inputs = project.output(graph.INPUTS)
    final = build_features(backdate_revisions(inputs.facts, parse_day("2030-01-01")), inputs.procedure, inputs.origins)
    assert (final.values[:, 0] != inputs.features.values[:, 0]).any()
    np.testing.assert_array_equal(final.values[:, 1], inputs.features.values[:, 1])


def test_the_first_release_of_a_late_event_is_the_zero_that_it_replaced(project):
    orders = [("b", f"2020-{month:02}-05", f"2020-{month:02}-05") for month in range(1, 13)]
    orders += [("a", "2020-01-05", "2020-01-05"), ("a", "2020-03-05", "2020-04-10")]
    project.write("orders.csv", pd.DataFrame(orders, columns=["id", "day", "entered"]))
    source = {"format": "events", "path": "orders.csv", "entity": "id", "time": "day", "recorded": "entered"}
    source |= {"series": {"x": "count"}, "quiet": ["2020-01-01..2020-12-31"]}
    features = {"now": "lag(x, 1)", "first": "lag(release(x, 1), 1)", "second": "lag(release(x, 2), 1)"}
    calendar = {"start": "2020-02", "folds": ["2020-06"], "freeze": "2020-09"}
    rows = study(project, reports(0), features, sources={"orders": source}, calendar=calendar).rows()
    assert rows.loc[("2020-04", "a"), ["now", "first", "second"]].tolist() == [1, 0, 1]


def test_under_the_newest_vintage_a_partial_month_is_as_partial_in_its_first_release(project):
    days = pd.date_range("2020-01-01", "2020-12-31")
    log = pd.DataFrame({"series": "x", "entity": "a", "period": days, "released": days + 2 * WEEK, "value": days.day})
    calendar = {"start": "2020-02", "folds": ["2020-06"], "freeze": "2020-09"}
    keys = {"calendar": calendar, "target": {"kind": "number", "series": "x", "horizons": 1}}
    study(project, log, {"first": "release(x, 1)"}, **keys).open().ingest()
    inputs = project.output(graph.INPUTS)
    values = inputs.training_rows(inputs.origins[8], 1, "newest_vintage").values
    assert (values[:, 0] < 10).all()
    np.testing.assert_array_equal(values[:, 1], values[:, 0])
