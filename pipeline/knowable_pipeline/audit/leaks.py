"""A leak, and the search by bisection for how far it reaches and which series carry it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from knowable_vintages.calendar.periods import Day, first_day, last_day, month_of

MOST_TRACED = 5
# Tells whether a leak shows when the facts of these series that are released after this day are changed.
Probe = Callable[[Day, Sequence[str]], bool]


@dataclass(frozen=True)
class Leak:
    """A column whose value at an origin changed when only later data did."""

    stage: str
    column: str
    cutoff: str
    first_origin: str
    # None where a row, a column or a value comes or goes.
    largest_change: float | None = None
    months_ahead: int | None = None
    series: tuple[str, ...] = ()
    repeatable: bool = True
    # One row that changed, with both its values and the input behind it.
    example: str = ""

    def __str__(self) -> str:
        return f"{self._summary()}\n    {self.example}" if self.example else self._summary()

    def _summary(self) -> str:
        size = ", in what it holds" if self.largest_change is None else f", by up to {self.largest_change:.4g}"
        found = f"{self.stage}, {self.column!r}: differs from origin {self.first_origin} (cutoff {self.cutoff}){size}."
        if not self.repeatable:
            return f"{found} It differs with the same facts too, so it is not repeatable."
        if self.months_ahead is None:
            return found
        months = "1 month" if self.months_ahead == 1 else f"{self.months_ahead} months"
        return f"{found} It reads up to {months} ahead, through later releases of {', '.join(self.series)}."


def merge_leaks(leaks: Iterable[Leak]) -> list[Leak]:
    """Return one leak for each stage and column, with its first cutoff, its first origin and its largest change."""
    merged: dict[tuple[str, str], Leak] = {}
    for leak in leaks:
        first = merged.get((leak.stage, leak.column), leak)
        changes = [change for change in (first.largest_change, leak.largest_change) if change is not None]
        origin = min(first.first_origin, leak.first_origin)
        merged[leak.stage, leak.column] = replace(first, first_origin=origin, largest_change=max(changes, default=None))
    return list(merged.values())


def trace_first_few(leaks: list[Leak], trace: Callable[[Leak], Leak]) -> list[Leak]:
    """Return the leaks with the first few traced to their causes. Tracing one takes many reruns."""
    return [trace(leak) for leak in leaks[:MOST_TRACED]] + leaks[MOST_TRACED:]


def add_cause(leak: Leak, probe: Probe, day: Day, last_release: Day, series: Sequence[str]) -> Leak:
    """Return the leak with how many months past `day` it reads, and which of the series carry it."""
    if not probe(day, series):
        return leak
    # It shows when the changes begin `leaking` months on, and does not when they begin `clear` months on.
    leaking = 0
    clear = max(month_of(last_release) - month_of(day), 0) + 1
    while clear - leaking > 1:
        middle = (leaking + clear) // 2
        if probe(_add_months(day, middle), series):
            leaking = middle
        else:
            clear = middle
    return replace(leak, months_ahead=clear, series=tuple(_find_carriers(probe, day, list(series))))


def _add_months(day: Day, count: int) -> Day:
    """Return the same day of a later month. A month's last day gives that month's last."""
    month = month_of(day)
    end = last_day(month + count)
    if day == last_day(month):
        return end
    return Day(min(end, first_day(month + count) + day - first_day(month)))


def _find_carriers(probe: Probe, day: Day, series: list[str]) -> list[str]:
    """Find by bisection which of these series the leak comes through."""
    if len(series) == 1:
        return series
    middle = len(series) // 2
    carriers = []
    for half in (series[:middle], series[middle:]):
        if probe(day, half):
            carriers += _find_carriers(probe, day, half)
    # Where neither half does it alone, they do it together.
    return carriers or series
