"""The table of the functions that an expression may call, at the end of this file, and how each is worked out.

The parser, the lookback, the evaluator and the table in docs/expressions.md all read it. A new function is one entry.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
import scipy

from knowable_pipeline.expressions import calendar_functions as calendar
from knowable_pipeline.expressions.array_functions import (
    CrossSection,
    RollingWindow,
    ewm,
    running_total,
    steps_since,
)
from knowable_pipeline.expressions.operation import (
    SAME_STEP,
    Call,
    Evaluate,
    Operation,
    Parameter,
    Reach,
    ReadSteps,
    elementwise,
)
from knowable_pipeline.expressions.windows import Windows
from knowable_vintages.calendar.periods import last_day, month_of, months_in
from knowable_vintages.errors import InputError
from knowable_vintages.queries.facts import EVER

AT_TARGET = "at_target"
X = Parameter("x")
N = Parameter("n", "count")

EARLIER_STEP = Reach(lambda n: [n])
BOTH_ENDS = Reach(lambda n: [0, n])
WINDOW = Reach(range, needs_newest_only=True)
THREE_PERIODS = Reach(lambda n: [0, n, 2 * n], needs_newest_only=True)
ALL_HISTORY = Reach(lambda n: [0], is_all_history=True)
ALL_ENTITIES = Reach(lambda n: range(n + 1), is_across_entities=True)

# By FRED-MD's transformation code, how many earlier periods it reads.
_PERIODS_BY_CODE = {1: 0, 2: 1, 3: 2, 4: 0, 5: 1, 6: 2, 7: 2}
_CODES_OF_LOGS = (4, 5, 6)
_CODE_OF_RATIOS = 7


def _lag(call: Call) -> np.ndarray:
    return call.x.values(call.back + call.n, call.count)


def _change(call: Call) -> np.ndarray:
    now, before = call.lags(call.x.values, [0, call.n])
    return now - before


def _growth(call: Call) -> np.ndarray:
    now, before = call.lags(call.x.values, [0, call.n])
    return 100 * np.log(call.require_positive(now) / call.require_positive(before, lag=call.n))


def _percent(call: Call) -> np.ndarray:
    now, before = call.lags(call.x.values, [0, call.n])
    return 100 * (now / before - 1)


def _log(call: Call) -> np.ndarray:
    (values,) = call.values()
    return np.log(call.require_positive(values))


def _terms_at(reach: Reach) -> Callable[[Call], list[np.ndarray]]:
    """Make the `terms` of a function that adds up, or picks among, the steps in its reach."""
    return lambda call: call.lags(call.x.largest_term, reach.steps_back(call.n))


def _rolling(summarise: Callable[[RollingWindow], np.ndarray], least: int = 1, needs_all: bool = False) -> Operation:
    """Make the entry of a function that summarises the last `n` steps. In a target, each needs them all."""

    def evaluate(call: Call) -> np.ndarray:
        window = RollingWindow(call.x.values(call.back, call.count + call.n - 1), call.n)
        return np.where(window.has_enough(needs_all or call.is_in_target), summarise(window), np.nan)

    return Operation(
        [X, Parameter("n", "count", least)],
        WINDOW,
        evaluate,
        "Over the n steps ending there. See [Gaps](#gaps).",
        terms=_terms_at(WINDOW),
        can_fall_short=True,
    )


def _across(summarise: Callable[[CrossSection], np.ndarray]) -> Operation:
    """Make the entry of a function that summarises the entities. Its `n` is how long one of them stays active."""

    def evaluate(call: Call) -> np.ndarray:
        series = call.dated_series(call.x).values()
        # A list of events speaks for all its entities at once, so none is waited for.
        active_for = 0 if all(one.has_quiet_entities for one in series) else call.n
        values = summarise(CrossSection(_once_begun(call, call.x.values, call.count + active_for), active_for))
        # A value that is only supposed, for one entity, makes no summary of them all.
        supposed_from = min((one.supposed_from for one in series), default=EVER)
        return np.where(call.last_days >= supposed_from, np.nan, values)

    def terms(call: Call) -> list[np.ndarray]:
        return [np.fmax.reduce(_once_begun(call, call.x.largest_term, call.count), axis=1, keepdims=True)]

    return Operation(
        [X],
        ALL_ENTITIES,
        evaluate,
        "Over the study's entities. See [Gaps](#gaps).",
        terms=terms,
        implied_n=max,
        tolerates_missing=True,
    )


def _once_begun(call: Call, read: ReadSteps, count: int) -> np.ndarray:
    """Read steps, with no value before an entity's first period, even from zeros, an attribute or a common series."""
    has_begun = call.windows.has_begun(call.windows.facts.series, call.back, count)
    return np.where(has_begun, read(call.back, count), np.nan)


