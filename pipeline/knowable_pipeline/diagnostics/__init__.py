"""Diagnostics by task substitution: learning about a table by solving other prediction problems on it."""
