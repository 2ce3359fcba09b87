"""Validation, the selection, and forecasts origin by origin."""
