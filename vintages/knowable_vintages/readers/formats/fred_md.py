"""The `fred-md` format: FRED-MD and FRED-QD, with one file for each monthly vintage."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc
from typing_extensions import override

from knowable_vintages.calendar.periods import month_of, period_end, period_start, to_month
from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.dates import Dates
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.parse_options import ParseOptions
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.column_roles import SeriesNames
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.layouts.wide import note_broken_cells
from knowable_vintages.readers.parts import Copy, Part, Snapshot
from knowable_vintages.readers.source import Source

VINTAGE_IN_NAME = re.compile(r"(?<!\d)(\d{4})(?:-(rev)-|[-_m])(1[0-2]|0?[1-9])(?!\d)")
PARSED_AHEAD = 2


class _Parsed(NamedTuple):
    """A file's vintage, each series' column, and a row of numbers for each series."""

    copy: Copy
    month: int
    table: Table
    columns: dict[str, int]
    numbers: np.ndarray


class FredMd(Source):
    """Files that are each a whole snapshot, named for its month, with a column for each series."""

    snapshots_are_whole = True

    format: Literal["fred-md"]
    series: SeriesNames = None

    @override
    def date_in_name(self, file: str) -> str:
        named = VINTAGE_IN_NAME.search(file.rpartition("/")[2].lower())
        return f"{named[1]}-{int(named[3])}" if named else ""

    @override
    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        """Parse the next few files in threads while one is read, since there are hundreds."""
        with ThreadPoolExecutor(PARSED_AHEAD) as threads:
            ahead: deque[tuple[int, Future[_Parsed]]] = deque()
            for file in context.files(copies):
                ahead.append((file.receipt, threads.submit(self._parse, file, context.options)))
                if len(ahead) > PARSED_AHEAD:
                    yield self._once_parsed(*ahead.popleft(), context)
            yield from (self._once_parsed(*waiting, context) for waiting in ahead)

    def _once_parsed(self, receipt: int, parsed: Future[_Parsed], context: ReadContext) -> Snapshot:
        with context.in_copy(receipt):
            return self._snapshot(parsed.result(), context)

    def _parse(self, file: File, options: ParseOptions) -> _Parsed:
        named = VINTAGE_IN_NAME.search(file.basename.lower())
        if not named:
            raise InputError(f"{file.name} has no vintage in its name. Rename it for its month, as 2024-03.csv.")
        table = open_table(file, options, header_with(["sasdate"]))
        table.need("sasdate")
        columns = self._columns(table)
        month = to_month(int(named[1]), int(named[3]))
        copy = Copy(file.name, file.receipt, reissue=bool(named[2]))
        return _Parsed(copy, month, table, columns, table.numbers(list(columns.values())))

    def _snapshot(self, parsed: _Parsed, context: ReadContext) -> Snapshot:
        copy, month, table, columns, numbers = parsed
        names = list(columns)
        released, _ = context.release_day(Dates.of_months([month]), copy.file)
        months, labels = fred_md_months(table)
        codes = numbers[:, labels.index("transform")] if "transform" in labels else np.zeros(len(names))
        values = numbers[:, len(labels) :]
        periods = _periods(months, names, context)
        if names:
            frequency = context.frequencies[names[0]]
            for row, period in np.argwhere(~np.isnan(values) & (period_end(periods, frequency) > released))[:1]:
                context.defer_early_release(table.name, names[row], periods[period], released)
        for name, column in columns.items():
            note_broken_cells(months, column, name, periods, released, context)
        transforms = {name: int(code) for name, code in zip(names, codes, strict=True) if 1 <= code <= 7}
        return Snapshot(copy, released, True, [(name, "") for name in names], periods, values, transforms)

    def _columns(self, table: Table) -> dict[str, int]:
        """Return the column of each series that the source picks."""
        names = table.header[1:]
        if "" in names or len(set(names)) < len(names):
            raise InputError(f"{table.name} has a column with no name, or two with one name. Mend the header.")
        if self.series is None:
            return {name: column for column, name in enumerate(names, 1)}
        # The set of series changes between vintages, so one that a file lacks is simply absent.
        wanted = {self.series: self.series} if isinstance(self.series, str) else self.series
        return {ours: column for ours, theirs in wanted.items() if (column := table.find(theirs))}


def fred_md_months(table: Table) -> tuple[Table, list[str]]:
    """Return the rows of data, with dates that can be parsed, and the labels of the rows of codes above them."""
    labels = [label.lower().rstrip(":") for label in table.text(0)[:2].to_pylist()]
    labels = [label for label in labels if label in ("transform", "factors")]
    # The data starts in 1959, so two-digit years from 59 are of the last century.
    cells = pc.replace_substring_regex(table.text(0), r"/(59|[6-9]\d)$", r"/19\1")
    cells = pc.replace_substring_regex(cells, r"/(\d\d)$", r"/20\1")
    columns = [column.slice(len(labels)) for column in (cells, *table.columns[1:])]
    options = replace(table.options, date_format=table.options.date_format or "%m/%d/%Y")
    return replace(table, columns=columns, lines=table.lines[len(labels) :], options=options), labels


def _periods(dated: Table, series: list[str], context: ReadContext) -> np.ndarray:
    """Return the periods of the rows, and note whether the series are monthly or quarterly."""
    days = dated.dates(0)[0].days
    steps = np.diff(month_of(days))
    dated.refuse_rows(np.append(False, steps <= 0), 0, "does not follow the month above. Dates are month first")
    frequency: Literal["monthly", "quarterly"] = "quarterly" if len(steps) and (steps % 3 == 0).all() else "monthly"
    for name in series:
        if context.frequencies.setdefault(name, frequency) != frequency:
            raise InputError(f"{dated.name} is {frequency}, unlike other files of its source. Give it its own.")
    return period_start(days, frequency)
