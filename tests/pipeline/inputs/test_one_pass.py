"""Features that are worked out in one pass equal those that are worked out origin by origin."""

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.expressions import evaluation
from knowable_pipeline.inputs import one_pass
from knowable_pipeline.inputs.features import build_features
from knowable_pipeline.stages import graph

IN_ONE_PASS = [
    "x",
    "y",
    "lag(y, 1)",
    "lag(y, 5) + x",
    "mean(y, 4)",
    "sum(x - lag(y, 2), 3)",
    "total(y)",
    "since(x > 5)",
    "ewm(y, 3) * month()",
    "std(lag(x, 1), 3)",
]
BY_VIEW = ["coalesce(y, 0)", "where(x > 5, y, 1)", "before(y, 1)", "mean_across(y)", "z", "x + z"]


def invented(seed):
    """Entities that begin late, end early and have gaps. `y` comes out two months late, and `z` is revised."""
    random = np.random.default_rng(seed)
    rows = []
    for series, delay in (("x", 0), ("y", 2), ("z", 0)):
        for entity in "abcde":
            months = pd.period_range("2010-01", periods=36, freq="M")[random.integers(12) : 36 - random.integers(12)]
            for month in months[random.random(len(months)) > 0.15]:
                for later in (0, 1) if series == "z" else (delay,):
                    released = (month + later).end_time.date()
                    rows.append((series, entity, str(month), str(released), random.uniform(1, 9)))
    return pd.DataFrame(rows, columns=["series", "entity", "period", "released", "value"])


@pytest.mark.parametrize(("seed", "max_age"), [(1, 0), (2, 1), (3, 3), (4, 6)])
def test_the_rows_are_the_same_to_the_last_bit(project, monkeypatch, seed, max_age):
    monkeypatch.setattr(evaluation, "_MAX_CACHED_CELLS", 150)
    features = {f"f{place}": text for place, text in enumerate(IN_ONE_PASS + BY_VIEW)}
    target = {"expression": "x > 5", "horizons": [1]}
    project.small(invented(seed), features=features, target=target, entities="all", max_age=max_age).open().ingest()
    run = project.stages()
    facts, procedure, origins = run.output(graph.AS_OF), run.results.procedure, run.context.origins
    trees = {name: column.tree for name, column in procedure.features.items()}
    assert list(one_pass.newest_in_one_pass(trees, facts, procedure, origins)) == list(features)[: len(IN_ONE_PASS)]
    together = build_features(facts, procedure, origins)
    for origin in origins:
        alone = build_features(facts, procedure, np.array([origin]))
        for part in ("entities", "values", "ages"):
            np.testing.assert_array_equal(getattr(together.at(origin), part), getattr(alone, part))
