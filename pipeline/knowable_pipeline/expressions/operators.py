"""The table of operators. Comparisons and division allow for rounding errors."""

import operator
from collections.abc import Callable

import numpy as np

from knowable_pipeline.expressions.operation import SAME_STEP, Call, Operation, Parameter, any_missing, elementwise

# Two numbers are equal if they differ by no more than this share of the terms that made them.
ROUNDING = 1e-12
_ONE = [Parameter("x")]
_TWO = [Parameter("x"), Parameter("y")]


def _comparison(holds: Callable[[np.ndarray, int], np.ndarray]) -> Operation:
    def compare(call: Call) -> np.ndarray:
        left, right = call.values()
        difference = left - right
        is_equal = np.abs(difference) <= ROUNDING * np.fmax(*call.largest_terms())
        return np.where(any_missing([left, right]), np.nan, holds(np.where(is_equal, 0, difference), 0))

    return Operation(_TWO, SAME_STEP, compare)


def _divide(call: Call) -> np.ndarray:
    """Divide, with no value where the divisor is 0 but for rounding."""
    dividends, divisors = call.values()
    divisor = call.arguments[1]
    if not divisor.is_compound:
        return dividends / divisors
    is_zero = np.abs(divisors) <= ROUNDING * divisor.largest_term(call.back, call.count)
    return np.where(is_zero, np.nan, dividends / divisors)


def _terms_of_product(call: Call) -> list[np.ndarray]:
    left, right = map(np.abs, call.values())
    left_term, right_term = call.largest_terms()
    return [left_term * right, left * right_term]


def _terms_of_quotient(call: Call) -> list[np.ndarray]:
    left, right = map(np.abs, call.values())
    left_term, right_term = call.largest_terms()
    return [left_term / right, left * right_term / right**2]


COMPARISONS = {
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
}
OPERATORS = COMPARISONS | {
    "+": Operation(_TWO, SAME_STEP, elementwise(np.add), terms=Call.largest_terms),
    "-": Operation(_TWO, SAME_STEP, elementwise(np.subtract), terms=Call.largest_terms),
    "negative": Operation(_ONE, SAME_STEP, elementwise(np.negative), terms=Call.largest_terms),
    "*": Operation(_TWO, SAME_STEP, elementwise(np.multiply), terms=_terms_of_product),
    "/": Operation(_TWO, SAME_STEP, _divide, terms=_terms_of_quotient),
    "**": Operation(_TWO, SAME_STEP, elementwise(np.power, takes_root=True)),
    "and": Operation(_TWO, SAME_STEP, elementwise(np.logical_and)),
    "or": Operation(_TWO, SAME_STEP, elementwise(np.logical_or)),
    "not": Operation(_ONE, SAME_STEP, elementwise(np.logical_not)),
}
