import numpy as np
import pytest

from knowable_pipeline.diagnostics.registry import PARTS, diagnose_study, monitor_drift


@pytest.fixture
def features(series, dated):
    return dated(series(360, 3, 0.7)).rename(columns={"month": "origin"})


def test_a_study_gets_every_part_and_the_cause_of_its_large_revisions(features, rng):
    known = features.assign(event=(features.a > 0.5).astype(float)[:340])
    revisions = features.assign(a=rng.normal(size=360) * np.where(features.c < -1.1, 9, 0.1), b=0.0, c=np.nan)
    results = diagnose_study(known, target="event", revisions=revisions[::-1], split="2015-01")
    tables = {result.name: result.table for result in results}
    assert list(tables) == list(PARTS)
    (revised,) = tables["artefacts"].query("kind == 'revision'").itertuples()
    assert (revised.column, revised.verdict, revised.value_drivers) == ("a", "predictable", "c")
    assert tuple(tables["drift"].loc[0, ["train_rows", "test_rows"]]) == (180, 180)
    assert (tables["stability"].feature[0], tables["stability"].verdict[0]) == ("a", "throughout")


def test_unrevised_features_and_unsettled_labels_are_no_oddities(features):
    known = features.assign(event=(features.a > 0.5).astype(float)[:340])
    revisions = features.assign(a=0.0, b=0.0, c=0.0)
    (result,) = diagnose_study(known, target="event", revisions=revisions, split="2015-01", only="artefacts")
    assert result.table.empty and "No column has large revisions." in result.findings


def test_monitoring_finds_a_change_after_the_freeze(features):
    assert not monitor_drift(features, "2020-01").table.drifted[0]
    features.loc[240:, "b"] += 2
    result = monitor_drift(features, "2020-01")
    assert result.table["columns"][0] == "b" and "This is monitoring" in result.findings[-1]