def _all_history(call: Call, read: ReadSteps) -> np.ndarray:
    """Read every step up to the last one asked for. History begins with the series, however wide the windows are."""
    windows = call.windows
    names = call.dated_series(call.x)
    if not names:
        raise InputError(f"{call.expression} needs a series that has periods.")
    length = windows.width - call.back - call.x.lookback
    has_value = reduce(np.logical_or, (~np.isnan(windows.values[name]) for name in names))
    has_begun = np.logical_or.accumulate(has_value, axis=-1)[..., windows.columns(call.back, length)]
    return np.where(has_begun, read(call.back, length), np.nan)


def _since(call: Call) -> np.ndarray:
    return steps_since(_all_history(call, call.x.values))[..., -call.count :]


def _total(call: Call, read: ReadSteps) -> np.ndarray:
    """Add up what `read` gives from the first period on. A period that fills several steps counts in the first."""
    values = _all_history(call, read)
    cadence = call.windows.cadence
    series = call.dated_series(call.x).values()
    if all(cadence.is_filled_by(one.frequency) for one in series):
        shortest = min(series, key=lambda one: cadence.steps_in(one.frequency))
        periods = shortest.end_of_period_holding(call.windows.last_days(call.back, values.shape[-1] + 1))
        values = values * (np.diff(periods) > 0)[:, None]
    spacing = max(cadence.spacing_of(one.frequency) for one in series)
    return running_total(values, spacing)[..., -call.count :]


def _coalesce(call: Call) -> np.ndarray:
    """Fill the first argument from the second. Only a dated series may stand in for what is still to be published."""
    values, fillers = call.values()
    is_filled = np.isnan(values)
    if not call.dated_series(call.arguments[1]):
        max_age = None if call.is_in_target else call.max_age
        is_filled = is_filled & ~call.x.is_unpublished(max_age, call.back, call.count)
    return np.where(is_filled, fillers, values)


def _ewm(call: Call, read: ReadSteps) -> np.ndarray:
    """Average what `read` gives. All the history is worked out once, since each lag would otherwise do so again."""
    key = str(call.expression), read.__name__, call.strict, call.is_in_target
    if key not in call.windows.cache:
        call.windows.cache[key] = ewm(_all_history(replace(call, back=0), read), call.n)
    values = call.windows.cache[key]
    return values[..., : values.shape[-1] - call.back][..., -call.count :]


def _where(call: Call) -> np.ndarray:
    condition, if_true, if_false = call.values()
    is_missing = np.isnan(condition)
    dated = [argument for argument in call.arguments if call.dated_series(argument)]
    if len(dated) == 1 and not call.is_in_target:  # a constant does not outlive the series that it stands in for
        is_later, is_awaited = (dated[0].is_unpublished(age, call.back, call.count) for age in (None, call.max_age))
        is_missing = is_missing | (is_later & ~is_awaited)
    return np.where(is_missing, np.nan, np.where(condition != 0, if_true, if_false))


def _terms_of_where(call: Call) -> list[np.ndarray]:
    _, if_true, if_false = call.largest_terms()
    return [np.where(call.x.values(call.back, call.count) != 0, if_true, if_false)]


