"""The `trust` diagnostic: when should a series not be believed? Start at `part`."""
