"""Self-contained HTML pages: the report, and the chart of a series' vintages."""
