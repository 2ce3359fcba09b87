"""Aggregate events into figures such as counts and sums.

A cell is one entity in one period. Cells are numbered by entity and then by period.
"""

from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, model_validator

from knowable_vintages.files.cells.numbers import NO_VALUE
from knowable_vintages.files.parse_options import Wanted
from knowable_vintages.files.table import Table
from knowable_vintages.packed_keys import run_starts, sorting_order
from knowable_vintages.settings import Settings

# Sums are rounded to this many digits of their terms, so that a refund cancels exactly and row order revises nothing.
DIGITS = 13
_KINDS = ("count", "distinct", "sum", "mean", "min", "max")


class Measure(Settings):
    """A series of an events source. With no column it is a count."""

    count: Literal[True] | None = None
    distinct: str | None = Field(None, description="Counts the different values of this column, such as an order's id.")
    sum: str | None = None
    mean: str | None = None
    min: str | None = None
    max: str | None = None
    where: dict[str, Wanted | list[Wanted]] = Field({}, description="Only events with these values in these columns.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len([kind for kind in _KINDS if getattr(self, kind)]) > 1:
            raise ValueError(f"a series takes only one of {', '.join(_KINDS)}.")
        return self

    @property
    def kind(self) -> str:
        """The aggregate: count, distinct, sum, mean, min or max."""
        return next((kind for kind in _KINDS if getattr(self, kind)), "count")

    @property
    def fills_with_zero(self) -> bool:
        """Whether a cell with no events is 0, as a count or sum is."""
        return self.kind in ("count", "distinct", "sum")

    @property
    def empty_value(self) -> float:
        """The figure of a cell with no events."""
        return 0.0 if self.fills_with_zero else np.nan

    def amounts(self, table: Table) -> np.ndarray:
        """Return what each event contributes, or NaN if it contributes nothing."""
        fits = table.fits(self.where)
        if self.kind == "count":
            return np.where(fits, 1.0, np.nan)
        column = table.select([table.need(getattr(self, self.kind))])
        column = column.keep(fits) if self.where else column
        column.refuse_broken(0)
        amounts = np.full(len(fits), np.nan)
        if self.distinct:
            problem = "is an id that a spreadsheet has rounded. Export the list again, with its ids as text"
            column.refuse_rows(column.matches(0, r"^\d[.,]\d+E\+\d+$"), 0, problem)
        if fits.any():
            amounts[fits] = _hashes(column.text(0)) if self.distinct else column.numbers([0])[0]
        return amounts


def _hashes(ids: pa.Array) -> np.ndarray:
    """Return a number for each id that is the same in every copy, however it saves `17`, and NaN for a blank."""
    encoded = ids.dictionary_encode()
    texts = pc.replace_substring_regex(encoded.dictionary, r"^(\d+)\.0$", r"\1").to_numpy(zero_copy_only=False)
    is_blank = pd.Index(texts).isin(NO_VALUE)
    if not is_blank.all() and all(text.isalpha() and text.isupper() for text in texts[~is_blank]):
        is_blank &= texts != "NA"  # among codes such as EU, it is a place
    # A float holds 53 bits exactly.
    hashes = np.where(is_blank, np.nan, pd.util.hash_array(texts, categorize=False) >> 11)
    return hashes[encoded.indices.to_numpy()]


def _expand_count(given: object) -> object:
    if isinstance(given, dict | Measure):
        return given
    if given != "count":
        raise ValueError(f"{given!r} is no series. Write `count`, or such as `{{sum: COLUMN}}`.")
    return {"count": True}


MeasureOrCount = Annotated[Measure, BeforeValidator(_expand_count, json_schema_input_type=Literal["count"] | Measure)]


class EventGroups:
    """Events grouped by their cell and the day on which they became known.

    Each group gives its cell's figure as of that day.
    """

    def __init__(self, cells: np.ndarray, known: np.ndarray, periods: int) -> None:
        self._order = sorting_order(cells, known)
        cells = cells[self._order]
        known = known[self._order]
        self._starts = np.flatnonzero(run_starts(cells, known))
        self.cells = cells[self._starts]
        self.known = known[self._starts]
        self._has_revisions = not run_starts(self.cells).all()
        # An entity begins with an event that was known before any of its earlier periods'.
        earliest = np.minimum.accumulate(self.known - (self.cells // periods << 32))
        self.is_beginning = run_starts(earliest)

    def figures(self, measure: Measure, amounts: np.ndarray) -> np.ndarray:
        """Return each group's figure, from the amounts of its cell's events so far."""
        amounts = amounts[self._order]
        is_absent = np.isnan(amounts)
        if measure.kind in ("min", "max"):
            sign = 1 if measure.kind == "max" else -1
            highest = self._running(np.where(is_absent, -np.inf, sign * amounts), np.maximum)
            return np.where(np.isinf(highest), np.nan, sign * highest)
        if measure.distinct:
            cells = np.repeat(self.cells, np.diff(self._starts, append=len(amounts)))
            is_repeat = pd.DataFrame({"cell": cells, "id": amounts}).duplicated().to_numpy()
            return self._running(1.0 - (is_repeat | is_absent))
        amounts[is_absent] = 0
        totals = self._running(amounts)
        if measure.kind == "count":
            return totals
        totals = _rounded(totals, self._running(np.abs(amounts)))
        if measure.kind == "sum":
            return totals
        counts = self._running(1.0 - is_absent)
        return totals / np.where(counts > 0, counts, np.nan)

    def _running(self, amounts: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        """Return the sum, or the maximum, of each cell's amounts up to and including each group."""
        of_groups = combine.reduceat(amounts, self._starts)
        if not self._has_revisions:
            return of_groups
        by_cell = pd.Series(of_groups).groupby(self.cells, sort=False)
        return (by_cell.cumsum() if combine is np.add else by_cell.cummax()).to_numpy()


def _rounded(totals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Round each total to `DIGITS` digits of the size of its terms."""
    powers = 10.0 ** np.arange(300)
    places = DIGITS - np.ceil(np.log10(np.where(sizes > 0, sizes, 1))).astype(int)
    scale = powers.take(places, mode="clip")
    return np.round(totals * scale) / scale + 0.0  # the addition turns -0 into 0
