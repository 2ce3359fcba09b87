"""A table with a header. Its columns turn into text, dates or numbers, and errors name the cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.calendar.periods import Frequency
from knowable_vintages.errors import Asks, BadCell, InputError, suggest
from knowable_vintages.files.dates import Dates, day_comes_first, is_period, moments, parse_dates
from knowable_vintages.files.numbers import NO_VALUE, parse_numbers
from knowable_vintages.files.parse_options import ParseOptions, Wanted
from knowable_vintages.files.zones import without_times

OPEN_END = "9999-12-31"
_MONTH_HEADINGS = ("month", "yyyymm", "year_month", "yearmonth")


def fold(name: str) -> str:
    """Names match whatever their case and padding, and with spaces for underscores."""
    return "_".join(name.casefold().split())


def _plain(cells: pa.Array) -> pa.Array:
    """Cells match as text, whatever their case and kind of space, and 1.0 is 1."""
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(cells, "NFKC")), r"^(-?\d+)\.0+$", r"\1")


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    columns: list[pa.Array]
    lines: np.ndarray
    spelling: ParseOptions
    semicolons: bool = False
    # A workbook's error cells and uncalculated formulas, by heading and line. They read as blanks.
    broken: dict[str, dict[int, str]] = field(default_factory=dict)
    # The sheet's name, where the workbook has several tables.
    sheet: str = ""
    # For each heading, the date above it, where the header is two rows of dates.
    dates_above: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _folded(self) -> list[str]:
        return [fold(name) for name in self.header]

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the header has."""
        for name in names:
            if self.header.count(name) == 1:
                return self.header.index(name)
            if self._folded.count(fold(name)) > 1:
                raise InputError(f"{self.name} has two columns named {name!r}. Rename one.")
            if fold(name) in self._folded:
                return self._folded.index(fold(name))
        return None

    def need(self, name: str) -> int:
        column = self.find(name)
        if column is None:
            raise InputError(f"{self.name} has no column {name!r}. {suggest(name, filter(None, self.header))}")
        return column

    def keep(self, rows: np.ndarray) -> "Table":
        mask = pa.array(rows)
        return replace(self, columns=[cells.filter(mask) for cells in self.columns], lines=self.lines[rows])

    def select(self, columns: Sequence[int]) -> "Table":
        return replace(self, header=[self.header[k] for k in columns], columns=[self.columns[k] for k in columns])

    def with_column(self, name: str, cells: pa.Array, without: Sequence[int] = ()) -> "Table":
        rest = self.select([place for place in range(len(self.header)) if place not in without])
        return replace(rest, header=[*rest.header, name], columns=[*rest.columns, cells])

    def first_texts(self, column: int) -> list[str]:
        """Enough filled cells to tell what a column holds."""
        return [
            text for cell in self.columns[column][:50].cast(pa.string()).to_pylist() if (text := (cell or "").strip())
        ]

    def holds_dates(self, column: int) -> bool:
        texts = self.first_texts(column)
        return 2 * sum(is_period(text, self.spelling.date_format) for text in texts) > len(texts)

    def fits(self, where: Mapping[str, Wanted | list[Wanted]]) -> np.ndarray:
        """Which rows have one of the values wanted in each column named."""
        fits = np.ones(len(self.lines), bool)
        for name, wanted in where.items():
            self.refuse_broken(self.need(name))
            cells = self.text(self.need(name)).dictionary_encode()
            texts = [str(value).strip() for value in (wanted if isinstance(wanted, list) else [wanted])]
            matches = pc.is_in(_plain(cells.dictionary), _plain(pa.array(texts, pa.string())))
            fits &= matches.take(cells.indices).to_numpy(zero_copy_only=False)
        return fits

    def is_prose(self, column: int) -> bool:
        """Whether no cell of the column so much as begins like a number."""
        cells = self.columns[column]
        number = r"(?i)^\W*\d|^\s*(true|false)\s*$"
        return pa.types.is_string(cells.type) and not pc.any(pc.match_substring_regex(cells, number)).as_py()

    def error(self, row: int, column: int, problem: str, asks: Asks | None = None) -> InputError:
        cell = self.text(column)[row].as_py()
        shown = repr(cell[:60]) if cell else "an empty cell"
        where = repr(self.header[column]) if self.header[column] else column + 1
        return InputError(f"{self.place(row)}, column {where}: {shown} {problem}.", asks=asks)

    def text(self, column: int) -> pa.Array:
        return pc.utf8_trim_whitespace(self.columns[column].cast(pa.string())).fill_null("")

    def filled(self, column: int) -> np.ndarray:
        return pc.not_equal(self.text(column), "").to_numpy(zero_copy_only=False)

    def has_figures(self, column: int) -> np.ndarray:
        return pc.match_substring_regex(self.text(column), r"^\W*\d").to_numpy(zero_copy_only=False)

    def entities(self, column: int) -> pa.Array:
        """For a table in which every row has one. Whole numbers that have all been saved like 17.0 lose that point."""
        names = self.text(column)
        if (row := pc.index(names, "").as_py()) >= 0:
            raise self.error(
                row,
                column,
                "names no entity. Fill it in, or set `no_entity: skip` on the source",
                {"no_entity": "skip"},
            )
        if (
            len(names)
            and names[0].as_py().endswith(".0")
            and pc.all(pc.match_substring_regex(names, r"^\d+\.0$")).as_py()
        ):
            return pc.utf8_slice_codeunits(names, 0, -2)
        return names

    def broken_cells(self, column: int) -> dict[int, str]:
        """For each row whose cell only looks blank, where it is and what it holds."""
        by_line = self.broken.get(self.header[column], {})
        if not by_line:
            return {}
        return {row: by_line[line] for row, line in enumerate(self.lines) if line in by_line}

    def refuse_broken(self, column: int) -> None:
        for problem in self.broken_cells(column).values():
            raise InputError(f"{problem}. Mend the cell, or calculate and save the workbook.")

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.lines[row]}"

    def dates(self, periods: int, *others: int) -> list[Dates]:
        """Several columns at once, because 31/01/2020 in one settles 01/02/2020 in another."""
        return self._dates([periods, *others], periods)

    def has_times(self, column: int) -> bool:
        is_formatted = self.spelling.date_format == "excel" or "%H" in (self.spelling.date_format or "")
        return is_formatted or pc.any(pc.match_substring(self.text(column), ":")).as_py()

    def moments(self, column: int) -> np.ndarray:
        cells = self.text(column).dictionary_encode()
        return moments(cells.dictionary.to_pandas(), self.spelling.date_format).to_numpy()[cells.indices.to_numpy()]

    def release_dates(self, column: int) -> Dates:
        """For a table that has no periods."""
        return self._dates([column], None)[0]

    def _dates(self, columns: list[int], periods: int | None) -> list[Dates]:
        written = [self.text(column) for column in columns]
        if not self.spelling.date_format:
            written = [
                without_times(cells, self.spelling, are_periods=periods is not None and place == 0)
                for place, cells in enumerate(written)
            ]
        encoded = [cells.dictionary_encode() for cells in written]
        texts = [cells.dictionary.to_pylist() for cells in encoded]
        day_first = None if self.spelling.date_format else day_comes_first(chain(self.header, *texts))
        found: list[Dates] = []
        for column, cells, distinct in zip(columns, encoded, texts, strict=True):
            self.refuse_broken(column)
            codes = cells.indices.to_numpy()
            try:
                are_periods = column == periods and not found
                found.append(parse_dates(distinct, self._spelling_of(column), day_first, are_periods).take(codes))
            except BadCell as bad:
                raise self.error(int((codes == bad.position).argmax()), column, bad.problem, bad.asks) from None
        return found

    def _spelling_of(self, column: int) -> ParseOptions:
        """The heading may say what the 03 in 202003 counts."""
        heading = self._folded[column]
        hint: Frequency | None = "weekly" if "week" in heading else "monthly" if heading in _MONTH_HEADINGS else None
        return replace(self.spelling, frequency=self.spelling.frequency or hint)

    def with_open_ends(self, column: int) -> "Table":
        """A span's last day may be left empty while it lasts."""
        is_open = pc.is_in(self.text(column), pa.array(NO_VALUE))
        columns = list(self.columns)
        columns[column] = pc.if_else(is_open, OPEN_END, self.text(column))
        return replace(self, columns=columns)

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """One row of the result for each column asked for, with NaN for no value."""
        values = np.empty((len(columns), len(self.lines)))
        is_text = [pa.types.is_string(self.columns[column].type) for column in columns]
        # Text columns are read together: it is faster, and one can settle another's decimal mark.
        groups = [np.flatnonzero(is_text), *np.flatnonzero(np.logical_not(is_text))[:, None]]
        for group in filter(len, groups):
            cells = pa.concat_arrays([self.columns[columns[int(place)]] for place in group])
            try:
                parsed = parse_numbers(cells, self.spelling.decimal, self.semicolons, self.spelling.missing or ())
            except BadCell as bad:
                place, row = divmod(bad.position, len(self.lines))
                raise self.error(row, columns[int(group[place])], bad.problem, bad.asks) from None
            values[group] = parsed.reshape(len(group), -1)
        return values
