"""Read Parquet files, and write a DataFrame as one, which is how the archive keeps it."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api.types import is_object_dtype

from knowable_vintages.errors import InputError
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File

BATCH_ROWS = 1_000_000


def is_parquet(file: File) -> bool:
    """Tell whether a file begins as Parquet does."""
    return file.data.startswith(b"PAR1")


def read_parquet_batches(file: File, options: ParseOptions) -> Iterator[Table]:
    """Yield a Parquet file's rows in batches, to bound memory."""
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.data))
        if not parquet.metadata.num_rows:
            raise InputError(f"{file.name} has no rows. Fetch or save it again.")
        first_line = 1
        for batch in parquet.iter_batches(BATCH_ROWS):
            names = [field.name for field in batch.schema if not pa.types.is_nested(field.type)]
            header = ["" if name == "__index_level_0__" else name.strip() for name in names]
            columns = [_as_numbers_or_text(batch[name], batch.schema.field(name), options) for name in names]
            yield Table(file.name, header, columns, first_line + np.arange(len(batch)), options)
            first_line += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is not readable Parquet ({error}). Fetch or save it again.") from None


def _as_numbers_or_text(cells: pa.Array, field: pa.Field, options: ParseOptions) -> pa.Array:
    if (periods := _pandas_periods(cells, field)) is not None:
        return pa.array(_period_texts(periods), pa.string(), from_pandas=True)
    if pa.types.is_timestamp(cells.type) and not cells.type.tz:
        days = cells.cast(pa.date32(), safe=False)
        if not options.keeps_times or days.cast(cells.type).equals(cells):
            cells = days
    is_number = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    return cells if is_number else cells.cast(pa.string())


def _pandas_periods(cells: pa.Array, field: pa.Field) -> pd.Series | None:
    """Return a Parquet column as pandas periods, or None if it holds something else."""
    metadata = field.metadata or {}
    if getattr(field.type, "extension_name", "") == "pandas.period":
        cells = cells.storage
        frequency = field.type.freq
    # Until pandas has used that type, Arrow has it only in the field's metadata.
    elif metadata.get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return None
    return pd.Series(pd.PeriodIndex.from_ordinals(cells.fill_null(pd.NaT.value).to_numpy(), freq=frequency))


def as_frame(table: Any) -> pd.DataFrame:
    """Return a table of pandas, Polars or Arrow, or a dict of columns, as a DataFrame."""
    if isinstance(table, pd.DataFrame | pd.Series | dict):
        return pd.DataFrame(table)
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(f"Give a table of pandas, Polars or Arrow, and not a {type(table).__name__}.")
    return pa.table(table).to_pandas()


def as_parquet(frame: object) -> bytes:
    """Write a DataFrame as Parquet. An index that does more than count the rows becomes a column."""
    frame = as_frame(frame)
    if isinstance(frame.columns, pd.PeriodIndex):
        frame = frame.set_axis(_period_texts(frame.columns.to_series()).tolist(), axis="columns")
    is_labelled = frame.index.inferred_type in ("string", "date", "datetime", "datetime64", "period")
    if is_labelled and not frame.index.name:
        frame = frame.rename_axis("")
    only_counts_rows = not is_labelled and not any(frame.index.names)
    frame = frame.reset_index(drop=only_counts_rows, allow_duplicates=True).rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError(
            f"the DataFrame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one."
        )
    # As a number, a duration would count whichever unit pandas happened to store it in.
    not_numbers = frame.select_dtypes(["timedelta", "complex"]).columns
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.PeriodDtype):
            frame[name] = pd.Series(_period_texts(frame[name]), dtype="str")
        elif is_object_dtype(dtype) or name in not_numbers:
            frame[name] = pd.Series(_texts(frame[name]), dtype="str")
    return frame.to_parquet(index=False)


def _period_texts(periods: pd.Series) -> np.ndarray:
    """Write calendar periods by name, and others by their last day. A fiscal 2020Q1 is not January to March."""
    is_calendar = str(periods.dtype) in ("period[M]", "period[Q-DEC]", "period[Y-DEC]")
    return _texts(periods if is_calendar else periods.dt.asfreq("D", how="end"))


def _texts(values: pd.Series) -> np.ndarray:
    """Write each value as text, with None for a missing one, which pandas 2 would write as "nan"."""
    texts = values.astype("str").to_numpy(object, copy=True)
    texts[values.isna().to_numpy()] = None
    return texts
