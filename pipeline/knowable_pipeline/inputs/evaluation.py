"""Work an expression out over windows. A view's result never depends on the other views, to the last bit."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
import scipy

from knowable_pipeline.inputs import array_functions, gaps
from knowable_pipeline.inputs.windows import Windows
from knowable_pipeline.study.expressions import ACROSS, OF_ALL_HISTORY, ROLLING, Node
from knowable_vintages.calendar.periods import last_day, month_of, months_in
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import EVER

# Two numbers are equal if they differ by no more than this share of the terms that made them.
ROUNDING = 1e-12
# Expressions share parts. Small results are kept, and large ones would fill the memory.
_CELLS_KEPT = 100_000
_COMPARISONS: dict[str, Callable] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
# Each is missing wherever a part is.
_ELEMENTWISE: dict[str, Callable] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "negative": np.negative,
    "abs": np.abs,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "normal_cdf": lambda values: scipy.special.ndtr(values),
}


def evaluate(tree: Node, windows: Windows, count: int, strict: bool = True) -> np.ndarray:
    """The last `count` steps of each window, by view and entity, with NaN for no value.

    Unless `strict`, a log or a root that does not exist is no value, where it would be an error.
    """
    with np.errstate(all="ignore"):
        values = _Evaluation(windows, strict).of(tree, 0, count)
    return np.broadcast_to(values, (len(windows.days), len(windows.facts.entities), count))


def has_window_inputs(tree: Node, windows: Windows, count: int) -> np.ndarray:
    """Mark the steps at which a feature with a window has its inputs. With no value there, it takes no older one."""
    if tree.is_in_target or not tree.forms.intersection((*ROLLING, "total")):
        return np.zeros((1, 1, count), bool)
    with np.errstate(all="ignore"):
        return ~gaps.lacks_input(tree, _Evaluation(windows, strict=True).of, 0, count)


class _Evaluation:
    """Each method gives `count` steps, the last of them `back` steps before the window's end."""

    def __init__(self, windows: Windows, strict: bool) -> None:
        self.windows = windows
        self.strict = strict

    def of(self, node: Node, back: int, count: int) -> np.ndarray:
        if node.form == "series":
            return self.windows.values[node.name][..., self.windows.columns(back, count)]
        if node.form == "lag":
            return self.of(node.parts[0], back + node.count, count)
        key = (node, back, count, self.strict)
        held = self.windows.worked_out
        if key in held:
            return held[key]
        values = self._worked_out(node, back, count)
        if (is_infinite := np.isinf(values)).any():
            values = np.where(is_infinite, np.nan, values)
        if values.size <= _CELLS_KEPT:
            held[key] = values
        return values

    def _worked_out(self, node: Node, back: int, count: int) -> np.ndarray:
        if node.form == "number":
            return np.full((1, 1, count), node.number)
        if node.form == "time_of_year":
            return array_functions.time_of_year(self.windows.cadence.last_day(self.windows.steps(back, count)))[:, None]
        if node.form == "transformed":
            return self._transformed(node, back, count)
        if node.form in OF_ALL_HISTORY:
            return self._of_all_history(node, self.of, back, count)
        if node.form in ACROSS:
            return self._across(node, back, count)
        if node.form == "coalesce":
            return self._coalesced(node, back, count)
        if node.form in (*ROLLING, "change", "growth", "percent"):
            return self._of_lags(node, back, count)
        parts = [self.of(part, back, count) for part in node.parts]
        if node.form == "log":
            return np.log(self._positive(parts[0], node, back))
        if node.form in _COMPARISONS:
            gap = parts[0] - parts[1]
            terms = np.fmax(*(self._largest_term(part, back, count) for part in node.parts))
            values = _COMPARISONS[node.form](np.where(np.abs(gap) <= ROUNDING * terms, 0, gap), 0)
        elif node.form == "/" and node.parts[1].parts:
            is_zero = np.abs(parts[1]) <= ROUNDING * self._largest_term(node.parts[1], back, count)
            values = np.where(is_zero, np.nan, parts[0] / parts[1])
        else:
            values = _ELEMENTWISE[node.form](*parts)
        is_missing = reduce(np.logical_or, map(np.isnan, parts))
        if node.form in ("sqrt", "**"):
            self._refuse(np.isnan(values) & ~is_missing, parts[0], node, back, "has no root of a negative number")
        return np.where(is_missing, np.nan, values)

    def _lags(self, node: Node, measure: Callable, back: int, count: int) -> list[np.ndarray]:
        reach = max(node.steps_back)
        values = measure(node.parts[0], back, count + reach)
        return [values[..., reach - step : reach - step + count] for step in node.steps_back]

    def _of_lags(self, node: Node, back: int, count: int) -> np.ndarray:
        lags = self._lags(node, self.of, back, count)
        if node.form in ROLLING:
            return array_functions.rolling(node.form, lags, needs_all=node.is_in_target)
        now, before = lags
        if node.form == "change":
            return now - before
        if node.form == "percent":
            return 100 * (now / before - 1)
        return 100 * np.log(self._positive(now, node, back) / self._positive(before, node, back + node.count))

    def _coalesced(self, node: Node, back: int, count: int) -> np.ndarray:
        """Fill the first part from the second. Only a dated series may stand in for what is still to be published."""
        first, second = node.parts
        values = self.of(first, back, count)
        filler = self.of(second, back, count)
        is_filled = np.isnan(values)
        if not self.windows.facts.dated(second.series):
            max_age = None if node.is_in_target else node.max_age
            is_filled = is_filled & ~gaps.is_unpublished(first, self.windows, max_age, back, count)
        return np.where(is_filled, filler, values)

    def _across(self, node: Node, back: int, count: int) -> np.ndarray:
        """Sum or average over the entities. A step that has only a supposed value is NaN."""
        windows = self.windows
        series = [windows.facts.series[name] for name in windows.facts.dated(node.series)]
        # A list of events speaks for all its entities at once, so none is waited for.
        active_for = 0 if all(one.has_quiet_entities for one in series) else node.count
        values = array_functions.across(
            node.form, self._of_existing(node, self.of, back, count + active_for), active_for
        )
        supposed_from = min((one.supposed_from for one in series), default=EVER)
        is_supposed = windows.cadence.last_day(windows.steps(back, count)) >= supposed_from
        return np.where(is_supposed[:, None], np.nan, values)

    def _of_existing(self, node: Node, measure: Callable, back: int, count: int) -> np.ndarray:
        """An entity takes no part before its first period, even through zeros, an attribute or a common series."""
        has_begun = self.windows.has_begun(self.windows.facts.series, back, count)
        return np.where(has_begun, measure(node.parts[0], back, count), np.nan)

    def _of_all_history(self, node: Node, measure: Callable, back: int, count: int) -> np.ndarray:
        inner = node.parts[0]
        windows = self.windows
        length = windows.width - back - inner.lookback
        dated = [windows.facts.series[name] for name in windows.facts.dated(inner.series)]
        if not dated:
            raise InputError(f"{node} needs a series that has periods.")
        # History begins with the series, however wide the window happens to be.
        has_value = reduce(
            np.logical_or, (~np.isnan(windows.values[name]) for name in windows.facts.dated(inner.series))
        )
        has_begun = np.logical_or.accumulate(has_value, axis=-1)[..., windows.columns(back, length)]
        values = np.where(has_begun, measure(inner, back, length), np.nan)
        spacing = max(windows.cadence.spacing_of(one.frequency) for one in dated)
        if node.form == "since":
            return array_functions.since(values)[..., length - count :]
        if all(windows.cadence.is_filled_by(one.frequency) for one in dated):
            # A period that fills several weeks counts in the first of them.
            shortest = min(dated, key=lambda one: windows.cadence.steps_in(one.frequency))
            periods = shortest.end_of_period_holding(windows.cadence.last_day(windows.steps(back, length + 1)))
            values = values * (np.diff(periods) > 0)[:, None]
        found = array_functions.total(values, spacing)
        return found[..., length - count :]

    def _largest_term(self, node: Node, back: int, count: int) -> np.ndarray:
        """The size of the largest term that was added or subtracted to make each value, times any later factor."""
        form = node.form
        parts = node.parts
        terms: list = []
        if form in ("+", "-", "negative", "abs", "coalesce"):
            terms = [self._largest_term(part, back, count) for part in parts]
        elif form in ("lag", "change", *ROLLING):
            terms = self._lags(node, self._largest_term, back, count)
        elif form in ("growth", "percent"):
            terms = [100.0]
        elif form == "total":
            terms = [self._of_all_history(node, self._largest_term, back, count)]
        elif form in ACROSS:
            terms = [np.fmax.reduce(self._of_existing(node, self._largest_term, back, count), axis=1, keepdims=True)]
        elif form in ("*", "/"):
            left, right = (np.abs(self.of(part, back, count)) for part in parts)
            of_left, of_right = (self._largest_term(part, back, count) for part in parts)
            terms = [of_left * right, left * of_right] if form == "*" else [of_left / right, left * of_right / right**2]
        return reduce(np.fmax, terms, np.abs(self.of(node, back, count)))

    def _positive(self, values: np.ndarray, node: Node, back: int) -> np.ndarray:
        self._refuse(values <= 0, values, node, back, "needs positive values")
        return np.where(values > 0, values, np.nan)

    def _refuse(self, is_wrong: np.ndarray, values: np.ndarray, node: Node, back: int, rule: str) -> None:
        windows = self.windows
        count = is_wrong.shape[-1]
        if not self.strict or not is_wrong.any():
            return
        filled = [name for name in windows.values if windows.facts.series[name].fills_with_zero]
        if not (is_wrong := is_wrong & windows.has_begun(filled or windows.facts.series, back, count)).any():
            return
        view, entity, column = np.argwhere(is_wrong)[0]
        value = np.broadcast_to(values, is_wrong.shape)[view, entity, column]
        name = windows.facts.entities[entity]
        where = windows.cadence.name(windows.steps(back, count)[view, column]) + (f" in {name!r}" if name else "")
        raise InputError(
            f"{node} {rule}, but {node.parts[0]} is {value:g} for {where}. Change the expression, or correct the value."
        )

    def _transformed(self, node: Node, back: int, count: int) -> np.ndarray:
        """FRED-MD's transformation, by the code that each view's own vintage gives."""
        series = node.parts[0]
        windows = self.windows
        info = windows.facts.series.get(series.name)
        if info is None or (len(info.transforms) and not info.transforms.any()):
            raise InputError(f"{series} has no transformation code: only the series of fred-md sources have them.")
        codes = windows.facts.transforms(series.name, windows.days)
        result = np.full((len(codes), 1, count), np.nan)
        for code in np.unique(codes[codes > 0]):
            rows = (codes == code)[:, None, None]
            differences = (0, 1, 2, 0, 1, 2, 2)[code - 1]
            terms = [np.where(rows, self._periods_before(node, k, back, count), np.nan) for k in range(differences + 1)]
            if code in (4, 5, 6):
                terms = [np.log(self._positive(term, node, back + k * node.count)) for k, term in enumerate(terms)]
            if code == 7:
                terms = [terms[0] / terms[1], terms[1] / terms[2]]
            while len(terms) > 1:
                terms = [now - before for now, before in zip(terms, terms[1:], strict=False)]
            result = np.where(rows, terms[0], result)
        return result

    def _periods_before(self, node: Node, periods: int, back: int, count: int) -> np.ndarray:
        """A series of months or quarters, so many of its own periods earlier."""
        windows = self.windows
        reach = periods * node.count
        values = self.of(node.parts[0], back, count + reach)
        series = windows.facts.series[node.parts[0].name]
        if not periods or not windows.cadence.is_filled_by(series.frequency):
            return values[..., :count]
        steps = windows.steps(back, count)
        month = month_of(series.end_of_period_holding(windows.cadence.last_day(steps)))
        earlier = windows.cadence.step_of(last_day(month - periods * months_in(series.frequency)) + 1) - 1
        return np.take_along_axis(values, (earlier - steps[:, :1] + reach)[:, None], axis=-1)
