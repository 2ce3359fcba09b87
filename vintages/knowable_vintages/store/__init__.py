"""One study's folder on disk, and how it changes safely."""
