"""The ways in which a column can change, each as a series whose mean would move."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from knowable_pipeline.diagnostics.columns import Column, design
from knowable_pipeline.diagnostics.dataset import Dataset
from knowable_pipeline.diagnostics.layout import Layout

MOST_PAIRS = 28


@dataclass(frozen=True)
class Signal:
    """One way in which a column can differ, as a series whose mean would move."""

    column: str
    aspect: str
    values: np.ndarray
    partner: str = ""

    def changes(self, rises: bool) -> dict[str, str]:
        """The words for a change in this signal, for each column that it concerns."""
        if self.partner:
            return {name: f"another relation to {other}" for name, other in permutations([self.column, self.partner])}
        if self.aspect == "mix of categories":
            return {self.column: "another mix of categories"}
        return {self.column: f"a {'higher' if rises else 'lower'} {self.aspect}"}


def signals_of(data: Dataset) -> list[Signal]:
    """The signals that vary, with one value for each origin."""
    signals = []
    numbers = {}
    for column in data.features:
        if column.levels:
            signals += [Signal(column.name, "mix of categories", values) for values in column.encoded.T]
        elif column.varies:
            numbers[column.name] = values = column.encoded[:, 0]
            signals.append(Signal(column.name, "level", values))
            signals.append(Signal(column.name, "spread", np.abs(values - np.nanmedian(values))))
        signals.append(Signal(column.name, "share of missing values", 1.0 - column.known))
    if len(numbers) > 1:
        # Chosen from all rows alike, so the choice knows nothing of the split.
        names = list(numbers)
        first, second = np.triu_indices(len(numbers), 1)
        closeness = np.abs(np.corrcoef(np.nan_to_num(list(numbers.values()))))[first, second]
        for pair in np.argsort(-closeness)[:MOST_PAIRS]:
            one = names[first[pair]]
            other = names[second[pair]]
            signals.append(Signal(one, "relation", numbers[one] * numbers[other], other))
    means = data.layout.origin_means(np.column_stack([signal.values for signal in signals]))
    series = [Column("", values, winsorised=False) for values in means.round(9).T]
    layout = Layout.series(len(means), data.ordered)
    return [
        replace(signal, values=design([column], layout).matrix[:, 0])
        for signal, column in zip(signals, series, strict=True)
        if column.varies
    ]
