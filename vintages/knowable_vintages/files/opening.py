"""Open a file as a table, whether it is delimited text, a workbook or Parquet."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.errors import InputError, Offer
from knowable_vintages.files.delimited import read_delimited
from knowable_vintages.files.header import ROWS_SEARCHED, IsHeader, count_labels
from knowable_vintages.files.parquet import is_parquet, read_parquet_batches
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.reshaping import split_sdmx_codes
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File
from knowable_vintages.files.workbook import is_workbook, read_sheets, sheet_tables


def open_table(file: File, options: ParseOptions, is_header: IsHeader) -> Table:
    """Return a file's one table. `is_header` tells its header from the titles above it."""
    batches = list(open_in_batches(file, options, is_header))
    if len(batches) == 1:
        return batches[0]
    columns = [pa.concat_arrays(cells) for cells in zip(*(batch.columns for batch in batches), strict=True)]
    return replace(batches[0], columns=columns, lines=np.concatenate([batch.lines for batch in batches]))


def open_tables(file: File, options: ParseOptions, is_header: IsHeader) -> list[Table]:
    """Return a table for each sheet of a workbook that holds one, or any other file's one table."""
    if not is_workbook(file):
        return [open_table(file, options, is_header)]
    return list(clean_tables(sheet_tables(file, read_sheets(file, options.sheet), options, is_header)))


def open_in_batches(file: File, options: ParseOptions, is_header: IsHeader) -> Iterator[Table]:
    """Yield a file's one table. A long Parquet file comes in several batches, to bound memory."""
    if is_parquet(file):
        return clean_tables(map(_drop_labels, read_parquet_batches(file, options)))
    if not is_workbook(file):
        return clean_tables([read_delimited(file, options, is_header)])
    tables = sheet_tables(file, read_sheets(file, options.sheet), options, is_header)
    if len(tables) > 1:
        found = ", ".join(repr(table.sheet) for table in tables)
        raise InputError(
            f"Several sheets hold a table in {file.name} ({found}).",
            offers=[Offer({"sheet": table.sheet}, "To choose one") for table in tables],
        )
    return clean_tables(tables)


def clean_tables(tables: Iterable[Table]) -> Iterator[Table]:
    """Tidy each table, and keep only the rows that fit the source's `where`. Refuse a `where` that none fits."""
    has_rows = False
    for raw in tables:
        table = _fill_down(split_sdmx_codes(_drop_empty(raw)))
        where = table.options.where
        kept = table.keep(table.fits(where)) if where else table
        if len(kept.lines):
            has_rows = True
            yield kept
    if not has_rows:
        found = (f"{name!r} has {', '.join(table.text(table.need(name)).unique()[:8].to_pylist())}" for name in where)
        raise InputError(f"{table.name}: no row fits `where`. The column {'; '.join(found)}.")


def _drop_labels(table: Table) -> Table:
    """Drop any rows of labels at the top of a Parquet file, as a DataFrame that was read from a sheet may have."""
    if table.lines[0] > 1 or not table.options.has_dated_rows:
        return table
    top = replace(table, columns=[cells[:ROWS_SEARCHED] for cells in table.columns])
    labels = count_labels([table.header, *top.text_rows()], table.options.date_format, is_named=True)
    return table.keep(table.lines > labels) if labels else table


def _fill_down(table: Table) -> Table:
    """Fill the blanks in a pivot table's columns of labels with the label above, unless an outer label is new."""
    is_new = np.zeros(len(table.lines), bool)
    for column in map(table.find, table.options.filled_down):
        if column is not None:
            is_new |= table.is_filled(column)
            table = table.replace_column(column, pc.fill_null_forward(pc.if_else(is_new, table.text(column), None)))
    return table


def _drop_empty(table: Table) -> Table:
    """Drop empty rows, and empty columns that have no name."""
    table = table.select([column for column, name in enumerate(table.header) if name or table.is_filled(column).any()])
    rows = np.arange(len(table.lines))
    empty = _empty_rows(table) if table.header else rows
    if len(empty) == len(rows):
        raise InputError(f"{table.name} has no rows under its header. Fetch or save it again.")
    return table.keep(~np.isin(rows, empty)) if len(empty) else table


def _empty_rows(table: Table) -> np.ndarray:
    """Return the rows with no filled cell. Later columns are looked at only in the rows that are empty so far."""
    empty = np.setdiff1d(np.flatnonzero(~table.is_filled(0)), list(table.broken_cells(0))).astype(int)
    for cells in table.columns[1:]:
        if not len(empty):
            break
        empty = empty[[cell is None or not str(cell).strip() for cell in cells.take(empty).to_pylist()]]
    return empty
