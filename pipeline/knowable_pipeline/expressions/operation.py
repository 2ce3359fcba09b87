"""`Operation`, an entry in the table of functions or of operators, and the `Call` that it evaluates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from knowable_pipeline.expressions.windows import Windows
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import Series

# Takes `back` and `count`, as `Windows` does. Returns an array by view, entity and step.
ReadSteps = Callable[[int, int], np.ndarray]


class Argument(ABC):
    """An expression that is passed to a function. Any of its steps can be asked for."""

    # The series' name, if it is nothing but a series.
    name: str
    # The series that it reads, and how many steps back.
    series: tuple[str, ...]
    lookback: int
    # Whether it is worked out from other expressions.
    is_compound: bool

    @abstractmethod
    def values(self, back: int, count: int) -> np.ndarray:
        """Return its values by view, entity and step, with NaN for no value. An axis of length 1 stands for all."""

    @abstractmethod
    def largest_term(self, back: int, count: int) -> np.ndarray:
        """Return the size of the largest term that was added or subtracted to make each value, times any later factor.

        Rounding errors are in proportion to this, and not to the value.
        """

    @abstractmethod
    def is_unpublished(self, max_age: int | None, back: int, count: int) -> np.ndarray:
        """Mark the steps that are still to be published. A series older than `max_age` has stopped, and has none."""


@dataclass(frozen=True)
class Call:
    """One use of a function, to be worked out for `count` steps, the last of them `back` before the windows' end."""

    # The call as a whole, for messages.
    expression: Argument
    arguments: tuple[Argument, ...]
    n: int
    texts: tuple[str, ...]
    is_in_target: bool
    max_age: int

    windows: Windows
    back: int
    count: int
    # Whether a log or a root that does not exist is an error. Otherwise it is no value.
    strict: bool

    @property
    def x(self) -> Argument:
        """The first argument."""
        return self.arguments[0]

    @property
    def last_days(self) -> np.ndarray:
        """The last day of each step asked for, by view, entity and step."""
        return self.windows.last_days(self.back, self.count)[:, None]

    def values(self) -> list[np.ndarray]:
        """Return each argument's values at the steps asked for."""
        return [argument.values(self.back, self.count) for argument in self.arguments]

    def largest_terms(self) -> list[np.ndarray]:
        """Return each argument's largest terms at the steps asked for."""
        return [argument.largest_term(self.back, self.count) for argument in self.arguments]

    def lags(self, read: ReadSteps, steps_back: Sequence[int]) -> list[np.ndarray]:
        """Return what `read` gives at the steps asked for, shifted back by each of these numbers of steps."""
        furthest = max(steps_back)
        values = read(self.back, self.count + furthest)
        return [values[..., furthest - steps : furthest - steps + self.count] for steps in steps_back]

    def dated_series(self, argument: Argument) -> dict[str, Series]:
        """Return the series that an argument reads, other than attributes."""
        facts = self.windows.facts
        return {name: facts.series[name] for name in facts.dated(argument.series)}

    def require_positive(self, values: np.ndarray, lag: int = 0) -> np.ndarray:
        """Return the first argument's values, as read `lag` steps earlier, with those not above 0 refused."""
        self.refuse(values <= 0, values, "needs positive values", lag)
        return np.where(values > 0, values, np.nan)

    def refuse(self, is_wrong: np.ndarray, values: np.ndarray, rule: str, lag: int = 0) -> None:
        """Raise an error that names the first wrong one of the first argument's values, if the call is `strict`."""
        if not self.strict or not is_wrong.any():
            return
        windows = self.windows
        back = self.back + lag
        # The zeros before an entity's first event are no error.
        of_events = [name for name in windows.values if windows.facts.series[name].fills_with_zero]
        is_wrong = is_wrong & windows.has_begun(of_events or windows.facts.series, back, self.count)
        if not is_wrong.any():
            return
        view, entity, column = np.argwhere(is_wrong)[0]
        value = np.broadcast_to(values, is_wrong.shape)[view, entity, column]
        where = windows.cadence.name(windows.steps(back, self.count)[view, column])
        if name := windows.entity_names[entity]:
            where += f" in {name!r}"
        raise InputError(
            f"{self.expression} {rule}, but {self.x} is {value:g} for {where}. Change the expression, or correct the "
            "value."
        )


Evaluate = Callable[[Call], np.ndarray]


@dataclass(frozen=True)
class Parameter:
    """A parameter of a function in expressions. It takes an expression, a dated series, a count or quoted text."""

    name: str
    kind: Literal["expression", "series", "count", "text"] = "expression"
    # The least count.
    least: int = 0


@dataclass(frozen=True)
class Reach:
    """Which steps of its arguments a function reads to make one value."""

    # Takes the call's `n`. Returns the steps, counted backwards.
    steps_back: Callable[[int], Sequence[int]]
    # Whether its inputs count as there once the newest of those steps is.
    needs_newest_only: bool = False
    # Whether it also reads every earlier step.
    is_all_history: bool = False
    # Whether it reads the other entities. Its earlier steps then only show which of them are active.
    is_across_entities: bool = False


SAME_STEP = Reach(lambda n: [0])


@dataclass(frozen=True)
class Operation:
    """All that is known about one function or operator."""

    parameters: Sequence[Parameter]
    reach: Reach
    evaluate: Evaluate
    # Its line in docs/expressions.md. Neighbours with the same line share a row.
    meaning: str = ""

    # For one that adds, subtracts or scales: the sizes of the terms that went in. See `Argument.largest_term`.
    terms: Callable[[Call], Sequence[np.ndarray | float]] = lambda call: []
    # For one whose `n` is not written. Takes the steps in the longest period of its series, and the study's `max_age`.
    implied_n: Callable[[int, int], int] | None = None
    # For one whose arguments are worked out in another view. Takes the windows, the arguments' series and its `n`.
    view: Callable[[Windows, tuple[str, ...], int], Windows] | None = None
    # Takes its arguments in quotes, and raises an InputError if they are wrong.
    check_texts: Callable[..., object] = lambda *texts: None
    # A package whose version bears on its values.
    package: str = ""
    # Whether it may not need an argument's value, so that a log or a root that does not exist there is no error.
    is_conditional: bool = False
    # Whether it can lack a value for want of earlier steps. A feature is then missing, and takes no older value.
    can_fall_short: bool = False
    # Whether it can have a value where an argument has none.
    tolerates_missing: bool = False
    # Whether it fills gaps, by `max_age`. A newer period shows a step to be one, and so bears on its value.
    fills_gaps: bool = False
    # Whether it only picks among its arguments' values, so that they may be text.
    passes_text: bool = False
    # Whether its value comes from the date, so that it needs no series.
    reads_calendar: bool = False
    # Whether it takes only series that have a FRED-MD transformation code.
    needs_transform_code: bool = False


def elementwise(function: Callable[..., np.ndarray], takes_root: bool = False) -> Evaluate:
    """Make an evaluation from a function of arrays. It has no value wherever an argument has none."""

    def evaluate(call: Call) -> np.ndarray:
        arguments = call.values()
        values = function(*arguments)
        is_missing = any_missing(arguments)
        if takes_root:
            call.refuse(np.isnan(values) & ~is_missing, arguments[0], "has no root of a negative number")
        return np.where(is_missing, np.nan, values)

    return evaluate


def any_missing(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the cells in which any of the arrays has no value."""
    return reduce(np.logical_or, map(np.isnan, arrays))
