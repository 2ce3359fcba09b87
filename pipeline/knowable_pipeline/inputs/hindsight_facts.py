"""The facts as a careless backtest sees them."""

from dataclasses import replace

import numpy as np

from knowable_vintages.calendar.cadence import Months
from knowable_vintages.queries.as_of import views
from knowable_vintages.queries.facts import COMMON, Facts


def with_later_values(facts: Facts, day: int) -> Facts:
    """Each period appears when it really did, but already with the value that it had on a later day."""
    changed = {}
    months = Months()
    for name, series in facts.series.items():
        first, last = months.step_of(facts.span([name]))
        view = views(facts, [name], months, np.array([day]), np.array([last]), last - first + 1)[name]
        history = view.history
        first_release = history.released[history.is_first][np.cumsum(history.is_first) - 1]
        if series.fills_with_zero:  # a figure that came late took the place of a zero
            zeros = history.pick(history.entity == COMMON)
            first_release = np.minimum(first_release, zeros.released[np.searchsorted(zeros.end, history.end)])
        changed[name] = replace(series, history=history._replace(released=first_release).only(np.sort(view.rows)))
    return Facts(changed, facts.entities)
