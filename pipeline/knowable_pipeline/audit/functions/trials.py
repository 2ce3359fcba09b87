"""Call the function on changed copies of its tables, and see what changes in its rows up to a cutoff."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from knowable_pipeline.audit.functions.deadlines import Cutoff, DeadlineRule
from knowable_pipeline.audit.functions.moments import BEFORE_ALL, MICROSECONDS_IN_DAY
from knowable_pipeline.audit.functions.output_rows import FunctionOutput, OutputLayout, OutputRows, compare_columns
from knowable_pipeline.audit.functions.perturber import Perturber, Tables
from knowable_pipeline.audit.leaks import Leak, add_cause
from knowable_vintages.calendar.periods import Day

# What a leak names in place of a column, when rows come or go.
ROWS = "(rows)"


@dataclass
class CutoffFinding:
    """What the trials at one cutoff showed, and which of them could be made."""

    leaks: list[Leak] = field(default_factory=list)
    deleted: bool = False
    thinned: bool = False
    altered: bool = False
    # Without the later data, the function still made every row up to the cutoff.
    reproduced: bool = False

    @property
    def checked(self) -> bool:
        """Whether any trial could be made."""
        return self.deleted or self.thinned or self.altered

    @property
    def is_proved_by_deletion(self) -> bool:
        """Whether every row up to the cutoff was compared with later rows taken away."""
        return self.reproduced or self.thinned


@dataclass
class FunctionTrials:
    """The trials of one function, under one meaning of its origins."""

    function: Callable[[Tables], FunctionOutput]
    layout: OutputLayout
    perturber: Perturber
    # The function's rows from the tables as they were given.
    honest: OutputRows
    rule: DeadlineRule
    tolerance: float
    # The output's columns that may come from the future.
    outcomes: list[str]
    # The first exception that the function raised in a trial.
    first_error: str = ""

    @cached_property
    def cutoffs(self) -> list[Cutoff]:
        """Every cutoff of the honest output, in order."""
        return self.rule.cutoffs(self.honest.origins)

    def check(self, cutoff: Cutoff, moment: int, names: Sequence[str]) -> CutoffFinding:
        """Delete or alter the rows of these groups that became known after a moment, and compare up to the cutoff."""
        finding = CutoffFinding()
        origins = self.honest_until(cutoff).moments
        output = self.first_output(self.perturber.deleted(moment, names))
        if output is not None:
            # The last origins may go with the data that they are taken from, or for want of an outcome.
            due_by = output.moments.max(initial=BEFORE_ALL)
            if not self.outcomes:
                due_by = max(due_by, self.perturber.rows_due_by(moment))
            finding.leaks += self._compare(output, cutoff, due_by)
            finding.deleted = True
            finding.reproduced = bool(origins.max() <= due_by)
        if not finding.reproduced:
            output = self.first_output(self.perturber.thinned(moment, names))
            # Where whole origins go with the rows, this is another calendar and shows nothing.
            if output is not None and np.isin(origins, output.moments).all():
                finding.leaks += self._compare(output, cutoff)
                finding.thinned = True
        if self.perturber.always_alters or not finding.is_proved_by_deletion:
            output = self.first_output(self.perturber.altered(moment, names))
            if output is not None:
                finding.leaks += self._compare(output, cutoff)
                finding.altered = True
        return finding

    def columns_moved_by(self, variants: Iterable[Tables], cutoff: Cutoff) -> list[str]:
        """List the columns that any of these tables changes, up to the cutoff."""
        columns = []
        for tables in variants:
            output = self.first_output([tables])
            if output is not None:
                columns += [leak.column for leak in self._compare(output, cutoff)]
        return list(dict.fromkeys(columns))

    def unrepeatable_columns(self, tables: Tables) -> list[str]:
        """List the columns that differ when the function is called again on the tables as they were given."""
        output = self.layout.read(self.function(tables))
        return [leak.column for leak in self._compare(output, self.cutoffs[-1])]

    def trace(self, leak: Leak, cutoff: Cutoff) -> Leak:
        """Return a leak with how far ahead it reads, and through which tables or series."""
        day, time_of_day = divmod(cutoff.moment, MICROSECONDS_IN_DAY)

        def probe(later_day: Day, names: Sequence[str]) -> bool:
            finding = self.check(cutoff, later_day * MICROSECONDS_IN_DAY + time_of_day, names)
            return any(found.column == leak.column for found in finding.leaks)

        last_day = Day(self.perturber.last_known // MICROSECONDS_IN_DAY)
        return add_cause(leak, probe, Day(day), last_day, self.perturber.names)

    def first_output(self, variants: Iterable[Tables]) -> OutputRows | None:
        """Return the function's rows from the first of these tables that it accepts, or None if it fails on all."""
        for tables in variants:
            try:
                with warnings.catch_warnings(action="ignore"):
                    return self.layout.read(self.function(tables))
            except Exception as error:  # honest code may well fail on a history of two months
                self.first_error = self.first_error or f"{type(error).__name__}: {error}".splitlines()[0]
        return None

    def honest_until(self, cutoff: Cutoff) -> OutputRows:
        """Return the honest rows up to a cutoff."""
        return self.honest.pick(self._honest_deadlines <= cutoff.moment)

    def origin_name(self, rows: OutputRows, row: int) -> str:
        """Return the name of one row's origin."""
        return self.rule.names(rows.origins[[row]])[0]

    @cached_property
    def _honest_deadlines(self) -> np.ndarray:
        return self.rule.deadlines(self.honest.origins)

    def _compare(self, output: OutputRows, cutoff: Cutoff, rows_due_by: int | None = None) -> Iterator[Leak]:
        """Yield a leak if rows up to the cutoff came or went, and one for each column that changed in the others.

        With `rows_due_by`, the rows of later origins may be missing.
        """
        honest = self.honest_until(cutoff)
        changed = output.pick(self.rule.deadlines(output.origins) <= cutoff.moment)
        if not honest.values.index.equals(changed.values.index):
            lost = honest.missing_from(changed)
            if rows_due_by is not None:
                lost = lost.pick(lost.moments <= rows_due_by)
            gained = changed.missing_from(honest)
            if names := [self._first_origin(rows) for rows in (lost, gained) if len(rows)]:
                yield Leak("output", ROWS, cutoff.name, min(names))
            honest, changed = honest.align(changed)
        if honest.values.equals(changed.values):
            return
        for column in dict.fromkeys([*honest.values.columns, *changed.values.columns]):
            differs, largest = compare_columns(honest.values.get(column), changed.values.get(column), self.tolerance)
            if differs.any():
                yield Leak("output", column, cutoff.name, self._first_origin(honest.pick(differs)), largest)

    def _first_origin(self, rows: OutputRows) -> str:
        return self.origin_name(rows, int(rows.moments.argmin()))
