"""The method, as plain functions. No Dagster."""
