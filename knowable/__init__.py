"""Knowable."""
