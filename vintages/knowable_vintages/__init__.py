"""The archive of dated facts: file readers, the Parquet store and as-of queries.

It imports neither scikit-learn nor Dagster.
"""
