"""Which row is the header, when titles and notes stand above it."""

from collections.abc import Callable, Iterable, Sequence

from vintages.files.dates import looks_like_date
from vintages.files.table import fold

ROWS_SEARCHED = 50
IsHeader = Callable[[Sequence[str]], bool]


def naming(names: Iterable[str]) -> IsHeader:
    """A header has one of these names, and no date: a note such as `Date, 2020-01-31` is not one."""
    wanted = {fold(name) for name in names}
    return lambda row: (
        width(row) >= 2 and not wanted.isdisjoint(map(fold, row)) and not any(map(looks_like_date, row[:3]))
    )


def of_dates(row: Sequence[str]) -> bool:
    """A triangle's header has release dates where other rows have values."""
    cells = [cell for cell in row[1:] if cell.strip()]
    return bool(cells) and not row[0].strip().endswith(":") and 2 * sum(map(looks_like_date, cells)) > len(cells)


def width(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def widest(rows: Sequence[Sequence[str]]) -> int:
    """The likeliest header when no row has a known name. The first column may have no name."""
    return max(range(len(rows)), key=lambda place: width(rows[place][1:]))
