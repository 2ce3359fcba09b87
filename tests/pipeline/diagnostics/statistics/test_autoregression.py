import numpy as np
import pytest
from statsmodels.tsa.stattools import levinson_durbin_pacf, pacf_burg

from knowable_pipeline.diagnostics.data.row_index import lag_one_correlation
from knowable_pipeline.diagnostics.statistics.autoregression import partial_autocorrelations, sieve_bootstrap, whiten


def test_simulations_keep_persistence_and_cross_correlation(series, rng):
    table = series(2000, 2, 0.8)
    table["b"] = 0.6 * table.a + 0.8 * table.b
    simulated = sieve_bootstrap((table - table.mean()).to_numpy(), 2000, 20, rng)
    assert np.mean([lag_one_correlation(one) for one in simulated[:, :, 0].T]) == pytest.approx(0.8, abs=0.03)
    assert np.corrcoef(simulated.reshape(-1, 2).T)[0, 1] == pytest.approx(0.6, abs=0.05)


def test_an_unbroken_series_is_fitted_and_whitened_as_statsmodels_would(series):
    values = series(500, 1, 0.5).a.rolling(3).sum().dropna().to_numpy()
    partials = partial_autocorrelations(values[:, None])
    expected = pacf_burg(values, len(partials), demean=False)[0]
    assert len(partials) > 2 and partials[:, 0] == pytest.approx(expected[1:])
    residuals = np.convolve(values, [1, *-levinson_durbin_pacf(expected)[0]], "valid")
    assert whiten(values[:, None], partials)[:, 0] == pytest.approx(residuals)
