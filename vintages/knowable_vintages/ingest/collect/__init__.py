"""Fetch a source's files or commits, and keep a copy of each that is new."""
