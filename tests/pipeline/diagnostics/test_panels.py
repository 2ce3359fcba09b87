import json

import numpy as np
import pandas as pd
import pytest

from knowable_pipeline.diagnostics import api
from knowable_pipeline.diagnostics.data.columns import design_matrix
from knowable_pipeline.diagnostics.data.preparing import prepare
from knowable_pipeline.diagnostics.models.folds import make_folds
from knowable_pipeline.diagnostics.registry import PARTS, diagnose_study, monitor_drift
from knowable_vintages.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

KEYS = {"time": "origin", "entity": "entity"}
WEEKS = pd.date_range("2022-01-01", periods=120, freq="7D").astype(str)


@pytest.fixture
def panel(series, rng):
    """Makes unrelated columns a to d: a common AR(1) factor, plus each entity's level, plus noise."""

    def make(entities=12, weeks=80, coefficient=0.5):
        common = series(weeks, 4, coefficient).to_numpy()[:, None]
        values = common + rng.normal(size=(entities, 4)) + rng.normal(size=(weeks, entities, 4))
        keys = pd.MultiIndex.from_product([WEEKS[:weeks], [f"e{k}" for k in range(entities)]], names=KEYS.values())
        return pd.DataFrame(values.reshape(-1, 4), keys, list("abcd")).reset_index()

    return make


@pytest.mark.parametrize("outcome", [lambda y: y, lambda y: (y > 1) * 1.0], ids=["number", "event"])
def test_a_weekly_study_of_many_entities_gets_every_part(panel, rng, outcome):
    known = panel(20).sample(frac=0.95, random_state=0)
    known["plan"] = known.entity.str[-1].astype("category")
    known["y"] = outcome(known.a + rng.normal(size=len(known))).where(known.origin < WEEKS[78])
    sizes = rng.normal(size=len(known)) * np.where(known.c < known.c.quantile(0.1), 9, 0.1)
    revisions = known[["origin", "entity", "plan"]].assign(b=sizes)[::-1]
    results = diagnose_study(known, target="y", revisions=revisions, split=WEEKS[60], entity="entity")
    tables = {result.name: result.table for result in results}
    words = " ".join(finding for result in results for finding in result.findings)
    assert "Not run" not in words and "month" not in words
    assert list(tables["dependence"].column) == [*"abcd", "plan", "y"]
    assert tables["dependence"].depends_on.iloc[-1] == "a"
    assert list(tables["artefacts"].query("kind == 'revision'").value_drivers) == ["c"]
    assert (tables["drift"].split[0], tables["drift"].train_rows[0]) == (WEEKS[60], (known.origin < WEEKS[60]).sum())
    assert (tables["stability"].feature[0], tables["stability"].verdict[0]) == ("a", "throughout")


def test_entities_that_move_together_seldom_raise_an_alarm(panel):
    tables = [panel(coefficient=0.95) for _ in range(15)]
    assert sum(api.drift(table, **KEYS).drifted[0] for table in tables) <= 2
    assert sum(api.order(table, **KEYS).flagged.any() for table in tables) <= 2
    assert sum((api.stability(table, target="d", **KEYS).p_value <= 0.05).any() for table in tables[:8]) <= 1


