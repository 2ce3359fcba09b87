"""Read the past versions of files from a git repository."""
