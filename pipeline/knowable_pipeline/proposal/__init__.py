"""Write a study from one table, for `knowable.forecast` and `knowable init --target`."""
