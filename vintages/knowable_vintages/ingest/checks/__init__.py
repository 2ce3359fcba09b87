"""Checks on a source's facts as a whole. Those that need only one file are in `readers`."""
