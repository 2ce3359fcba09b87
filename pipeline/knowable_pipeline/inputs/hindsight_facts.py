"""Make the facts that a careless backtest would see: already revised. They show how much hindsight flatters it."""

from dataclasses import replace

import numpy as np

from knowable_vintages.calendar.periods import Day
from knowable_vintages.packed_keys import pack_keys
from knowable_vintages.queries.as_of import facts_as_of
from knowable_vintages.queries.facts import Facts, History


def backdate_revisions(facts: Facts, day: Day) -> Facts:
    """Return facts in which each period appears when it really did, but with the value that it had on a later day."""
    changed = {}
    for name, series in facts.series.items():
        first = series.first_releases()
        later = facts_as_of(series.history, day)
        places = np.searchsorted(pack_keys(first.end, first.entity), pack_keys(later.end, later.entity))
        history = History.from_ordered(later.entity, later.end, first.released[places], later.value)
        changed[name] = replace(series, history=history)
    return Facts(changed, facts.entities)
