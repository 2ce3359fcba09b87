"""Refuse a copy of a list of events that would wipe out history, as one mistyped date can make it do."""

import shlex

import numpy as np
import pandas as pd

from knowable_vintages.calendar.periods import day_text
from knowable_vintages.errors import InputError
from knowable_vintages.packed_keys import pack_keys, unpack_keys
from knowable_vintages.readers.events.copies import EventList

# Most of the events of a day may be cancelled, but hardly those of so many days running, nor so many.
DAYS_RUNNING = 3
MANY_EVENTS = 20


def worst_loss(before: pd.DataFrame, after: pd.DataFrame, ends: np.ndarray, is_released: np.ndarray) -> str | None:
    """Describe what the later events lack, if that is most of a released period, or most of several days running."""
    periods = _losses(before, after, np.searchsorted(ends, before["day"]), np.searchsorted(ends, after["day"]))
    if len(emptied := periods[periods["is_most"] & is_released[periods.index]]):
        held, lost = emptied[["held", "lost"]].iloc[0]
        return f"{lost:,} of the {held:,} events of the period to {day_text(ends[emptied.index[0]])}"
    days = _losses(before, after, before["day"].to_numpy(), after["day"].to_numpy())
    for _, run in days[days["is_most"]].groupby((~days["is_most"]).cumsum()):
        if len(run) >= DAYS_RUNNING or run["lost"].sum() >= MANY_EVENTS:
            first, last = day_text(run.index[0]), day_text(run.index[-1])
            return f"{run['lost'].sum():,} of the {run['held'].sum():,} events from {first} to {last}"
    return None


def _losses(
    before: pd.DataFrame, after: pd.DataFrame, groups_before: np.ndarray, groups_after: np.ndarray
) -> pd.DataFrame:
    """Count the events that each group `held` and that its entities have `lost`, and tell whether that `is_most`."""
    held = pd.Series(pack_keys(groups_before, before["entity"].to_numpy())).value_counts()
    kept = pd.Series(pack_keys(groups_after, after["entity"].to_numpy())).value_counts()
    lost = (held - kept.reindex(held.index, fill_value=0)).clip(lower=0)
    totals = pd.DataFrame({"held": held, "lost": lost}).groupby(unpack_keys(held.index.to_numpy())[0]).sum()
    return totals.assign(is_most=2 * totals["lost"] > totals["held"])


def ask_about_loss(events: EventList, loss: str, source: str) -> InputError:
    """Return the question whether a copy really removes these events."""
    file = events.copy.file
    return InputError(
        f"{file} would remove {loss}. It is taken to hold every event from its oldest, {day_text(events.span.first)} "
        f"in row {events.end_lines[0]}, to its newest, {day_text(events.span.last)} in row {events.end_lines[1]}. If "
        "such a row is a stray, correct it. If the file is of other entities, join the files. If the events really "
        f"are gone, run `knowable accept STUDY {shlex.join([source, file])}`.",
        asks={"corrections": None},
        receipt=events.copy.receipt,
    )
