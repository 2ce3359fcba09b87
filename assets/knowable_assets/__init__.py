"""Knowable in Dagster: thin assets, their checks and partitions, the schedule and the sensor."""
