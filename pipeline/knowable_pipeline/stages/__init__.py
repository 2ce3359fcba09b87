"""The table of stages, the one runner, and the one rule for what is stale."""
