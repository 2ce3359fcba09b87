"""Run a source's query on a database, without changing the database."""
