"""One reader for each `format` that a source may have."""
