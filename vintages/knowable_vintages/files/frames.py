"""DataFrames, which are kept and read as Parquet."""

import json

import pandas as pd
import pyarrow as pa

from knowable_vintages.errors import InputError


def as_parquet(frame: pd.DataFrame | pd.Series) -> bytes:
    frame = pd.DataFrame(frame)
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
    for name, kind in frame.dtypes.items():
        if isinstance(kind, pd.PeriodDtype):
            frame[name] = _period_texts(frame[name])
    # As a number, a duration would count whichever unit pandas happened to store it in.
    as_text = frame.select_dtypes(["timedelta", "complex"]).columns.tolist()
    as_text += [name for name, kind in frame.dtypes.items() if kind == "object"]
    return frame.astype(dict.fromkeys(as_text, "str")).to_parquet(index=False)


def stored_periods(cells: pa.Array, field: pa.Field) -> pa.Array | None:
    """A Parquet column of pandas periods, as text. Until pandas has used that type, it is only a note on the field."""
    notes = field.metadata or {}
    if getattr(field.type, "extension_name", "") == "pandas.period":
        cells = cells.storage
        frequency = field.type.freq
    elif notes.get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(notes[b"ARROW:extension:metadata"])["freq"]
    else:
        return None
    periods = pd.PeriodIndex.from_ordinals(cells.fill_null(pd.NaT.value).to_numpy(), freq=frequency)
    return pa.array(_period_texts(pd.Series(periods)).to_numpy(object, na_value=None), pa.string())


def _period_texts(periods: pd.Series) -> pd.Series:
    """Only the calendar's own periods mean the same as text: a fiscal 2020Q1 is not January to March."""
    is_calendar = str(periods.dtype) in ("period[M]", "period[Q-DEC]", "period[Y-DEC]")
    return (periods if is_calendar else periods.dt.end_time.dt.date).astype("str")
