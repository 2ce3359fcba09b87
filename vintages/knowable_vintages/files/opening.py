"""One way in for csv, Parquet and workbooks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from knowable_vintages.errors import InputError
from knowable_vintages.files.delimited import read_delimited
from knowable_vintages.files.frames import stored_periods
from knowable_vintages.files.header import IsHeader
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.reshaping import unpacked
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File
from knowable_vintages.files.workbook import is_workbook, read_sheets, sheet_tables

PARQUET_BATCH_ROWS = 1_000_000


def open_tables(file: File, spelling: ParseOptions, is_header: IsHeader) -> Iterator[Table]:
    """A table for each sheet that holds one. A long Parquet file comes in pieces, to bound memory."""
    if file.data.startswith(b"PAR1"):
        return rows_wanted(_parquet(file, spelling))
    if is_workbook(file):
        return rows_wanted(sheet_tables(file, read_sheets(file, spelling.sheet), spelling, is_header))
    return rows_wanted([read_delimited(file, spelling, is_header)])


def open_pieces(file: File, spelling: ParseOptions, is_header: IsHeader) -> Iterator[Table]:
    """The file's one table."""
    if not is_workbook(file):
        return open_tables(file, spelling, is_header)
    tables = sheet_tables(file, read_sheets(file, spelling.sheet), spelling, is_header)
    if len(tables) > 1:
        found = ", ".join(repr(table.sheet) for table in tables)
        raise InputError(
            f"Several sheets hold a table in {file.name} ({found}). Choose one with `sheet` on the source.",
            asks={"sheet": None},
        )
    return rows_wanted(tables)


def rows_wanted(tables: Iterable[Table]) -> Iterator[Table]:
    """The tables, tidied, with only the rows that fit the source's `where`."""
    has_rows = False
    for table in (_filled_down(unpacked(tidy(table))) for table in tables):
        where = table.spelling.where
        kept = table.keep(table.fits(where)) if where else table
        if len(kept.lines):
            has_rows = True
            yield kept
    if not has_rows:
        held = (f"{name!r} has {', '.join(table.text(table.need(name)).unique()[:8].to_pylist())}" for name in where)
        raise InputError(f"{table.name}: no row fits `where`. The column {'; '.join(held)}.")


def _filled_down(table: Table) -> Table:
    if (column := table.find(*table.spelling.filled_down)) is None:
        return table
    columns = list(table.columns)
    columns[column] = pc.fill_null_forward(pc.if_else(table.filled(column), table.text(column), None))
    return replace(table, columns=columns)


def open_table(file: File, spelling: ParseOptions, is_header: IsHeader) -> Table:
    first, *rest = pieces = list(open_pieces(file, spelling, is_header))
    if not rest:
        return first
    columns = [pa.concat_arrays(cells) for cells in zip(*(piece.columns for piece in pieces), strict=True)]
    return replace(first, columns=columns, lines=np.concatenate([piece.lines for piece in pieces]))


def tidy(table: Table) -> Table:
    """Drop empty rows, and empty columns that have no name."""
    kept = [place for place, name in enumerate(table.header) if name or table.filled(place).any()]
    table = table.select(kept)
    empty = np.flatnonzero(~table.filled(0)) if kept else np.arange(len(table.lines))
    empty = np.setdiff1d(empty, list(table.broken_cells(0)) if kept else []).astype(int)
    for cells in table.columns[1:] if len(empty) else ():
        empty = empty[[not str("" if cell is None else cell).strip() for cell in cells.take(empty).to_pylist()]]
        if not len(empty):
            break
    if len(empty) == len(table.lines):
        raise InputError(f"{table.name} has no rows under its header. Fetch or save it again.")
    return table.keep(~np.isin(np.arange(len(table.lines)), empty)) if len(empty) else table


def _parquet(file: File, spelling: ParseOptions) -> Iterator[Table]:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.data))
        done = 0
        if not parquet.metadata.num_rows:
            raise InputError(f"{file.name} has no rows. Fetch or save it again.")
        for batch in parquet.iter_batches(PARQUET_BATCH_ROWS):
            names = [field.name for field in batch.schema if not pa.types.is_nested(field.type)]
            columns = [_plain(batch[name], batch.schema.field(name), spelling) for name in names]
            yield Table(
                file.name,
                ["" if name == "__index_level_0__" else name.strip() for name in names],
                columns,
                done + 1 + np.arange(len(batch)),
                spelling,
            )
            done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is not readable Parquet ({error}). Fetch or save it again.") from None


def _plain(cells: pa.Array, field: pa.Field, spelling: ParseOptions) -> pa.Array:
    if (periods := stored_periods(cells, field)) is not None:
        return periods
    if pa.types.is_timestamp(cells.type) and not cells.type.tz:
        days = cells.cast(pa.date32(), safe=False)
        cells = cells if spelling.keeps_times and not days.cast(cells.type).equals(cells) else days
    is_number = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    return cells if is_number else cells.cast(pa.string())
