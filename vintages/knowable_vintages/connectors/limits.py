"""How long an ingest waits for a server, a repository or a database. It holds the store's lock meanwhile."""

SILENCE_SECONDS = 30
DEADLINE_SECONDS = 900
