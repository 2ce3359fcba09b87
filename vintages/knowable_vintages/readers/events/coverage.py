"""Work out which days a list of events covers. Only on those does no row mean that nothing happened."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from knowable_vintages.calendar.periods import Day, day_text, first_day, parse_day, parse_month
from knowable_vintages.errors import InputError
from knowable_vintages.readers.events.silences import EventRate

MOST_LISTED = 5


class DaySpan(NamedTuple):
    """The days from the first to the last, both included."""

    first: Day
    last: Day

    @classmethod
    def parse(cls, text: str) -> "DaySpan":
        """Read `2024-02-01..2024-02-29`. Either end may be a month, and one day or month may stand alone."""
        first, _, last = (part.strip() for part in text.partition(".."))
        start = first_day(parse_month(first)) if len(first) == len("2024-02") else parse_day(first)
        return cls(start, parse_day(last or first))

    def __str__(self) -> str:
        return f"{day_text(self.first)}..{day_text(self.last)}"

    @property
    def ends(self) -> set[Day]:
        """The first and the last day."""
        return {self.first, self.last}

    def holds(self, days: np.ndarray) -> np.ndarray:
        """Tell which of these days lie in the span."""
        return (days >= self.first) & (days <= self.last)


def _checked_span(text: str) -> str:
    try:
        span = DaySpan.parse(text)
    except InputError:
        raise ValueError(f"{text!r} is not a span of days. Write it like 2024-02-01..2024-02-29.") from None
    if span.last < span.first:
        raise ValueError(f"{text!r} ends before it begins.")
    return str(span)


SpanText = Annotated[str, AfterValidator(_checked_span)]


class Silence(NamedTuple):
    """Days with no event, and where they lie: before the list, inside a file, between files, or after the list."""

    span: DaySpan
    place: Literal["before", "inside", "between", "after"]


@dataclass(frozen=True)
class DeclaredCoverage:
    """What the source's keys say about the days that its list covers."""

    complete_from: Day | None
    complete_through: Day | None
    quiet: list[DaySpan]
    uncovered: list[DaySpan]


class Coverage:
    """A judge of which periods a list of events covers completely.

    `periods` has the first day of each period and then that of the next. `first_recorded` has, for each day on
    which any copy has an event, the day that the first of them was recorded.
    """

    def __init__(self, declared: DeclaredCoverage, periods: np.ndarray, first_recorded: pd.Series) -> None:
        self.declared = declared
        self.periods = periods
        self.first_recorded = first_recorded
        self.days = np.arange(periods[0], periods[-1])

    def complete_periods(self, rate: EventRate, files: list[DaySpan], seen: Day) -> tuple[np.ndarray, list[Silence]]:
        """Tell which periods have all their days covered, and return the doubtful silences that hold any back."""
        claimed = self._claimed(rate, seen)
        is_covered = claimed.holds(self.days) & ~self._in_any(self.declared.uncovered)
        is_open = np.repeat(self._covered_periods(is_covered), np.diff(self.periods)) & ~self._in_any(
            self.declared.quiet
        )
        doubtful = []
        for silence in self._silences(rate.days, claimed, files):
            unexplained = self.days[silence.span.holds(self.days) & is_open]
            if rate.is_implausible(unexplained, silence.place):
                doubtful.append(silence)
                is_covered[unexplained - self.days[0]] = False
        return self._covered_periods(is_covered), doubtful

    def _claimed(self, rate: EventRate, seen: Day) -> DaySpan:
        """Return the days that a list is taken to cover, from its oldest to its newest event.

        The declared ends are those of today's list. An event that a later copy has shows that this one fell short,
        unless it was recorded too late for this one.
        """
        first, last = self.declared.complete_from, self.declared.complete_through
        event_days = self.first_recorded.index.to_numpy()
        event_days = event_days[(self.first_recorded < seen) | (event_days >= seen)]
        oldest = rate.days[0]
        newest = rate.days[-1]
        if first is None or (event_days < oldest).any():
            start = self.periods[np.searchsorted(self.periods, oldest, "right") - 1]
            first = start if first is None else max(start, first)
        reach = min(rate.next_open_day, seen) - 1  # the day seen is still going on
        if last is not None:
            before_later_events = (event_days[event_days > newest] - 1).min(initial=last)
            reach = min(max(reach, before_later_events), last)
        return DaySpan(Day(int(first)), Day(int(reach)))

    def _silences(self, days: np.ndarray, claimed: DaySpan, files: list[DaySpan]) -> Iterator[Silence]:
        if claimed.first < days[0] and claimed.first != self.declared.complete_from:
            yield Silence(DaySpan(claimed.first, days[0] - 1), "before")
        is_in_a_file = self._in_any(files)
        for gap in np.flatnonzero(np.diff(days) > 1):
            span = DaySpan(days[gap] + 1, days[gap + 1] - 1)
            yield Silence(span, "inside" if is_in_a_file[span.first - self.days[0]] else "between")
        if days[-1] < claimed.last:
            yield Silence(DaySpan(days[-1] + 1, claimed.last), "after")

    def _in_any(self, spans: list[DaySpan]) -> np.ndarray:
        found = np.zeros(len(self.days), bool)
        for span in spans:
            found |= span.holds(self.days)
        return found

    def _covered_periods(self, is_covered: np.ndarray) -> np.ndarray:
        return np.logical_and.reduceat(is_covered, self.periods[:-1] - self.days[0])


def ask_about_silences(silences: list[Silence], declared: DeclaredCoverage) -> InputError:
    """Return one question about all the silences, with the lines that answer it."""
    spans = [silence.span for silence in silences]
    listed = ", ".join(f"from {day_text(first)} to {day_text(last)}" for first, last in spans[:MOST_LISTED])
    more = f" and {len(spans) - MOST_LISTED} more" if len(spans) > MOST_LISTED else ""
    quiet = [str(span) for span in (*declared.quiet, *spans)]
    uncovered = [str(span) for span in (*declared.uncovered, *spans)]
    begins = day_text(Day(spans[0].last + 1))
    ends = day_text(Day(spans[-1].first - 1))
    answers = [
        f"If nothing happened then, set `quiet: [{', '.join(quiet)}]` on the source.",
        f"If the list lacks those days, add their file, or set `uncovered: [{', '.join(uncovered)}]`.",
    ]
    if silences[0].place != "after":
        answers.append(f"If it really begins on {begins}, set `complete_from: {begins}`.")
    if silences[-1].place != "before":
        answers.append(f"If it really ends on {ends}, set `complete_through: {ends}`.")
    return InputError(
        f"it has no event {listed}{more}, which is implausible at its own rate. {' '.join(answers)}",
        asks={"uncovered": uncovered, "quiet": None, "complete_from": None, "complete_through": None},
    )
