import pytest

from knowable_pipeline.diagnostics.data.preparing import prepare
from knowable_pipeline.diagnostics.diagnosis import DiagnosticOptions
from knowable_pipeline.diagnostics.parts import order
from knowable_pipeline.diagnostics.parts.drift.comparison import compare_sides


def count_alarms(tables):
    """In how many of the tables `drift` finds drift, and in how many `order` finds a clock."""
    options = DiagnosticOptions()
    datasets = [prepare(table.reset_index(), time="index") for table in tables]
    drifts = sum(compare_sides(data, data.index.last_quarter_start, options, 1).drifted for data in datasets)
    clocks = sum(any(check.flagged for check in order._check_clocks(data, options)) for data in datasets)
    return drifts, clocks


@pytest.mark.parametrize(("rows", "coefficient"), [(48, 0.7), (120, 1)], ids=["short", "random walks"])
def test_persistence_is_seldom_taken_for_change(series, rows, coefficient):
    drifts, clocks = count_alarms(series(rows, 5, coefficient) for _ in range(20))
    assert drifts <= 2 and clocks <= 2


def test_noise_does_not_disguise_a_random_walk(series):
    drifts, clocks = count_alarms(0.5 * series(120, 3, 1) + series(120, 3) for _ in range(20))
    # Judged as plain autoregressions, most of these would be flagged.
    assert drifts <= 5 and clocks <= 5
