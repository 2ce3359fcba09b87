"""Date facts by the day on which they were first seen, for files that state no release dates."""
