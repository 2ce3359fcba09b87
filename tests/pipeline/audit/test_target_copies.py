"""Outcomes that are passed off as features, and honest features that look like them."""

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.audit.target_copies import find_target_copies
from knowable_pipeline.stages import graph
from tests.support import RIDGE, STUDY, invented_facts, monthly


def target_copies(project, allowed=()):
    project.open().ingest()
    run = project.stages()
    return find_target_copies(run.output(graph.INPUTS), run.output(graph.OUTCOMES), allowed)


def with_a_copy(project, expression):
    project.write("copy.csv", invented_facts().query("series == 'event'")[["period", "value"]][:-1])
    sources = STUDY["sources"] | {"copy": {"format": "table", "path": "copy.csv", "release_lag": 0}}
    return project.small(sources=sources, features={"f": expression})


def test_the_outcome_passed_off_as_a_feature_fails_unless_it_is_meant(project):
    failed = with_a_copy(project, "copy").cli("audit", "--cutoff", "2011-01")
    assert failed.status == 1 and "equals the target of the same month" in failed.out
    assert "copy (assumed)" in failed.out and "never revised is an assumption" in failed.out
    assert project.edit(audit={"may_equal_target": ["f"]}).open().audit("2011-01").passed


@pytest.mark.parametrize(
    ("expression", "words"), [("1 - lag(copy, 1)", "complement"), ("mean(copy, 3)", "Series 'copy'")]
)
def test_a_copy_is_found_inside_an_expression(project, expression, words):
    (copy,) = target_copies(with_a_copy(project, expression))
    assert words in copy
    assert not target_copies(project, allowed=["f"])


def copies_in(project, series, features, **target):
    facts = pd.concat(monthly(entity, values, series=name) for (entity, name), values in series.items())
    keys = {
        "entities": "all",
        "features": {"level": "x"} | features,
        "target": {"kind": "number", "horizons": [1]} | (target or {"series": "x"}),
        "candidates": {"ridge": RIDGE},
        "calendar": {"start": "2020-03", "folds": ["2022-07"], "freeze": "2023-07", "decision_lag": "15 days"},
    }
    return target_copies(project.small(facts, "2030", **keys))


WALKS = 100 + np.random.default_rng(0).normal(0, 3, (3, 49)).cumsum(axis=1)


def test_a_copy_of_the_level_gives_away_its_growth(project):
    series = {("a", "x"): WALKS[0, :-1], ("a", "z"): WALKS[0, 1:]}
    (copy,) = copies_in(project, series, {"z": "z"}, expression="growth(x, 1)")
    assert "Feature 'z' equals the target's series, x, 1 month later" in copy


def test_a_copy_may_have_a_scale_for_each_entity(project):
    series = {}
    for entity, size, walk in zip("abc", (1, 3, 10), WALKS, strict=True):
        series |= {(entity, "x"): size * walk[:-1], (entity, "rate"): walk[1:]}
    assert len(copies_in(project, series, {"rate": "rate"})) == 1


def test_last_years_value_of_a_seasonal_target_is_no_copy(project):
    season = np.tile([0, 0, 0, 1, 3, 8, 10, 9, 3, 1, 0, 0], 4)
    series = {("a", "x"): np.random.default_rng(0).poisson(200 + 1000 * season), ("a", "stores"): [5] * 48}
    assert not copies_in(project, series, {"last_year": "lag(x, 11) / stores"})


def test_the_targets_own_released_past_is_an_honest_feature(project):
    assert project.small(features={"f": "event"}).open().audit("2011-01").passed


def test_the_first_release_of_a_much_revised_target_is_an_honest_feature(project):
    facts = invented_facts(120)
    flipped = facts.query("series == 'event'")[::2].assign(released="2020-06-30", value=lambda rows: 1 - rows["value"])
    project.small(pd.concat([facts, flipped]), "2021", features={"f": "event"})
    assert project.open().audit("2011-01").passed
