import numpy as np
import pytest

from knowable_pipeline.diagnostics.api import artefacts


@pytest.mark.parametrize("coefficient", [0, 0.8])
def test_each_cause_of_gaps_and_outliers_is_named(series, rng, coefficient):
    table = series(500, 7, coefficient)
    table.loc[table.b > 1, "a"] = np.nan
    table.loc[rng.random(500) < 0.1, ["c", "d"]] = np.nan
    table.loc[rng.random(500) < 0.1, "e"] = np.nan
    table.loc[table.g < -1.5, "f"] += 12
    result = artefacts(table).set_index(["column", "kind"])[["verdict", "value_drivers", "mark_drivers"]]
    assert tuple(result.loc["a", "missing"]) == ("predictable", "b", "")
    assert tuple(result.loc["c", "missing"]) == ("predictable", "", "d")
    assert tuple(result.loc["e", "missing"]) == ("random", "", "")
    assert tuple(result.loc["f", "outlier"]) == ("predictable", "g", "")


def test_a_category_can_drive_gaps_in_another(series, rng):
    table = series().assign(site=rng.choice(list("xyz"), 300), grade=rng.choice(list("pq"), 300))
    table.loc[(table.site == "z") & (rng.random(300) < 0.8), "grade"] = None
    assert artefacts(table).set_index("column").value_drivers["grade"] == "site"


def test_a_late_start_is_dated_and_not_blamed_on_a_persistent_column(series, dated, said):
    table = dated(series(coefficient=0.95))
    table.loc[:47, ["a", "b"]] = np.nan
    result = artefacts(table, time="month")
    assert list(result.verdict) == ["bunched", "bunched"]
    assert result.longest_run[0] == "2000-01 to 2003-12"
    assert "a and b are missing in the same 48 rows" in said(result)


def test_a_clean_table_and_a_few_gaps_are_said_so(series, said):
    table = series()
    assert said(artefacts(table)) == "No column has gaps. No column has outliers."
    table.loc[[3, 90], "a"] = np.nan
    assert "too little to model the gaps in a" in said(artefacts(table))


def test_sampling_keeps_rare_marks(series, said):
    table = series(8000)
    table.loc[table.b.nlargest(40).index, "a"] = np.nan
    result = artefacts(table, max_rows=400)
    assert (result["count"][0], result.value_drivers[0]) == (40, "b")
    assert "sample of at most 400" in said(result)
