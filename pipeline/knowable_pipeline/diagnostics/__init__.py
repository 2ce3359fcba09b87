"""Diagnostics that learn about a table by solving other prediction problems on it.

`data` prepares the table, `statistics` and `models` are the tools, and each of the `parts` answers one question.
`registry` runs the parts, for a user's table (`api`) or for a study (`study`).
"""
