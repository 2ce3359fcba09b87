"""Find the leak of a row's own outcome into its features, as when a rolling window is not shifted.

That outcome is known at the row's origin, so no change to later data shows it. Here the origin's own input rows change.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from knowable_pipeline.audit.functions.deadlines import Cutoff, choose_cutoffs
from knowable_pipeline.audit.functions.examples import describe_change, describe_row
from knowable_pipeline.audit.functions.perturber import RowFlags, Tables
from knowable_pipeline.audit.functions.timed_tables import TimedTablesPerturber
from knowable_pipeline.audit.functions.trials import FunctionTrials
from knowable_pipeline.audit.leaks import Leak

CUTOFFS_TRIED = 3


def find_own_outcome_leaks(trials: FunctionTrials) -> Iterator[Leak]:
    """Yield the features that move with their own row's outcome, where that is known at its origin."""
    perturber = trials.perturber
    if not trials.outcomes or not isinstance(perturber, TimedTablesPerturber) or len(trials.cutoffs) < 2:
        return
    # From here on the outcomes are compared like any other column.
    layout = replace(trials.layout, left_out=[name for name in trials.layout.left_out if name not in trials.outcomes])
    with_outcomes = replace(trials, layout=layout, honest=layout.read(trials.function(perturber.tables)))
    for cutoff in choose_cutoffs(trials.cutoffs[1:], CUTOFFS_TRIED):
        previous = trials.cutoffs[trials.cutoffs.index(cutoff) - 1]
        own_rows = {
            name: (previous.moment < group.known) & (group.known <= cutoff.moment)
            for name, group in perturber.groups.items()
        }
        yield from _OwnRowsTrial(with_outcomes, perturber, cutoff, own_rows).find_leaks()


@dataclass(frozen=True)
class _OwnRowsTrial:
    """The trial that changes the input rows which became known between one cutoff and the one before."""

    trials: FunctionTrials
    perturber: TimedTablesPerturber
    cutoff: Cutoff
    own_rows: RowFlags

    def find_leaks(self) -> Iterator[Leak]:
        """Yield the features that move with the one input column behind an outcome.

        An outcome of several inputs, such as price times units, may rightly share one of them with a feature.
        """
        known_outcomes = self._known_outcomes()
        if not known_outcomes:
            return
        moved_by = {
            (table, column): self.trials.columns_moved_by(self._vary(table, column, self.own_rows[table]), self.cutoff)
            for table, columns in self.perturber.value_columns.items()
            for column in columns
        }
        for outcome in known_outcomes:
            inputs = [key for key, moved in moved_by.items() if outcome in moved]
            if len(inputs) != 1:
                continue
            table, column = inputs[0]
            for feature in moved_by[table, column]:
                if feature in self.trials.outcomes or feature not in self.trials.honest.values:
                    continue
                if change := self._describe_first_change(table, column, feature):
                    example = f"A row's own outcome, {outcome!r}, moves it. {change} Shift it by a period first."
                    yield Leak("output", feature, self.cutoff.name, self.cutoff.name, example=example)

    def _known_outcomes(self) -> list[str]:
        """List the outcomes that move with the origin's own input rows, and not with later ones."""
        later_altered = self.perturber.altered(self.cutoff.moment, self.perturber.names)
        own_altered = self.perturber.redrawn(self.own_rows, self.perturber.value_columns)
        moved_by_later = self.trials.columns_moved_by(later_altered, self.cutoff)
        moved_by_own = self.trials.columns_moved_by([own_altered], self.cutoff)
        return sorted(set(self.trials.outcomes).intersection(moved_by_own).difference(moved_by_later))

    def _describe_first_change(self, table: str, column: Hashable, feature: str) -> str | None:
        """Describe how the feature changes when one of the origin's input rows alone takes another value."""
        is_own = self.own_rows[table]
        for row in np.flatnonzero(is_own).tolist():
            for tables in self._vary(table, column, np.arange(len(is_own)) == row):
                if change := describe_change(self.trials, self.trials.first_output([tables]), feature, self.cutoff):
                    cells = describe_row(self.perturber.row(table, row))
                    return f"{change} with another {column!r} in the input row {cells}."
        return None

    def _vary(self, table: str, column: Hashable, is_changed: np.ndarray) -> Iterator[Tables]:
        """Yield the tables with other values in these rows. Only an extreme one is sure to move a maximum or a flag."""
        yield self.perturber.redrawn({table: is_changed}, {table: [column]})
        original = self.perturber.tables[table]
        if original[column].dtype.kind in "iuf":
            values = original[column].astype(float)
            for extreme in (values.max() + 1, values.min() - 1):
                changed = original.copy()
                changed[column] = values.mask(is_changed, extreme)
                yield self.perturber.tables | {table: changed}
