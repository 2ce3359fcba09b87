"""What a store holds, read back as tables, summaries and explanations. Nothing here writes."""