def _clip(call: Call) -> np.ndarray:
    values, low, high = call.values()
    return np.where(low <= high, np.clip(values, low, high), np.nan)


def _argument(call: Call) -> np.ndarray:
    """Return the first argument as it is, for a function that only says where that is read."""
    return call.x.values(call.back, call.count)


def _of_date(evaluate: Evaluate, meaning: str) -> Operation:
    """Make the entry of a function of the date alone."""
    return Operation([], SAME_STEP, evaluate, meaning, reads_calendar=True)


def _transformed(call: Call) -> np.ndarray:
    """Apply FRED-MD's transformation, by the code in each view's own vintage. Its `n` is the steps in one period."""
    facts = call.windows.facts
    series = facts.series.get(call.x.name)
    if series is None or (len(series.transforms) and not series.transforms.any()):
        raise InputError(f"{call.x} has no transformation code: only the series of fred-md sources have them.")
    codes = facts.transforms(call.x.name, call.windows.days)
    result = np.full((len(codes), 1, call.count), np.nan)
    for code in np.unique(codes[codes > 0]):
        has_code = (codes == code)[:, None, None]
        lags = [np.where(has_code, _periods_before(call, k), np.nan) for k in range(_PERIODS_BY_CODE[code] + 1)]
        if code in _CODES_OF_LOGS:
            lags = [np.log(call.require_positive(values, lag=k * call.n)) for k, values in enumerate(lags)]
        if code == _CODE_OF_RATIOS:
            lags = [now / before for now, before in pairwise(lags)]
        while len(lags) > 1:
            lags = [now - before for now, before in pairwise(lags)]
        result = np.where(has_code, lags[0], result)
    return result


def _periods_before(call: Call, periods: int) -> np.ndarray:
    """Return a series of months or quarters as it was so many of its own periods earlier."""
    windows = call.windows
    furthest = periods * call.n
    values = call.x.values(call.back, call.count + furthest)
    series = windows.facts.series[call.x.name]
    if not periods or not windows.cadence.is_filled_by(series.frequency):
        return values[..., : call.count]
    steps = windows.steps(call.back, call.count)
    months = month_of(series.end_of_period_holding(windows.cadence.last_day(steps)))
    earlier_steps = windows.cadence.step_of(last_day(months - periods * months_in(series.frequency)) + 1) - 1
    return np.take_along_axis(values, (earlier_steps - steps[:, :1] + furthest)[:, None], axis=-1)


