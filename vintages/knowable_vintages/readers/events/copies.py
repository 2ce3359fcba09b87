"""Hold a copy of a list of events, and splice it in place of the days that earlier copies held."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.calendar.periods import Day
from knowable_vintages.readers.events.coverage import DaySpan
from knowable_vintages.readers.parts import Copy

NO_ENTITY = 0
LONGEST_WINDOW_DAYS = 31


@dataclass(frozen=True)
class EventList:
    """One copy's events. It holds every event of its `span`, but perhaps only part of the first and last day.

    `rows` have `entity` (an index in `entities`), `day`, perhaps `recorded`, and `amountN` for the Nth series.
    """

    copy: Copy
    rows: pd.DataFrame
    entities: pa.Array
    span: DaySpan
    # The lines of its oldest and newest event.
    end_lines: tuple[int, int]
    # For the rows of the first and the last day, the time of day in seconds, where the file gives it.
    moments: pd.Series
    # For the same rows, what a column such as `order_id` calls them, where the file has one.
    event_ids: pd.Series

    @cached_property
    def days(self) -> np.ndarray:
        """The day of each event."""
        return self.rows["day"].to_numpy()

    def overlaps(self, other: "EventList") -> bool:
        """Tell whether both lists span some day."""
        return self.span.first <= other.span.last and other.span.first <= self.span.last

    def agrees_with(self, other: "EventList") -> bool:
        """Tell whether both give the same events for the days that they share, allowing for days held in part."""
        if not self.overlaps(other):
            return True
        ours, theirs = self._shared_days(other)
        differences = _count_events(ours).sub(_count_events(theirs), fill_value=0)
        for _, more in differences[differences != 0].groupby("day"):
            day = more.index.get_level_values("day")[0]
            we_lack_some = (more < 0).any() and day not in self.span.ends
            they_lack_some = (more > 0).any() and day not in other.span.ends
            is_neither_fuller = (more < 0).any() and (more > 0).any() and _other_half(self, other, day) is None
            if we_lack_some or they_lack_some or is_neither_fuller:
                return False
        return True

    def continues(self, other: "EventList") -> bool:
        """Tell whether this list ends later than another, and is no list of other entities."""
        ours, theirs = self._shared_days(other)
        return self.span.last > other.span.last and bool(ours["entity"].isin(theirs["entity"]).any())

    def _shared_days(self, other: "EventList") -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return our events and theirs, on the days that both lists span."""
        return self.rows[other.span.holds(self.days)], other.rows[self.span.holds(other.days)]

    def on(self, day: Day) -> pd.DataFrame:
        """Return the events of one day."""
        return self.rows[self.days == day]

    def first_moment(self, day: Day) -> float:
        """Return the time of the earliest event on its first or last day, or NaN where the file gives no times."""
        return float(self.moments.reindex(self.on(day).index).min())


def _count_events(rows: pd.DataFrame) -> pd.Series:
    """Count how often each distinct event occurs, by its day and its hash."""
    return rows[["day"]].assign(event=pd.util.hash_pandas_object(rows, index=False)).value_counts()


def first_recorded(lists: list[EventList]) -> pd.Series:
    """Return, by each day with events, when the first was recorded: that day itself, if the lists do not say."""
    column = "recorded" if "recorded" in lists[0].rows else "day"
    return pd.concat(events.rows.groupby("day")[column].min() for events in lists).groupby("day").min()


def share_entity_codes(lists: list[EventList]) -> tuple[list[EventList], pa.Array]:
    """Give all the lists one code for each entity, in the order of their names. The empty name is `NO_ENTITY`."""
    names = pa.concat_arrays([pa.array([""]), *(events.entities for events in lists)]).unique().sort()
    recoded = []
    for events in lists:
        codes = pc.index_in(events.entities, names).to_numpy()
        recoded.append(replace(events, rows=events.rows.assign(entity=codes[events.rows["entity"]]), entities=names))
    return recoded, names


def splice(earlier: list[EventList], new: EventList) -> list[EventList]:
    """Return what is left of each earlier list once a new one has replaced the days of its span, and the new one."""
    touched = [events for events in earlier if events.overlaps(new)]
    if not touched:
        return [*earlier, new]
    stays = [~new.span.holds(events.days) for events in touched]
    for day in new.span.ends:
        kept, is_partial = _boundary_day(touched, new, day)
        stays = list(map(np.logical_or, stays, kept))
        if is_partial:
            new = replace(new, rows=new.rows[new.days != day])
    left = [replace(events, rows=events.rows[kept]) for events, kept in zip(touched, stays, strict=True) if kept.any()]
    return [*(events for events in earlier if not events.overlaps(new)), *left, new]


def _boundary_day(earlier: list[EventList], new: EventList, day: Day) -> tuple[list[np.ndarray], bool]:
    """Return the rows of each earlier list that stay on the new one's first or last day, and whether its own go.

    The new list's day is partial only where it may have been cut, and an earlier list holds more of it.
    """
    halves = [_other_half(new, events, day) for events in earlier]
    competing = [
        (events.days == day) & (half is None) & _may_be_cut(new, events, day)
        for events, half in zip(earlier, halves, strict=True)
    ]
    is_partial = bool(sum(map(np.count_nonzero, competing)) > np.count_nonzero(new.days == day))
    stays = [competes & is_partial if half is None else half for half, competes in zip(halves, competing, strict=True)]
    return stays, is_partial


def _may_be_cut(new: EventList, earlier: EventList, day: Day) -> bool:
    """Tell whether the new list may hold only part of a day."""
    if earlier.span.first < day == new.span.first or new.span.last == day < earlier.span.last:
        return True
    # Two windows can begin on one day, at different hours. Without times, a long one is taken for a full export.
    begins_later = new.first_moment(day) > earlier.first_moment(day)
    is_short = new.span.last <= new.span.first + LONGEST_WINDOW_DAYS
    return day == new.span.first and earlier.span.last < new.span.last and (is_short or begins_later)


def _other_half(new: EventList, earlier: EventList, day: Day) -> np.ndarray | None:
    """Tell which earlier rows are the part of a day that the new list lacks, where one list ends as the other begins.

    Return None if they hold two copies of that day, and not two parts of it.
    """
    is_seam = day == new.span.first == earlier.span.last or day == new.span.last == earlier.span.first
    if not is_seam or (new.span == earlier.span and new.copy.file == earlier.copy.file):
        return None
    ours, theirs = new.on(day), earlier.on(day)
    if len(new.event_ids) and len(earlier.event_ids):
        return earlier.rows.index.isin(theirs.index[~earlier.event_ids[theirs.index].isin(new.event_ids[ours.index])])
    our_times = new.moments.reindex(ours.index)
    their_times = earlier.moments.reindex(theirs.index)
    times = pd.concat([our_times, their_times])
    if times.notna().all() and times.nunique() > 1:
        is_outside = ~their_times.between(our_times.min(), our_times.max())
        return earlier.rows.index.isin(theirs.index[is_outside])
    shared = pd.concat([_count_events(ours), _count_events(theirs)], axis=1).fillna(0).min(axis=1).sum()
    return earlier.days == day if 2 * shared < min(len(ours), len(theirs)) else None
