"""Turn each way in which a column can drift into a *signal*: a series whose mean would then move."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from knowable_pipeline.diagnostics.data.columns import Column, design_matrix
from knowable_pipeline.diagnostics.data.dataset import Dataset
from knowable_pipeline.diagnostics.data.row_index import RowIndex

MAX_PAIRS = 28


@dataclass(frozen=True)
class Signal:
    """One aspect of a column, such as its level or its spread, as a series."""

    column: str
    aspect: str
    values: np.ndarray
    # The other column, if the aspect is the relation between two.
    partner: str = ""

    def describe_change(self, rises: bool) -> dict[str, str]:
        """Return the words for a change in this signal, for each column that it concerns."""
        if self.partner:
            return {name: f"another relation to {other}" for name, other in permutations([self.column, self.partner])}
        if self.aspect == "mix of categories":
            return {self.column: "another mix of categories"}
        return {self.column: f"a {'higher' if rises else 'lower'} {self.aspect}"}


def make_signals(data: Dataset) -> list[Signal]:
    """Return the features' signals that vary, standardised and with one value for each origin."""
    signals = []
    numeric = {}
    for column in data.features:
        if column.categories:
            signals += [Signal(column.name, "mix of categories", values) for values in column.encoded.T]
        elif column.varies:
            values = column.encoded[:, 0]
            numeric[column.name] = values
            signals.append(Signal(column.name, "level", values))
            signals.append(Signal(column.name, "spread", np.abs(values - np.nanmedian(values))))
        signals.append(Signal(column.name, "share of missing values", 1.0 - column.known))
    signals += _relation_signals(numeric)

    means = data.index.origin_means(np.column_stack([signal.values for signal in signals]))
    columns = [Column("", values, winsorised=False) for values in means.round(9).T]
    index = RowIndex.single_series(len(means), data.ordered)
    return [
        replace(signal, values=design_matrix([column], index).values[:, 0])
        for signal, column in zip(signals, columns, strict=True)
        if column.varies
    ]


def _relation_signals(numeric: dict[str, np.ndarray]) -> list[Signal]:
    """Return the products of the most correlated pairs. They are chosen from all rows alike, blind to the split."""
    if len(numeric) < 2:
        return []
    names = list(numeric)
    first, second = np.triu_indices(len(names), 1)
    correlations = np.abs(np.corrcoef(np.nan_to_num(list(numeric.values()))))[first, second]
    pairs = [(names[first[pair]], names[second[pair]]) for pair in np.argsort(-correlations)[:MAX_PAIRS]]
    return [Signal(one, "relation", numeric[one] * numeric[other], other) for one, other in pairs]
