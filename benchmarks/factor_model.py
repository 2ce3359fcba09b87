"""A dynamic factor model of output growth, as a model of histories."""

import warnings

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning
from statsmodels.tsa.api import DynamicFactorMQ

YEARS = 20
EM_ITERATIONS = 50


def nowcast(history: pd.DataFrame, future: pd.DataFrame, quantiles: list[float]) -> pd.DataFrame:
    """Fit one AR(1) factor with AR(1) errors, which are statsmodels' defaults, to the newest years."""
    known = history.set_index("period").to_period("M")
    monthly = 100 * np.log(known[["EMPLOY", "IPT", "HSTARTS"]]).diff()
    monthly["RUC"] = known["RUC"].diff()
    wanted = pd.PeriodIndex(future["period"], freq="M")
    months = pd.period_range(end=wanted.max(), periods=12 * YEARS)
    output = known["target"].reindex(months).resample("Q").last()
    model = DynamicFactorMQ(monthly.reindex(months), endog_quarterly=output)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = model.fit(maxiter=EM_ITERATIONS, disp=False)
    return future.assign(value=fitted.predict(information_set="smoothed")["target"][wanted].to_numpy())