def test_a_common_shift_and_a_common_trend_are_found(panel):
    table = panel()
    shifted = table.assign(b=table.b + 3 * (table.origin >= WEEKS[60]))
    assert monitor_drift(shifted, WEEKS[60], entity="entity").table["columns"][0] == "b"
    result = api.order(table.assign(c=table.c + table.index // 12 / 10), **KEYS)
    assert list(result.column[result.flagged]) == ["c"]


def test_an_attribute_is_neither_stuck_nor_a_clock_nor_drifting(panel):
    table = panel().assign(size=lambda t: t.entity.str[1:].astype(float) / 7)[5:]
    assert api.trust(table, **KEYS).empty and not api.order(table, **KEYS).flagged.any()
    assert not api.drift(table[7:], **KEYS).drifted[0]


def test_folds_and_the_default_split_keep_origins_whole(panel, rng):
    table = panel(7, 33).sample(frac=0.8, random_state=0)
    data = prepare(table, **KEYS)
    for train, test in make_folds(data.features[0].encoded, data.index, 5, rng):
        assert np.abs(data.index.origins[train][:, None] - data.index.origins[test]).min() > 1
    assert data.index.last_quarter_start == (table.origin < WEEKS[24]).sum()


def test_gaps_are_filled_from_the_same_entity(panel, rng):
    table = panel().assign(a=lambda t: t.entity.str[1:].astype(float))
    whole = prepare(table, **KEYS)
    table.loc[(rng.random(len(table)) < 0.1) & (table.origin > WEEKS[0]), "a"] = np.nan
    data = prepare(table, **KEYS)
    assert np.corrcoef(design_matrix(data.features, data.index).values[:, 0], whole.features[0].values)[0, 1] > 0.9999
    filled = api.imputation(table, **KEYS).iloc[0]
    assert filled.best == "carry_forward" and filled.carry_forward < 0.2


@pytest.mark.parametrize("who", ["entity == 'e3'", "entity != ''"], ids=["one entity", "all"])
def test_a_spell_of_gaps_is_dated(panel, who):
    table = panel()
    table.loc[table.eval(who) & table.origin.between(WEEKS[20], WEEKS[29]), "a"] = np.nan
    found = api.artefacts(table, **KEYS).iloc[0]
    assert (found.verdict, found.longest_run) == ("bunched", f"{WEEKS[20]} to {WEEKS[29]}")


def test_a_fault_in_all_entities_is_dated(panel):
    table = panel(weeks=120)
    table["b"] = table.a + 0.2 * table.b + 3 * table.origin.between(WEEKS[40], WEEKS[59])
    (found,) = api.trust(table, **KEYS).itertuples()
    assert (found.column, found.start, found.end) == ("b", WEEKS[40], WEEKS[59])


def test_a_large_panel_is_sampled_by_whole_entities_whatever_its_order(panel, said):
    table = panel(100, 40)
    result = api.drift(table, max_rows=200, **KEYS)
    assert "sample of 20 of the 100 entities" in said(result) and result.train_rows[0] == 20 * 30
    pd.testing.assert_frame_equal(result, api.drift(table[::-1], max_rows=200, **KEYS))


def test_one_entity_is_one_series(panel):
    table = panel(1)
    alone = api.diagnose(table.drop(columns="entity"), target="d", time="origin")
    assert [r.findings for r in api.diagnose(table, target="d", **KEYS)] == [r.findings for r in alone]


@pytest.mark.parametrize("one_split", [False, True])
@pytest.mark.parametrize(("weeks", "share"), [(0, 1), (1, 1), (2, 1), (6, 1), (12, 1), (60, 0.05)])
def test_short_and_sparse_panels_get_words_and_not_a_crash(panel, weeks, share, one_split):
    table = panel(30, weeks).sample(frac=share, random_state=0).assign(a=lambda t: t.a.mask(t.b > 1))
    for result in api.diagnose(table, target="d", one_split=one_split, **KEYS):
        assert result.findings and list(result.table.columns) == list(PARTS[result.name].columns)
        json.dumps(result.charts, allow_nan=False)


def test_many_entities_do_not_make_up_for_few_origins(panel, said):
    table = panel(100, 12)
    assert "too short to tell" in said(api.drift(table, **KEYS))
    assert "too short to tell" in said(api.order(table, **KEYS))


def test_bad_keys_say_how_to_mend_them(panel):
    table = panel()
    with pytest.raises(InputError, match="several rows for entity e0 at 2022-01-01"):
        prepare(pd.concat([table, table[:1]]), **KEYS)
    with pytest.raises(InputError, match="Name the time column"):
        prepare(table, entity="entity")
    with pytest.raises(InputError, match="Did you mean 'entity'"):
        prepare(table, entity="entiy")


def test_rows_that_share_a_time_are_a_panel_though_no_entity_is_named(panel, said):
    table = panel(coefficient=0.95)
    unnamed = api.drift(table.drop(columns="entity"), time="origin")
    pd.testing.assert_frame_equal(unnamed, api.drift(table, **KEYS))
    assert "taken as a panel" in said(unnamed)
