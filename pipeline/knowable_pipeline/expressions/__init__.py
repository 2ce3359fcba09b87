"""The language of features and targets. To add a function, add an entry to the table in `functions.py`."""
