"""Measure how late a series was published, and how much it was revised."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_vintages.calendar.cadence import Months
from knowable_vintages.calendar.periods import month_of, period_ending
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.as_of import as_of_views
from knowable_vintages.queries.facts import Facts
from knowable_vintages.queries.loading import add_unchanged_releases, load_facts

# A period has settled once its growth stays this near to the latest, in standard deviations of growth.
SETTLED_WITHIN = 0.1


@dataclass(frozen=True)
class _AsOfLookup:
    """A way to look up one series' periods as of any day. `ends` has the last day of each period, in order."""

    facts: Facts
    name: str
    ends: np.ndarray

    def values(self, positions: np.ndarray, days: np.ndarray) -> np.ndarray:
        """Return the value of each period, given by its position, as of the day beside it."""
        ends = self.ends[positions]
        view = as_of_views(self.facts, [self.name], Months(), days, month_of(ends), 1)[self.name]
        values = np.full(len(positions), np.nan)
        is_asked = view.facts.end == ends[view.day_indices]
        values[view.day_indices[is_asked]] = view.facts.value[is_asked]
        return np.where(positions >= 0, values, np.nan)

    def growth(self, positions: np.ndarray, days: np.ndarray) -> np.ndarray:
        """Return 100 times the log change from the period before. Both come from one vintage, so a base cancels."""
        now = self.values(positions, days)
        before = self.values(positions - 1, days)
        with np.errstate(all="ignore"):
            return np.where((now > 0) & (before > 0), 100 * np.log(now / before), np.nan)


def load_revisions(archive: Archive, name: str, entity: str | None) -> Facts:
    """Load one series of one entity, with all its releases."""
    return add_unchanged_releases(archive, load_facts(archive, [name], entity), [name])


def revision_table(facts: Facts, name: str, nth: int = 3, entity: int = 0) -> pd.DataFrame:
    """Return a row for each period, with its first, nth and latest values and growth.

    `first_seen` is false where the archive missed the true first release.
    """
    facts = facts.for_series_and_entity(name, entity)
    history = facts.history(name)
    vintages = facts.vintages(name)
    if nth < 1:
        raise InputError("--nth must be 1 or more.")
    if not len(history.end):
        raise InputError(f"{name!r} has no values.")
    ends, firsts, counts = np.unique(history.end, return_index=True, return_counts=True)
    periods = period_ending(ends, facts.series[name].frequency)
    lookup = _AsOfLookup(facts, name, ends)
    positions = np.arange(len(periods))
    first_days = history.released[firsts].astype("int64")
    nth_vintage = np.searchsorted(vintages, first_days) + nth - 1
    has_nth = nth_vintage < len(vintages)
    nth_days = vintages[np.minimum(nth_vintage, len(vintages) - 1)]
    latest_days = np.full(len(periods), vintages[-1])
    table = pd.DataFrame(
        {
            "period": periods.astype("M8[D]").astype("M8[s]"),
            "first_released": first_days.astype("M8[D]").astype("M8[s]"),
        }
    )
    table["delay_days"] = first_days - ends
    for suffix, revision, measure in (("", "revision", lookup.values), ("_growth", "growth_revision", lookup.growth)):
        table[f"first{suffix}"] = measure(positions, first_days)
        table[f"nth{suffix}"] = np.where(has_nth, measure(positions, nth_days), np.nan)
        table[f"latest{suffix}"] = measure(positions, latest_days)
        table[revision] = table[f"latest{suffix}"] - table[f"first{suffix}"]
    table["times_revised"] = counts - 1
    table["days_to_settle"] = _settling_days(lookup, table) - first_days
    # History that came with the first vintage, or after later periods, was public before the archive saw it.
    earliest_of_later = np.append(np.minimum.accumulate(first_days[::-1])[::-1][1:], first_days.max() + 1)
    came_with_later = first_days == earliest_of_later
    table["first_seen"] = (first_days < earliest_of_later) | (came_with_later & (first_days > vintages[0]))
    return table


def _settling_days(lookup: _AsOfLookup, table: pd.DataFrame) -> np.ndarray:
    """Return the day from which each period stayed near its latest value.

    It goes by growth, so that a new base year unsettles nothing, or by level for a series that has no growth.
    """
    history = lookup.facts.history(lookup.name)
    by_growth = bool((history.value[~np.isnan(history.value)] > 0).all()) and table["latest_growth"].count() > 1
    latest = table["latest_growth" if by_growth else "latest"].to_numpy()
    measure = lookup.growth if by_growth else lookup.values
    # A fact changes the growth of its own period, and of the next.
    own = np.searchsorted(lookup.ends, history.end)
    updates = pd.DataFrame({"position": np.concatenate([own, own + 1]), "day": np.tile(history.released, 2)})
    updates = updates[updates["position"] < len(latest)].drop_duplicates().sort_values(["position", "day"])
    updates = updates.assign(value=measure(updates["position"].to_numpy(), updates["day"].to_numpy())).dropna()
    band = SETTLED_WITHIN * np.nan_to_num(pd.Series(latest).std())
    is_off = ~((updates["value"] - latest[updates["position"].to_numpy()]).abs() <= band)
    is_off_now_or_later = is_off[::-1].groupby(updates["position"]).cummax()[::-1]
    settled = updates[~is_off_now_or_later]
    return settled.groupby("position")["day"].min().reindex(range(len(latest))).to_numpy(float)


def revision_summary(table: pd.DataFrame) -> dict[str, float]:
    """Summarize a revision table, over the periods whose first release the archive saw."""
    seen = table[table["first_seen"]]
    return {
        "periods": len(seen),
        "median_delay_days": seen["delay_days"].median(),
        "share_revised": (seen["times_revised"] > 0).mean(),
        "mean_revision": seen["revision"].mean(),
        "mean_absolute_revision": seen["revision"].abs().mean(),
        "mean_growth_revision": seen["growth_revision"].mean(),
        "mean_absolute_growth_revision": seen["growth_revision"].abs().mean(),
        "median_days_to_settle": seen["days_to_settle"].median(),
    }
