"""Significance tests that stay valid when neighbouring rows are alike, as they are in time series and panels."""
