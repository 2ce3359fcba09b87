"""Self-contained HTML pages: the report, and the revisions of one series."""
