"""The newest 13 observations of the four real series at 696 month ends."""

import numpy as np
import pandas as pd

from benchmarks.measuring import call, real_data, report, scratch
from knowable_pipeline.stages.workspace import RunOptions, open_workspace
from knowable_vintages.calendar.cadence import Months
from knowable_vintages.calendar.periods import last_day, parse_month
from knowable_vintages.queries.as_of import as_of_views
from knowable_vintages.queries.facts import Facts
from knowable_vintages.queries.loading import load_facts
from knowable_vintages.queries.stored import stored_facts

SERIES = ["EMPLOY", "HSTARTS", "IPT", "RUC"]
NEWEST = 13
MONTHS = parse_month("2024-03") - np.arange(696)[::-1]


def pandas_loop(facts: pd.DataFrame) -> np.ndarray:
    """Return each month's newest values, by filtering and grouping once for each month."""
    found = []
    for day in last_day(MONTHS).astype("M8[D]"):
        newest = facts[facts["released"] <= day].groupby(["series", "period"]).tail(1).dropna(subset="value")
        found.append(newest.groupby("series").tail(NEWEST))
    return pd.concat(found).sort_values("series", kind="stable")["value"].to_numpy()


def one_query(facts: Facts) -> np.ndarray:
    """Return the same values from one as-of query."""
    found = []
    # A series' newest observation is at most a few months old, so a window of 13 + 6 months holds them.
    for view in as_of_views(facts, SERIES, Months(), last_day(MONTHS), MONTHS, NEWEST + 6).values():
        view = view.in_order()
        from_end = np.searchsorted(view.day_indices, view.day_indices, "right") - np.arange(len(view.day_indices))
        found.append(view.facts.value[from_end <= NEWEST])
    return np.concatenate(found)


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    with scratch() as home:
        workspace = open_workspace("recession", RunOptions(home, real_data("us-2024-03")))
        workspace.ingest()
        archive = workspace.results().archive
        table = stored_facts(archive, SERIES)
        facts = load_facts(archive, SERIES, None)
        baseline = call(lambda: pandas_loop(table), 2)
        ours = call(lambda: one_query(facts), 5)
    np.testing.assert_array_equal(ours.result, baseline.result)
    report("696 month-end views, both from facts in memory", ours, baseline, "50x faster")
