"""Where a source's files come from."""
