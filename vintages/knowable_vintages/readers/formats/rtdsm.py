"""A workbook of the Philadelphia Fed's Real-Time Data Set."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np

from knowable_vintages.calendar.periods import first_day, to_month
from knowable_vintages.errors import InputError
from knowable_vintages.files.dates import Dates
from knowable_vintages.files.header import naming
from knowable_vintages.files.headings import SHORT_VINTAGE
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.column_roles import choose_series
from knowable_vintages.readers.context import Copy, Part, ReadContext
from knowable_vintages.readers.layouts.wide import grid_snapshots, periods_first, read_grid
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import SeriesNames

FIRST_YEAR = 62


class Rtdsm(Source):
    may_have_notes = True

    format: Literal["rtdsm"]
    series: SeriesNames = None

    def read(self, file: File, reading: ReadContext) -> Iterator[Part]:
        table = periods_first(open_table(file, reading.spelling, naming(["DATE"])))
        months: dict[str, dict[int, int]] = defaultdict(dict)
        for column, heading in enumerate(table.header[1:], 1):
            if not (match := SHORT_VINTAGE.fullmatch(heading)):
                raise InputError(f"{table.name}: column {heading!r} is not a vintage such as EMPLOY64M12.")
            year = int(match[2]) + (1900 if int(match[2]) >= FIRST_YEAR else 2000)
            month = int(match[3]) if match[3] else 3 * int(match[4]) - 1  # a quarter's middle month
            months[match[1]][column] = to_month(year, month)
        if not months:
            raise InputError(f"{table.name} has no vintage columns such as EMPLOY64M12. Check the `format`.")
        for series, variable in choose_series(self.series, list(months), table.name).items():
            days = first_day(list(months[variable].values()))
            grid = read_grid(table, series, list(months[variable]), Dates(days, np.ones_like(days)), reading)
            yield from grid_snapshots(grid, Copy(file.name, file.receipt), reading)
