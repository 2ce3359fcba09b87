"""Dagster only: thin assets, checks, partitions, the schedule and the sensor."""
