"""Make the facts that a careless backtest would see: already revised. They show how much hindsight flatters it."""

from dataclasses import replace

import numpy as np

from knowable_vintages.calendar.cadence import Months
from knowable_vintages.calendar.periods import Day
from knowable_vintages.queries.as_of import as_of_views
from knowable_vintages.queries.facts import COMMON, Facts


def backdate_revisions(facts: Facts, day: Day) -> Facts:
    """Return facts in which each period appears when it really did, but with the value that it had on a later day."""
    changed = {}
    months = Months()
    for name, series in facts.series.items():
        first, last = months.step_of(np.array(facts.span([name])))
        view = as_of_views(facts, [name], months, np.array([day]), np.array([last]), last - first + 1)[name]
        history = view.history
        first_release = history.released[history.is_first][np.cumsum(history.is_first) - 1]
        if series.fills_with_zero:  # a figure that came late took the place of a zero
            zeros = history.pick(history.entity == COMMON)
            first_release = np.minimum(first_release, zeros.released[np.searchsorted(zeros.end, history.end)])
        backdated = history._replace(released=first_release).only(np.sort(view.rows))
        changed[name] = replace(series, history=backdated)
    return Facts(changed, facts.entities)
