"""A leak, and the search by bisection for how far it reaches and which series carry it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from knowable_vintages.calendar.periods import first_day, last_day, month_of

MOST_TRACED = 5
# Does changing the facts of these series that are released after this day change the result?
Probe = Callable[[int, Sequence[str]], bool]


@dataclass(frozen=True)
class Leak:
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
        months = f"{self.months_ahead} month{'s' * (self.months_ahead != 1)}"
        return f"{found} It reads up to {months} ahead, through later releases of {', '.join(self.series)}."


def worst_of_each(leaks: Sequence[Leak]) -> list[Leak]:
    """One leak for each stage and column: its first cutoff, its first origin and its largest change."""
    merged: dict[tuple[str, str], Leak] = {}
    for leak in leaks:
        first = merged.get((leak.stage, leak.column), leak)
        changes = [change for change in (first.largest_change, leak.largest_change) if change is not None]
        origin = min(first.first_origin, leak.first_origin)
        merged[leak.stage, leak.column] = replace(first, first_origin=origin, largest_change=max(changes, default=None))
    return list(merged.values())


def first_few_traced(leaks: list[Leak], with_cause: Callable[[Leak], Leak]) -> list[Leak]:
    return [*map(with_cause, leaks[:MOST_TRACED]), *leaks[MOST_TRACED:]]


def trace(leak: Leak, probe: Probe, day: int, last_release: int, series: Sequence[str]) -> Leak:
    if not probe(day, series):
        return leak
    month = int(month_of(day))

    def months_after(count: int) -> int:
        end = int(last_day(month + count))
        return end if day == last_day(month) else min(end, int(first_day(month + count) + day - first_day(month)))

    reached = 0
    clear = max(int(month_of(last_release)) - month, 0) + 1
    while clear - reached > 1:
        middle = (reached + clear) // 2
        reached, clear = (middle, clear) if probe(months_after(middle), series) else (reached, middle)
    return replace(leak, months_ahead=clear, series=tuple(_carriers(probe, day, list(series))))


def _carriers(probe: Probe, day: int, series: list[str]) -> list[str]:
    if len(series) == 1:
        return series
    halves = series[: len(series) // 2], series[len(series) // 2 :]
    # Where neither half does it alone, they do it together.
    return [name for half in halves if probe(day, half) for name in _carriers(probe, day, half)] or series
