"""The `drift` diagnostic: do the test rows differ from the training rows? Start at `part`."""
