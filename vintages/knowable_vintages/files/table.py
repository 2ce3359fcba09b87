"""A table with a header. Its columns are parsed as text, dates or numbers, and its errors name the cell."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from knowable_vintages.errors import Asks, BadCell, InputError, Offer, suggest
from knowable_vintages.files.cells.dates import Dates, day_comes_first, is_period, parse_dates, parse_times
from knowable_vintages.files.cells.numbers import NO_VALUE, parse_numbers
from knowable_vintages.files.cells.time_zones import timestamps_to_days
from knowable_vintages.files.parse_options import ParseOptions, Wanted, wanted_texts

OPEN_END = "9999-12-31"
# After any sign or symbol.
BEGINS_WITH_DIGIT = r"^\W*\d"
_MONTH_HEADINGS = ("month", "yyyymm", "year_month", "yearmonth")


def fold(name: str) -> str:
    """Normalise a name, so that case and padding do not count, and a space matches an underscore."""
    return "_".join(name.casefold().split())


def _normalize_cells(cells: pa.Array) -> pa.Array:
    """Normalise cells, so that case and the kind of space do not count, and 1.0 matches 1."""
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(cells, "NFKC")), r"^(-?\d+)\.0+$", r"\1")


@dataclass(frozen=True)
class Table:
    """The cells of a file or sheet, by column. `name` is for messages, and `lines` has each row's number."""

    name: str
    header: list[str]
    columns: list[pa.Array]
    lines: np.ndarray
    options: ParseOptions
    has_semicolons: bool = False
    # A workbook's error cells and uncalculated formulas, by heading and line. They read as blanks.
    broken: dict[str, dict[int, str]] = field(default_factory=dict)
    # The sheet's name, where the workbook has several tables.
    sheet: str = ""
    # For each heading, its date in a second row of dates, if there is one.
    vintage_days: dict[str, str] = field(default_factory=dict)
    # The heading of each label under the header, such as a code, that only one column has.
    aliases: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _folded(self) -> list[str]:
        return [fold(name) for name in self.header]

    def find(self, *names: str) -> int | None:
        """Return the column with the first of these names that the header has, or None."""
        for name in names:
            if self.header.count(name) == 1:
                return self.header.index(name)
            if self._folded.count(fold(name)) > 1:
                raise InputError(f"{self.name} has two columns named {name!r}. Rename one.")
            if fold(name) in self._folded:
                return self._folded.index(fold(name))
        return None

    def need(self, name: str) -> int:
        """Return the column with this name or label, and refuse the table if it has none."""
        column = self.find(name, self.aliases.get(name, name))
        if column is None:
            raise InputError(f"{self.name} has no column {name!r}. {suggest(name, filter(None, self.header))}")
        return column

    def keep(self, rows: np.ndarray) -> "Table":
        """Return the table with only the rows where this mask is true."""
        mask = pa.array(rows)
        return replace(self, columns=[cells.filter(mask) for cells in self.columns], lines=self.lines[rows])

    def select(self, columns: Sequence[int]) -> "Table":
        """Return the table with only these columns, in this order."""
        return replace(self, header=[self.header[k] for k in columns], columns=[self.columns[k] for k in columns])

    def with_column(self, name: str, cells: pa.Array, without: Collection[int] = ()) -> "Table":
        """Return the table with a new last column, and without some others."""
        rest = self.drop(without)
        return replace(rest, header=[*rest.header, name], columns=[*rest.columns, cells])

    def drop(self, columns: Collection[int]) -> "Table":
        """Return the table without these columns."""
        return self.select([column for column in range(len(self.header)) if column not in columns])

    def replace_column(self, column: int, cells: pa.Array) -> "Table":
        """Return the table with other cells in one column."""
        columns = list(self.columns)
        columns[column] = cells
        return replace(self, columns=columns)

    def sample_texts(self, column: int) -> list[str]:
        """Return enough of a column's filled cells to tell what it holds."""
        cells = self.columns[column][:50].cast(pa.string()).drop_null().to_pylist()
        return [cell.strip() for cell in cells if cell.strip()]

    def holds_dates(self, column: int) -> bool:
        """Tell whether most of a column's first cells are dates or periods."""
        texts = self.sample_texts(column)
        return 2 * sum(is_period(text, self.options.date_format) for text in texts) > len(texts)

    def fits(self, where: Mapping[str, Wanted | list[Wanted]]) -> np.ndarray:
        """Tell which rows have one of the values wanted in each column that `where` names."""
        fits = np.ones(len(self.lines), bool)
        for name, wanted in where.items():
            self.refuse_broken(self.need(name))
            cells = self.text(self.need(name)).dictionary_encode()
            texts = [text.strip() for text in wanted_texts(wanted)]
            matches = pc.is_in(_normalize_cells(cells.dictionary), _normalize_cells(pa.array(texts, pa.string())))
            fits &= matches.take(cells.indices).to_numpy(zero_copy_only=False)
        return fits

    def has_no_numbers(self, column: int) -> bool:
        """Tell whether a column is all words: no cell so much as begins like a number."""
        cells = self.columns[column]
        number = r"(?i)^\W*\d|^\s*(true|false)\s*$"
        return pa.types.is_string(cells.type) and not pc.any(pc.match_substring_regex(cells, number)).as_py()

    def error(
        self, row: int, column: int, problem: str, asks: Asks | None = None, offers: Sequence[Offer] = ()
    ) -> InputError:
        """Return an error that names and quotes a cell."""
        cell = self.text(column)[row].as_py()
        shown = repr(cell[:60]) if cell else "an empty cell"
        where = repr(self.header[column]) if self.header[column] else column + 1
        return InputError(f"{self.place(row)}, column {where}: {shown} {problem}.", asks=asks, offers=offers)

    def refuse_rows(self, is_bad: ArrayLike, column: int, problem: str, asks: Asks | None = None) -> None:
        """Raise an error about a column's cell in the first bad row, if there is one."""
        if len(rows := np.flatnonzero(is_bad)):
            raise self.error(int(rows[0]), column, problem, asks)

    def text(self, column: int) -> pa.Array:
        """Return a column as trimmed text, with "" for an empty cell."""
        return pc.utf8_trim_whitespace(self.columns[column].cast(pa.string())).fill_null("")

    def is_filled(self, column: int) -> np.ndarray:
        """Tell which cells of a column are not empty."""
        return pc.not_equal(self.text(column), "").to_numpy(zero_copy_only=False)

    def matches(self, column: int, pattern: str) -> np.ndarray:
        """Tell in which cells of a column a regular expression is found."""
        return pc.match_substring_regex(self.text(column), pattern).to_numpy(zero_copy_only=False)

    def text_rows(self) -> Iterator[tuple[str, ...]]:
        """Yield each row as text. It is slow for a long table."""
        return zip(*(self.text(column).to_pylist() for column in range(len(self.header))), strict=True)

    def entities(self, column: int) -> pa.Array:
        """Return a column of entities, and refuse a blank."""
        names = self.ids(column)
        if (row := pc.index(names, "").as_py()) >= 0:
            problem = "names no entity. Fill it in, or set `no_entity: skip` on the source"
            raise self.error(row, column, problem, {"no_entity": "skip"})
        return names

    def ids(self, column: int) -> pa.Array:
        """Return a column of ids as text. Those that were all saved like `17.0` lose the `.0`."""
        names = self.text(column)
        may_be_floats = pc.any(pc.ends_with(names, ".0")).as_py()
        if may_be_floats and pc.all(pc.match_substring_regex(names, r"^(\d+\.0)?$")).as_py():
            return pc.utf8_slice_codeunits(names, 0, -2)
        return names

    def broken_cells(self, column: int) -> dict[int, str]:
        """Describe each error cell and uncalculated formula of a column, by its row."""
        by_line = self.broken.get(self.header[column], {})
        if not by_line:
            return {}
        return {row: by_line[line] for row, line in enumerate(self.lines) if line in by_line}

    def refuse_broken(self, *columns: int) -> None:
        """Refuse any of these columns that has an error cell or an uncalculated formula."""
        for column in columns:
            for problem in self.broken_cells(column).values():
                raise InputError(f"{problem}. Mend the cell, or calculate and save the workbook.")

    def place(self, row: int) -> str:
        """Say where a row is, for a message."""
        return f"{self.name}, row {self.lines[row]}"

    def dates(self, periods: int, *others: int) -> list[Dates]:
        """Parse a column of periods, and any other columns of dates.

        They are parsed together, because 31/01/2020 in one settles 01/02/2020 in another.
        """
        return self._parse_dates([periods, *others], first_has_periods=True)

    def has_times(self, column: int) -> bool:
        """Tell whether a column of dates may have times of day."""
        is_formatted = self.options.date_format == "excel" or "%H" in (self.options.date_format or "")
        return is_formatted or pc.any(pc.match_substring(self.text(column), ":")).as_py()

    def moments(self, column: int) -> np.ndarray:
        """Return a column's times in seconds, with NaN for a date that has no time."""
        cells = self.text(column).dictionary_encode()
        return parse_times(cells.dictionary.to_pandas(), self.options.date_format).to_numpy()[cells.indices.to_numpy()]

    def release_dates(self, column: int) -> Dates:
        """Parse a column of dates, in a table that has no periods."""
        return self._parse_dates([column], first_has_periods=False)[0]

    def _parse_dates(self, columns: list[int], first_has_periods: bool) -> list[Dates]:
        are_periods = [first_has_periods and index == 0 for index in range(len(columns))]
        encoded = []
        for column, has_periods in zip(columns, are_periods, strict=True):
            cells = self.text(column)
            if not self.options.date_format:
                cells = timestamps_to_days(cells, self.options, has_periods)
            encoded.append(cells.dictionary_encode())
        texts = [cells.dictionary.to_pylist() for cells in encoded]
        day_first = None if self.options.date_format else day_comes_first(chain(self.header, *texts))
        parsed = []
        for column, has_periods, cells, distinct in zip(columns, are_periods, encoded, texts, strict=True):
            self.refuse_broken(column)
            codes = cells.indices.to_numpy()
            try:
                parsed.append(parse_dates(distinct, self._options_for(column), day_first, has_periods).take(codes))
            except BadCell as bad:
                raise self.error(
                    int((codes == bad.position).argmax()), column, bad.problem, bad.asks, bad.offers
                ) from None
        return parsed

    def _options_for(self, column: int) -> ParseOptions:
        """Return the options with any frequency that the heading gives. It says what the 03 in 202003 counts."""
        heading = self._folded[column]
        if self.options.frequency:
            return self.options
        if "week" in heading:
            return replace(self.options, frequency="weekly")
        if heading in _MONTH_HEADINGS:
            return replace(self.options, frequency="monthly")
        return self.options

    def with_open_ends(self, column: int) -> "Table":
        """Return the table with a far date in each blank of a column of spans' last days. Such a span still lasts."""
        is_open = pc.is_in(self.text(column), pa.array([*NO_VALUE, "infinity"]))
        return self.replace_column(column, pc.if_else(is_open, OPEN_END, self.text(column)))

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Parse columns as numbers, with NaN for no value. The result has one row for each column."""
        values = np.empty((len(columns), len(self.lines)))
        is_text = [pa.types.is_string(self.columns[column].type) for column in columns]
        # Text columns are read together: it is faster, and one can settle another's decimal mark.
        groups = [np.flatnonzero(is_text), *np.flatnonzero(np.logical_not(is_text))[:, None]]
        for group in filter(len, groups):
            cells = pa.concat_arrays([self.columns[columns[int(index)]] for index in group])
            try:
                missing = self.options.missing or ()
                parsed = parse_numbers(cells, self.options.decimal, self.has_semicolons, missing, len(group))
            except BadCell as bad:
                index, row = divmod(bad.position, len(self.lines))
                raise self.error(row, columns[int(group[index])], bad.problem, bad.asks, bad.offers) from None
            values[group] = parsed.reshape(len(group), -1)
        return values
