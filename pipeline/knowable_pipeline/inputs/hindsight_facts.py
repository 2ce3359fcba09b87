"""Make the facts that a careless backtest would see: already revised. They show how much hindsight flatters it."""

from dataclasses import replace

import numpy as np
from typing_extensions import override

from knowable_vintages.calendar.periods import Day
from knowable_vintages.packed_keys import pack_keys
from knowable_vintages.queries.as_of import facts_as_of
from knowable_vintages.queries.facts import Facts, History, Series


class _Backdated(Facts):
    """Facts with hindsight. A first release, or an earlier view, is still what it really was."""

    def __init__(self, series: dict[str, Series], real: Facts) -> None:
        super().__init__(series, real.entities)
        self._real = real

    @override
    def as_published(self) -> Facts:
        return self._real


def backdate_revisions(facts: Facts, day: Day) -> Facts:
    """Return facts in which each period appears when it really did, but with the value that it had on a later day."""
    changed = {}
    for name, series in facts.series.items():
        first = series.first_releases()
        later = facts_as_of(series.history, day)
        places = np.searchsorted(pack_keys(first.end, first.entity), pack_keys(later.end, later.entity))
        history = History.from_ordered(later.entity, later.end, first.released[places], later.value)
        changed[name] = replace(series, history=history)
    return _Backdated(changed, facts)
