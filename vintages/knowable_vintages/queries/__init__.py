"""Read the stored facts: as they were known on a day, loaded into memory, or as a series' revisions."""
