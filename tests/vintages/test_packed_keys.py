"""Sorting by several columns at once."""

import numpy as np
import pytest

from knowable_vintages.packed_keys import sorting_order


@pytest.mark.parametrize("spans", [(3,), (5, 40, 7), (2**30, 2**30, 9), (2**61,)])
def test_the_order_is_that_of_a_stable_sort(spans):
    random = np.random.default_rng(1)
    columns = [random.choice(random.integers(-span, span, 30), 5_000) for span in spans]
    np.testing.assert_array_equal(sorting_order(*columns), np.lexsort(columns[::-1]))
