"""Ready-made models of histories, each called as `model(history, future, quantiles)`. Start at `base`."""
