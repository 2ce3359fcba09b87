"""What formats with one layout share: long tables have a row for each fact, and wide ones a column for each vintage."""
