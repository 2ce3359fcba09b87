"""Merge what was read from all of a source's files into one change log."""
