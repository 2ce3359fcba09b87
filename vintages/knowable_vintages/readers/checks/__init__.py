"""Checks on a file that reads without an error, but may not mean what it seems to."""
