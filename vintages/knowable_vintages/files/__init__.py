"""Turn a file's bytes into a table with typed columns, for files as people really save them.

`unpack` opens containers, and `opening` hands each file to `delimited`, `workbook` or `parquet`. Those find the table
among titles and notes, and return a `Table`, whose cells are parsed as dates or numbers when a reader asks.
"""
