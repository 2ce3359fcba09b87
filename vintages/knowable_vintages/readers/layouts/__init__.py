"""Find the periods, series and values in long and wide tables."""
