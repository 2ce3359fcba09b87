"""One study's folder on disk: what it holds, and how it is changed safely."""
