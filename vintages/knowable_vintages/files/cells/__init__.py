"""Parse the text of cells and headings: dates, periods, times and numbers."""
