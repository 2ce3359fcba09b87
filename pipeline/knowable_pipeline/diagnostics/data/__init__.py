"""Read a table, and put it in the form that the diagnostics take."""
