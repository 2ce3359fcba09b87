"""How often an honest list of events is asked about a silence, and how often a missing month is."""

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import first_day, month_of, parse_day, weekday
from knowable_vintages.readers.events.coverage import Coverage, DaySpan, DeclaredCoverage
from knowable_vintages.readers.events.silences import EventRate, is_christmas

KINDS = ("slow start", "closed weekends", "Christmas break", "five a month", "all of these")
RUNS = 500


def simulated(kind: str, seed: int) -> pd.DataFrame:
    """Simulate one to five years of orders, of one to three lines each."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    start = int(first_day(month_of(parse_day("2018-01-01")) + random.integers(12)))
    days = start + np.arange(random.integers(365, 5 * 365))
    rates = np.full(len(days), 5 / 30 if kind == "five a month" else 10 ** random.uniform(-0.8, 2))
    if kind in ("slow start", "all of these"):
        rates *= np.clip((days - start - random.integers(28)) / random.integers(30, 365), 0, 1) ** random.uniform(1, 3)
    if kind in ("closed weekends", "all of these"):
        rates[weekday(days) > 4] = 0
    if kind in ("Christmas break", "all of these"):
        rates[is_christmas(days - random.integers(-2, 3)) & is_christmas(days + random.integers(8))] = 0
    orders = pd.DataFrame({"day": np.repeat(days, random.poisson(rates))})
    orders["entity"] = random.integers(1, 500, len(orders))
    return orders.loc[orders.index.repeat(random.integers(1, 4, len(orders)))]


def is_asked_about(events: pd.DataFrame, is_in_monthly_files: bool = False) -> bool:
    """Tell whether any silence in a list of events would raise a question."""
    rate = EventRate(events)
    months = month_of(rate.days)
    parts = np.split(rate.days, np.flatnonzero(np.diff(months)) + 1) if is_in_monthly_files else [rate.days]
    periods = first_day(np.arange(months[0], months[-1] + 2))
    coverage = Coverage(DeclaredCoverage(None, None, [], []), periods, pd.Series(rate.days, rate.days))
    files = [DaySpan(part[0], part[-1]) for part in parts]
    return bool(coverage.complete_periods(rate, files, seen=rate.days[-1] + 1)[1])


def main() -> None:
    """Print how often each kind of list raises a question."""
    print(f"Share of {RUNS} lists that are asked about: in one file, in monthly files, and with a late month cut out")
    for kind in KINDS:
        asked = np.zeros(3)
        for events in (simulated(kind, seed) for seed in range(5000, 5000 + RUNS)):
            months = month_of(events["day"])
            cut = events[months != months.max() - 2]
            asked += is_asked_about(events), is_asked_about(events, True), is_asked_about(cut, True)
        print(f"{kind:>16}: " + "  ".join(f"{share:6.1%}" for share in asked / RUNS))
