import json
from typing import get_type_hints

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

from knowable_pipeline.diagnostics.diagnosis import DiagnosticOptions, OptionKeywords
from knowable_pipeline.diagnostics.registry import PARTS, diagnose, diagnose_study, monitor_drift
from knowable_vintages.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = {
    "no rows": lambda t: t[:0],
    "three rows": lambda t: t[:3],
    "twenty rows": lambda t: t[:20],
    "only a target": lambda t: t[["month", "y"]],
    "one feature": lambda t: t[["month", "y", "a"]],
    "constants": lambda t: t.assign(a=1.0, b="x", c=np.nan),
    "one class": lambda t: t.assign(y=1.0),
    "one event": lambda t: t.assign(y=t.index == 30),
    "no labels": lambda t: t.assign(y=np.nan),
    "nearly empty": lambda t: t.assign(a=t.a[:2], b=t.b[40:]),
    "no shared rows": lambda t: t.assign(a=t.a[:30], b=t.b[30:], y=t.y[:30]),
    "one spike": lambda t: t.assign(a=np.where(t.index == 0, 9.0, 0.0), b=t.index >= 45),
    "copies": lambda t: t.assign(b=t.a, c=-t.a, y=t.a),
    "straight lines": lambda t: t.assign(a=t.index * 1.0, b=t.index * 2.0, y=t.index * 3.0),
    "only text": lambda t: t.assign(a=(t.a > 0).map(str), b=t.b.round().map(str), c="k", y=t.c.round().map(str)),
    "nullable": lambda t: t.assign(a=t.a.round().astype("Int64").mask(t.b > 1), b=t.b.round().astype("category")),
}


@pytest.fixture
def table(series, dated):
    table = dated(series(60, 3))
    return table.assign(y=(table.a > 0).astype(float))


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("roles", [{"time": "month"}, {"one_split": True, "folds": 2}], ids=["ordered", "one split"])
def test_awkward_tables_get_words_and_not_a_crash(table, case, roles):
    results = diagnose(AWKWARD[case](table), target="y", **roles)
    assert [result.name for result in results] == list(PARTS)
    for result in results:
        assert result.findings and "nan" not in " ".join(result.findings).split()
        assert list(result.table.columns) == list(PARTS[result.name].columns)
        json.dumps(result.charts, allow_nan=False)


@pytest.mark.parametrize(
    ("case", "part", "reason"),
    [
        ("three rows", "drift", "too few rows (3"),
        ("one class", "stability", "y has a single class"),
        ("no labels", "strata", "y is empty"),
        ("constants", "imputation", "Left out as constant: a and b. Left out as empty: c."),
    ],
)
def test_the_reason_is_stated(table, case, part, reason):
    (result,) = diagnose(AWKWARD[case](table), target="y", time="month", only=part)
    assert result.table.empty and reason in " ".join(result.findings)


def test_a_part_answers_the_same_alone_as_among_the_others(table):
    before = table.copy()
    for result in diagnose(table, target="y"):
        pd.testing.assert_frame_equal(result.table, diagnose(table, target="y", only=result.name)[0].table)
    pd.testing.assert_frame_equal(table, before)


def test_every_part_draws_valid_titled_charts_with_names_escaped(series, rng):
    table = (0.3 * series(200, 3)).add(series(200, 1).a, axis=0).rename(columns={"a": "<b>a", "c": "<b>y"})
    table.loc[rng.random(200) < 0.1, "<b>a"] = np.nan
    for result in diagnose(table, target="<b>y"):
        assert result.charts, result.name
        for chart in result.charts:
            layout = go.Figure(chart).layout
            assert layout.title.text and layout.xaxis.title.text and layout.yaxis.title.text
            assert "<b>" not in json.dumps(chart)


def test_sampling_is_stated(series):
    for result in diagnose(series(400, 3), target="a", max_rows=100, only=set(PARTS) - {"artefacts", "strata"}):
        assert "sample of" in " ".join(result.findings), result.name


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"only": "drfit"}, "Did you mean 'drift'"),
        ({"model": "forrest"}, "Did you mean 'forest'"),
        ({"fold": 3}, "Did you mean 'folds'"),
        ({"folds": 1}, "2 or more"),
        ({"constant": "zero"}, "Give a number"),
    ],
)
def test_bad_options_say_how_to_mend_them(table, keywords, message):
    with pytest.raises(InputError, match=message):
        diagnose(table, **keywords)


def test_the_typed_keywords_are_the_options():
    assert get_type_hints(OptionKeywords) == get_type_hints(DiagnosticOptions)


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
