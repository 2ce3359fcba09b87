"""The options that say how a source's files are written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from knowable_vintages.calendar.periods import Frequency

# A value that `where` may ask of a column.
Wanted = bool | str


def wanted_texts(wanted: Wanted | list[Wanted]) -> list[str]:
    """Return the value or values that `where` asks of one column, as a list of texts."""
    return [str(value) for value in wanted] if isinstance(wanted, list) else [str(wanted)]


@dataclass(frozen=True)
class ParseOptions:
    """How to parse a file. Most fields are the source's keys of the same name."""

    encoding: str = "utf-8-sig"
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    # The study's zone, in which a day ends, and the zone in which the source writes, if it names one.
    timezone: str = "UTC"
    source_timezone: str | None = None
    # An event's time is a moment, like a release's. A period's only names a day of the source's own calendar.
    lists_events: bool = False
    table: int | None = None
    where: Mapping[str, Wanted | list[Wanted]] = field(default_factory=dict)
    missing: Sequence[str] | None = None
    frequency: Frequency | None = None
    weeks: str | None = None
    # Only where every row of data has a number or a date can labels and notes be told from it.
    has_dated_rows: bool = True
    # Parquet's times of day are slow to turn into text, and only release dates and a source's zone need them.
    keeps_times: bool = False
    # Headings of the columns whose blanks repeat the label above them, as in a pivot table. The outermost is first.
    filled_down: Sequence[str] = ()

    def wanted_in(self, headings: Sequence[str]) -> list[str]:
        """Return the values that `where` names for any of these columns."""
        folded = {heading.strip().casefold() for heading in headings}
        given = [values for column, values in self.where.items() if column.strip().casefold() in folded]
        return [text for values in given for text in wanted_texts(values)]
