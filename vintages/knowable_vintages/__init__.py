"""The archive: readers, the Parquet store and as-of queries. No scikit-learn, no Dagster."""
