"""Call the function on other futures, and see what changes in its rows up to a cutoff."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from knowable_pipeline.audit.functions.fact_frames import FactFrame
from knowable_pipeline.audit.functions.keyed_rows import Rows, differing
from knowable_pipeline.audit.functions.moments import DAY, NEVER
from knowable_pipeline.audit.functions.timed_tables import Tables, TimedTables
from knowable_pipeline.audit.functions.timetable import Cutoff, Timetable
from knowable_pipeline.audit.leaks import Leak, trace

ROWS = "(rows)"


@dataclass
class Finding:
    """What the trials at one cutoff showed, and which of them could be made."""

    leaks: list[Leak] = field(default_factory=list)
    deleted: bool = False
    thinned: bool = False
    altered: bool = False
    # Without the later data, the function still made every row up to the cutoff.
    reproduced: bool = False

    @property
    def checked(self) -> bool:
        return self.deleted or self.thinned or self.altered


@dataclass
class Trials:
    call: Callable[[Tables], Rows]
    futures: FactFrame | TimedTables
    honest: Rows
    timetable: Timetable
    tolerance: float
    has_outcomes: bool
    first_error: str = ""

    def at(self, cutoff: Cutoff, after: int, names: Sequence[str]) -> Finding:
        """What changes up to the cutoff when the data of these names that is known after a moment does."""
        finding = Finding()
        stamps = self.until(self.honest, cutoff).stamps
        if shorter := self.first_output(self.futures.without(after, names)):
            # The last origins may go with the data that they are taken from, or for want of an outcome.
            due = max(shorter.stamps.max(initial=NEVER), NEVER if self.has_outcomes else self.futures.rows_due(after))
            finding.leaks += self.differences(shorter, cutoff, due)
            finding.deleted = True
            finding.reproduced = bool(stamps.max() <= due)
        if not finding.reproduced:
            thinner = self.first_output(self.futures.thinned(after, names))
            # Where whole origins go with the rows, this is another calendar and shows nothing.
            if thinner and np.isin(stamps, thinner.stamps).all():
                finding.leaks += self.differences(thinner, cutoff)
                finding.thinned = True
        needs_altering = self.futures.always_altered or not (finding.reproduced or finding.thinned)
        if needs_altering and (altered := self.first_output(self.futures.altered(after, names))):
            finding.leaks += self.differences(altered, cutoff)
            finding.altered = True
        return finding

    def differences(self, output: Rows, cutoff: Cutoff, rows_due_by: int | None = None) -> Iterator[Leak]:
        ours, theirs = self.until(self.honest, cutoff), self.until(output, cutoff)
        if not ours.values.index.equals(theirs.values.index):
            lost = ours.missing_from(theirs)
            if rows_due_by is not None:
                lost = lost.pick(lost.stamps <= rows_due_by)
            if names := [self._first_name(rows) for rows in (lost, theirs.missing_from(ours)) if len(rows.origins)]:
                yield Leak("output", ROWS, cutoff.name, min(names))
            places = theirs.values.index.get_indexer(ours.values.index)
            ours = ours.pick(places >= 0)
            theirs = Rows(ours.origins, theirs.values.iloc[places[places >= 0]])
        for column in dict.fromkeys([*ours.values, *theirs.values]):
            differs, largest = differing(ours.values.get(column), theirs.values.get(column), self.tolerance)
            if differs.any():
                yield Leak("output", column, cutoff.name, self._first_name(ours.pick(differs)), largest)

    def columns_moved_by(self, variants: Iterable[Tables], cutoff: Cutoff) -> list[str]:
        outputs = filter(None, (self.first_output([tables]) for tables in variants))
        return list(dict.fromkeys(leak.column for output in outputs for leak in self.differences(output, cutoff)))

    def unrepeatable_columns(self, tables: Tables) -> list[str]:
        last = self.timetable.cutoffs(self.honest.origins)[-1]
        return [leak.column for leak in self.differences(self.call(tables), last)]

    def traced(self, leak: Leak, cutoff: Cutoff) -> Leak:
        day, time_of_day = divmod(cutoff.moment, DAY)

        def probe(later_day: int, names: Sequence[str]) -> bool:
            finding = self.at(cutoff, later_day * DAY + time_of_day, names)
            return any(found.column == leak.column for found in finding.leaks)

        return trace(leak, probe, day, self.last_known() // DAY, self.futures.names)

    def last_known(self) -> int:
        return max(int(known.max(initial=NEVER)) for known in self.futures.known.values())

    def first_output(self, variants: Iterable[Tables]) -> Rows | None:
        for tables in variants:
            try:
                with warnings.catch_warnings(action="ignore"):
                    return self.call(tables)
            except Exception as error:  # honest code may well fail on a history of two months
                self.first_error = self.first_error or f"{type(error).__name__}: {error}".splitlines()[0]
        return None

    def until(self, rows: Rows, cutoff: Cutoff) -> Rows:
        return rows.pick(self.timetable.deadlines(rows.origins) <= cutoff.moment)

    def _first_name(self, rows: Rows) -> str:
        return self.timetable.names(rows.origins[[rows.stamps.argmin()]])[0]
