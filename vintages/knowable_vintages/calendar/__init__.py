"""Days, periods and the clock."""
