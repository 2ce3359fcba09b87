"""What is stored, read back. Nothing here writes."""
