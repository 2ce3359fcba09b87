"""Fetch a source's files from a folder, a URL, a git repository or a database."""

# How long an ingest waits for a server's next word, and for its whole answer. It holds the store's lock meanwhile.
SILENCE_SECONDS = 30
DEADLINE_SECONDS = 900
