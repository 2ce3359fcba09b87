import pytest

from knowable_pipeline.diagnostics.api import drift, order


@pytest.mark.parametrize(("rows", "coefficient"), [(48, 0.7), (120, 1)], ids=["short", "random walks"])
def test_memory_is_seldom_taken_for_change(series, dated, rows, coefficient):
    tables = [dated(series(rows, 5, coefficient)) for _ in range(20)]
    assert sum(drift(table, time="month").drifted[0] for table in tables) <= 2
    assert sum(order(table, time="month").flagged.any() for table in tables) <= 2


def test_noise_does_not_disguise_a_random_walk(series, dated):
    tables = [dated(0.5 * series(120, 3, 1) + series(120, 3)) for _ in range(20)]
    # Judged as plain autoregressions, most of these would be flagged.
    assert sum(drift(table, time="month").drifted[0] for table in tables) <= 5
    assert sum(order(table, time="month").flagged.any() for table in tables) <= 5
