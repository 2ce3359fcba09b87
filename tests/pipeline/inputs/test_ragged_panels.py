"""Random panels, against a small model of the rules, and against each entity alone."""

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.inputs.labels import build_logged_labels, label_table
from knowable_vintages.calendar.periods import parse_day
from tests.support import RIDGE, monthly, tuples

MAX_AGE = 3
CALENDAR = {"start": "2020-01", "folds": ["2020-09"], "freeze": "2021-01", "end": "2021-08"}
ORIGINS = pd.period_range("2020-01", "2021-08", freq="M")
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


def rows_and_labels(project, facts, features, release="newest", **keys):
    target = {"kind": "number", "expression": "mean(x, 2)", "horizons": [1], "release": release}
    keys |= {"target": target, "candidates": {"ridge": RIDGE}, "calendar": CALENDAR, "max_age": MAX_AGE}
    procedure, loaded = project.small(facts, "2030", features=features, **keys).load()
    origins = procedure.cadence.steps_named(ORIGINS.astype(str))
    panel = build_features(loaded, procedure, origins)
    rows = panel.table(panel.values, procedure.cadence, loaded.entities)
    labels = label_table(build_logged_labels(loaded, procedure), origins, parse_day("2030-01"))
    return rows.set_index(["origin", "entity"] if loaded.is_panel else "origin"), labels


def model(facts, origin):
    """The features at one origin, by entity."""
    known = facts[facts["released"] <= str(origin.end_time.date())]
    x = known.pivot_table("value", "period", "entity", "last")
    x = x.reindex(pd.period_range("2019-01", origin, freq="M").astype(str))
    filled = x.mask(x.isna() & x.bfill().notna(), 0)
    active = x.ffill(limit=MAX_AGE).count(axis=1)

    recent = slice(-MAX_AGE - 1, None)

    def newest(values, where):
        return np.append(np.nan, values.to_numpy()[recent][where.to_numpy()[recent]])[-1]

    counts = x.count(axis=1)
    total = newest(x.sum(axis=1), (counts == active) & (active > 0))
    average = newest(x.mean(axis=1), (counts >= 0.75 * active) & (active > 0))
    means = x.rolling(4, 3).mean()
    sums = x.rolling(2).sum()
    filled_means = filled.fillna(0).rolling(3).mean()
    for entity in x.columns[x[recent].notna().any()]:
        has = x[entity].notna()
        own = {"x": x, "mean": means, "sum": sums, "filled": filled_means}
        row = {name: newest(table[entity], has) for name, table in own.items()}
        yield (str(origin), entity), row | {"total": total, "average": average}


@pytest.mark.parametrize("seed", range(6))
def test_features_follow_the_rules(project, seed):
    facts = ragged_facts(seed)
    rows, _ = rows_and_labels(project, facts, OWN | ACROSS, entities="all")
    rows = rows.dropna(subset="x")
    expected = pd.DataFrame(dict(row for origin in ORIGINS for row in model(facts, origin))).T
    assert rows.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(rows[expected.columns], expected)


@pytest.mark.parametrize(("seed", "release"), [(0, "newest"), (0, "first"), (2, 2), (2, 3)])
def test_each_entity_has_the_features_and_labels_that_it_has_alone(project, seed, release):
    facts = ragged_facts(seed)
    features = OWN | {"since": "since(x > 5)", "step": "change(x, 1)", "ever": "total(x)"}
    rows, labels = rows_and_labels(project, facts, features, release, entities="all")
    for entity, own in facts.groupby("entity"):
        project.home = project.folder / entity
        rows_alone, labels_alone = rows_and_labels(project, own, features, release)
        ours, theirs = rows.xs(entity, level="entity").align(rows_alone, "inner")
        assert len(ours) > 5 and ours.equals(theirs)
        columns = ["origin", "outcome", "released"]
        assert tuples(labels[labels["entity"] == entity], *columns) == tuples(labels_alone, *columns)
