"""Fit candidates and forecast with them, through a cache and workers. Start at `forecaster`."""
