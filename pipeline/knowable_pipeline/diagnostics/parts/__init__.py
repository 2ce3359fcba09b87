"""The diagnostics themselves. Each has a `run` function, and the `COLUMNS` of the table that it returns."""
