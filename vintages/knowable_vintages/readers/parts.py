"""What readers produce: rows of a change log, whole snapshots, or facts in their stored form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from knowable_vintages.calendar.periods import Day
from knowable_vintages.errors import InputError

MAX_GRID_CELLS = 200_000_000
# The columns that name one entity's series, and one of its values.
SERIES_KEY = ["series", "entity"]
PERIOD_KEY = [*SERIES_KEY, "period"]


class Copy(NamedTuple):
    """One state of one file, with the number of its receipt."""

    file: str
    receipt: int
    reissue: bool = False
    # Such a date is no claim of the file's, so a later copy cannot be said to move it.
    is_dated_by_commit: bool = False


@dataclass(frozen=True)
class Changes:
    """Rows of a change log: `series, entity, period, released, value, assumed`. NaN withdraws.

    A `moment` orders the releases of one day.
    """

    copy: Copy
    rows: pd.DataFrame


@dataclass(frozen=True)
class Snapshot:
    """One vintage. `values` has a row for each (series, entity) and a column for each period."""

    copy: Copy
    released: Day
    assumed: bool
    keys: Sequence[tuple[str, str]]
    periods: np.ndarray
    values: np.ndarray
    transforms: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Compacted:
    """All of a source's facts, in their stored form and order, so that nothing is left to merge."""

    facts: pa.Table


Part = Changes | Snapshot | Compacted


def unequal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Tell where values differ. Two that are both NaN do not."""
    return (left != right) & ~(np.isnan(left) & np.isnan(right))


def blank_grid(rows: int, periods: int) -> np.ndarray:
    """Return a grid of NaN, unless it is too large. A small but sparse file could ask for a huge one."""
    if rows * periods > MAX_GRID_CELLS:
        raise InputError(
            f"its snapshots span {rows:,} rows by {periods:,} periods, past the limit of {MAX_GRID_CELLS:,} cells. "
            "Split the source, or give it as a change log."
        )
    return np.full((rows, periods), np.nan)
