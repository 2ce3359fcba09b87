"""Delays as people write them: whole months, or `3 days`."""

import re
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from knowable_vintages.calendar.periods import first_day, last_day, month_of


def _plain_lag(lag: object) -> int | str:
    match = re.fullmatch(r"(\d{1,4}) *(days?|months?)?", str(lag).strip().lower())
    if not match:
        raise ValueError(f"{lag!r} is not a lag. Write whole months (`1`) or days (`3 days`), zero or more.")
    return f"{int(match[1])} days" if (match[2] or "").startswith("day") else int(match[1])


Lag = Annotated[int | str, BeforeValidator(_plain_lag)]


def after_lag(days: np.ndarray, lag: Lag) -> np.ndarray:
    """Add a lag to each day. A month's last day, some months on, is again a month's last day."""
    if isinstance(lag, str):
        return days + int(lag.split()[0])
    months = month_of(days)
    later = months + lag
    same_day = np.minimum(first_day(later) + days - first_day(months), last_day(later))
    return np.where(days == last_day(months), last_day(later), same_day)


def negated(lag: Lag) -> Lag:
    """Return the lag that goes as far back as this one goes forward."""
    return f"-{lag}" if isinstance(lag, str) else -lag
