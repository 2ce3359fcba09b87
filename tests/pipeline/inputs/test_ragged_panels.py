"""Random panels, against a small model of the rules, and against each entity alone."""

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.stages import graph
from tests.support import RIDGE, Project, monthly

MAX_AGE = 3
CALENDAR = {"start": "2020-01", "folds": ["2020-09"], "freeze": "2021-01", "end": "2021-08"}
OWN = {"x": "x", "mean": "mean(x, 4)", "sum": "sum(x, 2)", "filled": "mean(coalesce(x, 0), 3)"}
ACROSS = {"total": "sum_across(x)", "average": "mean_across(x)"}


def ragged_facts(seed):
    """Each entity has its own lag, first and last month and gaps, and revises some values."""
    random, parts = np.random.default_rng(seed), []
    for entity in "abcde":
        months, lag = np.arange(18), int(random.choice([0, 5, 20, 40, 70]))
        is_absent = (months < random.integers(5)) | (months > random.integers(10, 24)) | (random.random(18) < 0.15)
        values = np.where(is_absent, np.nan, random.uniform(1, 9, 18).round(2))
        revised = np.where(random.random(18) < 0.4, values + 1, np.nan)
        parts += [monthly(entity, values, lag), monthly(entity, revised, lag + 45)]
    return pd.concat(parts).sort_values("released")


def study(folder, facts, features, **keys):
    target = {"kind": "number", "expression": "mean(x, 2)", "horizons": [1], "release": keys.pop("release", "newest")}
    keys |= {"target": target, "candidates": {"ridge": RIDGE}, "calendar": CALENDAR, "max_age": MAX_AGE}
    return Project(folder).small(facts, "2030", features=features, **keys)


def model(facts, origin):
    """The features at one origin, by entity."""
    known = facts[facts["released"] <= str(origin.end_time.date())]
    x = known.pivot_table("value", "period", "entity", "last")
    x = x.reindex(pd.period_range("2019-01", origin, freq="M").astype(str))
    filled = x.mask(x.isna() & x.bfill().notna(), 0)
    active = x.ffill(limit=MAX_AGE).count(axis=1)

    def newest(values, where):
        return values[-MAX_AGE - 1 :][where[-MAX_AGE - 1 :]].tail(1).sum(min_count=1)

    for entity in x.columns[x[-MAX_AGE - 1 :].notna().any()]:
        has = x[entity].notna()
        yield (
            (str(origin), entity),
            {
                "x": newest(x[entity], has),
                "mean": newest(x[entity].rolling(4, 3).mean(), has),
                "sum": newest(x[entity].rolling(2).sum(), has),
                "filled": newest(filled[entity].fillna(0).rolling(3).mean(), has),
                "total": newest(x.sum(axis=1), (x.count(axis=1) == active) & (active > 0)),
                "average": newest(x.mean(axis=1), (x.count(axis=1) >= 0.75 * active) & (active > 0)),
            },
        )


@pytest.mark.parametrize("seed", range(6))
def test_features_follow_the_rules(tmp_path, seed):
    facts = ragged_facts(seed)
    rows = study(tmp_path, facts, OWN | ACROSS, entities="all").rows().dropna(subset="x")
    origins = pd.period_range("2020-01", "2021-08", freq="M")
    expected = pd.DataFrame(dict(row for origin in origins for row in model(facts, origin))).T
    assert rows.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(rows[expected.columns], expected)


@pytest.mark.parametrize(("seed", "release"), [(0, "newest"), (1, "first"), (2, 2), (3, 3)])
def test_each_entity_has_the_features_and_labels_that_it_has_alone(tmp_path, seed, release):
    facts, features = ragged_facts(seed), OWN | {"since": "since(x > 5)", "step": "change(x, 1)", "ever": "total(x)"}
    many = study(tmp_path / "all", facts, features, entities="all", release=release)
    rows, labels = many.rows(), many.output(graph.LABELS)
    for entity, own in facts.groupby("entity"):
        alone = study(tmp_path / entity, own, features, release=release)
        ours, theirs = rows.xs(entity, level="entity").align(alone.rows(), "inner")
        assert len(ours) > 5 and ours.equals(theirs)
        columns = ["origin", "outcome", "released"]
        assert labels[labels["entity"] == entity][columns].to_dict("list") == alone.output(graph.LABELS)[
            columns
        ].to_dict("list")
