import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from knowable_pipeline.diagnostics.models import learners


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def series(rng):
    """Makes independent AR(1) columns a, b, c... of unit variance. A coefficient of 1 gives random walks."""

    def make(rows=300, columns=5, coefficient=0.0):
        scale = np.sqrt(1 - coefficient**2) or 1.0
        values = lfilter([scale], [1, -coefficient], rng.normal(size=(rows + 100, columns)), axis=0)
        return pd.DataFrame(values[100:], columns=list("abcdefghij")[:columns])

    return make


@pytest.fixture
def dated():
    """Adds a column of months from 2000-01."""
    return lambda table: table.assign(month=pd.period_range("2000-01", periods=len(table), freq="M").astype(str))


@pytest.fixture
def said():
    return lambda table: " ".join(table.attrs["findings"])


@pytest.fixture
def claims(series, rng):
    table = series()
    table.loc[rng.choice(300, 10, replace=False), "e"] = rng.uniform(50, 200, 10)
    return table


@pytest.fixture(autouse=True)
def small_forests(monkeypatch):
    """Grow a tenth of the trees, to save time."""
    monkeypatch.setattr(learners, "TREE_COUNTS", (2, 4))
