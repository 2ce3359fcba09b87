"""The `rtdsm` format: a workbook of the Philadelphia Fed's Real-Time Data Set."""

from collections.abc import Iterator
from typing import Literal

from typing_extensions import override

from knowable_vintages.errors import InputError
from knowable_vintages.files.cells.headings import SHORT_VINTAGE
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.layouts.wide import WideSource, periods_first
from knowable_vintages.readers.parts import Copy, Part

# Two-digit years from this one on are of the last century.
FIRST_YEAR = 62


class Rtdsm(WideSource):
    """A column for each vintage, under a heading such as `EMPLOY64M12` or `ROUTPUT65Q4`."""

    example_heading = "EMPLOY64M12"

    format: Literal["rtdsm"]

    @override
    def read(self, file: File, context: ReadContext) -> Iterator[Part]:
        table = periods_first(open_table(file, context.options, header_with(["DATE"])))
        for sheets in self.read_grids([table], table.name, context):
            (grid,) = sheets.grids
            yield from grid.snapshots(Copy(file.name, file.receipt), context)

    @override
    def split_heading(self, table: Table, heading: str) -> tuple[str, str]:
        """Return a heading's series and month. A quarterly vintage is of the quarter's middle month."""
        match = SHORT_VINTAGE.fullmatch(heading)
        if not match:
            raise InputError(f"{table.name}: column {heading!r} is not a vintage such as EMPLOY64M12.")
        series, year, month, quarter = match.groups()
        century = 19 if int(year) >= FIRST_YEAR else 20
        return series, f"{century}{year}-{month or 3 * int(quarter) - 1}"
