"""From bytes to typed columns, for files as people really save them."""
