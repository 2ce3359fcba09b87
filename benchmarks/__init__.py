"""Each job beside its baseline. `make bench` runs them all, and `make bench JOBS="views growth"` some."""
