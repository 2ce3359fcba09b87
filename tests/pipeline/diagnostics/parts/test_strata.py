from knowable_pipeline.diagnostics.api import strata


def test_the_table_compares_stratified_with_plain_folds(claims, said):
    result = strata(claims, target="e", bins=[20])
    top = result.iloc[-1]
    assert (top.rows, top.fewest_stratified, top.most_stratified) == (10, 2, 2)
    assert top.fewest_plain < 2 < top.most_plain and "each get 2 of them" in said(result)


def test_even_classes_need_no_strata(series, rng, said):
    result = strata(series().assign(y=rng.choice(list("pq"), 300)), target="y")
    assert sorted(result.stratum) == ["p", "q"] and "No stratum is rare" in said(result)


def test_ordered_rows_are_not_stratified(claims, dated, said):
    result = strata(dated(claims), target="e", time="month")
    assert result.fewest_stratified.isna().all() and "do not stratify" in said(result)


def test_classes_with_long_numbers_keep_their_names(series):
    result = strata(series().assign(y=[1000001, 1000002] * 150), target="y")
    assert sorted(result.stratum) == ["1000001", "1000002"]