FUNCTIONS: dict[str, Operation] = {
    "lag": Operation([X, N], EARLIER_STEP, _lag, "x, n steps earlier", terms=_terms_at(EARLIER_STEP), passes_text=True),
    "change": Operation([X, N], BOTH_ENDS, _change, "x − lag(x, n)", terms=_terms_at(BOTH_ENDS)),
    "growth": Operation([X, N], BOTH_ENDS, _growth, "100 · ln(x / lag(x, n))", terms=lambda call: [100.0]),
    "percent": Operation([X, N], BOTH_ENDS, _percent, "100 · (x / lag(x, n) − 1)", terms=lambda call: [100.0]),
    "mean": _rolling(RollingWindow.mean),
    "median": _rolling(RollingWindow.median),
    "min": _rolling(RollingWindow.min),
    "max": _rolling(RollingWindow.max),
    "sum": _rolling(RollingWindow.sum, needs_all=True),
    "std": _rolling(RollingWindow.std, least=2),
    "ewm": Operation(
        [X, Parameter("span", "count", 1)],
        ALL_HISTORY,
        lambda call: _ewm(call, call.x.values),
        "The exponentially weighted mean of x so far, as pandas' `ewm(span=span).mean()`, where x has a value",
        terms=lambda call: [_ewm(call, call.x.largest_term)],
    ),
    "log": Operation([X], SAME_STEP, _log, "As usual"),
    "exp": Operation([X], SAME_STEP, elementwise(np.exp), "As usual"),
    "sqrt": Operation([X], SAME_STEP, elementwise(np.sqrt, takes_root=True), "As usual"),
    "abs": Operation([X], SAME_STEP, elementwise(np.abs), "As usual", terms=Call.largest_terms),
    "sin": Operation([X], SAME_STEP, elementwise(np.sin), "As usual"),
    "cos": Operation([X], SAME_STEP, elementwise(np.cos), "As usual"),
    "normal_cdf": Operation(
        [X],
        SAME_STEP,
        elementwise(lambda values: scipy.special.ndtr(values)),  # SciPy loads its submodule at the first use
        "The standard normal distribution function",
    ),
    "transformed": Operation(
        [X],
        THREE_PERIODS,
        _transformed,
        "FRED-MD's transformation, by the code in each vintage",
        implied_n=lambda steps_in_period, max_age: steps_in_period,
        needs_transform_code=True,
    ),
    "mean_across": _across(CrossSection.mean),
    "sum_across": _across(CrossSection.sum),
    "total": Operation(
        [X],
        ALL_HISTORY,
        lambda call: _total(call, call.x.values),
        "The sum of x from its first period, each counted once; missing after a gap",
        terms=lambda call: [_total(call, call.x.largest_term)],
        can_fall_short=True,
    ),
    "since": Operation(
        [Parameter("condition")], ALL_HISTORY, _since, "Steps since it last held: 0 if now, missing if never"
    ),
    "coalesce": Operation(
        [X, Parameter("y")],
        SAME_STEP,
        _coalesce,
        "x, or y where x is missing. See [Gaps](#gaps).",
        terms=Call.largest_terms,
        tolerates_missing=True,
        fills_gaps=True,
        passes_text=True,
    ),
    "clip": Operation(
        [X, Parameter("low"), Parameter("high")],
        SAME_STEP,
        _clip,
        "x, but no less than low and no more than high",
        terms=lambda call: [np.where(_clip(call) == _argument(call), call.x.largest_term(call.back, call.count), 0)],
    ),
    "where": Operation(
        [Parameter("condition"), Parameter("a"), Parameter("b")],
        SAME_STEP,
        _where,
        "a where the condition holds, and b where it does not. The other may be missing.",
        terms=_terms_of_where,
        is_conditional=True,
        fills_gaps=True,
    ),
    "time_of_year": _of_date(
        calendar.time_of_year, "For the step's last day: (day of the year − 1) / days in that year"
    ),
    "day_of_week": _of_date(calendar.day_of_week, "For the step's last day: 1 for Monday, to 7"),
    "month": _of_date(calendar.month, "For the step's last day: 1 for January, to 12"),
    "between": Operation(
        [Parameter("from", "text"), Parameter("to", "text")],
        SAME_STEP,
        calendar.between,
        '1 if the step\'s last day lies in that span, as from `"2020-03"` to `"2020-08-15"`, and otherwise 0',
        check_texts=calendar.parse_span,
        reads_calendar=True,
    ),
    "holiday": Operation(
        [Parameter("place", "text")],
        SAME_STEP,
        calendar.holiday,
        'The number of public holidays in the step, for a country or a region such as `"US"` or `"ES-MD"`',
        check_texts=calendar.parse_place,
        package="holidays",
        reads_calendar=True,
    ),
    "release": Operation(
        [Parameter("series", "series"), Parameter("n", "count", 1)],
        SAME_STEP,
        _argument,
        "The period's nth release. See [Revisions](#revisions).",
        view=Windows.at_release,
    ),
    "before": Operation(
        [X, Parameter("k", "count", 1)],
        SAME_STEP,
        _argument,
        "x as it stood k steps earlier. See [Revisions](#revisions).",
        terms=Call.largest_terms,
        view=Windows.earlier,
    ),
    AT_TARGET: Operation(
        [X],
        SAME_STEP,
        _argument,
        "x in the period that is forecast. See [The target's period](#the-targets-period).",
    ),
}
